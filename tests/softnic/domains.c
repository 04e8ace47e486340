/* Protection domains, the memory that their allocators give, and registered regions. */
#include "inside.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RECORD_BYTES 8

static sn_domain *make_domain(struct ibv_context *context)
{
    sn_domain *made = sn_new(sizeof *made);
    made->pd.context = context;
    made->protection = made;
    sn_count(context, SOFTNIC_DOMAINS, 1);
    return made;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    return sn_fails(__func__) ? NULL : &make_domain(context)->pd;
}

struct ibv_pd *sn_alloc_parent_domain(struct ibv_context *context,
                                      struct ibv_parent_domain_init_attr *attributes)
{
    uint32_t allocators = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
    uint32_t argument = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    if (sn_fails("ibv_alloc_parent_domain"))
        return NULL;
    if (!attributes->pd || attributes->comp_mask & ~(allocators | argument))
        return sn_refuse(EINVAL);
    sn_domain *made = make_domain(context);
    if (attributes->comp_mask & allocators) {
        made->parent.alloc = attributes->alloc;
        made->parent.free = attributes->free;
    }
    if (attributes->comp_mask & argument)
        made->parent.pd_context = attributes->pd_context;
    SN_LOCK();
    made->protection = ((sn_domain *)attributes->pd)->protection;
    made->protection->users++;
    return &made->pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    sn_domain *domain = (sn_domain *)pd;
    {
        SN_LOCK();
        if (domain->users)
            return errno = EBUSY;
        if (domain->protection != domain)
            domain->protection->users--;
    }
    sn_count(pd->context, SOFTNIC_DOMAINS, -1);
    free(domain);
    return 0;
}

/* What pinning its pages would say. */
static int check_mapped(uint64_t at, size_t bytes)
{
    size_t lead = at % (size_t)getpagesize();
    return msync((void *)(at - lead), lead + bytes, MS_ASYNC) == 0 ? 0 : EFAULT;
}

static int check_pinnable(uint64_t at, size_t bytes, sn_place place, bool on_gpu)
{
    if (place.managed)
        return EFAULT;
    if (on_gpu)
        return sn_settings().no_peer_memory ? EFAULT : 0;
    return check_mapped(at, bytes);
}

/* A NIC counts a ring's place within its page in 64ths of that page. */
static size_t alignment_of(size_t bytes, uint64_t type)
{
    size_t page = (size_t)getpagesize();
    if (type != MLX5DV_RES_TYPE_QP)
        return type == MLX5DV_RES_TYPE_DBR ? RECORD_BYTES : page;
    while (page < bytes)
        page *= 2;
    return page / 64;
}

int sn_buffer_make(sn_buffer *buffer, struct ibv_pd *pd, size_t bytes, uint64_t type)
{
    sn_domain *domain = (sn_domain *)pd;
    size_t alignment = alignment_of(bytes, type);
    bytes = sn_round_up(bytes, alignment);
    void *given = IBV_ALLOCATOR_USE_DEFAULT;
    if (domain && domain->parent.alloc)
        given = domain->parent.alloc(pd, domain->parent.pd_context, bytes, alignment, type);
    if (given == IBV_ALLOCATOR_USE_DEFAULT) {
        *buffer = (sn_buffer){.memory = aligned_alloc(alignment, bytes)};
        if (buffer->memory)
            memset(buffer->memory, 0, bytes);
        return buffer->memory ? 0 : ENOMEM;
    }
    if (!given)
        return ENOMEM;
    *buffer = (sn_buffer){.memory = given, .maker = domain, .type = type};
    if ((uintptr_t)given % alignment)
        sn_die("an allocator returned %p for an alignment of %zu", given, alignment);
    int error = sn_locate((uintptr_t)given, &buffer->place, &buffer->on_gpu);
    if (!error)
        error = buffer->on_gpu && sn_settings().no_gpu_rings
                    ? EFAULT
                    : check_pinnable((uintptr_t)given, bytes, buffer->place, buffer->on_gpu);
    if (!error && buffer->on_gpu && type != MLX5DV_RES_TYPE_QP)
        sn_die("an allocator returned GPU memory for a CQ or a record, which the CPU writes");
    return error;
}

void sn_buffer_free(sn_buffer *buffer)
{
    sn_domain *maker = buffer->maker;
    if (maker)
        maker->parent.free(&maker->pd, maker->parent.pd_context, buffer->memory, buffer->type);
    else
        free(buffer->memory);
}

static int check_access(size_t length, unsigned access)
{
    unsigned changes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    if (!length || (access & changes && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return EINVAL;
    return access & IBV_ACCESS_ON_DEMAND && sn_settings().no_odp ? EOPNOTSUPP : 0;
}

static struct ibv_mr *add_region(struct ibv_pd *pd, sn_region region, bool dmabuf)
{
    sn_region *made = sn_new(sizeof *made);
    sn_count(pd->context, SOFTNIC_REGIONS, 1);
    SN_LOCK();
    *made = region;
    made->mr.context = pd->context;
    made->mr.pd = pd;
    made->mr.lkey = made->mr.rkey = sn_number() << 8 | 0x5a;
    made->next = sn.regions;
    sn.regions = made;
    ((sn_domain *)pd)->protection->users++;
    sn.counts.dmabuf_regions += dmabuf;
    sn.counts.odp_regions += (region.access & IBV_ACCESS_ON_DEMAND) != 0;
    return &made->mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    if (sn_fails(__func__))
        return NULL;
    if (iova != (uintptr_t)addr)
        sn_die("ibv_reg_mr_iova2: an iova other than the address is not modelled");
    sn_region region = {.mr = {.addr = addr, .length = length}, .start = iova, .access = access};
    bool on_gpu = false;
    int error = check_access(length, access);
    if (!error)
        error = sn_locate(iova, &region.place, &on_gpu);
    if (!error && access & IBV_ACCESS_ON_DEMAND)
        error = on_gpu ? EFAULT : 0;
    else if (!error)
        error = check_pinnable(iova, length, region.place, on_gpu);
    return error ? sn_refuse(error) : add_region(pd, region, false);
}

/* The data goes to `iova`, so a wrong offset shows only where the fake driver made the buffer:
 * its first word is its address. */
static int check_dmabuf(int fd, uint64_t offset, size_t length, uint64_t iova)
{
    uint64_t base;
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0 && errno == EBADF)
        return EBADF;
    if ((size > 0 && offset + length > (uint64_t)size) || (iova - offset) % (size_t)getpagesize())
        return EINVAL;
    if (pread(fd, &base, sizeof base, 0) == sizeof base && base && base + offset != iova)
        sn_die("ibv_reg_dmabuf_mr: offset %llu of the buffer is at %p, not at the iova %p",
               (unsigned long long)offset, (void *)(base + offset), (void *)iova);
    return 0;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    if (sn_fails(__func__))
        return NULL;
    if (sn_settings().no_dmabuf)
        return sn_refuse(EOPNOTSUPP);
    sn_region region = {.mr = {.addr = (void *)offset, .length = length},
                        .start = iova,
                        .access = (unsigned)access};
    bool on_gpu = false;
    int error = access & IBV_ACCESS_ON_DEMAND ? EINVAL : check_access(length, region.access);
    if (!error)
        error = check_dmabuf(fd, offset, length, iova);
    /* A range of whole pages may begin before its allocation. */
    for (size_t at = 0; !error && !on_gpu; at += 256)
        error = at < length && at < 65536 ? sn_locate(iova + at, &region.place, &on_gpu) : EINVAL;
    return error ? sn_refuse(error) : add_region(pd, region, true);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    sn_region *region = (sn_region *)mr, **link = &sn.regions;
    sn_lock();
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    ((sn_domain *)mr->pd)->protection->users--;
    /* The memory may be freed next. */
    sn_land(UINT64_MAX);
    sn_unlock(NULL);
    sn_count(mr->context, SOFTNIC_REGIONS, -1);
    free(region);
    return 0;
}

const sn_region *sn_region_for(struct ibv_pd *pd, uint32_t key, uint64_t at, uint64_t bytes,
                               unsigned access)
{
    const sn_region *region = sn.regions;
    while (region && region->mr.lkey != key)
        region = region->next;
    if (!region || ((sn_domain *)region->mr.pd)->protection != ((sn_domain *)pd)->protection ||
        (region->access & access) != access)
        return NULL;
    uint64_t offset = at - region->start;
    return offset <= region->mr.length && bytes <= region->mr.length - offset ? region : NULL;
}
