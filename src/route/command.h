/* An operation issued by the host. The calling thread or the library's kernel runs this code. */
#ifndef WF_ROUTE_COMMAND_H
#define WF_ROUTE_COMMAND_H

#include <weft/kernel.h>

#define WF_COMMAND_THREADS 256
#define WF_BULK_THREADS 256
#define WF_MULTICAST_BLOCKS 3          /* that fit on a multiprocessor */
#define WF_CLOCK_NANOSECONDS 20000000U /* the longest that wf_clock_kernel waits for its host */

typedef struct wf_command {
    wf_call call;
    void *data;       /* of packets and multicast */
    uint64_t *result; /* for a call in a stream */
    uint64_t answer;  /* a wf_answer, for one that is not */
    uint64_t sequence;
    bool fetch;
    bool mapped; /* every copy of a multicast's window is */
    bool copied; /* a whole grid has moved the bytes already */
} wf_command;

/* Counts the bytes that a grid has moved, and returns the channel for the rest of the call. */
WF_FN weft_channel wf_observe_copied(weft_group g, const wf_command *command)
{
    weft_channel ch = command->call.ch;
    if (command->copied) {
        wf_observe(g, command->call, WEFT_ROUTE_DIRECT);
        ch.id &= ~WF_ID_OBSERVED;
    }
    return ch;
}

WF_FN weft_status wf_execute_transfer(weft_group g, const wf_command *command)
{
    const wf_call *c = &command->call;
    weft_channel ch = wf_observe_copied(g, command);
    return wf_transfer(c->op, g, ch, c->peer, c->remote, c->local, command->copied ? 0 : c->bytes,
                       c->signal, c->flags, c->site);
}

/* Where a block's slice of the bytes starts. Slices meet at whole words of memory, which the switch
 * takes, and a page apart. */
WF_FN uint64_t wf_slice_start(weft_ref ref, uint64_t bytes, uint32_t block)
{
    uint64_t slice = ((bytes - 1) / weft_block_count() / 4096 + 1) * 4096;
    uint64_t start =
        block ? slice * block - (ref.offset + (ref.view.id >> WF_ID_SKEW_SHIFT)) % 4096 : 0;
    return start < bytes && block < weft_block_count() ? start : bytes;
}

WF_FN weft_status wf_execute_multicast(weft_group g, const wf_command *command)
{
    const wf_call *c = &command->call;
    if (c->op == WEFT_OP_MULTICAST_NOTIFY)
        return wf_multicast_notify(g, c->ch, c->signal, c->flags, c->site);
    weft_channel ch = wf_observe_copied(g, command);
    uint64_t bytes = command->copied ? 0 : c->bytes;
    uint64_t start = wf_slice_start(c->remote, bytes, weft_block_index());
    uint64_t end = wf_slice_start(c->remote, bytes, weft_block_index() + 1);
    return wf_with_all(c->op, true, g, ch, weft_at(c->remote.view, c->remote.offset + start),
                       (void *)((uintptr_t)command->data + start), end - start, c->slot, c->detail,
                       c->signal, c->flags, c->site);
}

/* Any other operation. */
WF_FN weft_status wf_execute(weft_group g, const wf_command *command, uint64_t *value)
{
    const wf_call *c = &command->call;
    weft_compare compare = (weft_compare)c->detail;
    uint32_t width = (uint32_t)c->bytes, epoch = (uint32_t)c->value;
    switch (c->op) {
    case WEFT_OP_PUT:
    case WEFT_OP_GET:
        return wf_execute_transfer(g, command);
    case WEFT_OP_PUT_VALUE:
        return wf_put_value(g, c->ch, c->peer, c->remote, c->value, width, c->signal, c->flags,
                            c->site);
    case WEFT_OP_GET_VALUE:
        return wf_get_value(g, c->ch, c->peer, c->remote, width, value, c->flags, c->site);
    case WEFT_OP_NOTIFY:
        return wf_notify(g, c->ch, c->peer, c->signal, c->flags, c->site);
    case WEFT_OP_ATOMIC:
        return wf_atomic(width, g, c->ch, c->peer, c->remote, c->detail, c->expected, c->value,
                         command->fetch ? value : WF_NULL, c->flags, c->site);
    case WEFT_OP_PACKET_PUT:
        return wf_packet_put(g, c->ch, c->peer, c->remote, command->data, c->bytes, epoch, c->flags,
                             c->site);
    case WEFT_OP_PACKET_WAIT:
        return wf_packet_wait(g, c->ch, c->peer, command->data, c->remote, c->bytes, epoch,
                              c->flags, c->site);
    case WEFT_OP_WAIT:
    case WEFT_OP_WAIT_COUNTER:
        return wf_wait_cell(c->op, g, c->ch, c->peer, c->slot, compare, c->value, value, c->flags,
                            c->site);
    case WEFT_OP_WAIT_WORD:
        return wf_wait_word(g, c->ch, c->peer, c->remote, compare, c->value, value, c->flags,
                            c->site);
    case WEFT_OP_SIGNAL_RESET:
    case WEFT_OP_COUNTER_RESET:
        return wf_reset(c->op, g, c->ch, c->slot, c->value, c->flags, c->site);
    case WEFT_OP_FENCE:
        return wf_fence(g, c->ch, c->peer, c->flags, c->site);
    case WEFT_OP_SYNC:
    case WEFT_OP_BARRIER:
        return wf_meet(c->op, g, c->ch, c->slot, c->flags, c->site);
    default:
        return wf_complete(c->op, g, c->ch, c->flags, c->site);
    }
}

#endif
