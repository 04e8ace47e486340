/* Handing a call to the checker. Its channels have WF_ID_CHECKED, which no fast path takes for
 * usable, so it costs other channels nothing. */
#ifndef WEFT_KERNEL_CONSULT_H
#define WEFT_KERNEL_CONSULT_H

#include "spin.h"

/* Packets and multicast data follow their call in parts, and then an end. */
enum {
    WF_STAGE_CALL,
    WF_STAGE_PART,
    WF_STAGE_END,
    WF_STAGE_AGAIN = 256 /* added after WF_COME_AGAIN */
};

#define WF_CALL_WORDS 20U
/* In place of a status: the checker is short of desks. */
#define WF_COME_AGAIN 31U
#define WF_PULSE_EVERY 1000000U
#define WF_PULSE_AFTER_ABORT 250000000U

/* Where one thread of a kernel leaves its call, in host memory. */
typedef struct wf_desk {
    uint64_t asked, answered; /* each is the turn, and is written last */
    uint64_t status, value;
    uint64_t stage; /* and the block << 32 */
    uint64_t waited;
    uint64_t call[WF_CALL_WORDS];
    char site[WF_SITE_BYTES];
    uint64_t unused[4];
} wf_desk;

/* The desks follow. */
typedef struct wf_office {
    uint64_t pulse; /* changes while the checker runs; 0 once it has stopped */
    uint64_t unused[7];
} wf_office;

#if WF_SIDE
/* A kernel's visit to the checker. It stays in memory, as a wf_vigil does. */
typedef struct wf_visit {
    const wf_channel_table *table;
    uint64_t start, looked_at, beat_at, pulse;
    uint64_t turn;
    uint32_t desk;
} wf_visit;

/* The checker keeps the call's deadline. This one is for a checker that has stopped, or that the
 * driver holds up because another thread waits in it for this kernel. */
WF_FN weft_status wf_feel_pulse(wf_visit *visit)
{
    uint64_t now = wf_now(visit->table);
    wf_idle(visit->table, now - visit->start);
    if (now - visit->looked_at < WF_PULSE_EVERY)
        return WEFT_OK;
    uint64_t pulse = wf_load(visit->table->office);
    if (pulse != visit->pulse)
        visit->beat_at = now;
    visit->pulse = pulse;
    visit->looked_at = now;
    if (!pulse || (now - visit->beat_at >= WF_PULSE_AFTER_ABORT && wf_aborted(visit->table)))
        return WEFT_ABORTED;
    return now - visit->beat_at >= visit->table->timeout ? WEFT_TIMEOUT : WEFT_OK;
}

/* A desk's turn is in GPU memory, and odd while the desk is taken. */
WF_FN uint64_t wf_turn_at(const wf_visit *visit)
{
    return visit->table->turns + visit->desk * sizeof(uint64_t);
}

WF_FN uint64_t wf_desk_at(const wf_visit *visit, uint64_t field)
{
    return visit->table->office + sizeof(wf_office) + visit->desk * sizeof(wf_desk) + field;
}

/* Takes the next desk, if it is free. */
WF_FN bool wf_take_desk(wf_visit *visit)
{
    visit->desk = (visit->desk + 1) & (uint32_t)(visit->table->desks - 1);
    visit->turn = wf_load(wf_turn_at(visit)) | 1;
    return wf_update(wf_turn_at(visit), 8, WF_COMPARE_SWAP, visit->turn - 1, visit->turn, true) ==
           visit->turn - 1;
}

WF_FN void wf_fill_desk(const wf_visit *visit, const void *call, const char *site, uint32_t stage)
{
    WF_NO_UNROLL
    for (uint32_t at = 0; at < 8 * WF_CALL_WORDS; at += 8) {
        uint64_t word;
        WF_MEMCPY(&word, WF_ALIGNED((const char *)call + at, 8), 8);
        wf_store(wf_desk_at(visit, WF_FIELD(wf_desk, call)) + at, word);
    }
    wf_store_site(wf_desk_at(visit, WF_FIELD(wf_desk, site)), site);
    wf_store(wf_desk_at(visit, WF_FIELD(wf_desk, stage)), stage | (uint64_t)weft_block_index()
                                                                      << 32);
    wf_store(wf_desk_at(visit, WF_FIELD(wf_desk, waited)), wf_now(visit->table) - visit->start);
    /* Pairs with the checker's acquire: it finds the call, and all that came earlier. */
    wf_release(wf_desk_at(visit, 0), visit->turn);
}
#endif

/* `call` is a wf_call. Returns when the checker lets the caller go on. */
WF_COLD wf_result wf_consult(const wf_channel_table *table, const void *call, const char *site,
                             uint32_t stage)
{
#if WF_SIDE
    wf_visit visit;
    visit.table = table;
    visit.start = visit.looked_at = visit.beat_at = wf_now(table);
    visit.pulse = 0;
    visit.desk = wf_thread_index() + 7 * weft_block_index();
    wf_result result = wf_result_of(WEFT_OK, 0);
    WF_NO_UNROLL
    for (;;) {
        WF_NO_UNROLL
        while (!wf_take_desk(&visit))
            if ((result.status = wf_feel_pulse(&visit)) != WEFT_OK)
                return result;
        wf_fill_desk(&visit, call, site, stage);
        /* Pairs with the checker's release, which follows all that it has done for the call. */
        WF_NO_UNROLL
        while (wf_acquire(wf_desk_at(&visit, WF_FIELD(wf_desk, answered))) != visit.turn)
            if ((result.status = wf_feel_pulse(&visit)) != WEFT_OK)
                return result;
        wf_wide answer = wf_load_pair(wf_desk_at(&visit, WF_FIELD(wf_desk, status)));
        /* Pairs with the next caller's compare-swap. */
        wf_release(wf_turn_at(&visit), visit.turn + 1);
        if (answer.low != WF_COME_AGAIN)
            return wf_result_of((weft_status)answer.low, answer.high);
        stage |= WF_STAGE_AGAIN;
    }
#else
    wf_result result = wf_result_of(WEFT_OK, 0);
    (void)site;
    result.status = table->consult(table->context, call, stage, &result.value);
    return result;
#endif
}

#endif
