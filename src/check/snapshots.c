/* A rank's GPU memory. A copy through the driver takes microseconds whatever its size, so reads are
 * served from snapshots of more than was asked for, and writes are queued. A snapshot lasts for one
 * holding of the lock, or until a fenced get has landed: so a store that it lacks is ordered before
 * none of the reads that it serves. */
#include "check/inside.h"

#include "engine/stage.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_SPAN ((uint64_t)64 << 10)
#define MOST_SPAN ((uint64_t)1 << 20)
/* With more flights than this, a holder is likely to look at many places. */
#define BUSY 32U
#define MOST_SHOTS 16U
#define ROOM (4 * MOST_SPAN)

typedef struct shot {
    uint64_t start, end;
    char *bytes;
} shot;

typedef struct wf_snapshots {
    wf_stage_state *stage;
    wf_memory pinned;
    uint64_t era, span, used;
    uint32_t count;
    shot shots[MOST_SHOTS];
} wf_snapshots;

weft_status wf_snapshots_open(wf_checker *checker)
{
    wf_snapshots *own = checker->snapshots = calloc(1, sizeof *own);
    if (!own)
        return wf_no_memory();
    WF_TRY(wf_stage_open(checker->team, &own->stage));
    return wf_memory_scratch(&own->pinned, checker->team->gpu, ROOM);
}

void wf_snapshots_close(wf_checker *checker)
{
    wf_snapshots *own = checker->snapshots;
    if (!own)
        return;
    wf_stage_close(own->stage);
    wf_memory_release(&own->pinned);
    free(own);
}

static wf_snapshots *current(const wf_checker *owner)
{
    wf_snapshots *own = owner->snapshots;
    if (own->era != owner->ledger->era) {
        own->era = owner->ledger->era;
        own->span = owner->ledger->flights > BUSY ? MOST_SPAN : LEAST_SPAN;
        own->used = own->count = 0;
    }
    return own;
}

/* A call may already count a queued write as landed, so after a failure none may be answered. */
static bool rest(wf_checker *owner)
{
    wf_stage_rest(owner->snapshots->stage);
    if (wf_stage_check(owner->snapshots->stage) == WEFT_OK)
        return true;
    wf_ledger_break(owner);
    return false;
}

static bool await_copies(wf_checker *owner)
{
    wf_stage_wait(owner->snapshots->stage);
    return rest(owner);
}

bool wf_finish_writes(const wf_checker *checker)
{
    wf_premises *premises = checker->home->premises;
    wf_checker *owner = premises ? premises->written : NULL;
    if (owner) {
        premises->written = NULL;
        await_copies(owner);
    }
    return !checker->ledger->broken;
}

/* Each is larger than the last, since a holder that has needed several will need more. */
static const shot *take_shot(wf_checker *owner, const wf_memory *memory, uint64_t offset,
                             size_t bytes)
{
    wf_snapshots *own = owner->snapshots;
    uint64_t start = offset / own->span * own->span, end = start + own->span;
    end = end < memory->offer.bytes ? end : memory->offer.bytes;
    end = end > offset + bytes ? end : offset + bytes;
    if (own->count == MOST_SHOTS || own->used + end - start > ROOM)
        own->used = own->count = 0;
    shot *taken = &own->shots[own->count];
    *taken = (shot){memory->base + start, memory->base + end, (char *)own->pinned.base + own->used};
    wf_stage_read(own->stage, taken->bytes, taken->start, end - start);
    if (!await_copies(owner))
        return NULL;
    own->count++;
    own->used += wf_round_up(end - start, WF_LINE_BYTES);
    own->span *= own->span < MOST_SPAN ? 4 : 1;
    return taken;
}

bool wf_gpu_peek(wf_checker *owner, const wf_memory *memory, uint64_t offset, void *to,
                 size_t bytes)
{
    const wf_snapshots *own = current(owner);
    const uint64_t address = memory->base + offset;
    const shot *found = NULL;
    for (uint32_t i = 0; i < own->count; i++)
        if (own->shots[i].start <= address && address + bytes <= own->shots[i].end)
            found = &own->shots[i];
    if (!found && !(found = take_shot(owner, memory, offset, bytes)))
        return false;
    memcpy(to, found->bytes + (address - found->start), bytes);
    return true;
}

bool wf_gpu_poke(wf_checker *owner, uint64_t address, const void *from, size_t bytes)
{
    const wf_snapshots *own = current(owner);
    wf_premises *premises = owner->home->premises;
    uint64_t word;
    /* Each rank has a stream of its own. */
    if (premises->written != owner && !wf_finish_writes(owner))
        return false;
    premises->written = owner;
    if (bytes == sizeof word && address % sizeof word == 0) {
        memcpy(&word, from, sizeof word);
        wf_stage_word(own->stage, address, word, true);
    } else {
        wf_stage_write(own->stage, address, from, bytes);
    }
    for (const shot *each = own->shots; each < own->shots + own->count; each++) {
        uint64_t start = address > each->start ? address : each->start;
        uint64_t end = address + bytes < each->end ? address + bytes : each->end;
        if (start < end)
            memcpy(each->bytes + (start - each->start), (const char *)from + (start - address),
                   end - start);
    }
    return rest(owner);
}
