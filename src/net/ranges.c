/* Registering memory with the NICs. */
#include "net/fabric.h"

#include <stdlib.h>
#include <sys/uio.h>

#define KEY_TRIES 8

weft_status wf_rail_register(const wf_rail *rail, void *base, size_t bytes, const wf_gpu *gpu,
                             bool remote, struct fid_mr **region)
{
    const struct fi_domain_attr *domain = rail->info->domain_attr;
    if (!remote && !gpu && !(domain->mr_mode & FI_MR_LOCAL))
        return WEFT_OK;
    struct iovec span = {base, bytes};
    /* A newer libfabric may read fields that these headers lack. */
    struct {
        struct fi_mr_attr known;
        uint64_t newer[8];
    } wish = {{
                  .mr_iov = &span,
                  .iov_count = 1,
                  .access = FI_SEND | FI_RECV | FI_READ | FI_WRITE |
                            (remote ? FI_REMOTE_READ | FI_REMOTE_WRITE : 0),
                  .iface = !gpu        ? FI_HMEM_SYSTEM
                           : wf_cu.amd ? FI_HMEM_ROCR
                                       : FI_HMEM_CUDA,
              },
              {0}};
    wish.known.device.cuda = gpu ? gpu->device : 0;

    int result = -FI_ENOKEY;
    for (int i = 0; i < KEY_TRIES && result == -FI_ENOKEY; i++) {
        /* The key is all that keeps a stranger out. */
        if (!(domain->mr_mode & FI_MR_PROV_KEY)) {
            WF_TRY(wf_random(&wish.known.requested_key, sizeof wish.known.requested_key));
            if (domain->mr_key_size < sizeof(uint64_t))
                wish.known.requested_key &= (1ULL << 8 * domain->mr_key_size) - 1;
        }
        result = fi_mr_regattr(rail->domain, &wish.known, 0, region);
    }
    if (result) {
        *region = NULL;
        weft_status status = wf_fabric_status("fi_mr_regattr", result);
        return wf_fail(
            status, "%s cannot register %zu bytes (%s); %s", wf_nic_name(rail->info), bytes,
            wf_fi.strerror(-result),
            !gpu        ? "check `ulimit -l`"
            : wf_cu.amd ? "GPU memory needs a libfabric built with ROCr, and PeerDirect or DMA-BUF"
                        : "GPU memory needs nvidia-peermem or DMA-BUF");
    }
    if (!(domain->mr_mode & FI_MR_ENDPOINT))
        return WEFT_OK;
    WF_TRY(WF_FI(mr_bind, *region, &rail->endpoint->fid, 0));
    return WF_FI(mr_enable, *region);
}

static weft_status fill(const wf_net *net, uint64_t base, size_t bytes, const wf_gpu *gpu,
                        wf_net_range *range, wf_net_key *key)
{
    for (uint32_t i = 0; i < net->rail_count; i++) {
        const wf_rail *rail = &net->rails[i];
        WF_TRY(wf_rail_register(rail, (void *)base, bytes, gpu, key, &range->regions[i]));
        if (!range->regions[i])
            continue;
        range->descriptors[i] = fi_mr_desc(range->regions[i]);
        if (key) {
            key->start[i] = rail->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? base : 0;
            key->key[i] = fi_mr_key(range->regions[i]);
        }
    }
    return WEFT_OK;
}

weft_status wf_net_register(wf_net *net, uint64_t base, size_t bytes, const wf_gpu *gpu,
                            wf_net_range **range, wf_net_key *key)
{
    *range = NULL;
    if (key)
        *key = (wf_net_key){0};
    if (gpu && *net->traits.no_gpu)
        return wf_fail(WEFT_UNSUPPORTED, "%s", net->traits.no_gpu);
    wf_net_range *made = malloc(sizeof *made);
    if (!made)
        return wf_no_memory();
    *made = (wf_net_range){.next = net->ranges, .link = &net->ranges};
    if (made->next)
        made->next->link = &made->next;
    net->ranges = made;

    wf_scope scope;
    weft_status status = wf_gpu_enter(gpu, &scope);
    if (status == WEFT_OK && bytes)
        status = fill(net, base, bytes, gpu, made, key);
    wf_gpu_leave(&scope);
    if (status == WEFT_OK)
        *range = made;
    else
        wf_net_forget(net, made);
    return status;
}

void wf_net_forget(wf_net *net, wf_net_range *range)
{
    if (!range)
        return;
    for (uint32_t i = 0; i < net->rail_count; i++)
        WF_FI_CLOSE(range->regions[i]);
    *range->link = range->next;
    if (range->next)
        range->next->link = range->link;
    free(range);
}
