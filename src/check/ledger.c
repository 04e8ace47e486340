/* The ledger's lock, its memory, its sites and its dice. It starts as zeros. */
#include "check/inside.h"

#include "team/verdict.h"

#include <stdio.h>
#include <string.h>

#define MOST_DATA_BYTES ((uint64_t)64 << 20)
#define LOOK_EVERY (10 * WF_MILLISECOND)

bool wf_ledger_try(wf_checker *checker)
{
    wf_ledger *ledger = checker->ledger;
    uint32_t nobody = 0;
    if (ledger->broken ||
        !atomic_compare_exchange_strong(&ledger->lock, &nobody, (uint32_t)checker->rank + 1))
        return false;
    /* Once more, since those who saw it broken and free may be taking things down. */
    if (ledger->broken) {
        ledger->lock = 0;
        return false;
    }
    ledger->era++;
    return true;
}

void wf_ledger_break(wf_checker *checker)
{
    weft_team_abort(checker->team, weft_last_error());
    checker->ledger->broken = true;
}

weft_status wf_ledger_status(const wf_checker *checker)
{
    if (!checker->ledger->broken)
        return WEFT_OK;
    /* For its message. */
    weft_team_status(checker->team, NULL);
    return WEFT_ABORTED;
}

void wf_ledger_doubt(wf_checker *checker, bool overdue)
{
    uint32_t holder = checker->ledger->lock;
    if (holder && (overdue || wf_is_gone(checker->home, (int)holder - 1, false)) &&
        checker->ledger->lock == holder) {
        wf_say("rank %u has died or stopped inside the checker", holder - 1);
        wf_ledger_break(checker);
        checker->ledger->abandoned = true;
    }
}

weft_status wf_ledger_lock(wf_checker *checker)
{
    wf_ledger *ledger = checker->ledger;
    for (uint64_t waited = 0; !wf_ledger_try(checker);) {
        bool broken = ledger->broken;
        uint32_t holder = ledger->lock;
        /* Until the holder lets go, it may use what the caller is about to free. */
        if (broken && (!holder || ledger->abandoned))
            return wf_ledger_status(checker);
        if (!holder)
            continue;
        uint64_t start = wf_clock();
        ledger->sleepers++;
        wf_futex_wait(&ledger->lock, holder, LOOK_EVERY);
        ledger->sleepers--;
        /* Not by the clock, since this process may have been stopped too. */
        waited = wf_clock() - start < LOOK_EVERY ? 0 : waited + LOOK_EVERY;
        if (waited)
            wf_ledger_doubt(checker, waited >= WF_SECOND + checker->team->timeout);
    }
    return WEFT_OK;
}

void wf_ledger_unlock(wf_checker *checker)
{
    wf_ledger *ledger = checker->ledger;
    wf_finish_writes(checker);
    ledger->lock = 0;
    if (ledger->sleepers)
        wf_futex_wake(&ledger->lock);
}

static uint32_t class_of(uint64_t bytes)
{
    uint32_t size = 0;
    while (size < WF_CLASSES && (uint64_t)WF_UNIT << size < bytes)
        size++;
    return size;
}

void *wf_ledger_take(wf_checker *checker, uint64_t bytes, bool data)
{
    wf_ledger *ledger = checker->ledger;
    uint32_t size = class_of(bytes);
    if (size == WF_CLASSES)
        return NULL;
    wf_entity *spare = wf_at(checker, ledger->spare[size]);
    if (spare) {
        ledger->spare[size] = *spare;
        return spare;
    }
    bytes = (uint64_t)WF_UNIT << size;
    uint64_t start =
        ledger->carved +
        wf_round_up(sizeof *ledger + (size_t)checker->size * sizeof(wf_player), WF_UNIT);
    if (start + bytes > WF_LEDGER_BYTES ||
        (data && ledger->carved_for_data + bytes > MOST_DATA_BYTES))
        return NULL;
    ledger->carved += bytes;
    ledger->carved_for_data += data ? bytes : 0;
    return wf_at_byte(checker, start);
}

void wf_ledger_give(wf_checker *checker, void *thing, uint64_t bytes)
{
    wf_entity *spare = &checker->ledger->spare[class_of(bytes)];
    *(wf_entity *)thing = *spare;
    *spare = wf_entity_of(checker, thing);
}

uint32_t wf_site_number(wf_checker *checker, const char *text)
{
    size_t length = strlen(text);
    /* The end of a long path says the most. */
    text += length < WF_PLACE_BYTES ? 0 : length - (WF_PLACE_BYTES - 1);
    uint32_t hash = 0;
    for (const char *next = text; *next; next++)
        hash = hash * 16777619U + (uint8_t)*next;
    for (uint32_t tries = 0; length && tries < 64; tries++) {
        uint32_t number = (uint32_t)(wf_mix(hash, tries) % (WF_SITE_NUMBERS - 1)) + 1;
        char *site = checker->ledger->sites[number];
        if (!*site)
            snprintf(site, WF_PLACE_BYTES, "%s", text);
        if (strcmp(site, text) == 0)
            return number;
    }
    return 0;
}

uint64_t wf_roll_dice(wf_checker *checker, uint64_t count)
{
    return wf_mix(checker->seed, ++checker->ledger->dice) % count;
}
