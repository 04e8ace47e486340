/* Binding a region to a multicast object. Rank 0 makes the object, and each process's leader acts
 * for its ranks. A vote follows each step, so nobody binds or maps before all devices are added. */
#include "window/region.h"

/* What must be alike on all ranks, for one offset to mean the same byte on each. */
typedef struct fit {
    uint64_t unit, bytes;
    uint64_t skew; /* of the first part, within its unit */
} fit;

/* Where a part starts in the object; for the part after the last, the object's size. */
static size_t offset_of(const wf_hold *hold, fit shape, uint32_t part)
{
    size_t offset = 0;
    for (uint32_t before = 0; before < part; before++)
        offset += wf_round_up((before ? 0 : shape.skew) +
                                  wf_part(hold->region, before, hold->rank)->offer.bytes,
                              shape.unit);
    return offset;
}

static weft_status measure(const wf_hold *hold, fit *mine)
{
    const weft_team *team = hold->team;
    const wf_offer *offer = &wf_part(hold->region, 0, hold->rank)->offer;
    size_t unit;
    WF_TRY(wf_multicast_unit(hold->gpu, team->size > 2 ? team->size : 2, hold->sharing, &unit));
    if (offer->backing != WF_BACKING_VMM)
        return wf_fail(WEFT_UNSUPPORTED, "a switch binds only virtual memory; use "
                                         "weft_memory_alloc or cuMemCreate, not cudaMalloc");
    *mine = (fit){unit, offer->bytes, offer->lead % unit};
    return WEFT_OK;
}

static weft_status check_fits(const weft_team *team)
{
    if (team->size == 1)
        return wf_fail(WEFT_UNSUPPORTED, "a team of one GPU needs no switch");
    const fit *first = wf_payload(team, 0);
    for (int rank = 1; rank < team->size; rank++) {
        const fit *theirs = wf_payload(team, rank);
        if (team->places[rank].gpu != rank)
            return wf_fail(WEFT_UNSUPPORTED,
                           "ranks %d and %d share a GPU, and a switch needs one for each rank",
                           team->places[rank].gpu, rank);
        if (theirs->bytes != first->bytes)
            return wf_fail(WEFT_UNSUPPORTED,
                           "rank %d has %llu bytes, rank 0 has %llu; a switch needs equal sizes",
                           rank, (unsigned long long)theirs->bytes,
                           (unsigned long long)first->bytes);
        if (theirs->unit != first->unit || theirs->skew != first->skew)
            return wf_fail(WEFT_UNSUPPORTED,
                           "rank %d's memory starts %llu bytes into a unit of %llu, rank 0's %llu "
                           "into one of %llu; a switch needs them aligned alike",
                           rank, (unsigned long long)theirs->skew, (unsigned long long)theirs->unit,
                           (unsigned long long)first->skew, (unsigned long long)first->unit);
    }
    return WEFT_OK;
}

static weft_status make(const wf_hold *hold, fit shape)
{
    wf_region *region = hold->region;
    wf_memory *memory = &region->multicast.memory;
    WF_TRY(wf_multicast_create(&region->multicast, hold->gpu, region->size,
                               offset_of(hold, shape, region->parts), hold->sharing));
    weft_status status = wf_mail_post(hold->team, region->id, WF_PARTS, memory);
    wf_memory_close_pieces(memory);
    return status;
}

static weft_status join(const wf_hold *hold, fit shape)
{
    wf_region *region = hold->region;
    region->multicast.unit = shape.unit;
    if (hold->rank != 0) {
        wf_piece piece;
        wf_mail_collect(hold->team);
        WF_TRY(wf_mail_find(hold->team, 0, region->id, WF_PARTS, &piece, 1));
        WF_TRY(wf_multicast_import(&region->multicast, hold->gpu, &piece));
    }
    for (int rank = 0; rank < region->size; rank++)
        if (region->holds[rank])
            WF_TRY(wf_multicast_add(&region->multicast, region->holds[rank]->gpu));
    return WEFT_OK;
}

static weft_status bind_parts(const wf_hold *hold, fit shape)
{
    wf_region *region = hold->region;
    for (int rank = 0; rank < region->size; rank++)
        for (uint32_t part = 0; region->holds[rank] && part < region->parts; part++)
            WF_TRY(wf_multicast_bind(&region->multicast, offset_of(hold, shape, part),
                                     wf_part(region, part, rank)));
    return WEFT_OK;
}

static weft_status map(const wf_hold *hold)
{
    wf_region *region = hold->region;
    WF_TRY(wf_multicast_map(&region->multicast));
    for (int rank = 0; rank < region->size; rank++)
        if (region->holds[rank])
            WF_TRY(wf_multicast_grant(&region->multicast, region->holds[rank]->gpu));
    return WEFT_OK;
}

static weft_status check_unmoved(const wf_hold *hold, fit shape)
{
    if (hold->multicast[0] &&
        hold->multicast[0] - hold->region->multicast.memory.base != shape.skew)
        return wf_fail(WEFT_INVALID, "the memory is mapped otherwise than when it was registered");
    return WEFT_OK;
}

weft_status wf_switch_attach(wf_hold *hold, const char *step)
{
    weft_team *team = hold->team;
    const wf_region *region = hold->region;
    if (region->kind != WEFT_MEMORY_GPU)
        return wf_fail(WEFT_UNSUPPORTED, "a switch reaches only GPU memory, and this is %s memory",
                       wf_memory_name(region->kind));
    fit shape = {0};
    weft_status status = measure(hold, &shape);
    if (status == WEFT_OK)
        status = check_unmoved(hold, shape);
    WF_TRY(wf_vote(team, step, status, &shape, sizeof shape));
    WF_TRY(status);
    WF_TRY(check_fits(team));

    bool leads = wf_leads_process(team);
    status = team->rank == 0 ? make(hold, shape) : WEFT_OK;
    WF_TRY(hold->sharing == WEFT_SHARING_FABRIC ? wf_mail_publish(team, step, status)
                                                : wf_vote(team, step, status, NULL, 0));
    status = leads ? join(hold, shape) : WEFT_OK;
    wf_mail_discard(team);
    WF_TRY(wf_vote(team, step, status, NULL, 0));
    WF_TRY(wf_vote(team, step, leads ? bind_parts(hold, shape) : WEFT_OK, NULL, 0));
    status = leads ? map(hold) : WEFT_OK;
    if (status == WEFT_OK && !team->switch_proved)
        status = wf_switch_spare(hold);
    WF_TRY(wf_vote(team, step, status, NULL, 0));

    uint64_t base = region->multicast.memory.base;
    if (!team->switch_proved)
        WF_TRY(wf_switch_try(hold, step, base + offset_of(hold, shape, region->parts - 1)));
    for (uint32_t part = 0; !hold->ready && part < region->parts; part++)
        hold->multicast[part] = base + (part ? offset_of(hold, shape, part) : shape.skew);
    return WEFT_OK;
}
