/* The side of a muster that calls. */
#include "base/muster.h"

#include "base/text.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define POLL_MILLISECONDS 20
#define REDIAL (50 * WF_MILLISECOND)
/* How long a party that was greeted outwaits its deadline, for the head to say who is missing. */
#define SLACK WF_SECOND
/* Besides errno's values, why a call ended. */
#define HUNG_UP (-1)

typedef struct attempt {
    wf_wire wire;
    uint64_t next; /* when to call again */
    int error;
} attempt;

typedef struct attending {
    wf_muster *muster;
    const wf_addresses *head;
    wf_muster_call call;
    attempt attempts[WF_ADDRESSES];
    attempt *greeted;
} attending;

weft_status wf_muster_check(const wf_muster *muster)
{
    return muster->interrupted && muster->interrupted()
               ? wf_fail(WEFT_ABORTED, "%s 0 was interrupted while the job started", muster->noun)
               : WEFT_OK;
}

void wf_muster_hang_up(wf_muster *muster)
{
    for (int i = 0; i < muster->wire_count; i++)
        wf_wire_close(&muster->wires[i]);
    free(muster->wires);
    muster->wires = NULL;
    muster->wire_count = 0;
}

weft_status wf_muster_accept(wf_muster *muster, const wf_muster_answer *answer)
{
    if (answer->status != WEFT_OK)
        return wf_fail(wf_status_heard(answer->status), "%.*s", WF_MESSAGE_BYTES - 1,
                       answer->message);
    bool numbered = muster->number == WF_ANY_NUMBER
                        ? answer->number > 0 && answer->number < muster->parties
                        : answer->number == muster->number;
    if (!numbered || answer->total < muster->parties || answer->total > WEFT_MAX_RANKS ||
        answer->first < 0 || answer->first > answer->total - muster->ranks ||
        !wf_address_is_sound(&answer->address))
        return wf_fail(WEFT_BAD_VERSION,
                       "%s 0 gave an answer that makes no sense; all must use one version of Weft",
                       muster->noun);
    muster->number = answer->number;
    muster->first = answer->first;
    muster->total = answer->total;
    /* The user's secret may serve many jobs. */
    muster->venue = (wf_venue){wf_derive(&muster->secret, 'n', &answer->salt, sizeof answer->salt),
                               wf_derive(&muster->secret, 'j', &answer->salt, sizeof answer->salt),
                               answer->address};
    return WEFT_OK;
}

/* Fails if there is no route, or no socket. */
static weft_status dial(attending *party, uint32_t i)
{
    attempt *way = &party->attempts[i];
    int fd;
    way->next = wf_clock() + REDIAL;
    weft_status status = wf_tcp_connect(&party->head->at[i], &fd);
    if (status != WEFT_OK) {
        way->error = status == WEFT_PEER_LOST ? ECONNREFUSED : errno;
        return status == WEFT_PEER_LOST ? WEFT_OK : status;
    }
    wf_wire_queue(&way->wire, &party->call, sizeof party->call);
    return wf_wire_open(&way->wire, fd, true, &party->muster->secret);
}

static weft_status dial_all(attending *party)
{
    uint32_t failures = 0;
    weft_status status = WEFT_OK;
    for (uint32_t i = party->head->count; i-- > 0;) {
        const attempt *way = &party->attempts[i];
        if (way->wire.fd < 0 && wf_clock() >= way->next)
            failures += (status = dial(party, i)) != WEFT_OK;
    }
    return failures == party->head->count ? status : WEFT_OK;
}

/* WEFT_AGAIN until there is an outcome. */
static weft_status hear(attending *party, attempt *way)
{
    wf_muster_answer answer;
    weft_status status = wf_wire_receive(&way->wire, &answer, sizeof answer);
    if (status == WEFT_OK) {
        party->greeted = way;
        return answer.status == WEFT_AGAIN ? WEFT_AGAIN : wf_muster_accept(party->muster, &answer);
    }
    if (status == WEFT_AGAIN)
        return status;
    if (party->greeted == way)
        return wf_fail(WEFT_PEER_LOST, "%s 0 left or died while the job started",
                       party->muster->noun);
    way->error = way->wire.keyed || !way->wire.error ? HUNG_UP : way->wire.error;
    way->next = wf_clock() + (way->error == HUNG_UP ? 5 * REDIAL : REDIAL);
    wf_wire_close(&way->wire);
    return WEFT_AGAIN;
}

static weft_status give_up(const attending *party)
{
    const char *noun = party->muster->noun;
    if (party->greeted)
        return wf_fail(WEFT_TIMEOUT, "%s 0, where the job meets, has stopped", noun);
    char list[200] = "";
    for (uint32_t i = 0; i < party->head->count; i++) {
        int error = party->attempts[i].error;
        wf_address_text text = wf_address_format(&party->head->at[i]);
        if (error == HUNG_UP)
            return wf_fail(WEFT_TIMEOUT,
                           "%s hangs up on this %s; all must have the same secret, and no other "
                           "job or program may use that port",
                           text.text, noun);
        wf_append(list, sizeof list, "%s%s (%s)", i ? ", " : "", text.text,
                  error ? strerror(error) : "no answer");
    }
    return wf_fail(WEFT_TIMEOUT,
                   "cannot reach %s 0 at %s; it must run, and its port be open to this host", noun,
                   list);
}

static weft_status await(attending *party)
{
    const wf_muster *muster = party->muster;
    while (wf_clock() < muster->deadline + (party->greeted ? SLACK : 0)) {
        struct pollfd sockets[WF_ADDRESSES];
        WF_TRY(wf_muster_check(muster));
        if (!party->greeted)
            WF_TRY(dial_all(party));
        for (uint32_t i = 0; i < party->head->count; i++) {
            wf_wire *wire = &party->attempts[i].wire;
            sockets[i] = (struct pollfd){.fd = wire->fd, .events = wf_wire_flush(wire)};
        }
        poll(sockets, party->head->count, POLL_MILLISECONDS);
        for (uint32_t i = 0; i < party->head->count; i++) {
            weft_status status = sockets[i].fd < 0 ? WEFT_AGAIN : hear(party, &party->attempts[i]);
            if (status != WEFT_AGAIN)
                return status;
        }
    }
    return give_up(party);
}

weft_status wf_muster_attend(wf_muster *muster, const wf_addresses *head)
{
    attending party = {.muster = muster,
                       .head = head,
                       .call = {WF_MUSTER_FORMAT, muster->number, muster->parties, muster->ranks,
                                .host = wf_this_host()}};
    muster->reservation = -1;
    WF_TRY(wf_random(&party.call.token, sizeof party.call.token));
    wf_wire *kept = malloc(sizeof *kept);
    if (!kept)
        return wf_no_memory();
    for (uint32_t i = 0; i < head->count; i++)
        party.attempts[i].wire = wf_no_wire();
    weft_status status = await(&party);
    if (status == WEFT_OK && party.greeted) {
        *kept = party.greeted->wire;
        party.greeted->wire = wf_no_wire();
        muster->wires = kept;
        muster->wire_count = 1;
    } else {
        free(kept);
    }
    for (uint32_t i = 0; i < head->count; i++)
        wf_wire_close(&party.attempts[i].wire);
    return status;
}
