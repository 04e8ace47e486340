/* Every call begins with a header to each peer, as packets, whatever its algorithm. So ranks that
 * disagree find out, and no rank gets more than one call ahead of another. */
#ifndef WEFT_COLLECTIVE_HEADER_H
#define WEFT_COLLECTIVE_HEADER_H

#include "failure.h"

/* Its words. A rank that lends no buffer sends only the first two. */
enum {
    WF_HEADER_COUNT, /* or the failure word */
    WF_HEADER_TERMS,
    WF_HEADER_WINDOWS, /* the names of `from`'s and `to`'s, or 0 for one that is not lent */
    WF_HEADER_FROM,    /* offsets */
    WF_HEADER_TO,
    WF_HEADER_WORDS
};

#define WF_TERMS_LEND ((uint64_t)1 << 62)
#define WF_TERMS_FAREWELL ((uint64_t)1 << 63)

WF_FN uint64_t wf_terms_of(const wf_order *o)
{
    return o->kind | o->type << 4 | o->op << 8 | o->algorithm << 12 | (uint32_t)o->root << 16 |
           (uint64_t)(o->parts | o->hidden << 12) << 32;
}

/* Of WF_OTHER_KIND and its kin. */
WF_FN uint64_t wf_term_in(uint64_t count, uint64_t terms, uint32_t rule)
{
    if (rule == WF_OTHER_COUNT)
        return count;
    if (rule == WF_OTHER_ROOT)
        return terms >> 16 & 0xffff;
    if (rule == WF_OTHER_HIDDEN)
        return terms >> 44 & 0x1ffff;
    if (rule == WF_OTHER_BLOCKS)
        return terms >> 32 & WF_BLOCKS_MASK;
    return terms >> (rule == WF_OTHER_ALGORITHM ? 12 : 4 * (rule - WF_OTHER_KIND)) & 15;
}

/* How far the quick way has taken a call. */
typedef enum wf_haste {
    WF_NOT_BEGUN,
    WF_SENT,  /* the headers, and the packets or the first signals */
    WF_OWING, /* all is done, but for hearing the last signals */
    WF_DONE
} wf_haste;

/* A call in progress. */
typedef struct wf_turn {
    uint64_t call;
    uint32_t turns;
    weft_status status; /* this thread's, until the group next agrees */
} wf_turn;

WF_FN uint32_t wf_epoch_of(uint64_t call)
{
    return (uint32_t)call | 0x80000000U;
}

WF_FN wf_wide wf_stamp(uint64_t word, uint64_t call)
{
    wf_wide pair = {wf_pair((uint32_t)word, wf_epoch_of(call)),
                    wf_pair((uint32_t)(word >> 32), wf_epoch_of(call))};
    return pair;
}

/* Up to four bytes take only the first packet. */
WF_FN bool wf_is_stamped(wf_wide pair, uint64_t call, uint64_t bytes)
{
    return wf_both((uint32_t)(pair.low >> 32) == wf_epoch_of(call),
                   bytes <= 4 || (uint32_t)(pair.high >> 32) == wf_epoch_of(call));
}

WF_FN uint64_t wf_unstamp(wf_wide pair)
{
    return wf_pair((uint32_t)pair.low, (uint32_t)pair.high);
}

/* One thread's weft_packet_put to a peer that is not beside it, and its weft_packet_wait. */
WF_COLD weft_status wf_mail(weft_channel ch, uint32_t peer, weft_ref to, const void *data,
                            uint64_t bytes, uint64_t call, const char *site)
{
    return wf_post_packets(weft_thread(),
                           wf_packet_call(WEFT_OP_PACKET_PUT, ch, (int)peer, to, data, bytes,
                                          wf_epoch_of(call), 0, site),
                           data);
}

WF_COLD wf_result wf_await_mail(weft_channel ch, uint32_t peer, weft_ref at, uint32_t bytes,
                                uint64_t call, weft_flags flags, const char *site)
{
    uint64_t word = 0;
    weft_status status = wf_packet_wait(weft_thread(), ch, (int)peer, &word, at, bytes,
                                        wf_epoch_of(call), wf_deadline_in(flags), site);
    return wf_result_of(status, word);
}

/* Where a peer's packets come, and the looks that they get before the operation waits for them. In
 * pinned memory they need no help from a waiting thread, which would only be slow to see them. */
typedef struct wf_mail_slot {
    weft_ref ref;
    uint64_t at;
    int32_t polls;
} wf_mail_slot;

#define WF_PINNED_POLLS 256

WF_FN wf_mail_slot wf_slot_for(const weft_strand *s, uint32_t peer, uint64_t offset)
{
    wf_mail_slot slot = {weft_at(s->scratch, offset), s->base + offset,
                         (int32_t)WF_CHANNEL(s->ch, spin)};
    if (WF_UNLIKELY(!wf_is_beside(s->ch, s->traits, s->scratch, peer))) {
        slot.ref = wf_in_depot(s, offset);
        slot.at = s->depot_base + slot.ref.offset;
        slot.polls = WF_SIDE && s->traits & WF_BOUNCES ? WF_PINNED_POLLS : 0;
    }
    return slot;
}

/* The group's last threads deal with the peers, while its first deal with the data. */
#define WF_EACH_PEER(peer, g, s)            \
    WF_EACH_FROM_LAST(peer, g, wf_ranks(s)) \
        if ((peer) != wf_me(s))

typedef struct wf_header {
    uint64_t words[WF_HEADER_WORDS];
} wf_header;

WF_FN uint32_t wf_header_words(uint64_t terms)
{
    return terms & WF_TERMS_LEND ? WF_HEADER_WORDS : WF_HEADER_WINDOWS;
}

WF_FN wf_header wf_header_of(const wf_order *o)
{
    wf_header header = {{o->count, wf_terms_of(o), 0, 0, 0}};
    return header;
}

/* By proxy each packet is a descriptor, so each has a thread, unless the group is only one. */
WF_COLD weft_status wf_mail_header(weft_channel ch, uint32_t peer, weft_ref to, wf_header header,
                                   uint32_t packet, uint32_t packets, uint64_t call,
                                   const char *site)
{
    to.offset += 8 * (uint64_t)packet;
    return wf_mail(ch, peer, to, (const uint32_t *)header.words + packet, 4 * (uint64_t)packets,
                   call, site);
}

WF_FN weft_status wf_send_headers(weft_group g, const weft_strand *s, wf_header header,
                                  uint64_t call, const char *site)
{
    const uint64_t offset = wf_header_offset(s, call, wf_me(s));
    const uint32_t words = wf_header_words(header.words[WF_HEADER_TERMS]);
    WF_EACH_PEER(peer, g, s) {
        if (!wf_is_beside(s->ch, s->traits, s->scratch, peer))
            continue;
        uint64_t at = (uint64_t)weft_pointer(s->scratch, (int)peer) + offset;
        WF_UNROLL
        for (uint32_t i = 0; i < WF_HEADER_WORDS; i++)
            if (i < words)
                wf_store_pair(at + (uint32_t)(16 * i), wf_stamp(header.words[i], call));
        wf_note_move(weft_thread(), s->ch, WEFT_OP_PACKET_PUT, peer, 8 * (uint64_t)words, site);
    }
    const uint32_t size = weft_group_size(g), runs = size == 1 ? 1 : 2 * words;
    weft_status first = WEFT_OK;
    WF_NO_UNROLL
    for (uint32_t i = size - 1 - weft_group_rank(g);
         WF_UNLIKELY(s->traits & WF_FAR) && i < runs * wf_ranks(s); i += size) {
        const uint32_t peer = i / runs;
        if (peer == wf_me(s) || wf_is_beside(s->ch, s->traits, s->scratch, peer))
            continue;
        weft_status status = wf_mail_header(s->ch, peer, wf_in_depot(s, offset), header, i % runs,
                                            size == 1 ? 2 * words : 1, call, site);
        first = first == WEFT_OK ? wf_blame(s->base, status, peer) : first;
    }
    return first;
}

/* Words `first` to `end` of a peer's header. They are read together, which the operation does not.
 */
WF_FN weft_status wf_read_header(const weft_strand *s, const wf_order *o, uint32_t peer,
                                 uint64_t call, uint32_t first, uint32_t end, wf_header *header)
{
    wf_mail_slot slot = wf_slot_for(s, peer, wf_header_offset(s, call, peer));
    WF_NO_UNROLL
    for (;;) {
        uint32_t missing = end;
        WF_UNROLL
        for (uint32_t i = first; i < end; i++) {
            wf_wide pair = wf_load_pair(slot.at + (uint32_t)(16 * i));
            header->words[i] = wf_unstamp(pair);
            missing = wf_is_stamped(pair, call, 8) ? missing : i;
        }
        if (WF_LIKELY(missing == end))
            return WEFT_OK;
        wf_relax();
        if (--slot.polls > 0)
            continue;
        weft_ref word = weft_at(slot.ref.view, slot.ref.offset + (uint32_t)(16 * missing));
        weft_status status = wf_await_mail(s->ch, peer, word, 8, call, o->flags, o->site).status;
        if (status != WEFT_OK)
            return wf_blame(s->base, status, peer);
    }
}

WF_COLD weft_status wf_object(weft_channel ch, uint64_t word, uint32_t peer, wf_wide ours,
                              wf_wide theirs, const char *site)
{
    if (theirs.high & WF_TERMS_FAREWELL)
        return wf_inherit(ch, word, theirs.low, site);
    uint32_t rule = WF_OTHER_KIND;
    WF_NO_UNROLL
    while (rule < WF_OTHER_BLOCKS &&
           wf_term_in(ours.low, ours.high, rule) == wf_term_in(theirs.low, theirs.high, rule))
        rule++;
    wf_give_up(ch, word, (wf_rule)rule, wf_term_in(ours.low, ours.high, rule),
               wf_term_in(theirs.low, theirs.high, rule), (int)peer, site);
    return WEFT_MISMATCH;
}

/* Waits for the first two words of a peer's header, and compares them. */
WF_FN weft_status wf_check_header(const weft_strand *s, const wf_order *o, uint32_t peer,
                                  uint64_t call, wf_header *header)
{
    weft_status status = wf_read_header(s, o, peer, call, 0, WF_HEADER_WINDOWS, header);
    wf_wide ours = {o->count, wf_terms_of(o)};
    wf_wide theirs = {header->words[WF_HEADER_COUNT],
                      header->words[WF_HEADER_TERMS] & ~WF_TERMS_LEND};
    if (WF_UNLIKELY(status == WEFT_OK && (ours.low != theirs.low || ours.high != theirs.high)))
        return wf_object(s->ch, s->base, peer, ours, theirs, o->site);
    return status;
}

/* A peer may be waiting for a signal of the failed call, or for the header of the next. */
WF_FN void wf_close_strand(weft_group g, const weft_strand *s, uint64_t call, bool sent,
                           const char *site)
{
    const uint64_t failure = wf_pair((uint32_t)wf_load(s->base), wf_epoch_of(call));
    const wf_header header = {{failure, WF_TERMS_FAREWELL, 0, 0, 0}};
    const weft_ref word = weft_at(s->scratch, wf_list(s, WF_LIST_FAREWELLS, wf_me(s)) - s->base);
    if (wf_leads(g))
        wf_close_channels(s->ch, failure);
    wf_send_headers(g, s, header, call + sent, site);
    WF_EACH_PEER(peer, g, s) {
        wf_say_farewell(s->ch, peer, word, failure, wf_me(s), site);
    }
}

/* Reads the strand's state. The group must agree on the status before it sends anything. */
WF_FN wf_turn wf_begin(const weft_strand *s)
{
    wf_turn turn = {wf_load_own(WF_STATE(s, calls)), (uint32_t)wf_load_own(WF_STATE(s, turns)),
                    wf_status_in(wf_load(s->base))};
    return turn;
}

/* Zeroes what was received, twice in the life of an epoch, so that no packet outlasts it. */
#define WF_CLEAN_EVERY ((uint32_t)1 << 30)

WF_COLD void wf_clean(uint64_t at, uint64_t bytes, uint32_t rank, uint32_t size)
{
    WF_NO_UNROLL
    for (uint64_t i = 8 * (uint64_t)rank; i < bytes; i += 8 * (uint64_t)size)
        wf_store(at + i, 0);
    /* Before this rank's next header, which lets the peers write here again. */
    wf_fence_full();
}

WF_FN bool wf_is_time_to_clean(uint64_t call)
{
    return (uint32_t)call % WF_CLEAN_EVERY < WF_HEADERS && call >= WF_HEADERS;
}

/* Gives every thread the call's status. `sent` says whether its header has gone out. */
WF_FN weft_status wf_end(weft_group g, const weft_strand *s, const wf_order *o, wf_turn turn,
                         bool sent)
{
    const uint32_t rank = weft_group_rank(g), size = weft_group_size(g);
    if (sent && wf_leads(g)) {
        wf_store_own(WF_STATE(s, calls), turn.call + 1);
        wf_store_own(WF_STATE(s, turns), turn.turns);
    }
    weft_status status = wf_agree(g, turn.status);
    if (WF_LIKELY(status == WEFT_OK && !wf_is_time_to_clean(turn.call)))
        return WEFT_OK;
    if (status != WEFT_OK) {
        if (wf_leads(g))
            wf_inherit(s->ch, s->base, wf_load(s->base), o->site);
        if (!wf_load_own(WF_STATE(s, closed)))
            wf_close_strand(g, s, turn.call, sent, o->site);
        weft_group_sync(g);
        if (wf_leads(g))
            wf_store_own(WF_STATE(s, closed), 1);
    } else {
        WF_NO_UNROLL
        for (uint32_t i = 0; i < (s->traits & WF_FAR ? 4U : 2U); i++) {
            const uint64_t offset =
                i % 2 ? wf_packets_offset(s, turn.call, 0) : wf_header_offset(s, turn.call, 0);
            wf_clean(i < 2 ? s->base + offset : s->depot_base + wf_in_depot(s, offset).offset,
                     (uint64_t)wf_ranks(s) * (i % 2 ? 2 * s->packet_row : WF_HEADER_BYTES), rank,
                     size);
        }
    }
    weft_group_sync(g);
    return status;
}

#endif
