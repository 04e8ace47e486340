#include "team/line.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* After a fault, how long the host waits for the rest, so that they hear of it too. */
#define GRACE (2 * WF_SECOND)
/* How long a guest outwaits its deadline, for the host to say who is missing. */
#define SLACK WF_SECOND
#define POLL_MILLISECONDS 20
/* Places for duplicates, and for callers that have not shown the secret. */
#define STRANGERS 64
#define ROOM (WEFT_MAX_RANKS + STRANGERS)
#define UNNAMED (-1)

typedef struct hosting {
    const wf_meeting *meeting;
    int size;
    struct pollfd *sockets; /* the listener, then the guests */
    wf_wire *lines;         /* of the guests */
    int *ranks;             /* of the guests; UNNAMED until they show the secret */
    int count;
    int taken; /* no guest up to this one has hung up */
    int last_pushed;
    wf_member *members;
    bool *present;
    int *sources; /* once a team that spans hosts is complete */
    int arrivals;
    int expected; /* the largest size that any of them gave */
    uint64_t start, deadline;
    wf_welcome outcome;
} hosting;

void wf_hello_note(wf_hello *hello, weft_status status)
{
    if (status == WEFT_OK || hello->status != WEFT_OK)
        return;
    hello->status = status;
    snprintf(hello->message, sizeof hello->message, "%s", weft_last_error());
}

weft_status wf_hello_failure(const wf_hello *hello)
{
    return wf_fail(wf_status_heard(hello->status), "%.*s", WF_MESSAGE_BYTES - 1, hello->message);
}

static uint64_t sooner(uint64_t deadline, uint64_t from_now)
{
    uint64_t now = wf_clock();
    return now < deadline && from_now < deadline - now ? now + from_now : deadline;
}

/* Keeps the first fault, with this thread's message. */
static void fault(hosting *host, weft_status status, uint64_t grace)
{
    if (status == WEFT_OK)
        return;
    host->deadline = sooner(host->deadline, grace);
    if (host->outcome.status != WEFT_OK)
        return;
    host->outcome.status = status;
    snprintf(host->outcome.message, WF_MESSAGE_BYTES, "%s", weft_last_error());
}

static weft_status check_member(const wf_meeting *meeting, int rank, const wf_member *member)
{
    if (meeting->address.family && !wf_address_is_sound(&member->address))
        return wf_fail(WEFT_INVALID, "rank %d gave no address at which others can call it", rank);
    return WEFT_OK;
}

static weft_status admit(hosting *host, const wf_hello *hello)
{
    const wf_hello *own = &host->meeting->hello;
    host->deadline = sooner(host->deadline, hello->patience);
    host->arrivals++;
    if (hello->size > host->expected && hello->size <= WEFT_MAX_RANKS)
        host->expected = hello->size;
    if (hello->format != WF_TEAM_FORMAT)
        return wf_fail(WEFT_BAD_VERSION,
                       "rank %d speaks team format %u, rank %d format %u; all "
                       "ranks must use one version of the library",
                       hello->rank, hello->format, own->rank, WF_TEAM_FORMAT);
    if (hello->status != WEFT_OK && hello->rank < 0)
        return wf_hello_failure(hello);
    if (hello->status != WEFT_OK)
        return wf_fail(wf_status_heard(hello->status), "rank %d: %.*s", hello->rank,
                       WF_MESSAGE_BYTES - 1, hello->message);
    if (hello->size != host->size)
        return wf_fail(WEFT_MISMATCH,
                       "rank %d gave the team %d ranks, rank %d gave it %d; all "
                       "ranks must pass the same size",
                       hello->rank, hello->size, own->rank, host->size);
    if (hello->rank < 0 || hello->rank >= host->size)
        return wf_fail(WEFT_BAD_RANK, "rank %d is outside a team of %d", hello->rank, host->size);
    if (host->present[hello->rank])
        return wf_fail(WEFT_MISMATCH, "two ranks have the number %d; each must have its own",
                       hello->rank);
    WF_TRY(check_member(host->meeting, hello->rank, &hello->member));
    host->present[hello->rank] = true;
    host->members[hello->rank] = hello->member;
    return WEFT_OK;
}

static void hang_up(hosting *host, int guest)
{
    wf_wire_close(&host->lines[guest]);
    host->sockets[guest].fd = -1;
    if (guest <= host->taken)
        host->taken = guest - 1;
}

static void hear(hosting *host, int guest)
{
    const wf_meeting *meeting = host->meeting;
    wf_wire *line = &host->lines[guest];
    wf_hello hello;
    weft_status status = wf_line_receive(meeting, line, &hello, sizeof hello, NULL);
    if (status == WEFT_AGAIN)
        return;
    if (host->ranks[guest] != UNNAMED) {
        fault(host,
              wf_fail(WEFT_PEER_LOST, "rank %d left or died while the team formed",
                      host->ranks[guest]),
              GRACE);
        hang_up(host, guest);
    } else if (status == WEFT_OK &&
               (meeting->address.family ||
                wf_same_secret(&hello.secret, &meeting->hello.secret, sizeof hello.secret))) {
        wf_welcome greeting = {.status = WEFT_AGAIN, .host = meeting->hello.rank};
        wf_line_send(meeting, line, &greeting, sizeof greeting, -1);
        host->ranks[guest] = hello.rank == UNNAMED ? UNNAMED - 1 : hello.rank;
        fault(host, admit(host, &hello), GRACE);
    } else {
        hang_up(host, guest);
    }
}

/* Hangs up on the next silent caller, and returns its entry, or 0. A rank would call again. */
static int push_out(hosting *host)
{
    for (int tries = 1; tries < host->count; tries++) {
        int guest = host->last_pushed = host->last_pushed % (host->count - 1) + 1;
        if (host->sockets[guest].fd >= 0 && host->ranks[guest] == UNNAMED) {
            hang_up(host, guest);
            return guest;
        }
    }
    return 0;
}

/* A free entry, or 0. */
static int seat_for_guest(hosting *host)
{
    for (; host->taken + 1 < host->count; host->taken++)
        if (host->sockets[host->taken + 1].fd < 0)
            return host->taken + 1;
    return host->count < host->expected + STRANGERS ? host->count++ : 0;
}

/* False once nobody is waiting, or those inside must be heard before more come in. */
static bool let_in(hosting *host)
{
    wf_wire line;
    weft_status status = wf_line_accept(host->meeting, host->sockets[0].fd, &line);
    int free_seat = status == WEFT_OK ? seat_for_guest(host) : 0;
    int guest = status == WEFT_OK && !free_seat ? push_out(host) : free_seat;
    if (guest) {
        host->lines[guest] = line;
        host->sockets[guest] = (struct pollfd){.fd = line.fd, .events = POLLIN};
        host->ranks[guest] = UNNAMED;
        hear(host, guest);
        return free_seat != 0;
    }
    wf_wire_close(&line);
    /* Strangers must not use up the descriptors. */
    if (status != WEFT_OK && status != WEFT_AGAIN && status != WEFT_PEER_LOST && !push_out(host))
        fault(host, wf_fail(status, "rank %d: %s", host->meeting->hello.rank, weft_last_error()),
              0);
    return false;
}

/* `present` is null for a rank that has not found the meeting. */
static weft_status find_exited(const wf_meeting *meeting, const bool *present)
{
    for (int rank = 0; meeting->threads && rank < meeting->hello.size; rank++)
        if (!(present && present[rank]) && meeting->job->exited[rank / meeting->threads])
            return wf_fail(WEFT_PEER_LOST, "rank %d exited without joining", rank);
    return WEFT_OK;
}

static weft_status name_absent(const hosting *host)
{
    wf_roll absent = {0};
    for (int rank = 0; rank < host->size; rank++)
        if (!host->present[rank])
            wf_roll_add(&absent, rank);
    const wf_address *address = &host->meeting->address;
    return wf_fail(
        WEFT_TIMEOUT,
        "rank%s did not join within %.3g s; all %d ranks must %s%s, with the same id or key",
        absent.text, (double)(wf_clock() - host->start) / 1e9, host->size,
        address->family ? "reach " : "run on this host",
        address->family ? wf_address_format(address).text : "");
}

static bool lacks_guests(const hosting *host)
{
    return host->arrivals < host->expected || !host->expected;
}

static void gather(hosting *host)
{
    fault(host, admit(host, &host->meeting->hello), GRACE);
    while (lacks_guests(host)) {
        fault(host, wf_job_check(host->meeting->job), 0);
        fault(host, find_exited(host->meeting, host->present), 0);
        if (wf_clock() >= host->deadline) {
            fault(host, name_absent(host), 0);
            return;
        }
        int count = host->count;
        if (poll(host->sockets, (nfds_t)count,
                 wf_milliseconds_until(host->deadline, POLL_MILLISECONDS)) <= 0)
            continue;
        for (int guest = 1; guest < count; guest++)
            if (host->sockets[guest].revents)
                hear(host, guest);
        /* All who wait, since a poll takes as long as there are guests. */
        for (int room = host->sockets[0].revents ? ROOM : 0; room && lacks_guests(host); room--)
            if (!let_in(host))
                break;
    }
}

/* Insists, whatever fails: other guests may have the board already, and would blame this one. */
static void answer(const hosting *host, int guest, int board)
{
    const wf_meeting *meeting = host->meeting;
    wf_wire *line = &host->lines[guest];
    wf_welcome outcome = host->outcome;
    outcome.spans_hosts = host->sources && outcome.status == WEFT_OK;
    outcome.source.rank = outcome.spans_hosts ? host->sources[host->ranks[guest]] : -1;
    if (outcome.source.rank >= 0)
        outcome.source.address = host->members[outcome.source.rank].address;
    for (uint64_t end = wf_clock() + SLACK;; wf_nap(100 * WF_MICROSECOND)) {
        weft_status status = wf_line_send(meeting, line, &outcome, sizeof outcome, board);
        if (status == WEFT_OK || status == WEFT_PEER_LOST || wf_clock() >= end)
            break;
    }
    bool lists = outcome.spans_hosts && outcome.source.rank < 0;
    for (int rank = 0; lists && rank < host->size; rank++)
        wf_line_send(meeting, line, &host->members[rank], sizeof *host->members, -1);
}

static wf_name secret_of_board(const wf_meeting *meeting, const wf_name *name)
{
    return wf_derive(&meeting->hello.secret, 's', name, sizeof *name);
}

/* A meeting at an address makes no board if all who came are on one host. */
static weft_status make_board(const wf_meeting *meeting, const wf_member *members,
                              const wf_name *name, int *fd)
{
    int size = meeting->hello.size;
    if (!meeting->address.family)
        return wf_board_create(members, size, name, NULL, fd);
    wf_name secret = secret_of_board(meeting, name);
    return wf_spans_hosts(members, size) ? wf_board_create(members, size, name, &secret, fd)
                                         : WEFT_OK;
}

static weft_status preside(hosting *host, wf_name *board, int *fd)
{
    gather(host);
    /* Before anyone goes on, so that the name can serve the next team. */
    wf_close(&host->sockets[0].fd);
    while (push_out(host))
        ;
    if (host->outcome.status == WEFT_OK) {
        weft_status status = wf_random(&host->outcome.board, sizeof host->outcome.board);
        if (status == WEFT_OK && wf_spans_hosts(host->members, host->size) &&
            !(host->sources = wf_roster_sources(host->members, host->size)))
            status = wf_no_memory();
        if (status == WEFT_OK)
            status = make_board(host->meeting, host->members, &host->outcome.board, fd);
        if (status != WEFT_OK)
            fault(host,
                  wf_fail(status, "rank %d: %s", host->meeting->hello.rank, weft_last_error()), 0);
    }
    for (int guest = 1; guest < host->count; guest++) {
        if (host->sockets[guest].fd >= 0 && host->ranks[guest] != UNNAMED)
            answer(host, guest, *fd);
        hang_up(host, guest);
    }
    *board = host->outcome.board;
    return host->outcome.status == WEFT_OK
               ? WEFT_OK
               : wf_fail(host->outcome.status, "%s", host->outcome.message);
}

/* For a failure that no other rank knows of yet: this one keeps trying to tell them. */
static weft_status try_again(wf_meeting *meeting, weft_status status)
{
    if (status != WEFT_AGAIN && status != WEFT_PEER_LOST)
        wf_hello_note(&meeting->hello, status);
    return WEFT_AGAIN;
}

static weft_status be_host(wf_meeting *meeting, int listener, uint64_t start, wf_name *board,
                           int *fd)
{
    size_t size = (size_t)meeting->hello.size;
    /* Not calloc, which may touch the many entries that are never used. */
    hosting host = {.meeting = meeting,
                    .size = (int)size,
                    .sockets = malloc(ROOM * sizeof *host.sockets),
                    .lines = malloc(ROOM * sizeof *host.lines),
                    .ranks = malloc(ROOM * sizeof *host.ranks),
                    .count = 1,
                    .members = calloc(size + 1, sizeof *host.members),
                    .present = calloc(size + 1, sizeof *host.present),
                    .start = start,
                    .deadline = start + meeting->hello.patience};
    weft_status status;
    if (host.sockets && host.lines && host.ranks && host.members && host.present) {
        host.sockets[0] = (struct pollfd){.fd = listener, .events = POLLIN};
        status = preside(&host, board, fd);
    } else {
        wf_close(&listener);
        status = try_again(meeting, wf_no_memory());
    }
    free(host.sockets);
    free(host.lines);
    free(host.ranks);
    free(host.members);
    free(host.present);
    free(host.sources);
    return status;
}

/* The next message from the meeting's host. */
static weft_status await(const wf_meeting *meeting, wf_wire *line, uint64_t deadline, void *message,
                         size_t bytes, int *fd)
{
    weft_status status;
    while ((status = wf_line_receive(meeting, line, message, bytes, fd)) == WEFT_AGAIN) {
        WF_TRY(wf_job_check(meeting->job));
        if (wf_clock() >= deadline + SLACK)
            return WEFT_TIMEOUT;
        wf_socket_poll(line->fd, POLL_MILLISECONDS);
    }
    return status == WEFT_INVALID
               ? wf_fail(WEFT_BAD_VERSION, "ranks use different versions of the library")
               : status;
}

/* From the line; or from a source, which has as long as the meeting had. */
static weft_status copy_board(const wf_meeting *meeting, wf_wire *line, uint64_t deadline,
                              const wf_welcome *heard, int *fd)
{
    int size = meeting->hello.size;
    wf_name secret = secret_of_board(meeting, &heard->board);
    wf_member *members = calloc((size_t)size, sizeof *members);
    weft_status status = members ? WEFT_OK : wf_no_memory();
    if (status == WEFT_OK && heard->source.rank >= 0)
        status = wf_roster_fetch(&heard->source, &secret, meeting->job,
                                 wf_clock() + meeting->hello.patience, members, size);
    for (int rank = 0; status == WEFT_OK && heard->source.rank < 0 && rank < size; rank++)
        status = await(meeting, line, deadline, &members[rank], sizeof *members, NULL);
    for (int rank = 0; status == WEFT_OK && rank < size; rank++)
        status = check_member(meeting, rank, &members[rank]);
    if (status == WEFT_OK)
        status = make_board(meeting, members, &heard->board, fd);
    free(members);
    return status;
}

/* Whether this rank could have been given that WEFT_OK. */
static bool can_accept(const wf_meeting *meeting, const wf_welcome *heard)
{
    const wf_hello *own = &meeting->hello;
    const wf_source *source = &heard->source;
    return own->status == WEFT_OK && own->rank >= 0 && own->rank < own->size &&
           (!heard->spans_hosts || source->rank < 0 ||
            (source->rank < own->size && wf_address_is_sound(&source->address)));
}

/* WEFT_AGAIN: that meeting ended before it heard us. */
static weft_status be_guest(wf_meeting *meeting, wf_wire *line, uint64_t deadline, wf_name *board,
                            int *fd)
{
    wf_hello hello = meeting->hello;
    uint64_t now = wf_clock();
    hello.patience = deadline > now ? deadline - now : 0;
    /* A wire shows the secret without sending it. */
    if (meeting->address.family)
        memset(&hello.secret, 0, sizeof hello.secret);
    weft_status status = wf_line_send(meeting, line, &hello, sizeof hello, -1);
    if (status != WEFT_OK)
        return try_again(meeting, status);
    bool greeted = false;
    int host = 0;
    wf_welcome heard;
    while ((status = await(meeting, line, deadline, &heard, sizeof heard, fd)) == WEFT_OK &&
           heard.status == WEFT_AGAIN && !greeted) {
        greeted = true;
        host = heard.host;
    }
    if (status == WEFT_OK && heard.status != WEFT_OK)
        return wf_fail(wf_status_heard(heard.status), "%.*s", WF_MESSAGE_BYTES - 1, heard.message);
    if (status == WEFT_OK && !can_accept(meeting, &heard))
        return wf_fail(WEFT_BAD_VERSION, "ranks use different versions of the library");
    if (status == WEFT_OK)
        *board = heard.board;
    if (status == WEFT_OK && heard.spans_hosts) {
        status = copy_board(meeting, line, deadline, &heard, fd);
        if (heard.source.rank >= 0)
            return status;
    }
    if (status == WEFT_TIMEOUT)
        return greeted ? wf_fail(status, "rank %d, where the team meets, has stopped", host)
                       : wf_fail(status, "the rank where the team meets%s%s does not answer",
                                 meeting->address.family ? ", at " : "",
                                 meeting->address.family ? wf_address_format(&meeting->address).text
                                                         : "");
    if (status == WEFT_PEER_LOST)
        return greeted ? wf_fail(status, "rank %d left or died while the team formed", host)
                       : WEFT_AGAIN;
    return status;
}

static weft_status attend(wf_meeting *meeting, uint64_t start, uint64_t deadline, wf_name *board,
                          int *fd)
{
    int listener;
    weft_status status = wf_line_listen(meeting, &listener);
    if (status == WEFT_OK)
        return be_host(meeting, listener, start, board, fd);
    wf_wire line = wf_no_wire();
    if (status == WEFT_AGAIN)
        status = wf_line_connect(meeting, &line);
    status = status == WEFT_OK ? be_guest(meeting, &line, deadline, board, fd)
                               : try_again(meeting, status);
    wf_wire_close(&line);
    return status;
}

static weft_status meet(wf_meeting *meeting, wf_name *board, int *fd)
{
    uint64_t start = wf_clock(), deadline = start + meeting->hello.patience;
    do {
        weft_status status = attend(meeting, start, deadline, board, fd);
        if (status != WEFT_AGAIN)
            return status;
        WF_TRY(wf_job_check(meeting->job));
        /* Only one host can hold the meeting, and its ranks may all be gone. */
        if (meeting->address.family)
            WF_TRY(find_exited(meeting, NULL));
        if (meeting->hello.status != WEFT_OK)
            deadline = sooner(deadline, GRACE);
        wf_back_off(wf_clock() - start);
    } while (wf_clock() < deadline);
    if (meeting->address.family && meeting->at_first)
        return wf_fail(WEFT_TIMEOUT, "rank 0 did not join in time, or %s is closed to this host",
                       wf_address_format(&meeting->address).text);
    if (meeting->address.family)
        return wf_fail(
            WEFT_TIMEOUT,
            "no rank at %s accepted this one; a rank on that host must join with the same "
            "id, and its port must be free, and open to this host",
            wf_address_format(&meeting->address).text);
    return wf_fail(WEFT_TIMEOUT, "the rank where the team meets did not accept this one; all ranks "
                                 "must pass the same id, and use one version of the library");
}

weft_status wf_rendezvous(wf_meeting *meeting, wf_name *board, int *fd)
{
    *fd = -1;
    WF_TRY(meet(meeting, board, fd));
    if (!meeting->address.family || *fd >= 0)
        return WEFT_OK;
    /* All are on one host after all, and can share one board. */
    meeting->address = (wf_address){0};
    return meet(meeting, board, fd);
}
