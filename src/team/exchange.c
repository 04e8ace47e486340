/* The all-gather may cross the network in clear, so between hosts it carries no secret. The ranks
 * stand in a ring, and each agrees on a key with either neighbour. Each then publishes its two keys
 * xor-ed together, from which whoever has one key of the ring can work out all. */
#include "team/exchange.h"

#include "base/curve.h"
#include "team/board.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first round. Its size and first word stay, so that other versions can be told. */
typedef struct card {
    uint32_t format; /* 0 if the rank could not make one */
    char unused[28];
    wf_name local_secret; /* counts only if the all-gather stays on one host */
    wf_host host;
    wf_point key;
} card;

/* The second. All but `link` is the first rank's. */
typedef struct notice {
    wf_name link;
    weft_status status;
    wf_addresses addresses;
    char message[WF_MESSAGE_BYTES];
} notice;

_Static_assert(sizeof(card) == 128 && sizeof(notice) <= WF_EXCHANGE_BYTES, "as promised");

typedef struct exchanging {
    const wf_exchange *exchange;
    wf_point private_key;
    card mine, *cards;
    notice *notices;
    int place; /* in the all-gather, whatever rank the program claims */
    wf_doors doors;
} exchanging;

static weft_status make_card(exchanging *own)
{
    own->mine.host = wf_this_host();
    WF_TRY(wf_random(&own->mine.local_secret, sizeof own->mine.local_secret));
    WF_TRY(wf_random(&own->private_key, sizeof own->private_key));
    own->mine.key = wf_curve(&own->private_key, NULL);
    own->mine.format = WF_TEAM_FORMAT;
    return WEFT_OK;
}

/* Every rank checks every card, so all agree. */
static weft_status read_cards(exchanging *own, bool *spans_hosts)
{
    own->place = -1;
    for (int rank = 0; rank < own->exchange->size; rank++) {
        const card *theirs = &own->cards[rank];
        if (!theirs->format)
            return wf_fail(
                WEFT_SYSTEM_ERROR,
                "rank %d: it could not make an id, or the all-gather callback dropped it", rank);
        if (theirs->format != WF_TEAM_FORMAT)
            return wf_fail(WEFT_BAD_VERSION, "rank %d: it has format %u, this library %u", rank,
                           theirs->format, WF_TEAM_FORMAT);
        if (memcmp(theirs, &own->mine, sizeof *theirs) == 0)
            own->place = rank;
        *spans_hosts |= !wf_same_host(&own->cards[0].host, &theirs->host);
    }
    return own->place < 0 ? wf_fail(WEFT_INVALID, "the all-gather's result lacks this rank's part")
                          : WEFT_OK;
}

static wf_name key_with(const exchanging *own, int step)
{
    int size = own->exchange->size;
    wf_point shared =
        wf_curve(&own->private_key, &own->cards[(own->place + size + step) % size].key);
    return wf_derive(&own->cards[0].local_secret, 'k', &shared, sizeof shared);
}

static wf_name combine(wf_name a, const wf_name *b)
{
    for (size_t i = 0; i < sizeof a.bytes; i++)
        a.bytes[i] ^= b->bytes[i];
    return a;
}

static weft_status open_doors(exchanging *own)
{
    wf_site site;
    wf_addresses addresses;
    WF_TRY(wf_site_parse(own->exchange->address, &site));
    WF_TRY(wf_site_own(&site, &addresses));
    weft_status status = wf_doors_open(&addresses, &own->doors);
    return status == WEFT_AGAIN ? WEFT_SYSTEM_ERROR : status;
}

static weft_status check_notice(const notice *first)
{
    if (first->status != WEFT_OK)
        return wf_fail(wf_status_heard(first->status), "rank 0: %.*s", WF_MESSAGE_BYTES - 1,
                       first->message);
    bool sound = first->addresses.count > 0 && first->addresses.count <= WF_ADDRESSES;
    for (uint32_t i = 0; sound && i < first->addresses.count; i++)
        sound = wf_address_is_sound(&first->addresses.at[i]);
    return sound ? WEFT_OK
                 : wf_fail(WEFT_INVALID, "rank 0: the all-gather spoilt its list of addresses");
}

static weft_status cross_hosts(exchanging *own, wf_venue *venue, int *reservation)
{
    const wf_exchange *exchange = own->exchange;
    wf_name before = key_with(own, -1), key = key_with(own, 1);
    notice mine = {.link = combine(before, &key)};
    if (own->place == 0 && (mine.status = open_doors(own)) != WEFT_OK)
        snprintf(mine.message, sizeof mine.message, "%s", weft_last_error());
    mine.addresses = own->doors.addresses;
    WF_TRY(exchange->gather(exchange->context, &mine, own->notices, sizeof mine));
    WF_TRY(check_notice(own->notices));
    /* Back to the key between the first two. */
    for (int rank = own->place; rank > 0; rank--)
        key = combine(key, &own->notices[rank].link);
    wf_muster muster = {.noun = "rank",
                        .secret = key,
                        .number = own->place,
                        .parties = exchange->size,
                        .ranks = 1,
                        .deadline = wf_clock() + exchange->patience};
    WF_TRY(own->place == 0 ? wf_muster_lead(&muster, &own->doors)
                           : wf_muster_attend(&muster, &own->notices->addresses));
    wf_muster_hang_up(&muster);
    *venue = muster.venue;
    *reservation = muster.reservation;
    return WEFT_OK;
}

static weft_status agree(exchanging *own, wf_venue *venue, int *reservation)
{
    const wf_exchange *exchange = own->exchange;
    weft_status made = make_card(own);
    /* After a failure too, for the others must not be left in their callback. */
    WF_TRY(exchange->gather(exchange->context, &own->mine, own->cards, sizeof own->mine));
    WF_TRY(made);
    bool spans_hosts = false;
    WF_TRY(read_cards(own, &spans_hosts));
    if (spans_hosts)
        return cross_hosts(own, venue, reservation);
    const wf_name *secret = &own->cards[0].local_secret;
    *venue = (wf_venue){.name = wf_derive_text(secret, 'n', NULL), .secret = *secret};
    return WEFT_OK;
}

weft_status wf_exchange_run(const wf_exchange *exchange, wf_venue *venue, int *reservation)
{
    exchanging own = {.exchange = exchange,
                      .cards = calloc((size_t)exchange->size, sizeof *own.cards),
                      .notices = calloc((size_t)exchange->size, sizeof *own.notices)};
    *reservation = -1;
    weft_status status =
        own.cards && own.notices ? agree(&own, venue, reservation) : wf_no_memory();
    wf_doors_close(&own.doors);
    free(own.cards);
    free(own.notices);
    return status;
}
