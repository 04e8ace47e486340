#include "team/roster.h"

#include "team/mesh.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* Processes that get the list from one source. The largest team then needs four steps. */
#define PUPILS 16
#define POLL_MILLISECONDS 20

static const void *key_of(const wf_member *members, int rank, size_t offset)
{
    return (const char *)&members[rank] + offset;
}

static size_t hash(const void *key)
{
    uint64_t halves[2];
    memcpy(halves, key, sizeof halves);
    uint64_t mixed = halves[0] * 0x9e3779b97f4a7c15U + halves[1];
    return (size_t)((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U >> 32);
}

int *wf_roster_group(const wf_member *members, int size, size_t offset)
{
    /* After the result comes a table of ranks plus one, never more than half full. */
    size_t room = 2 * (size_t)size;
    int *firsts = calloc((size_t)size + room, sizeof *firsts);
    for (int rank = 0; firsts && rank < size; rank++) {
        int *table = firsts + size;
        const void *key = key_of(members, rank, offset);
        size_t at = hash(key) % room;
        while (table[at] && memcmp(key_of(members, table[at] - 1, offset), key, 16) != 0)
            at = (at + 1) % room;
        if (!table[at])
            table[at] = rank + 1;
        firsts[rank] = table[at] - 1;
    }
    return firsts;
}

int *wf_roster_sources(const wf_member *members, int size)
{
    int *leaders = wf_roster_group(members, size, offsetof(wf_member, process));
    int *sources = leaders ? calloc((size_t)size, sizeof *sources) : NULL;
    for (int rank = 0, source = -1, pupils = 0; sources && rank < size; rank++) {
        if (leaders[rank] != rank) {
            sources[rank] = sources[leaders[rank]];
            continue;
        }
        if (pupils++ == PUPILS) {
            for (source++; leaders[source] != source;)
                source++;
            pupils = 1;
        }
        sources[rank] = source;
    }
    free(leaders);
    return sources;
}

static weft_status fetch(const wf_source *source, wf_wire *wire, const wf_job *job,
                         uint64_t deadline, wf_member *members, int size)
{
    wf_wire_queue(wire, &(wf_news){.about = WF_NEWS_ROSTER}, sizeof(wf_news));
    for (int rank = 0; rank < size;) {
        weft_status status = wf_wire_receive(wire, &members[rank], sizeof *members);
        rank += status == WEFT_OK;
        if (status == WEFT_OK)
            continue;
        if (status != WEFT_AGAIN)
            return WEFT_PEER_LOST;
        WF_TRY(wf_job_check(job));
        if (wf_clock() >= deadline)
            return wf_fail(WEFT_TIMEOUT,
                           "rank %d does not answer at %s; every host must be open to the others",
                           source->rank, wf_address_format(&source->address).text);
        struct pollfd entry = {.fd = wire->fd, .events = wf_wire_flush(wire)};
        poll(&entry, 1, POLL_MILLISECONDS);
    }
    return WEFT_OK;
}

weft_status wf_roster_fetch(const wf_source *source, const wf_name *secret, const wf_job *job,
                            uint64_t deadline, wf_member *members, int size)
{
    wf_wire wire = wf_no_wire();
    weft_status status = wf_wire_reserve(&wire);
    if (status == WEFT_OK)
        status = wf_tcp_connect(&source->address, &wire.fd);
    if (status == WEFT_OK)
        status = wf_wire_open(&wire, wire.fd, true, secret);
    if (status == WEFT_OK)
        status = fetch(source, &wire, job, deadline, members, size);
    wf_wire_close(&wire);
    if (status == WEFT_PEER_LOST)
        wf_say("rank %d left or died while the team formed, or %s is closed to this host",
               source->rank, wf_address_format(&source->address).text);
    return status;
}
