/* Opening a team's mlx5 route, and closing it. */
#include "mlx5/inside.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Beyond this many ranks, RC's pairs outgrow a NIC's cache sooner than DC's connections cost. */
#define MOST_FOR_RC 16

_Static_assert(sizeof(wf_card) <= WF_BALLOT_BYTES, "a ballot has room for a card");
_Static_assert(sizeof(struct mlx5_wqe_av) == 8 * (size_t)WF_VECTOR_WORDS, "a vector's size");

wf_mlx5 *wf_mlx5_retain(wf_mlx5 *nic)
{
    nic->references++;
    return nic;
}

void wf_mlx5_release(wf_mlx5 *nic)
{
    if (--nic->references > 0)
        return;
    wf_memory_release(&nic->mat);
    wf_gpu_release(nic->gpu);
    pthread_mutex_destroy(&nic->lock);
    free(nic->cards);
    free(nic->peers);
    free(nic->gone);
    free(nic);
}

/* Safe at any point of opening. */
static void halt(wf_mlx5 *nic)
{
    wf_warden_stop(nic);
    wf_mlx5_lock(nic);
    for (wf_wiring *wiring = nic->wirings; wiring; wiring = wiring->next)
        wf_wiring_cut(wiring);
    for (wf_keys *keys = nic->keys; keys; keys = keys->next)
        for (uint32_t part = 0; part < WF_PARTS; part++)
            wf_deregister(&keys->regions[part]);
    wf_qp_destroy(&nic->spare);
    wf_target_destroy(nic);
    wf_deregister(&nic->mat_region);
    wf_deregister(&nic->hdp_region);
    if (nic->domain)
        wf_verbs.free_domain(nic->domain);
    nic->team = NULL;
    pthread_mutex_unlock(&nic->lock);
}

/* After the halt. Unpinning waits for running kernels. */
static void close_nic(wf_mlx5 *nic)
{
    wf_wiring_free(nic->trials[0]);
    wf_wiring_free(nic->trials[1]);
    wf_memory_release(&nic->scratch);
    wf_unmap_bells(nic);
    if (nic->context)
        wf_verbs.close_device(nic->context);
    wf_mlx5_release(nic);
}

/* Says on the card how peers make their writes visible to this rank's GPU. */
static weft_status offer_flush(wf_mlx5 *nic)
{
    wf_card *card = &nic->own;
    int ordering = 0;
    wf_cu.DeviceGetAttribute(&ordering, CU_NIC_ORDERING, nic->gpu->device);
    if (wf_cu.amd && !nic->gpu->hdp && ordering < CU_FLUSH_TO_OWNER)
        return wf_fail(WEFT_UNSUPPORTED,
                       "the GPU needs flushing, and HIP gives no register for that");
    card->flush = nic->gpu->hdp                   ? WF_BY_HDP
                  : ordering >= CU_FLUSH_TO_OWNER ? WF_IN_ORDER
                                                  : WF_BY_READING;
    card->flush_at = nic->gpu->hdp ? (uint64_t)nic->gpu->hdp : card->mat;
    if (nic->gpu->hdp && wf_register_range(nic, card->flush_at, 4, &nic->hdp_region) != WEFT_OK)
        return wf_fail(WEFT_UNSUPPORTED, "the NIC cannot reach the GPU's flush register: %s",
                       weft_last_error());
    card->flush_key = nic->gpu->hdp ? nic->hdp_region->rkey : card->mat_key;
    return WEFT_OK;
}

/* The kernel's driver pins a ring as it does peer memory; DMA-BUF does not serve. */
static bool takes_gpu_rings(const wf_mlx5 *nic)
{
    struct ibv_mr *region;
    const bool takes = wf_register_range(nic, nic->mat.base, WF_MAT_BYTES, &region) == WEFT_OK;
    if (!takes)
        wf_log(WF_LOG_INFO, "the NIC's queues are in host memory, since it has no peer memory: %s",
               weft_last_error());
    wf_deregister(&region);
    return takes;
}

static weft_status prepare(wf_mlx5 *nic)
{
    wf_card *card = &nic->own;
    const wf_nic_wish wish = nic->team->nic;
    if (!(nic->cards = calloc((size_t)nic->size, sizeof *nic->cards)) ||
        !(nic->peers = calloc((size_t)nic->size, sizeof *nic->peers)) ||
        !(nic->gone = calloc((size_t)nic->size, sizeof *nic->gone)))
        return wf_no_memory();
    WF_TRY(wf_device_open(nic, &wish));
    WF_TRY(wf_random(&card->dc_key, sizeof card->dc_key));
    WF_TRY(wf_random(&card->first_packet, sizeof card->first_packet));
    card->first_packet &= 0xffffff;
    card->transport = wish.transport;
    card->flush = WF_NO_GPU;
    if (wish.transport == WF_DC && wf_target_make(nic) != WEFT_OK)
        return wf_fail(WEFT_UNSUPPORTED, "%s has no DC: %s", nic->name, weft_last_error());
    if (wish.transport == WF_BY_SIZE && nic->size > MOST_FOR_RC && wf_target_make(nic) != WEFT_OK)
        wf_log(WF_LOG_INFO, "%s has no DC: %s", nic->name, weft_last_error());
    WF_TRY(wf_memory_create(&nic->mat, nic->gpu ? WEFT_MEMORY_GPU : WEFT_MEMORY_HOST, nic->gpu,
                            WF_MAT_BYTES, 0));
    wf_memory_close_pieces(&nic->mat);
    WF_TRY(wf_register(nic, &nic->mat, &nic->mat_region));
    card->mat = nic->mat.base;
    card->mat_key = nic->mat_region->rkey;
    if (!nic->gpu)
        return WEFT_OK;
    WF_TRY(offer_flush(nic));
    nic->gpu_rings = !wish.cpu_rings;
    nic->gpu_queues = !wish.host_queues && takes_gpu_rings(nic);
    return wf_gpu_load_mlx5_kernels(nic->gpu);
}

static weft_status compare_cards(wf_mlx5 *nic)
{
    nic->dc = true;
    nic->most_bytes = UINT32_MAX;
    nic->mtu = nic->reads = UINT8_MAX;
    for (int rank = 0; rank < nic->size; rank++) {
        const wf_card *card = memcpy(&nic->cards[rank], wf_payload(nic->team, rank), sizeof *card);
        if (card->transport != nic->cards->transport)
            return wf_fail(WEFT_MISMATCH,
                           "ranks 0 and %d differ on rc and dc; give all the same WEFT_NIC", rank);
        if (card->ethernet != nic->cards->ethernet)
            return wf_fail(WEFT_MISMATCH,
                           "of ranks 0 and %d, one has InfiniBand and one RoCE; name their NICs "
                           "in WEFT_NIC",
                           rank);
        /* A target has its own port's. */
        if (card->mtu != nic->cards->mtu && card->transport == WF_DC)
            return wf_fail(WEFT_UNSUPPORTED,
                           "DC needs one MTU, and the ports of ranks 0 and %d differ", rank);
        nic->dc &= card->target && card->mtu == nic->cards->mtu;
        nic->flushes |= card->flush >= WF_BY_READING;
        nic->most_bytes = card->most_bytes < nic->most_bytes ? card->most_bytes : nic->most_bytes;
        nic->mtu = card->mtu < nic->mtu ? card->mtu : nic->mtu;
        nic->reads = card->reads < nic->reads ? card->reads : nic->reads;
        nic->peers[rank] = (wf_nic_peer){{0}, card->flush_at, card->flush_key, card->flush};
    }
    return WEFT_OK;
}

/* libmlx5 knows how to spell a path, with RoCE's MAC address. */
static weft_status address(wf_mlx5 *nic, int rank)
{
    struct ibv_ah_attr path = wf_path_to(nic, &nic->cards[rank]);
    struct ibv_ah *handle = wf_verbs.make_address(nic->domain, &path);
    WF_TRY(wf_verbs_made("ibv_create_ah", handle));
    struct mlx5dv_ah inside = {0};
    weft_status status = wf_verbs_status(
        "mlx5dv_init_obj",
        wf_verbs.look_inside(&(struct mlx5dv_obj){.ah = {handle, &inside}}, MLX5DV_OBJ_AH));
    if (status == WEFT_OK) {
        struct mlx5_wqe_av vector = *inside.av;
        vector.key.dc_key = wf_big64(nic->cards[rank].dc_key);
        vector.dqp_dct = wf_big32(nic->cards[rank].target | MLX5_EXTENDED_UD_AV);
        memcpy(nic->peers[rank].vector, &vector, sizeof vector);
    }
    wf_verbs.free_address(handle);
    return status;
}

static weft_status ready_dc(wf_mlx5 *nic)
{
    for (int rank = 0; rank < nic->size; rank++)
        WF_TRY(address(nic, rank));
    return wf_spare_make(nic);
}

static weft_status connect_nic(wf_mlx5 *nic, const char *step)
{
    weft_team *team = nic->team;
    WF_TRY(wf_vote(team, step, prepare(nic), &nic->own, sizeof nic->own));
    WF_TRY(compare_cards(nic));
    WF_TRY(wf_vote(team, step, nic->dc ? ready_dc(nic) : WEFT_OK, NULL, 0));
    WF_TRY(wf_mlx5_try(nic, step));
    const char *gpu = nic->gpu_queues ? ", queues in GPU memory" : ", queues in host memory";
    const char *bell = nic->gpu_rings ? ", the GPU rings" : ", a CPU thread rings";
    snprintf(nic->description, sizeof nic->description, "%s:%u, %s, %s%s%s%s", nic->name, nic->gid,
             nic->own.ethernet ? "RoCE" : "InfiniBand", nic->dc ? "DC" : "RC", nic->gpu ? gpu : "",
             nic->gpu ? bell : "", nic->masked ? "" : ", no 4-byte atomics");
    return wf_vote(team, step, wf_warden_start(nic), NULL, 0);
}

weft_status wf_mlx5_open(weft_team *team, const char *step)
{
    wf_mlx5 *nic = malloc(sizeof *nic);
    if (!nic)
        return wf_vote(team, step, wf_no_memory(), NULL, 0);
    *nic = (wf_mlx5){.references = 1,
                     .team = team,
                     .gpu = wf_gpu_retain(team->gpu),
                     .rank = team->rank,
                     .size = team->size};
    pthread_mutex_init(&nic->lock, NULL);
    weft_status status = connect_nic(nic, step);
    if (status == WEFT_OK) {
        team->mlx5 = nic;
        wf_log(WF_LOG_INFO, "rank %d opened the mlx5 route: %s", team->rank, nic->description);
        return WEFT_OK;
    }
    char message[WF_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", weft_last_error());
    halt(nic);
    close_nic(nic);
    return wf_fail(status, "%s", message);
}

const char *wf_mlx5_describe(const weft_team *team)
{
    const wf_mlx5 *nic = team->mlx5;
    return nic ? nic->description : "";
}

void wf_mlx5_halt(weft_team *team)
{
    wf_mlx5 *nic = team->mlx5;
    if (nic && nic->team)
        halt(nic);
}

void wf_mlx5_stop(weft_team *team)
{
    wf_mlx5_halt(team);
    wf_mlx5 *nic = atomic_exchange(&team->mlx5, NULL);
    if (nic)
        close_nic(nic);
}
