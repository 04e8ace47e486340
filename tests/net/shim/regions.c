/* Registered memory. */
#include "../../hip/hip.h"
#include "inside.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* Null in a program that does not link the fake driver. */
#pragma weak fake_describe
#pragma weak fake_hold
#pragma weak fake_unhold
#pragma weak fake_hip_owns
#pragma weak fake_hip_bus_read
#pragma weak fake_hip_bus_write

/* Null without the thread sanitizer, which must not take a copy for the NIC's reads. */
__attribute__((weak)) void AnnotateIgnoreReadsBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreReadsEnd(const char *file, int line);

/* tcp works on a copy of an AMD GPU's memory, so that its writes can go over the fake's bus. A
 * second copy follows the first, to tell which bytes it has written. */
void shim_load_copies(const rail *on)
{
    for (const region *range = on->regions; range; range = range->next)
        if (range->copy) {
            if (AnnotateIgnoreReadsBegin)
                AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
            fake_hip_bus_read(range->copy, range->base, range->bytes);
            if (AnnotateIgnoreReadsEnd)
                AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
            memcpy(range->copy + range->bytes, range->copy, range->bytes);
        }
}

void shim_store_copies(const rail *on)
{
    for (const region *range = on->regions; range; range = range->next) {
        const char *now = range->copy, *before = now ? now + range->bytes : NULL;
        if (!now || memcmp(now, before, range->bytes) == 0)
            continue;
        for (size_t start = 0, end; start < range->bytes; start = end + 1) {
            for (end = start; end < range->bytes && now[end] != before[end];)
                end++;
            if (end > start)
                fake_hip_bus_write(range->base + start, now + start, end - start);
        }
    }
}

static int close_region(struct fid *face)
{
    region *range = (region *)face;
    ENTER(on, range->rail);
    region **link = &on->regions;
    while (*link != range)
        link = &(*link)->next;
    *link = range->next;
    shim_cancel(on, range);
    if (range->real)
        fi_close(&range->real->fid);
    if (range->held)
        fake_unhold(range->held);
    free(range->copy);
    free(range);
    return 0;
}

/* Peers reach it from now on. */
static int expose(region *range)
{
    range->enabled = true;
    if (!(range->access & (FI_REMOTE_READ | FI_REMOTE_WRITE)))
        return 0;
    return fi_mr_reg(range->rail->real.domain, range->copy ? range->copy : (void *)range->base,
                     range->bytes, range->access, 0, range->face.key, 0, &range->real, NULL);
}

static int bind_region(struct fid *face, struct fid *endpoint, uint64_t flags)
{
    region *range = (region *)face;
    ENTER(on, range->rail);
    DEMAND(on->is->mr_mode & FI_MR_ENDPOINT, "regions are bound only if the provider asks");
    DEMAND(endpoint == &on->endpoint.fid && on->enabled && !flags && !range->bound,
           "a region is bound once, to an enabled endpoint");
    range->bound = true;
    return 0;
}

static int enable_region(struct fid *face, int command, void *argument)
{
    (void)argument;
    region *range = (region *)face;
    ENTER(on, range->rail);
    DEMAND(command == FI_ENABLE && range->bound, "a region is bound, and then enabled");
    return expose(range);
}

/* Freeing the memory while it is held is the fake driver's violation. */
static int hold(const rail *on, const struct fi_mr_attr *attributes, region *range)
{
    fake_range memory = fake_describe ? fake_describe(range->base) : (fake_range){0};
    bool on_gpu = memory.kind != FAKE_UNKNOWN && memory.kind != FAKE_HOST;
    bool amd = fake_hip_owns && fake_hip_owns(range->base);
    DEMAND(attributes->iface == (amd      ? FI_HMEM_ROCR
                                 : on_gpu ? FI_HMEM_CUDA
                                          : FI_HMEM_SYSTEM),
           "GPU memory, and no other, is registered as its vendor's");
    if (!on_gpu)
        return 0;
    DEMAND(on->hmem, "GPU memory needs FI_HMEM");
    DEMAND(!on->may_call_cuda, "a provider that may call CUDA would wait for kernels");
    if (memory.kind != FAKE_MALLOC && !memory.rdma_capable)
        return -FI_EFAULT;
    /* Peers could not name the copy by its address. */
    if (amd && on->is->mr_mode & FI_MR_VIRT_ADDR)
        return -FI_ENOSYS;
    DEMAND(!amd || (range->copy = calloc(2, range->bytes)), "memory");
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    range->held = fake_hold(range->base / page * page, page);
    return range->held ? 0 : -FI_EFAULT;
}

static bool is_taken(const rail *on, uint64_t key)
{
    for (const region *range = on->regions; range; range = range->next)
        if (range->face.key == key)
            return true;
    return false;
}

static int open_region(struct fid *domain, const struct fi_mr_attr *attributes, uint64_t flags,
                       struct fid_mr **made)
{
    static struct fi_ops calls = {sizeof calls, .close = close_region, .bind = bind_region,
                                  .control = enable_region};
    ENTER(on, RAIL_OF(domain, domain));
    DEMAND(attributes->iov_count == 1 && !attributes->offset && !flags, "a region is one range");
    uint64_t key = attributes->requested_key;
    if (on->is->mr_mode & FI_MR_PROV_KEY) {
        while (is_taken(on, key = shim_roll(on, INT32_MAX)))
            continue;
    } else {
        DEMAND(key <= UINT32_MAX, "a key has 32 bits");
        /* Now and then a key is taken, but never two in a row. */
        if (is_taken(on, key) || (on->refused_key = !on->refused_key && !shim_roll(on, 4)))
            return -FI_ENOKEY;
    }
    region *range = malloc(sizeof *range);
    DEMAND(range, "memory");
    *range = (region){.face = {{FI_CLASS_MR, NULL, &calls}, range, key},
                      .rail = on,
                      .next = on->regions,
                      .base = (uintptr_t)attributes->mr_iov->iov_base,
                      .bytes = attributes->mr_iov->iov_len,
                      .access = attributes->access};
    int result = hold(on, attributes, range);
    if (result) {
        free(range->copy);
        free(range);
        return result;
    }
    DEMAND((on->is->mr_mode & FI_MR_ENDPOINT) || expose(range) == 0, "tcp must work");
    on->regions = range;
    *made = &range->face;
    return 0;
}

struct fi_ops_mr shim_region_calls = {sizeof shim_region_calls, .regattr = open_region};
