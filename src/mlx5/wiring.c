/* The queues of a set of channels: making and connecting them, and the tables that show them. */
#include "mlx5/inside.h"

#include <stdlib.h>
#include <string.h>

#define NUMBERS_A_BALLOT (WF_BALLOT_BYTES / sizeof(uint32_t))
/* Enough for the requests of one call, with flushes and without. */
#define LEAST_DEPTH(flushes) ((flushes) ? 8U : 4U)

static bool has_side(const wf_wiring *wiring, bool on_gpu)
{
    return wiring->sides[on_gpu] && (!on_gpu || wiring->nic->gpu);
}

/* The words that a queue shares with the host, and the GPU's way to its doorbell. */
static weft_status equip(wf_wiring *wiring, wf_qp *qp, bool on_gpu)
{
    wf_mlx5 *nic = wiring->nic;
    if (!on_gpu) {
        qp->seen.relief = (uint64_t)&wiring->words[qp - wiring->pairs];
        wiring->bytes +=
            (uint64_t)WF_BLOCK_BYTES * (qp->real.ring_blocks + qp->real.completion_count);
        return WEFT_OK;
    }
    WF_TRY(wf_arena_take(wiring, false, 2 * (size_t)WF_LINE_BYTES, 0, &qp->seen.relief));
    qp->ring_on_gpu = nic->gpu_queues;
    if (!(qp->seen.bell = wf_map_bell(nic, qp->real.bell))) {
        qp->seen.bell = qp->seen.relief + WF_LINE_BYTES;
        qp->seen.record = 0;
    }
    return WEFT_OK;
}

/* With RC, a rank without a GPU still needs the other ends of its peers' pairs. */
static weft_status make_pairs(wf_wiring *wiring)
{
    const wf_mlx5 *nic = wiring->nic;
    if (!(wiring->pairs = calloc(wf_qp_count(wiring), sizeof(wf_qp))) ||
        !(wiring->words = calloc(wf_qp_count(wiring), sizeof(uint64_t))))
        return wf_no_memory();
    if (has_side(wiring, true))
        WF_TRY(wf_arenas_open(wiring));
    for (size_t i = 0; i < wf_qp_count(wiring); i++) {
        const bool side = i >= wf_qp_count(wiring) / 2, used = has_side(wiring, side);
        if (nic->dc ? !used : !wiring->sides[side])
            continue;
        WF_TRY(wf_qp_make(nic, side && used ? wiring->domain : nic->domain,
                          nic->dc ? -1 : (int)(i % wiring->count), used ? wiring->depth : 2,
                          &wiring->pairs[i]));
        WF_TRY(equip(wiring, &wiring->pairs[i], side && used));
        if (nic->dc)
            WF_TRY(wf_qp_connect(nic, &wiring->pairs[i], 0));
    }
    return WEFT_OK;
}

/* Collective. Pair i of a rank is for rank i % size, whose pair for it is in the same row. */
static weft_status connect_pairs(const wf_wiring *wiring, const char *step)
{
    const wf_mlx5 *nic = wiring->nic;
    const size_t half = wf_qp_count(wiring) / 2, end = wiring->sides[1] ? 2 * half : half;
    const size_t size = (size_t)nic->size, rank = (size_t)nic->rank;
    weft_status status = WEFT_OK;
    for (size_t first = wiring->sides[0] ? 0 : half; first < end; first += NUMBERS_A_BALLOT) {
        uint32_t numbers[NUMBERS_A_BALLOT] = {0};
        const size_t count = end - first < NUMBERS_A_BALLOT ? end - first : NUMBERS_A_BALLOT;
        for (size_t i = 0; i < count; i++)
            numbers[i] = wiring->pairs[first + i].real.number;
        WF_TRY(wf_vote(nic->team, step, status, numbers, sizeof numbers));
        for (size_t i = (rank + size - first % size) % size; i < count; i += size)
            for (size_t peer = 0; peer < size && status == WEFT_OK; peer++)
                status = wf_qp_connect(nic, &wiring->pairs[first + i - rank + peer],
                                       ((const uint32_t *)wf_payload(nic->team, (int)peer))[i]);
    }
    return wf_vote(nic->team, step, status, NULL, 0);
}

weft_status wf_wiring_connect(wf_mlx5 *nic, const char *step, weft_status status, uint32_t channels,
                              uint32_t depth, weft_memory kind, wf_wiring **made)
{
    const uint32_t least = LEAST_DEPTH(nic->flushes), most = nic->most_blocks >> nic->dc;
    wf_wiring *wiring = *made = status == WEFT_OK ? calloc(1, sizeof *wiring) : NULL;
    if (wiring) {
        *wiring = (wf_wiring){.nic = wf_mlx5_retain(nic),
                              .channels = channels,
                              .count = nic->dc ? WF_INITIATORS : (uint32_t)nic->size,
                              .depth = depth < least  ? least
                                       : depth < most ? depth
                                                      : most,
                              .sides = {kind != WEFT_MEMORY_GPU, kind != WEFT_MEMORY_HOST}};
        wf_mlx5_lock(nic);
        wiring->next = nic->wirings;
        nic->wirings = wiring;
        pthread_mutex_unlock(&nic->lock);
        status = make_pairs(wiring);
    } else if (status == WEFT_OK) {
        status = wf_no_memory();
    }
    WF_TRY(wf_vote(nic->team, step, status, NULL, 0));
    WF_TRY(status);
    return nic->dc ? WEFT_OK : connect_pairs(wiring, step);
}

/* A side's tables: for each channel a wf_nic, its states and its queues; then the peers. */
static size_t states_offset(void)
{
    return wf_round_up(sizeof(wf_nic), 2 * (size_t)WF_LINE_BYTES);
}

static size_t channel_bytes(const wf_wiring *wiring)
{
    return wf_round_up(states_offset() +
                           wiring->count * (sizeof(wf_nic_state) + sizeof(wf_nic_queue)),
                       2 * (size_t)WF_LINE_BYTES);
}

static void fill_channel(const wf_wiring *wiring, const wf_wiring_plan *plan, bool on_gpu,
                         uint32_t index)
{
    const wf_mlx5 *nic = wiring->nic;
    const wf_tables *tables = &wiring->tables[on_gpu];
    const wf_shape *shape = &plan->shape;
    const size_t start = index * channel_bytes(wiring), states = start + states_offset();
    const size_t queues = states + wiring->count * sizeof(wf_nic_state);
    const uint64_t sheet = wf_sheet_bytes(nic->team);
    *(wf_nic *)(tables->copy + start) = (wf_nic){
        .version = WEFT_MLX5_LAYOUT,
        .count = wiring->count,
        .depth = wiring->depth,
        .blocks = nic->dc ? 2 : 1,
        .masked = nic->masked,
        .most_bytes = nic->most_bytes,
        .scratch_key = wiring->scratch->lkey,
        .sheet_bytes = (uint32_t)sheet,
        .queues = tables->address + queues,
        .states = tables->address + states,
        .peers = tables->address + wiring->channels * channel_bytes(wiring),
        .places = wf_keys_places(plan->keys, 0, on_gpu),
        .cells = index * shape->bytes + (shape->planes - 1) * shape->plane_bytes,
        .arrivals = index * shape->bytes + shape->arrivals,
        .sheets = wf_ring_of(&plan->rings, wiring->channels, false) + sheet * WF_TRAYS * on_gpu,
        .twin = !on_gpu && has_side(wiring, true) ? (uint64_t)wf_qps_of(wiring, true, index) : 0,
        .cache_block = ~(uint64_t)0};
    for (uint32_t i = 0; i < wiring->count; i++) {
        wf_qp *qp = &wf_qps_of(wiring, on_gpu, index)[i];
        ((wf_nic_queue *)(tables->copy + queues))[i] = qp->seen;
        qp->lost = wf_ring_of(&plan->rings, index, on_gpu) + offsetof(wf_ring, lost);
    }
}

static weft_status make_tables(wf_wiring *wiring, const wf_wiring_plan *plan, bool on_gpu)
{
    const wf_mlx5 *nic = wiring->nic;
    wf_tables *tables = &wiring->tables[on_gpu];
    const size_t channels = wiring->channels * channel_bytes(wiring);
    const size_t peers = (size_t)nic->size * sizeof(wf_nic_peer);
    tables->bytes = wf_round_up(channels + peers, WF_LINE_BYTES);
    if (!(tables->copy = aligned_alloc(WF_LINE_BYTES, tables->bytes)))
        return wf_no_memory();
    memset(tables->copy, 0, tables->bytes);
    memcpy(tables->copy + channels, nic->peers, peers);
    wiring->bytes += channels;
    if (on_gpu)
        WF_TRY(wf_upload(nic, NULL, tables->bytes, &tables->address));
    else
        tables->address = (uint64_t)tables->copy;
    for (uint32_t index = 0; index < wiring->channels; index++)
        fill_channel(wiring, plan, on_gpu, index);
    return on_gpu ? wf_upload(nic, tables->copy, tables->bytes, &tables->address) : WEFT_OK;
}

weft_status wf_wiring_make(weft_team *team, const char *step, weft_status status,
                           const wf_wiring_plan *plan, wf_wiring **made)
{
    wf_mlx5 *nic = team->mlx5;
    WF_TRY(wf_wiring_connect(nic, step, status, plan->rings.channels, plan->rings.depth, plan->kind,
                             made));
    wf_wiring *wiring = *made;
    WF_TRY(wf_register_range(nic, plan->rings.base, plan->ring_bytes, &wiring->scratch));
    for (int side = 0; side < 2; side++)
        if (has_side(wiring, side))
            WF_TRY(make_tables(wiring, plan, side));
    wf_mlx5_lock(nic);
    wiring->tended = true;
    pthread_mutex_unlock(&nic->lock);
    wf_futex_ring(&nic->bell);
    return WEFT_OK;
}

void wf_wiring_fill(const wf_wiring *wiring, bool on_gpu, wf_channel_table *table)
{
    table->nic = wiring->tables[on_gpu].address + table->index * channel_bytes(wiring);
    table->drive = wf_drive_on_cpu;
}

void wf_wiring_measure(const wf_wiring *wiring, uint32_t *pairs, uint64_t *bytes)
{
    *pairs = 0;
    *bytes = wiring ? wiring->bytes : 0;
    for (size_t i = 0; wiring && i < wf_qp_count(wiring); i++)
        *pairs += wiring->pairs[i].blocks != 0;
}

void wf_wiring_cut(wf_wiring *wiring)
{
    wf_mlx5 *nic = wiring->nic;
    for (size_t i = 0; wiring->pairs && i < wf_qp_count(wiring); i++) {
        if (nic->relayed == &wiring->pairs[i])
            nic->relayed = NULL;
        wf_qp_destroy(&wiring->pairs[i]);
    }
    wf_deregister(&wiring->scratch);
    if (wiring->domain)
        wf_verbs.free_domain(wiring->domain);
    wiring->domain = NULL;
}

void wf_wiring_free(wf_wiring *wiring)
{
    if (!wiring)
        return;
    wf_mlx5 *nic = wiring->nic;
    wf_mlx5_lock(nic);
    wf_wiring **link = &nic->wirings;
    while (*link != wiring)
        link = &(*link)->next;
    *link = wiring->next;
    wf_wiring_cut(wiring);
    pthread_mutex_unlock(&nic->lock);
    wf_arenas_free(wiring);
    if (wiring->tables[1].address)
        wf_gpu_give(nic->gpu, wiring->tables[1].address);
    free(wiring->tables[0].copy);
    free(wiring->tables[1].copy);
    free(wiring->words);
    free(wiring->pairs);
    free(wiring);
    wf_mlx5_release(nic);
}
