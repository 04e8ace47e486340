/* The side of a muster that listens. */
#include "base/muster.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define POLL_MILLISECONDS 20
/* Places for callers that have not shown the secret, beyond one for each party that is missing. */
#define STRANGERS 64
/* After a fault, how long the head waits for the rest, so that they hear of it too. Also how long
 * it waits for an address that all reach. */
#define GRACE (2 * WF_SECOND)
/* How long it waits for calls at a better address than one that would do. */
#define CHOOSING (250 * WF_MILLISECOND)

typedef struct seat {
    wf_wire wire;
    uint64_t since;
    uint32_t doors; /* a bit for each at which it has called */
    bool named;
    wf_muster_call call;
} seat;

typedef struct leading {
    wf_muster *muster;
    const wf_doors *doors;
    wf_host host;
    int room, arrivals;
    seat *seats;
    struct pollfd *sockets; /* the doors, then the seats that have a wire */
    int *holders;           /* for each number, its seat + 1, or 0 */
    uint64_t deadline, all_came;
    wf_muster_answer outcome;
} leading;

void wf_doors_close(wf_doors *doors)
{
    while (doors->addresses.count > 0)
        wf_close(&doors->listeners[--doors->addresses.count]);
}

weft_status wf_doors_open(const wf_addresses *own, wf_doors *doors)
{
    memset(doors, 0, sizeof *doors);
    for (uint32_t i = 0; i < own->count; doors->addresses.count = ++i) {
        doors->addresses.at[i] = own->at[i];
        weft_status status = wf_tcp_listen(&doors->addresses.at[i], &doors->listeners[i]);
        if (status == WEFT_OK)
            continue;
        wf_doors_close(doors);
        return wf_fail(status, "cannot listen at %s: %s", wf_address_format(&own->at[i]).text,
                       status == WEFT_AGAIN ? "the port is taken" : weft_last_error());
    }
    return WEFT_OK;
}

/* Keeps the first fault, with this thread's message. */
static void fault(leading *head, weft_status status, uint64_t grace)
{
    if (status == WEFT_OK)
        return;
    if (wf_clock() + grace < head->deadline)
        head->deadline = wf_clock() + grace;
    if (head->outcome.status != WEFT_OK)
        return;
    head->outcome.status = status;
    snprintf(head->outcome.message, WF_MESSAGE_BYTES, "%s", weft_last_error());
}

static weft_status admit(leading *head, seat *caller)
{
    const wf_muster_call *call = &caller->call;
    const char *noun = head->muster->noun;
    int parties = head->muster->parties;
    caller->named = true;
    head->arrivals++;
    if (call->format != WF_MUSTER_FORMAT || call->ranks < 1 || call->ranks > WEFT_MAX_RANKS)
        return wf_fail(WEFT_BAD_VERSION, "the job's %ss use different versions of Weft", noun);
    if (call->parties != parties)
        return wf_fail(WEFT_MISMATCH, "%s 0 expects %d %ss, and another %d; all must agree", noun,
                       parties, noun, call->parties);
    if (head->arrivals > parties)
        return wf_fail(WEFT_MISMATCH, "more than %d %ss came", parties, noun);
    head->outcome.total += call->ranks;
    if (head->outcome.total > WEFT_MAX_RANKS)
        return wf_fail(WEFT_INVALID, "the %ss have over %d ranks in all", noun, WEFT_MAX_RANKS);
    if (call->number == WF_ANY_NUMBER)
        return WEFT_OK;
    if (call->number < 0 || call->number >= parties)
        return wf_fail(WEFT_BAD_RANK, "%s %d is outside a job of %d", noun, call->number, parties);
    if (call->number == 0 || head->holders[call->number])
        return wf_fail(WEFT_MISMATCH, "two %ss have the number %d; each must have its own", noun,
                       call->number);
    head->holders[call->number] = (int)(caller - head->seats) + 1;
    return WEFT_OK;
}

static seat *find_party(const leading *head, const wf_name *token)
{
    for (int i = 0; i < head->room; i++)
        if (head->seats[i].named && wf_same_name(&head->seats[i].call.token, token))
            return &head->seats[i];
    return NULL;
}

static weft_status name_leaver(const leading *head, int number)
{
    const char *noun = head->muster->noun;
    return number == WF_ANY_NUMBER
               ? wf_fail(WEFT_PEER_LOST, "a %s left or died while the job started", noun)
               : wf_fail(WEFT_PEER_LOST, "%s %d left or died while the job started", noun, number);
}

static void hear(leading *head, seat *caller)
{
    wf_muster_call call;
    weft_status status = wf_wire_receive(&caller->wire, &call, sizeof call);
    if (status == WEFT_AGAIN)
        return;
    seat *known = status == WEFT_OK ? find_party(head, &call.token) : NULL;
    if (caller->named) {
        fault(head, name_leaver(head, caller->call.number), GRACE);
    } else if (known) {
        known->doors |= caller->doors;
    } else if (status == WEFT_OK) {
        caller->call = call;
        wf_wire_queue(&caller->wire, &(wf_muster_answer){.status = WEFT_AGAIN},
                      sizeof(wf_muster_answer));
        fault(head, admit(head, caller), GRACE);
        return;
    }
    wf_wire_close(&caller->wire);
}

/* The seat of the stranger that has been silent longest, or a free one if `free_too`; or null. */
static seat *find_seat(const leading *head, bool free_too)
{
    seat *oldest = NULL;
    for (seat *place = head->seats; place < head->seats + head->room; place++) {
        if (!place->named && place->wire.fd < 0 && free_too)
            return place;
        if (!place->named && place->wire.fd >= 0 && (!oldest || place->since < oldest->since))
            oldest = place;
    }
    return oldest;
}

/* A party that is pushed out calls again. */
static void let_in(leading *head, uint32_t door)
{
    int fd;
    weft_status status = wf_tcp_accept(head->doors->listeners[door], &fd);
    if (status == WEFT_AGAIN)
        return;
    seat *place = find_seat(head, status == WEFT_OK);
    if (!place) {
        wf_close(&fd);
        fault(head, status, 0);
        return;
    }
    wf_wire_close(&place->wire);
    place->since = wf_clock();
    place->doors = 1U << door;
    if (status == WEFT_OK)
        fault(head, wf_wire_open(&place->wire, fd, false, &head->muster->secret), 0);
}

static void serve(leading *head)
{
    uint32_t doors = head->doors->addresses.count;
    nfds_t count = 0;
    for (; count < doors; count++)
        head->sockets[count] = (struct pollfd){head->doors->listeners[count], POLLIN, 0};
    for (seat *place = head->seats; place < head->seats + head->room; place++)
        if (place->wire.fd >= 0)
            head->sockets[count++] =
                (struct pollfd){place->wire.fd, wf_wire_flush(&place->wire), 0};
    poll(head->sockets, count, POLL_MILLISECONDS);
    count = doors;
    for (seat *place = head->seats; place < head->seats + head->room; place++)
        if (place->wire.fd >= 0 && head->sockets[count++].revents)
            hear(head, place);
    for (uint32_t door = 0; door < doors; door++)
        if (head->sockets[door].revents)
            let_in(head, door);
}

/* Once all have come: whether there is an address for them, or no hope of one. */
static bool choose(leading *head)
{
    uint32_t common = ~0U;
    for (const seat *place = head->seats; place < head->seats + head->room; place++)
        if (place->named && !wf_same_host(&place->call.host, &head->host))
            common &= place->doors;
    if (!head->all_came)
        head->all_came = wf_clock();
    uint64_t waited = wf_clock() - head->all_came;
    if (common && ((common & 1) || waited >= CHOOSING)) {
        head->outcome.address = head->doors->addresses.at[__builtin_ctz(common)];
        return true;
    }
    if (waited >= GRACE)
        fault(head,
              wf_fail(WEFT_UNSUPPORTED,
                      "no address of %s 0 is reached by all hosts, not even %s; they must share a "
                      "network",
                      head->muster->noun, wf_address_format(head->doors->addresses.at).text),
              0);
    return waited >= GRACE;
}

static weft_status name_absent(const leading *head)
{
    const wf_muster *muster = head->muster;
    wf_roll absent = {0};
    int missing = muster->parties - head->arrivals;
    for (int number = 1; number < muster->parties; number++)
        if (!head->holders[number])
            wf_roll_add(&absent, number);
    if (absent.count == missing)
        wf_say("%s%s", muster->noun, absent.text);
    else
        wf_say("%d of %d %ss", missing, muster->parties, muster->noun);
    return wf_fail(WEFT_TIMEOUT, "%s did not come in time; all must reach %s, with the same secret",
                   weft_last_error(), wf_address_format(head->doors->addresses.at).text);
}

static void gather(leading *head)
{
    for (;; serve(head)) {
        fault(head, wf_muster_check(head->muster), 0);
        if (head->arrivals >= head->muster->parties) {
            if (head->outcome.status != WEFT_OK || choose(head))
                return;
        } else if (wf_clock() >= head->deadline) {
            fault(head, name_absent(head), 0);
            return;
        }
    }
}

/* Those without a number take the free ones, in the order of their arrival. */
static void number_the_rest(leading *head)
{
    for (int number = 1; number < head->muster->parties; number++) {
        seat *first = NULL;
        for (int i = 0; !head->holders[number] && i < head->room; i++) {
            seat *place = &head->seats[i];
            if (place->named && place->call.number == WF_ANY_NUMBER &&
                (!first || place->since < first->since))
                first = place;
        }
        if (first) {
            first->call.number = number;
            head->holders[number] = (int)(first - head->seats) + 1;
        }
    }
}

/* The socket's buffer is empty, and so has room. */
static void answer(seat *party, const wf_muster_answer *outcome)
{
    wf_wire_queue(&party->wire, outcome, sizeof *outcome);
    wf_wire_flush(&party->wire);
}

static weft_status conclude(leading *head)
{
    wf_muster *muster = head->muster;
    wf_muster_answer *outcome = &head->outcome;
    if (outcome->status == WEFT_OK)
        fault(head, wf_random(&outcome->salt, sizeof outcome->salt), 0);
    if (outcome->status == WEFT_OK)
        fault(head, wf_tcp_reserve(&outcome->address, &muster->reservation), 0);
    weft_status status = wf_muster_accept(muster, outcome);
    if (status != WEFT_OK) {
        for (int i = 0; i < head->room; i++)
            if (head->seats[i].named)
                answer(&head->seats[i], outcome);
        return status;
    }
    number_the_rest(head);
    outcome->first = muster->ranks;
    muster->wires[muster->wire_count++] = wf_no_wire();
    for (outcome->number = 1; outcome->number < muster->parties; outcome->number++) {
        seat *party = &head->seats[head->holders[outcome->number] - 1];
        answer(party, outcome);
        outcome->first += party->call.ranks;
        muster->wires[muster->wire_count++] = party->wire;
        party->wire = wf_no_wire();
    }
    return WEFT_OK;
}

weft_status wf_muster_lead(wf_muster *muster, const wf_doors *doors)
{
    size_t parties = (size_t)muster->parties, room = parties + STRANGERS;
    leading head = {.muster = muster,
                    .doors = doors,
                    .host = wf_this_host(),
                    .arrivals = 1,
                    .seats = calloc(room, sizeof *head.seats),
                    .sockets = calloc(room + WF_ADDRESSES, sizeof *head.sockets),
                    .holders = calloc(parties, sizeof *head.holders),
                    .deadline = muster->deadline,
                    .outcome.total = muster->ranks};
    muster->number = 0;
    muster->reservation = -1;
    muster->wires = calloc(parties, sizeof *muster->wires);
    weft_status status;
    if (head.seats && head.sockets && head.holders && muster->wires) {
        for (; head.room < (int)room; head.room++)
            head.seats[head.room].wire = wf_no_wire();
        gather(&head);
        status = conclude(&head);
        for (size_t i = 0; i < room; i++)
            wf_wire_close(&head.seats[i].wire);
    } else {
        status = wf_no_memory();
    }
    if (status != WEFT_OK) {
        wf_muster_hang_up(muster);
        wf_close(&muster->reservation);
    }
    free(head.seats);
    free(head.sockets);
    free(head.holders);
    return status;
}
