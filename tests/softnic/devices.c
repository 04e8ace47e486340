/* Devices, their ports and addresses, and contexts with their doorbell pages. */
#include "inside.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_query_port

#define GIDS 16
#define ROCE_GIDS 4
#define FIRST_DOORBELL 0x800
#define DOORBELL_STRIDE ((size_t)0x100)

static struct ibv_device devices[SOFTNIC_MOST_DEVICES];
/* Held while the NIC's thread starts or ends. */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static int open_contexts;

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    if (sn_fails(__func__))
        return NULL;
    sn_count(NULL, SOFTNIC_LISTS, 1);
    SN_LOCK();
    unsigned listed = sn.settings.no_devices ? 0 : sn.settings.devices;
    struct ibv_device **list = sn_new((listed + 1) * sizeof(void *));
    for (unsigned i = 0; i < listed; i++) {
        struct ibv_device made = {.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB};
        snprintf(made.name, sizeof made.name, "%s_%u",
                 sn.settings.not_mlx5 >> i & 1 ? "other" : "mlx5", i);
        snprintf(made.dev_name, sizeof made.dev_name, "uverbs%u", i);
        snprintf(made.ibdev_path, sizeof made.ibdev_path, "%s/%s", sn.settings.sysfs, made.name);
        /* Other threads may be reading it. */
        if (strcmp(devices[i].ibdev_path, made.ibdev_path) != 0)
            devices[i] = made;
        list[i] = &devices[i];
    }
    if (num_devices)
        *num_devices = (int)listed;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    sn_count(NULL, SOFTNIC_LISTS, -1);
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
    return !(sn_settings().not_mlx5 >> (device - devices) & 1);
}

#define PAGED (IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC)

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attributes, size_t bytes)
{
    (void)input;
    memset(attributes, 0, bytes);
    attributes->odp_caps.general_caps = sn_settings().no_odp ? 0 : IBV_ODP_SUPPORT;
    attributes->odp_caps.per_transport_caps.rc_odp_caps = sn_settings().no_odp ? 0 : PAGED;
    return ibv_query_device(context, &attributes->orig_attr);
}

int mlx5dv_query_device(struct ibv_context *ctx_in, struct mlx5dv_context *attrs_out)
{
    (void)ctx_in;
    attrs_out->comp_mask &= MLX5DV_CONTEXT_MASK_DC_ODP_CAPS;
    attrs_out->dc_odp_caps = sn_settings().no_odp || sn_settings().no_dc_odp ? 0 : PAGED;
    return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (sn_fails(__func__))
        return NULL;
    pthread_mutex_lock(&opening);
    int error = open_contexts ? 0 : sn_engine_start();
    open_contexts += !error;
    pthread_mutex_unlock(&opening);
    if (error)
        return sn_refuse(error);
    sn_context *made = sn_new(sizeof *made);
    pthread_mutex_init(&made->pages_lock, NULL);
    made->device = (unsigned)(device - devices);
    made->verbs.sz = sizeof made->verbs;
    made->verbs.query_device_ex = query_device_ex;
    made->verbs.alloc_parent_domain = sn_alloc_parent_domain;
    made->verbs.context = (struct ibv_context){.device = device,
                                               .cmd_fd = -1,
                                               .async_fd = -1,
                                               .num_comp_vectors = 1,
                                               .abi_compat = __VERBS_ABI_IS_EXTENDED};
    sn_count(NULL, SOFTNIC_CONTEXTS, 1);
    return &made->verbs.context;
}

int ibv_close_device(struct ibv_context *context)
{
    sn_context *ours = sn_context_of(context);
    sn_count(NULL, SOFTNIC_CONTEXTS, -1);
    if (ours->users)
        sn_die("ibv_close_device: %d of the context's objects are still alive", ours->users);
    while (ours->pages) {
        sn_page *page = ours->pages;
        ours->pages = page->next;
        if (!page->pinned)
            munmap(page->memory, (size_t)getpagesize());
        free(page);
    }
    pthread_mutex_destroy(&ours->pages_lock);
    free(ours);
    pthread_mutex_lock(&opening);
    if (--open_contexts == 0)
        sn_engine_end();
    pthread_mutex_unlock(&opening);
    return 0;
}

void sn_devices_forget(void)
{
    opening = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    open_contexts = 0;
}

static uint64_t *doorbell_of(const sn_page *page, size_t slot)
{
    return (void *)(page->memory + FIRST_DOORBELL + slot * DOORBELL_STRIDE);
}

/* As on hardware, QPs of one context share pages, which stay until it closes. */
static uint64_t *take_doorbell(sn_context *context, sn_gpu *gpu)
{
    sn_page *page = context->pages;
    while (page && !memchr(page->taken, false, sizeof page->taken))
        page = page->next;
    if (!page) {
        void *memory = mmap(NULL, (size_t)getpagesize(), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return NULL;
        page = sn_new(sizeof *page);
        *page = (sn_page){.next = context->pages, .memory = memory};
        context->pages = page;
    }
    if (!page->pinned && sn_settings().pinned_doorbells &&
        sn_cuda_pin(gpu, page->memory, &page->pinned) != 0)
        return NULL;
    size_t slot = 0;
    while (page->taken[slot])
        slot++;
    page->taken[slot] = true;
    return doorbell_of(page, slot);
}

uint64_t *sn_take_doorbell(struct ibv_context *context, sn_gpu *gpu)
{
    sn_context *ours = sn_context_of(context);
    pthread_mutex_lock(&ours->pages_lock);
    uint64_t *doorbell = take_doorbell(ours, gpu);
    pthread_mutex_unlock(&ours->pages_lock);
    return doorbell;
}

void sn_return_doorbell(struct ibv_context *context, const uint64_t *doorbell)
{
    sn_context *ours = sn_context_of(context);
    pthread_mutex_lock(&ours->pages_lock);
    for (sn_page *page = ours->pages; page; page = page->next)
        for (size_t slot = 0; slot < SN_DOORBELLS; slot++)
            if (doorbell_of(page, slot) == doorbell)
                page->taken[slot] = false;
    pthread_mutex_unlock(&ours->pages_lock);
}

uint16_t sn_address(struct ibv_context *context, uint8_t port)
{
    return (uint16_t)((unsigned)sn.node << 4 | sn_context_of(context)->device << 1 | (port - 1U));
}

bool sn_is_port(uint8_t port)
{
    return port >= 1 && port <= sn.settings.ports;
}

bool sn_is_up(uint16_t address)
{
    return !(sn.settings.down >> ((address >> 1 & 7U) * sn.settings.ports + (address & 1U)) & 1);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    if (sn_fails(__func__))
        return errno;
    SN_LOCK();
    *device_attr = (struct ibv_device_attr){.fw_ver = "softnic",
                                            .node_guid = htobe64(sn_address(context, 1)),
                                            .max_mr_size = UINT64_MAX,
                                            .vendor_id = 0x02c9,
                                            .max_qp = 1 << 17,
                                            .max_qp_wr = SN_MOST_BLOCKS,
                                            .max_sge = 1,
                                            .max_cq = 1 << 24,
                                            .max_cqe = (1 << 22) - 1,
                                            .max_mr = 1 << 24,
                                            .max_qp_rd_atom = SN_MOST_READS,
                                            .max_qp_init_rd_atom = SN_MOST_READS,
                                            .atomic_cap = sn.settings.no_atomics ? IBV_ATOMIC_NONE
                                                                                 : IBV_ATOMIC_HCA,
                                            .max_pkeys = 1,
                                            .phys_port_cnt = (uint8_t)sn.settings.ports};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    if (sn_fails(__func__))
        return errno;
    SN_LOCK();
    if (!sn_is_port(port_num))
        return errno = EINVAL;
    uint16_t address = sn_address(context, port_num);
    bool roce = sn.settings.roce, up = sn_is_up(address);
    bool small = roce || (sn.settings.odd_mtu && context->device != devices);
    struct ibv_port_attr whole = {.state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
                                  .max_mtu = IBV_MTU_4096,
                                  .active_mtu = small ? IBV_MTU_1024 : IBV_MTU_4096,
                                  .gid_tbl_len = GIDS,
                                  .max_msg_sz = sn.settings.max_msg_sz,
                                  .pkey_tbl_len = 1,
                                  .lid = roce || !up ? 0 : address,
                                  .link_layer =
                                      roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
                                  .flags = roce ? IBV_QPF_GRH_REQUIRED : 0};
    /* The exported symbol fills an older, shorter struct. */
    memcpy(port_attr, &whole, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

static bool has_gid(uint32_t index)
{
    return index < (sn.settings.roce ? ROCE_GIDS : 1);
}

static union ibv_gid gid_of(uint16_t address, uint32_t index)
{
    union ibv_gid link_local = {.raw = {0xfe, 0x80, [8] = 2}};
    union ibv_gid ipv4 = {.raw = {[10] = 0xff, 0xff, 198, 18}};
    union ibv_gid gid = index < 2 ? link_local : ipv4;
    gid.raw[14] = (uint8_t)(address >> 8);
    gid.raw[15] = (uint8_t)address;
    return gid;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (sn_fails(__func__))
        return errno;
    SN_LOCK();
    if (flags || entry_size < sizeof *entry || port_num > UINT8_MAX ||
        !sn_is_port((uint8_t)port_num) || gid_index >= GIDS)
        return errno = EINVAL;
    if (!has_gid(gid_index))
        return errno = ENODATA;
    *entry = (struct ibv_gid_entry){gid_of(sn_address(context, (uint8_t)port_num), gid_index),
                                    gid_index, port_num, IBV_GID_TYPE_IB, sn.settings.roce};
    if (sn.settings.roce)
        entry->gid_type = gid_index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    return 0;
}

int sn_make_av(const struct ibv_ah_attr *attributes, struct mlx5_wqe_av *av)
{
    const struct ibv_global_route *route = &attributes->grh;
    bool roce = sn.settings.roce;
    if (!sn_is_port(attributes->port_num) || (roce && !attributes->is_global))
        return EINVAL;
    if (attributes->is_global && !has_gid(route->sgid_index))
        return ENODATA;
    *av = (struct mlx5_wqe_av){0};
    if (attributes->is_global) {
        av->tclass = route->traffic_class;
        av->hop_limit = route->hop_limit;
        av->grh_gid_fl = htobe32((uint32_t)!roce << 30 | (uint32_t)route->sgid_index << 20 |
                                 (route->flow_label & 0xfffff));
        memcpy(av->rgid, route->dgid.raw, sizeof av->rgid);
    }
    if (roce) {
        av->stat_rate_sl = (uint8_t)((attributes->sl & 7) << 1);
        av->rlid = route->sgid_index % 2 ? htobe16(0xc000) : 0; /* the UDP source port */
        memcpy(av->rmac, (uint8_t[]){2, 0, 0, 0, av->rgid[14], av->rgid[15]}, sizeof av->rmac);
    } else {
        av->stat_rate_sl = attributes->sl & 15;
        av->fl_mlid = attributes->src_path_bits & 0x7f;
        av->rlid = htobe16(attributes->dlid);
    }
    return 0;
}

uint16_t sn_resolve(const struct mlx5_wqe_av *av)
{
    uint32_t route = be32toh(av->grh_gid_fl), index = route >> 20 & 0xff;
    uint16_t address = be16toh(av->rlid);
    if (sn.settings.roce) {
        if (index % 2 && address < 0xc000)
            return 0;
        address = (uint16_t)(av->rmac[4] << 8 | av->rmac[5]);
    } else if (!(route >> 30 & 1)) {
        return address;
    }
    union ibv_gid gid = gid_of(address, index);
    return has_gid(index) && memcmp(gid.raw, av->rgid, sizeof av->rgid) == 0 ? address : 0;
}
