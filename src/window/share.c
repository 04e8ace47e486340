/* Mapping every rank's memory of a region in every process: when it is made, and on resuming. */
#include "window/region.h"

#include <stdlib.h>

typedef struct offers {
    uint32_t slot; /* rank 0's choice counts */
    wf_offer parts[WF_PARTS];
} offers;

_Static_assert(sizeof(offers) <= WF_BALLOT_BYTES, "a ballot has room for the offers");

static const offers *offers_of(const weft_team *team, int rank)
{
    return wf_payload(team, rank);
}

weft_status wf_kinds_differ(int rank, weft_memory theirs, weft_memory first)
{
    return wf_fail(WEFT_MISMATCH,
                   "rank %d has %s memory, rank 0 has %s memory; all ranks must use "
                   "the same kind",
                   rank, wf_memory_name(theirs), wf_memory_name(first));
}

weft_status wf_offer_part(const wf_hold *hold, uint32_t part)
{
    wf_memory *memory = wf_part(hold->region, part, hold->rank);
    weft_status status = wf_memory_describe(memory, hold->sharing);
    if (status == WEFT_OK && hold->sharing != WEFT_SHARING_THREADS)
        status = wf_mail_post(hold->team, hold->region->id, part, memory);
    /* Only its file knows which pages of sparse memory are in use. */
    if (!(memory->traits & WF_SPARSE))
        wf_memory_close_pieces(memory);
    return status;
}

static weft_status import(const weft_team *team, wf_region *region, uint32_t part, int rank)
{
    const wf_offer *offer = &offers_of(team, rank)->parts[part];
    if (!wf_in_circle(team, region->circle, rank)) {
        /* Other threads may be reading what has not changed. */
        if (!region->suspended)
            wf_part(region, part, rank)->offer = *offer;
        return WEFT_OK;
    }
    wf_piece *pieces = calloc(offer->pieces + 1, sizeof *pieces);
    if (!pieces)
        return wf_no_memory();
    weft_status status = wf_mail_find(team, rank, region->id, part, pieces, offer->pieces);
    if (status == WEFT_OK)
        status = wf_memory_import(wf_part(region, part, rank), offer, pieces, team->gpu);
    free(pieces);
    if (status != WEFT_OK)
        wf_say("cannot map rank %d's memory: %s%s", rank, weft_last_error(),
               status == WEFT_DRIVER_ERROR && team->hosts == 1
                   ? "; if the GPUs have no peer access, use pinned memory"
                   : "");
    return status;
}

/* Lets each GPU of this process reach the memory that its ranks use directly. */
static weft_status grant(const weft_team *team, wf_region *region)
{
    uint64_t granted = 0;
    for (int rank = 0; rank < team->size; rank++) {
        wf_gpu *gpu = region->holds[rank] ? region->holds[rank]->gpu : NULL;
        bool alone = region->circle == WF_SELF;
        if (!gpu || (granted >> gpu->device & 1 && !alone))
            continue;
        granted |= (uint64_t)1 << gpu->device;
        for (uint32_t part = 0; part < region->parts; part++)
            for (int owner = alone ? rank : 0; owner <= (alone ? rank : team->size - 1); owner++)
                if (wf_part(region, part, owner)->base)
                    WF_TRY(wf_memory_grant(wf_part(region, part, owner), gpu));
    }
    return WEFT_OK;
}

/* The process's leader does this once, for all of its ranks. */
static weft_status map_peers(weft_team *team, wf_region *region)
{
    pthread_rwlock_wrlock(&team->home->lock);
    if (region->slot == WF_SLOTS) {
        region->slot = offers_of(team, 0)->slot;
        region->kind = offers_of(team, 0)->parts[0].kind;
        for (int rank = 0; rank < team->size; rank++)
            region->lent |= team->processes > 1 && region->circle <= WF_HOST &&
                            offers_of(team, rank)->parts[0].backing == WF_BACKING_IPC;
    }
    pthread_rwlock_unlock(&team->home->lock);

    wf_mail_collect(team);
    for (int rank = 0; rank < team->size; rank++)
        for (uint32_t part = 0; !wf_is_local(team, rank) && part < region->parts; part++)
            WF_TRY(import(team, region, part, rank));
    return grant(team, region);
}

weft_status wf_region_share(weft_team *team, const char *step, weft_sharing sharing,
                            weft_status status, wf_region *region, uint32_t slot)
{
    offers mine = {.slot = slot};
    for (uint32_t part = 0; status == WEFT_OK && part < region->parts; part++)
        mine.parts[part] = wf_part(region, part, team->rank)->offer;
    if (sharing == WEFT_SHARING_FABRIC)
        WF_TRY(wf_mail_publish(team, step, status));
    WF_TRY(wf_vote(team, step, status, &mine, sizeof mine));
    WF_TRY(status);
    weft_memory first = offers_of(team, 0)->parts[0].kind;
    for (int rank = 1; rank < team->size; rank++)
        if (offers_of(team, rank)->parts[0].kind != first)
            return wf_kinds_differ(rank, offers_of(team, rank)->parts[0].kind, first);
    if (wf_leads_process(team))
        status = map_peers(team, region);
    wf_mail_discard(team);
    return wf_vote(team, step, status, NULL, 0);
}
