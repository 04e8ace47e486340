#include "bed.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SECONDS 100

bed_rank bed[BED_RANKS];
void (*bed_on_message)(int rank, const void *data, size_t bytes);
static double deadline;

void bed_need_libfabric(void)
{
    wf_net_offers offers;
    if (wf_net_survey(&offers) != WEFT_OK)
        test_skip(weft_last_error());
}

unsigned char bed_byte(int rank, size_t offset)
{
    return (unsigned char)((offset + (size_t)rank * BED_BYTES + 1) * 0x9e3779b97f4a7c15 >> 56);
}

bool bed_holds(const void *data, int rank, size_t offset, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        if (((const unsigned char *)data)[i] != bed_byte(rank, offset + i))
            return false;
    return true;
}

void bed_open(wf_net_wish wish)
{
    bed_need_libfabric();
    deadline = test_now() + SECONDS;
    wish.choice = wish.choice ? wish.choice : getenv("WEFT_NETWORK");
    int ranks = wish.ranks < BED_RANKS ? wish.ranks : BED_RANKS;
    for (int rank = 0; rank < ranks; rank++) {
        bed_rank *me = &bed[rank];
        *me = (bed_rank){.memory = mmap(NULL, BED_BYTES, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
        CHECK(me->memory != MAP_FAILED);
        for (size_t i = 0; i < BED_BYTES; i++)
            me->memory[i] = bed_byte(rank, i);
        CHECK_OK(wf_net_open(&wish, &me->net, &me->card));
        CHECK_OK(
            wf_net_register(me->net, (uint64_t)me->memory, BED_BYTES, NULL, &me->range, &me->key));
    }
    for (int rank = 0; rank < ranks; rank++)
        for (int peer = 0; peer < ranks; peer++)
            CHECK_OK(wf_net_meet(bed[rank].net, peer, &bed[peer].card));
}

void bed_close(void)
{
    for (bed_rank *me = bed; me < bed + BED_RANKS; me++) {
        wf_net_close(me->net);
        if (me->memory)
            munmap(me->memory, BED_BYTES);
        *me = (bed_rank){0};
    }
}

static void note(int rank, const wf_net_event *event)
{
    bed_rank *me = &bed[rank];
    if (event->error) {
        me->failed++;
        snprintf(me->error, sizeof me->error, "%s", event->error);
    }
    if (event->token) {
        me->ended++;
        me->token = event->token;
        return;
    }
    CHECK(!event->error && (uintptr_t)event->data % 8 == 0 && event->bytes <= WF_NET_BYTES);
    me->messages++;
    if (bed_on_message)
        bed_on_message(rank, event->data, event->bytes);
}

size_t bed_poll_rank(int rank)
{
    wf_net_event events[WF_NET_EVENTS];
    size_t count = bed[rank].net ? wf_net_poll(bed[rank].net, events) : 0;
    CHECK(count <= WF_NET_EVENTS);
    for (size_t i = 0; i < count; i++)
        note(rank, &events[i]);
    return count;
}

void bed_poll(void)
{
    size_t seen = 0;
    for (int rank = 0; rank < BED_RANKS; rank++)
        seen += bed_poll_rank(rank);
    if (!seen)
        sched_yield();
    CHECK(test_now() < deadline);
}

weft_status bed_try(bed_move move)
{
    bed_rank *me = &bed[move.from];
    unsigned char *local = me->memory + move.here;
    wf_net_transfer transfer = {move.rail, move.to, me->range, (uint64_t)local, move.bytes, local};
    if (move.verb != BED_SEND)
        return (move.verb == BED_WRITE ? wf_net_write : wf_net_read)(me->net, &transfer,
                                                                     &bed[move.to].key, move.there);
    bool ended;
    weft_status status = wf_net_send(me->net, &transfer, &ended);
    if (ended)
        note(move.from, &(wf_net_event){.token = local});
    return status;
}

void bed_start(bed_move move)
{
    weft_status status;
    BED_AWAIT((status = bed_try(move)) != WEFT_AGAIN);
    CHECK_OK(status);
}

void bed_do(bed_move move)
{
    bed_rank *me = &bed[move.from];
    size_t ended = me->ended, failed = me->failed;
    bed_start(move);
    BED_AWAIT(me->ended > ended);
    if (me->failed != failed)
        test_fail(__FILE__, __LINE__, "%s", me->error);
    CHECK(me->token == me->memory + move.here);
}
