/* Choosing a NIC, its port and its GID. */
#include "base/text.h"
#include "mlx5/inside.h"
#include "net/near.h"

#include <stdio.h>
#include <string.h>

#define MOST_PORTS 64
#define LARGEST_PIECE (1U << 30)
#define MOST_READS 16

typedef struct port {
    struct ibv_device *device;
    uint8_t number;
} port;

static weft_status query_port(struct ibv_context *context, uint8_t number,
                              struct ibv_port_attr *attributes)
{
    *attributes = (struct ibv_port_attr){0};
    return wf_verbs_status("ibv_query_port",
                           wf_verbs.query_port(context, number, (void *)attributes));
}

/* Adds the device's ports that will do, and otherwise says why. */
static weft_status add_ports(struct ibv_device *device, const wf_nic_wish *wish, port *ports,
                             size_t *count)
{
    const char *name = wf_verbs.device_name(device);
    if (!wf_verbs.is_mlx5(device))
        return wf_fail(WEFT_UNSUPPORTED, "%s is not an mlx5 NIC", name);
    struct ibv_context *context = wf_verbs.open_device(device);
    WF_TRY(wf_verbs_made("ibv_open_device", context));
    struct ibv_device_attr attributes;
    weft_status status =
        wf_verbs_status("ibv_query_device", wf_verbs.query_device(context, &attributes));
    if (status == WEFT_OK && attributes.atomic_cap == IBV_ATOMIC_NONE)
        status = wf_fail(WEFT_UNSUPPORTED, "%s has no atomics", name);
    const size_t before = *count;
    for (int number = 1; status == WEFT_OK && number <= attributes.phys_port_cnt; number++) {
        struct ibv_port_attr state;
        status = query_port(context, (uint8_t)number, &state);
        if (status == WEFT_OK && state.state == IBV_PORT_ACTIVE && *count < MOST_PORTS &&
            (!wish->port || wish->port == number))
            ports[(*count)++] = (port){device, (uint8_t)number};
    }
    wf_verbs.close_device(context);
    if (status == WEFT_OK && *count == before)
        return wish->port ? wf_fail(WEFT_UNSUPPORTED, "%s has no active port %d", name, wish->port)
                          : wf_fail(WEFT_UNSUPPORTED, "no port of %s is active; see ibstat", name);
    return status;
}

static size_t nearest(const wf_mlx5 *nic, const port *ports, size_t count)
{
    const char *names[MOST_PORTS];
    char bus[32] = "";
    size_t turn = 0;
    for (size_t i = 0; i < count; i++)
        names[i] = wf_verbs.device_name(ports[i].device);
    for (int rank = 0; rank < nic->rank; rank++)
        turn += wf_in_circle(nic->team, WF_HOST, rank);
    if (nic->gpu && wf_cu.DeviceGetPCIBusId(bus, sizeof bus, nic->gpu->device) != 0)
        *bus = 0;
    return wf_nearest_nic("/sys", bus, "infiniband", names, count, turn);
}

static weft_status choose_among(wf_mlx5 *nic, struct ibv_device **devices, const wf_nic_wish *wish)
{
    port ports[MOST_PORTS];
    size_t count = 0;
    char names[160] = "", why[WF_MESSAGE_BYTES] = "";
    for (; devices && *devices; devices++) {
        const char *name = wf_verbs.device_name(*devices);
        wf_append(names, sizeof names, "%s%s", names[0] ? ", " : "", name);
        if (wish->device[0] && strcmp(wish->device, name) != 0)
            continue;
        weft_status status = add_ports(*devices, wish, ports, &count);
        /* Another vendor's NIC is the least useful reason. */
        if (status != WEFT_OK && (!why[0] || wf_verbs.is_mlx5(*devices)))
            snprintf(why, sizeof why, "%s", weft_last_error());
    }
    if (!names[0])
        return wf_fail(WEFT_UNSUPPORTED, "this host has no RDMA device; a container needs "
                                         "/dev/infiniband, and the host the module mlx5_ib");
    if (!count && !why[0])
        return wf_fail(WEFT_UNSUPPORTED, "there is no NIC %s; this host has %s", wish->device,
                       names);
    if (!count)
        return wf_fail(WEFT_UNSUPPORTED, "%s", why);
    const port *chosen = &ports[nearest(nic, ports, count)];
    snprintf(nic->name, sizeof nic->name, "%s:%u", wf_verbs.device_name(chosen->device),
             chosen->number);
    nic->port = chosen->number;
    nic->context = wf_verbs.open_device(chosen->device);
    return wf_verbs_made("ibv_open_device", nic->context);
}

/* Larger is better: RoCE v2 can be routed, and so can an address that is not link-local. */
static int merit_of(const struct ibv_gid_entry *entry)
{
    static const uint8_t ipv4[12] = {[10] = 0xff, [11] = 0xff};
    const uint8_t *raw = entry->gid.raw;
    const bool link_local = raw[0] == 0xfe && raw[1] >> 6 == 2;
    return 1 + 4 * (entry->gid_type == IBV_GID_TYPE_ROCE_V2) + !link_local +
           (memcmp(raw, ipv4, sizeof ipv4) == 0);
}

static weft_status choose_gid(wf_mlx5 *nic, const wf_nic_wish *wish, int count)
{
    int best = 0;
    for (int index = 0; index < count && index <= UINT8_MAX; index++) {
        struct ibv_gid_entry entry;
        if ((wish->gid >= 0 ? index != wish->gid : !nic->own.ethernet && index > 0) ||
            wf_verbs.query_gid(nic->context, nic->port, (uint32_t)index, &entry, 0, sizeof entry) ||
            merit_of(&entry) <= best)
            continue;
        best = merit_of(&entry);
        nic->gid = (uint8_t)index;
        nic->own.gid = entry.gid;
    }
    if (!best && wish->gid >= 0)
        return wf_fail(WEFT_UNSUPPORTED, "%s has no GID %d", nic->name, wish->gid);
    return best ? WEFT_OK
                : wf_fail(WEFT_UNSUPPORTED, "%s has no GID; give its interface an address",
                          nic->name);
}

/* Eight tries of 4.096 us times two to this power, which a NIC may double, fit in the silence. */
static uint8_t retry_timeout(uint64_t silence)
{
    uint8_t power = 12;
    while (power < 20 && (uint64_t)16 * 4096 << (power + 1) <= silence)
        power++;
    return power;
}

/* verbs.h's own way to ask would need libibverbs at link time. */
static void ask_about_paging(wf_mlx5 *nic)
{
    const uint32_t needed = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC;
    const struct verbs_context *calls = verbs_get_ctx(nic->context);
    struct ibv_device_attr_ex device = {0};
    struct mlx5dv_context mlx5 = {.comp_mask = MLX5DV_CONTEXT_MASK_DC_ODP_CAPS};
    if (!calls || !calls->query_device_ex ||
        calls->query_device_ex(nic->context, NULL, &device, sizeof device) != 0 ||
        !(device.odp_caps.general_caps & IBV_ODP_SUPPORT))
        return;
    nic->pages[0] = (device.odp_caps.per_transport_caps.rc_odp_caps & needed) == needed;
    nic->pages[1] = wf_verbs.query_mlx5(nic->context, &mlx5) == 0 &&
                    mlx5.comp_mask & MLX5DV_CONTEXT_MASK_DC_ODP_CAPS &&
                    (mlx5.dc_odp_caps & needed) == needed;
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

weft_status wf_device_open(wf_mlx5 *nic, const wf_nic_wish *wish)
{
    WF_TRY(wf_verbs_load());
    struct ibv_device **devices = wf_verbs.list_devices(NULL);
    weft_status status = choose_among(nic, devices, wish);
    if (devices)
        wf_verbs.free_devices(devices);
    WF_TRY(status);
    struct ibv_device_attr device;
    struct ibv_port_attr state;
    WF_TRY(wf_verbs_status("ibv_query_device", wf_verbs.query_device(nic->context, &device)));
    WF_TRY(query_port(nic->context, nic->port, &state));
    wf_card *card = &nic->own;
    card->ethernet = state.link_layer == IBV_LINK_LAYER_ETHERNET;
    card->lid = state.lid;
    card->mtu = (uint8_t)state.active_mtu;
    card->most_bytes = state.max_msg_sz < LARGEST_PIECE ? state.max_msg_sz : LARGEST_PIECE;
    card->reads =
        (uint8_t)least(MOST_READS, least(device.max_qp_rd_atom, device.max_qp_init_rd_atom));
    nic->global = card->ethernet || state.flags & IBV_QPF_GRH_REQUIRED;
    nic->timeout = retry_timeout(nic->team->home->silence);
    /* Half of what 16 bits can tell apart. */
    for (nic->most_blocks = 1U << 14; (int)nic->most_blocks > device.max_qp_wr;)
        nic->most_blocks /= 2;
    ask_about_paging(nic);
    WF_TRY(choose_gid(nic, wish, state.gid_tbl_len));
    nic->domain = wf_verbs.make_domain(nic->context);
    return wf_verbs_made("ibv_alloc_pd", nic->domain);
}

struct ibv_ah_attr wf_path_to(const wf_mlx5 *nic, const wf_card *card)
{
    struct ibv_ah_attr path = {.dlid = card->lid, .is_global = nic->global, .port_num = nic->port};
    if (nic->global)
        path.grh =
            (struct ibv_global_route){.dgid = card->gid, .sgid_index = nic->gid, .hop_limit = 255};
    return path;
}
