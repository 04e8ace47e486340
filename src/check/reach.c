/* Reading and writing any rank's windows. Memory that this process cannot reach is an errand for
 * its owner's clerk. */
#include "check/inside.h"

#include "team/verdict.h"

#include <string.h>

#define LOOK_EVERY (10 * WF_MILLISECOND)

static const wf_memory *memory_at(const wf_checker *checker, wf_locus at)
{
    const wf_layout *region = checker->home->premises->regions[at.slot];
    if (!region || region->id != at.id)
        return NULL;
    return &region->memory[at.part * (size_t)checker->size + (size_t)at.rank];
}

/* 0 unless this process's CPUs reach it. */
static uint64_t address_of(const wf_checker *checker, wf_locus at)
{
    const wf_memory *memory = memory_at(checker, at);
    bool mapped = memory && memory->base && memory->offer.kind != WEFT_MEMORY_GPU;
    return mapped ? memory->base + at.offset : 0;
}

/* A value moves in one piece, since the program may be polling it. */
static void copy_here(uint64_t address, bool writes, void *data, size_t bytes)
{
    uint64_t value = 0;
    if (bytes > sizeof value) {
        memcpy(writes ? (void *)address : data, writes ? data : (void *)address, bytes);
    } else if (writes) {
        memcpy(&value, data, bytes);
        /* Pairs with the acquire of whoever polls it. */
        wf_fence_release();
        wf_store_value(address, (uint32_t)bytes, value);
    } else {
        value = wf_load_value(address, (uint32_t)bytes);
        memcpy(data, &value, bytes);
    }
}

static bool copy_own(wf_checker *owner, wf_locus at, bool writes, void *data, size_t bytes)
{
    const wf_memory *memory = memory_at(owner, at);
    if (!memory || !memory->base)
        return false;
    if (memory->offer.kind == WEFT_MEMORY_GPU)
        return writes ? wf_gpu_poke(owner, memory->base + at.offset, data, bytes)
                      : wf_gpu_peek(owner, memory, at.offset, data, bytes);
    copy_here(memory->base + at.offset, writes, data, bytes);
    return true;
}

bool wf_run_errand_here(wf_checker *checker)
{
    wf_ledger *ledger = checker->ledger;
    if (ledger->errand.server != (uint32_t)checker->rank + 1 || ledger->broken)
        return false;
    /* The errand has ordered this with the lock's other holders. But it comes from another process,
     * and a thread sanitizer that does not see that would report races. */
    ledger->lock += 0;
    ledger->errand.done = copy_own(checker, ledger->errand.at, ledger->errand.writes,
                                   ledger->errand.tray, ledger->errand.bytes) &&
                          wf_finish_writes(checker);
    ledger->lock += 0;
    ledger->errand.server = 0;
    wf_futex_wake(&ledger->errand.server);
    return true;
}

static bool send_errand(wf_checker *checker, wf_locus at, bool writes, void *data, size_t bytes)
{
    wf_ledger *ledger = checker->ledger;
    wf_player *owner = wf_player_of(checker, at.rank);
    if (owner->closed || ledger->broken)
        return false;
    ledger->errand.at = at;
    ledger->errand.writes = writes;
    ledger->errand.bytes = bytes;
    ledger->errand.done = false;
    if (writes)
        memcpy(ledger->errand.tray, data, bytes);
    ledger->errand.server = (uint32_t)at.rank + 1;
    wf_futex_ring(&owner->bell);
    for (uint64_t waited = 0; ledger->errand.server && !ledger->broken; waited += LOOK_EVERY) {
        if (waited && wf_is_gone(checker->home, at.rank, true)) {
            owner->closed = true;
            ledger->errand.server = 0;
        } else if (waited >= checker->team->timeout) {
            wf_say("rank %d has stopped, and the checker needs its memory", at.rank);
            wf_ledger_break(checker);
        }
        wf_futex_wait(&ledger->errand.server, (uint32_t)at.rank + 1, LOOK_EVERY);
    }
    if (ledger->broken || !ledger->errand.done)
        return false;
    if (!writes)
        memcpy(data, ledger->errand.tray, bytes);
    return true;
}

static bool copy(wf_checker *checker, wf_locus at, bool writes, void *data, size_t bytes)
{
    uint64_t address = address_of(checker, at);
    wf_checker *owner = checker->home->premises->checkers[at.rank];
    /* This may be the flag for them. */
    if (writes && (address || !owner) && !wf_finish_writes(checker))
        return false;
    if (address)
        copy_here(address, writes, data, bytes);
    return address || (owner ? copy_own(owner, at, writes, data, bytes)
                             : send_errand(checker, at, writes, data, bytes));
}

bool wf_peek(wf_checker *checker, wf_locus at, void *to, size_t bytes)
{
    return copy(checker, at, false, to, bytes);
}

bool wf_poke(wf_checker *checker, wf_locus at, const void *from, size_t bytes)
{
    return copy(checker, at, true, (void *)from, bytes);
}

bool wf_update_at(wf_checker *checker, wf_locus at, uint32_t bytes, uint32_t op, uint64_t expected,
                  uint64_t value, uint64_t *old)
{
    uint64_t address = address_of(checker, at);
    union {
        uint64_t wide;
        uint32_t narrow;
    } word = {0};
    if (address ? !wf_finish_writes(checker) : !wf_peek(checker, at, &word, bytes))
        return false;
    *old = wf_update(address ? address : (uint64_t)&word, bytes, op, expected, value, true);
    return address || word.wide == *old || wf_poke(checker, at, &word, bytes);
}

/* One to one in the sum and in the word, so no change of a single word goes unseen. */
static uint64_t stir(uint64_t sum, const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    sum = (sum ^ word) * 0x9e3779b97f4a7c15U;
    return sum ^ sum >> 32;
}

uint64_t wf_sum_at(wf_checker *checker, wf_locus at, uint64_t bytes)
{
    uint64_t sums[4] = {1, 2, 3, 4};
    char *chunk = checker->chunks[0];
    for (uint64_t done = 0; done < bytes; done += WF_CHUNK_BYTES) {
        size_t step = bytes - done < WF_CHUNK_BYTES ? bytes - done : WF_CHUNK_BYTES;
        size_t padded = wf_round_up(step, sizeof sums);
        if (!wf_peek(checker, wf_further(at, done), chunk, step))
            return 0;
        memset(chunk + step, 0, padded - step);
        for (size_t i = 0; i < padded; i += sizeof sums) {
            sums[0] = stir(sums[0], chunk + i);
            sums[1] = stir(sums[1], chunk + i + 8);
            sums[2] = stir(sums[2], chunk + i + 16);
            sums[3] = stir(sums[3], chunk + i + 24);
        }
    }
    return wf_mix(wf_mix(sums[0], sums[1]), wf_mix(sums[2], sums[3])) | 1;
}
