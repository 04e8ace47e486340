/* <weft/kernel.h> as functions of integers, which is all that Triton can call. A program is a
 * block, and all of its threads make each call. weft/triton.py has the other half. */
#include <stdint.h>

#define WEFT_SITE ((const char *)site)
#include <weft/kernel.h>

#define HANDLE(name) uint64_t name##_table, uint64_t name##_id
#define PLACE(name) HANDLE(name), uint64_t name##_offset
#define SIGNAL uint64_t how, PLACE(at), uint64_t amount

#define AS(type, name) ((type){(const void *)name##_table, name##_id})
#define REF(name) weft_at(AS(weft_view, name), name##_offset)
#define GIVEN_SIGNAL wf_signal(how, REF(at), amount)
#define ON weft_block(), AS(weft_channel, ch)

#define FUNCTION(name, ...) __attribute__((always_inline)) uint64_t weft_triton_##name(__VA_ARGS__)
#define OPERATION(name, ...) FUNCTION(name, uint64_t site, uint64_t flags, HANDLE(ch), __VA_ARGS__)
#define BARE_OPERATION(name) FUNCTION(name, uint64_t site, uint64_t flags, HANDLE(ch))
/* Expands ON before the operation's own macro counts its arguments. */
#define CALL(operation, ...) operation(__VA_ARGS__, flags)

/* A number that does not fit must not wrap into one that does. */
WF_FN int rank_of(uint64_t peer)
{
    return (int64_t)peer == (int)peer ? (int)peer : INT32_MAX;
}

WF_FN uint32_t index_of(uint64_t index)
{
    return index >> 32 ? UINT32_MAX : (uint32_t)index;
}

FUNCTION(rank, HANDLE(ch))
{
    return (uint64_t)weft_rank(AS(weft_channel, ch));
}

FUNCTION(size, HANDLE(ch))
{
    return (uint64_t)weft_size(AS(weft_channel, ch));
}

FUNCTION(channel_table, HANDLE(ch), uint64_t index)
{
    return (uint64_t)weft_channel_at(AS(weft_channel, ch), index_of(index)).table;
}

FUNCTION(channel_id, HANDLE(ch), uint64_t index)
{
    return weft_channel_at(AS(weft_channel, ch), index_of(index)).id;
}

FUNCTION(pad_table, HANDLE(view))
{
    return (uint64_t)weft_pad(AS(weft_view, view)).table;
}

FUNCTION(pad_id, HANDLE(view))
{
    return weft_pad(AS(weft_view, view)).id;
}

FUNCTION(pointer, HANDLE(view), uint64_t peer)
{
    return (uint64_t)weft_pointer(AS(weft_view, view), rank_of(peer));
}

FUNCTION(multicast_pointer, HANDLE(view))
{
    return (uint64_t)weft_multicast_pointer(AS(weft_view, view));
}

OPERATION(put, uint64_t peer, PLACE(to), PLACE(from), uint64_t bytes, SIGNAL)
{
    return CALL(weft_put, ON, rank_of(peer), REF(to), REF(from), bytes, GIVEN_SIGNAL);
}

OPERATION(get, uint64_t peer, PLACE(to), PLACE(from), uint64_t bytes)
{
    return CALL(weft_get, ON, rank_of(peer), REF(to), REF(from), bytes);
}

OPERATION(put_value, uint64_t peer, PLACE(to), uint64_t value, uint64_t bytes, SIGNAL)
{
    return CALL(weft_put_value, ON, rank_of(peer), REF(to), value, index_of(bytes), GIVEN_SIGNAL);
}

OPERATION(get_value, uint64_t peer, PLACE(from), uint64_t bytes, uint64_t into)
{
    return CALL(weft_get_value, ON, rank_of(peer), REF(from), index_of(bytes), (uint64_t *)into);
}

OPERATION(notify, uint64_t peer, SIGNAL)
{
    return CALL(weft_notify, ON, rank_of(peer), GIVEN_SIGNAL);
}

OPERATION(wait, uint64_t peer, uint64_t slot, uint64_t compare, uint64_t value, uint64_t into)
{
    return CALL(weft_wait, ON, rank_of(peer), index_of(slot), (weft_compare)compare, value,
                (uint64_t *)into);
}

OPERATION(wait_word, uint64_t peer, PLACE(word), uint64_t compare, uint64_t value, uint64_t into)
{
    return CALL(weft_wait_word, ON, rank_of(peer), REF(word), (weft_compare)compare, value,
                (uint64_t *)into);
}

OPERATION(wait_counter, uint64_t counter, uint64_t compare, uint64_t value, uint64_t into)
{
    return CALL(weft_wait_counter, ON, index_of(counter), (weft_compare)compare, value,
                (uint64_t *)into);
}

OPERATION(reset_signal, uint64_t slot, uint64_t value)
{
    return CALL(weft_signal_reset, ON, index_of(slot), value);
}

OPERATION(reset_counter, uint64_t counter, uint64_t value)
{
    return CALL(weft_counter_reset, ON, index_of(counter), value);
}

OPERATION(atomic32, uint64_t peer, PLACE(word), uint64_t op, uint64_t value, uint64_t into)
{
    return CALL(weft_atomic32, ON, rank_of(peer), REF(word), (weft_atomic)op, (uint32_t)value,
                (uint32_t *)into);
}

OPERATION(atomic64, uint64_t peer, PLACE(word), uint64_t op, uint64_t value, uint64_t into)
{
    return CALL(weft_atomic64, ON, rank_of(peer), REF(word), (weft_atomic)op, value,
                (uint64_t *)into);
}

OPERATION(compare_swap32, uint64_t peer, PLACE(word), uint64_t expected, uint64_t value,
          uint64_t into)
{
    return CALL(weft_compare_swap32, ON, rank_of(peer), REF(word), (uint32_t)expected,
                (uint32_t)value, (uint32_t *)into);
}

OPERATION(compare_swap64, uint64_t peer, PLACE(word), uint64_t expected, uint64_t value,
          uint64_t into)
{
    return CALL(weft_compare_swap64, ON, rank_of(peer), REF(word), expected, value,
                (uint64_t *)into);
}

OPERATION(packet_put, uint64_t peer, PLACE(to), uint64_t data, uint64_t bytes, uint64_t epoch)
{
    return CALL(weft_packet_put, ON, rank_of(peer), REF(to), (const void *)data, bytes,
                (uint32_t)epoch);
}

OPERATION(packet_wait, uint64_t peer, PLACE(at), uint64_t data, uint64_t bytes, uint64_t epoch)
{
    return CALL(weft_packet_wait, ON, rank_of(peer), (void *)data, REF(at), bytes, (uint32_t)epoch);
}

OPERATION(multicast_store, PLACE(to), uint64_t data, uint64_t bytes, SIGNAL)
{
    return CALL(weft_multicast_store, ON, REF(to), (const void *)data, bytes, GIVEN_SIGNAL);
}

OPERATION(multicast_reduce, PLACE(to), uint64_t data, uint64_t count, uint64_t type, uint64_t op,
          SIGNAL)
{
    return CALL(weft_multicast_reduce, ON, REF(to), (const void *)data, count, (weft_type)type,
                (weft_reduction)op, GIVEN_SIGNAL);
}

OPERATION(multicast_load_reduce, PLACE(from), uint64_t data, uint64_t count, uint64_t type,
          uint64_t op)
{
    return CALL(weft_multicast_load_reduce, ON, (void *)data, REF(from), count, (weft_type)type,
                (weft_reduction)op);
}

OPERATION(multicast_notify, SIGNAL)
{
    return CALL(weft_multicast_notify, ON, GIVEN_SIGNAL);
}

BARE_OPERATION(flush)
{
    return CALL(weft_flush, ON);
}

BARE_OPERATION(quiet)
{
    return CALL(weft_quiet, ON);
}

OPERATION(fence, uint64_t peer)
{
    return CALL(weft_fence, ON, rank_of(peer));
}

OPERATION(sync, uint64_t index)
{
    return CALL(weft_sync, ON, index_of(index));
}

OPERATION(barrier, uint64_t index)
{
    return CALL(weft_barrier, ON, index_of(index));
}
