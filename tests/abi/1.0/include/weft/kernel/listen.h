/* A waiting thread of a kernel as its rank's listener: see wf_hatch. Each function takes and gives
 * the status of the thread's session, which is 0 if it has none. */
#ifndef WEFT_KERNEL_LISTEN_H
#define WEFT_KERNEL_LISTEN_H

#include "reach.h"

#define WF_SESSION_STEP ((uint64_t)1 << 32)

WF_FN uint64_t wf_begin_listening(const wf_channel_table *table)
{
    uint64_t status = wf_load(table->inbox);
    /* Pairs with the last listener's release, so that the hatch's status only moves on. */
    if (status & WF_SESSION_STEP || wf_update(table->inbox, 8, WF_COMPARE_SWAP, status,
                                              status + WF_SESSION_STEP, true) != status)
        return 0;
    wf_store(table->hatch, status + WF_SESSION_STEP);
    return status + WF_SESSION_STEP;
}

/* Pairs with the engine's acquire: the words that were taken up are visible. */
WF_FN void wf_give_receipt(const wf_channel_table *table, uint64_t status)
{
    wf_release(table->hatch, status);
}

WF_FN void wf_end_listening(const wf_channel_table *table, uint64_t status)
{
    uint64_t inbox = table->inbox;
    wf_give_receipt(table, status + WF_SESSION_STEP);
    wf_release(inbox, status + WF_SESSION_STEP);
}

WF_FN void wf_store_offered(wf_wide word, bool wanted)
{
    /* The release pairs with the acquire of whoever waits for that word. */
    wf_store_if(word.low & ~(uint64_t)7, word.high, wanted, wf_both(wanted, word.low & 1));
}

WF_FN void wf_empty_inbox(uint64_t inbox, uint32_t count)
{
    WF_NO_UNROLL
    for (uint32_t at = 0; at < 16 * count; at += 16 * WF_INBOX_STEP) {
        wf_wide words[WF_INBOX_STEP];
        WF_UNROLL
        for (uint32_t i = 0; i < WF_INBOX_STEP; i++)
            words[i] = wf_read(inbox + sizeof(wf_inbox) + at + 16 * (uint64_t)i, 16);
        WF_UNROLL
        for (uint32_t i = 0; i < WF_INBOX_STEP; i++)
            wf_store_offered(words[i], true);
    }
}

/* Looks for an offer once, and takes it up. The caller owes a receipt if the status has changed. */
WF_FN uint64_t wf_listen(const wf_channel_table *table, uint64_t status)
{
    uint64_t lines = table->hatch + WF_FIELD(wf_hatch, lines), offer = wf_load(lines);
    wf_wide words[WF_HATCH_WORDS];
    WF_UNROLL
    for (uint32_t i = 0; i < WF_HATCH_WORDS; i++)
        words[i] = wf_load_pair(lines + (i + 1) * (uint64_t)WF_HATCH_STEP);
    uint32_t serial = (uint32_t)offer >> 16, count = (uint32_t)offer & 0xffff, stale = 0;
    WF_UNROLL
    for (uint32_t i = 0; i < WF_HATCH_WORDS; i++)
        stale |= ((uint32_t)words[i].low ^ serial << 1) & WF_HATCH_TAG;
    if ((offer ^ status) >> 32 || serial == (uint32_t)status || stale)
        return status;
    if (count > WF_HATCH_WORDS) {
        /* Pairs with the engine's release of the offer, which follows its copy. */
        wf_fence_release();
        wf_empty_inbox(table->inbox, count);
    } else {
        WF_UNROLL
        for (uint32_t i = 0; i < WF_HATCH_WORDS; i++)
            wf_store_offered(words[i], i < count);
    }
    return status >> 32 << 32 | serial;
}

#endif
