/* Atomics. Those that need not block do so all the same: Weft's fetches return by value. */
#include "inside.h"

void sh_update(sh_call call, sh_way way, sh_place word, size_t width, int op, uint64_t expected,
               uint64_t value, uint64_t *old)
{
    const weft_group g = weft_thread();
    const weft_ref at = sh_ref(word);
    if (sh_owes_fence(way.lane) && width == sizeof value && !old &&
        (op == WEFT_ADD || op == WEFT_SWAP)) {
        sh_must(call, weft_notify(g, way.lane->channel, way.pe,
                                  op == WEFT_ADD ? weft_signal_add_at(at, value)
                                                 : weft_signal_set_at(at, value)));
        return;
    }
    const weft_channel channel = sh_channel_of(call, way.lane);
    uint32_t narrow = 0;
    if (width == sizeof value && op == SH_COMPARE_SWAP)
        sh_must(call, weft_compare_swap64(g, channel, way.pe, at, expected, value, old));
    else if (width == sizeof value)
        sh_must(call, weft_atomic64(g, channel, way.pe, at, (weft_atomic)op, value, old));
    else if (op == SH_COMPARE_SWAP)
        sh_must(call, weft_compare_swap32(g, channel, way.pe, at, (uint32_t)expected,
                                          (uint32_t)value, &narrow));
    else
        sh_must(call, weft_atomic32(g, channel, way.pe, at, (weft_atomic)op, (uint32_t)value,
                                    old ? &narrow : NULL));
    if (old && width == sizeof narrow)
        *old = narrow;
}

/* Values are as their bits. */
static uint64_t update(sh_call call, shmem_ctx_t ctx, void *dest, size_t width, int op,
                       uint64_t expected, uint64_t value, int pe, bool fetches)
{
    const sh_way way = sh_way_to(call, ctx, pe);
    uint64_t old = 0;
    sh_update(call, way, sh_words(call, "dest", dest, 1, width), width, op, expected, value,
              fetches ? &old : NULL);
    return old;
}

static uint64_t read_word(sh_call call, shmem_ctx_t ctx, const void *source, size_t width, int pe)
{
    const sh_way way = sh_way_to(call, ctx, pe);
    uint64_t value = 0;
    if (!sh_source(call, "source", source, width).segment)
        memcpy(&value, source, width);
    else
        sh_must(call, weft_get_value(weft_thread(), sh_channel_of(call, way.lane), way.pe,
                                     sh_ref(sh_words(call, "source", source, 1, width)),
                                     (uint32_t)width, &value));
    return value;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define PUN(T) (union { uint64_t bits; T typed; })
#define BITS(T, x) (PUN(T){.typed = x}.bits & ~(uint64_t)0 >> (64 - 8 * sizeof(T)))
#define VALUE(T, x) PUN(T){.bits = x}.typed
#define UPDATE(T, op, cond, value, fetches) \
    VALUE(T, update(call, ctx, dest, sizeof(T), op, BITS(T, cond), BITS(T, value), pe, fetches))
#define READ(T) VALUE(T, read_word(call, ctx, source, sizeof(T), pe))
#define INTO_FETCH(result) sh_need(call, "fetch", fetch); *fetch = result

/* An operation that returns the old value, and the one that stores it. */
#define FETCHING(T, name, result, ...) \
    SH_DEFINE_BOTH(T, name, (__VA_ARGS__, int pe), return result) \
    SH_DEFINE_BOTH(void, name##_nbi, (T *fetch, __VA_ARGS__, int pe), INTO_FETCH(result))
#define EXTENDED(T, N, unused) \
    FETCHING(T, N##_atomic_fetch, READ(T), const T *source) \
    FETCHING(T, N##_atomic_swap, UPDATE(T, WEFT_SWAP, 0, value, true), T *dest, T value) \
    SH_DEFINE_BOTH(void, N##_atomic_set, (T *dest, T value, int pe), \
                   (void)UPDATE(T, WEFT_SWAP, 0, value, false))
#define OPERATOR(T, N, name, op) \
    FETCHING(T, N##_atomic_fetch##name, UPDATE(T, op, 0, value, true), T *dest, T value) \
    SH_DEFINE_BOTH(void, N##_atomic##name, (T *dest, T value, int pe), \
                   (void)UPDATE(T, op, 0, value, false))
#define STANDARD(T, N, unused) \
    OPERATOR(T, N, _add, WEFT_ADD) \
    FETCHING(T, N##_atomic_fetch_inc, UPDATE(T, WEFT_ADD, 0, 1, true), T *dest) \
    SH_DEFINE_BOTH(void, N##_atomic_inc, (T *dest, int pe), (void)UPDATE(T, WEFT_ADD, 0, 1, false)) \
    FETCHING(T, N##_atomic_compare_swap, UPDATE(T, SH_COMPARE_SWAP, cond, value, true), T *dest, \
             T cond, T value)
#define BITWISE(T, N, unused) \
    OPERATOR(T, N, _and, WEFT_AND) OPERATOR(T, N, _or, WEFT_OR) OPERATOR(T, N, _xor, WEFT_XOR)

#define OLD(result, name, parameters, ...) \
    SH_DEFINE(result, shmem##name, parameters, shmem_ctx_t ctx = SHMEM_CTX_DEFAULT; __VA_ARGS__)
#define OLD_EXTENDED(T, N, unused) \
    OLD(T, N##_fetch, (const T *source, int pe), return READ(T)) \
    OLD(void, N##_set, (T *dest, T value, int pe), (void)UPDATE(T, WEFT_SWAP, 0, value, false)) \
    OLD(T, N##_swap, (T *dest, T value, int pe), return UPDATE(T, WEFT_SWAP, 0, value, true))
#define OLD_STANDARD(T, N, unused) \
    OLD(T, N##_cswap, (T *dest, T cond, T value, int pe), \
        return UPDATE(T, SH_COMPARE_SWAP, cond, value, true)) \
    OLD(T, N##_finc, (T *dest, int pe), return UPDATE(T, WEFT_ADD, 0, 1, true)) \
    OLD(void, N##_inc, (T *dest, int pe), (void)UPDATE(T, WEFT_ADD, 0, 1, false)) \
    OLD(T, N##_fadd, (T *dest, T value, int pe), return UPDATE(T, WEFT_ADD, 0, value, true)) \
    OLD(void, N##_add, (T *dest, T value, int pe), (void)UPDATE(T, WEFT_ADD, 0, value, false))
/* NOLINTEND(bugprone-macro-parentheses) */

WF_SH_EXTENDED(EXTENDED, )
WF_SH_AMO(STANDARD, )
WF_SH_BITWISE(BITWISE, )
WF_SH_EXTENDED(OLD_EXTENDED, )
WF_SH_AMO(OLD_STANDARD, )
OLD(long, _swap, (long *dest, long value, int pe), return UPDATE(long, WEFT_SWAP, 0, value, true))
/* clang-format on */
