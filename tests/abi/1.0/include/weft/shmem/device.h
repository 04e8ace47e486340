/* OpenSHMEM's calls for kernels, by addresses in the device heap. Include <shmemx.h>.
 *
 * All threads of the group `g` make a call together, as in <weft/kernel.h>. A call without `g` is
 * one thread's. The other arguments are OpenSHMEM's. Most calls are macros, which act as the
 * prototype given with them. A failure ends the job from the host, which names the call and its
 * line. Until then waits return at once, with a status that is not 0. */
#ifndef WEFT_SHMEM_DEVICE_H
#define WEFT_SHMEM_DEVICE_H

#include "../kernel.h"
#include "constants.h"
#include "types.h"

#if !defined(__CUDACC_RTC__)
#include "../weft.h"
#endif

/* A context, from shmemx_ctx_get, passed by value. Its handles also work with Weft's own
 * operations. */
typedef struct shmemx_ctx_t {
    weft_channel channel; /* the context's own */
    weft_view heap;       /* the device heap */
    uint64_t base, bytes; /* the address and size of this PE's copy */
} shmemx_ctx_t;

/* Context `index` of those that shmemx_heap_create made. Nothing is ordered across contexts. */
WF_FN shmemx_ctx_t shmemx_ctx_at(shmemx_ctx_t ctx, uint32_t index)
{
    ctx.channel = weft_channel_at(ctx.channel, index);
    return ctx;
}

/* The caller's PE, from 0. */
WF_FN int shmemx_my_pe(shmemx_ctx_t ctx)
{
    return weft_rank(ctx.channel);
}

/* The number of PEs. */
WF_FN int shmemx_n_pes(shmemx_ctx_t ctx)
{
    return weft_size(ctx.channel);
}

/* The place of a symmetric address, for Weft's own operations. An address outside the heap gives
 * one that every operation refuses. */
WF_FN weft_ref shmemx_ref(shmemx_ctx_t ctx, const void *address)
{
    return weft_at(ctx.heap, (uint64_t)address - ctx.base);
}

WF_FN bool wf_sh_is_symmetric(shmemx_ctx_t ctx, const void *address)
{
    return (uint64_t)address - ctx.base < ctx.bytes;
}

/* A pointer to that PE's copy of a symmetric address; or null unless loads and stores reach it. */
WF_FN void *shmemx_ptr(shmemx_ctx_t ctx, const void *address, int pe)
{
    char *copy = (char *)weft_pointer(ctx.heap, pe);
    return copy && wf_sh_is_symmetric(ctx, address) ? copy + shmemx_ref(ctx, address).offset
                                                    : WF_NULL;
}

/* NVRTC cannot keep a macro, so there a program defines WEFT_SITE after this header. */
#if !defined(__CUDACC_RTC__)
#pragma push_macro("WEFT_SITE")
#endif
#undef WEFT_SITE
#define WEFT_SITE site

/* Weft refuses a signal of an unknown kind. */
WF_FN weft_signal wf_sh_signal(shmemx_ctx_t ctx, uint64_t *at, uint64_t value, int op)
{
    weft_signal signal = op == SHMEM_SIGNAL_ADD ? weft_signal_add_at(shmemx_ref(ctx, at), value)
                                                : weft_signal_set_at(shmemx_ref(ctx, at), value);
    if (op != SHMEM_SIGNAL_ADD && op != SHMEM_SIGNAL_SET)
        signal.how = ~(uint64_t)0;
    return signal;
}

WF_FN bool wf_sh_fits(shmemx_ctx_t ctx, const void *address, uint64_t bytes)
{
    return bytes <= ctx.bytes && (uint64_t)address - ctx.base <= ctx.bytes - bytes;
}

/* Weft copies only between windows, so other memory goes as values, a word for each thread. */
WF_COLD void wf_sh_move_values(weft_group g, shmemx_ctx_t ctx, bool puts, weft_ref far, char *near,
                               uint64_t bytes, int pe, const char *site)
{
    weft_status status = WEFT_OK;
    weft_group_sync(g);
    for (uint64_t at = 8 * (uint64_t)weft_group_rank(g); at < bytes && status == WEFT_OK;
         at += 8 * (uint64_t)weft_group_size(g)) {
        const uint32_t width = bytes - at < 8 ? (uint32_t)(bytes - at) : 8;
        const weft_ref word = weft_at(far.view, far.offset + at);
        uint64_t value = 0;
        for (uint32_t i = 0; puts && i < width; i++)
            value |= (uint64_t)(uint8_t)near[at + i] << 8 * i;
        status = puts ? weft_put_value(weft_thread(), ctx.channel, pe, word, value, width,
                                       weft_no_signal())
                      : weft_get_value(weft_thread(), ctx.channel, pe, word, width, &value);
        for (uint32_t i = 0; !puts && status == WEFT_OK && i < width; i++)
            near[at + i] = (char)(value >> 8 * i);
    }
    weft_group_sync(g);
}

WF_FN void wf_sh_put(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source, uint64_t bytes,
                     weft_signal signal, int pe, bool blocks, const char *site)
{
    /* Weft refuses a wrong `dest` as a whole, and then sends no signal. */
    if (bytes && (wf_sh_is_symmetric(ctx, source) || !wf_sh_fits(ctx, dest, bytes))) {
        weft_put(g, ctx.channel, pe, shmemx_ref(ctx, dest), shmemx_ref(ctx, source), bytes, signal,
                 WEFT_WEAK);
        if (blocks)
            weft_flush(g, ctx.channel);
        return;
    }
    wf_sh_move_values(g, ctx, true, shmemx_ref(ctx, dest), (char *)(uint64_t)source, bytes, pe,
                      site);
    if (signal.how)
        weft_notify(g, ctx.channel, pe, signal);
}

WF_FN void wf_sh_put_signal(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source,
                            uint64_t bytes, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe,
                            bool blocks, const char *site)
{
    wf_sh_put(g, ctx, dest, source, bytes, wf_sh_signal(ctx, sig_addr, signal, sig_op), pe, blocks,
              site);
}

WF_FN void wf_sh_get(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source, uint64_t bytes,
                     int pe, bool blocks, const char *site)
{
    if (!bytes || (!wf_sh_is_symmetric(ctx, dest) && wf_sh_fits(ctx, source, bytes))) {
        wf_sh_move_values(g, ctx, false, shmemx_ref(ctx, source), (char *)dest, bytes, pe, site);
        return;
    }
    weft_get(g, ctx.channel, pe, shmemx_ref(ctx, dest), shmemx_ref(ctx, source), bytes);
    if (blocks)
        weft_flush(g, ctx.channel);
}

WF_FN void wf_sh_signal_op(shmemx_ctx_t ctx, uint64_t *sig_addr, uint64_t signal, int sig_op,
                           int pe, const char *site)
{
    weft_notify(weft_thread(), ctx.channel, pe, wf_sh_signal(ctx, sig_addr, signal, sig_op),
                WEFT_WEAK);
}

WF_FN void wf_sh_quiet(weft_group g, shmemx_ctx_t ctx, const char *site)
{
    weft_quiet(g, ctx.channel);
}

WF_FN int wf_sh_meet(weft_group g, shmemx_ctx_t ctx, bool quiets, const char *site)
{
    return (int)(quiets ? weft_barrier(g, ctx.channel, 0) : weft_sync(g, ctx.channel, 0));
}

WF_FN bool wf_sh_compare(uint64_t seen, int cmp, uint64_t value)
{
    return seen == value  ? cmp == SHMEM_CMP_EQ || cmp == SHMEM_CMP_GE || cmp == SHMEM_CMP_LE
           : seen > value ? cmp == SHMEM_CMP_NE || cmp == SHMEM_CMP_GE || cmp == SHMEM_CMP_GT
                          : cmp == SHMEM_CMP_NE || cmp == SHMEM_CMP_LE || cmp == SHMEM_CMP_LT;
}

/* Weft compares whole words, and by distance. So this waits for changes of the word that has the
 * variable, from a value that would not do. `flip` is the sign bit of a signed type. */
WF_FN int wf_sh_wait(weft_group g, shmemx_ctx_t ctx, const void *ivar, uint32_t width,
                     uint64_t flip, int cmp, uint64_t value, weft_flags flags, uint64_t *found,
                     const char *site)
{
    weft_ref word = shmemx_ref(ctx, ivar);
    const uint32_t shift = width == 4 ? 8 * (uint32_t)(word.offset & 4) : 0;
    const uint64_t mask = width == 4 ? 0xffffffffU : ~(uint64_t)0;
    word.offset -= shift / 8;
    value = (value & mask) ^ flip;
    uint64_t wrong = cmp == SHMEM_CMP_LE                          ? value + 1
                     : cmp == SHMEM_CMP_EQ || cmp == SHMEM_CMP_GE ? value - 1
                                                                  : value;
    const bool always = wf_sh_compare(wrong & mask, cmp, value);
    const weft_compare differs =
        cmp < SHMEM_CMP_EQ || cmp > SHMEM_CMP_LT ? (weft_compare)7 : WEFT_NE;
    uint64_t seen = ((wrong & mask) ^ flip) << shift;
    for (;;) {
        weft_status status = weft_wait_word(g, ctx.channel, WEFT_ANY, word, differs, seen, &seen,
                                            always ? WEFT_TRY : flags);
        if (found)
            *found = seen;
        if (status != WEFT_OK)
            return always && status == WEFT_AGAIN ? 0 : (int)status;
        if (wf_sh_compare((seen >> shift & mask) ^ flip, cmp, value))
            return WEFT_OK;
        if (flags & WEFT_TRY)
            return WEFT_AGAIN;
    }
}

WF_FN uint64_t wf_sh_signal_wait(weft_group g, shmemx_ctx_t ctx, const uint64_t *sig_addr, int cmp,
                                 uint64_t value, const char *site)
{
    uint64_t found = 0;
    wf_sh_wait(g, ctx, sig_addr, 8, 0, cmp, value, 0, &found, site);
    return found;
}

WF_FN uint64_t wf_sh_atomic(shmemx_ctx_t ctx, void *dest, uint32_t width, weft_atomic op,
                            bool fetches, uint64_t value, int pe, const char *site)
{
    uint64_t wide = 0;
    uint32_t narrow = 0;
    if (width == 8)
        weft_atomic64(weft_thread(), ctx.channel, pe, shmemx_ref(ctx, dest), op, value,
                      fetches ? &wide : WF_NULL);
    else
        weft_atomic32(weft_thread(), ctx.channel, pe, shmemx_ref(ctx, dest), op, (uint32_t)value,
                      fetches ? &narrow : WF_NULL);
    return wide | narrow;
}

WF_FN uint64_t wf_sh_compare_swap(shmemx_ctx_t ctx, void *dest, uint32_t width, uint64_t cond,
                                  uint64_t value, int pe, const char *site)
{
    uint64_t wide = 0;
    uint32_t narrow = 0;
    if (width == 8)
        weft_compare_swap64(weft_thread(), ctx.channel, pe, shmemx_ref(ctx, dest), cond, value,
                            &wide);
    else
        weft_compare_swap32(weft_thread(), ctx.channel, pe, shmemx_ref(ctx, dest), (uint32_t)cond,
                            (uint32_t)value, &narrow);
    return wide | narrow;
}

WF_FN void wf_sh_store(shmemx_ctx_t ctx, void *dest, uint32_t width, uint64_t value, int pe,
                       const char *site)
{
    weft_put_value(weft_thread(), ctx.channel, pe, shmemx_ref(ctx, dest), value, width,
                   weft_no_signal());
}

WF_FN uint64_t wf_sh_load(shmemx_ctx_t ctx, const void *source, uint32_t width, int pe,
                          const char *site)
{
    uint64_t value = 0;
    weft_get_value(weft_thread(), ctx.channel, pe, shmemx_ref(ctx, source), width, &value);
    return value;
}

#undef WEFT_SITE
#if defined(__CUDACC_RTC__)
#define WEFT_SITE WEFT_HERE
#else
#pragma pop_macro("WEFT_SITE")
#endif

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#if defined(__cplusplus)
#define WF_SHX_NAME(N, op) wf_shx##op
#define WF_SHX_FOR(types, op, at) wf_shx##op
#else
#define WF_SHX_NAME(N, op) wf_shx##N##op
#define WF_SHX_CHOICE(T, N, op) , T: wf_shx##N##op
#define WF_SHX_FOR(types, op, at) _Generic(*(at) types(WF_SHX_CHOICE, op))
#endif

#define WF_SHX_VALUES(X, a) \
    WF_SH_EXTENDED_BASIC(X, a) WF_SH_SHORT(X, a) \
    X(char, _char, a) X(signed char, _schar, a) X(unsigned char, _uchar, a)
#define WF_SHX_MOVES(T, N, unused) \
    WF_FN void WF_SHX_NAME(N, _p)(shmemx_ctx_t ctx, T *dest, T value, int pe, const char *site) \
    { \
        uint64_t bits = 0; \
        WF_MEMCPY(&bits, &value, sizeof value); \
        wf_sh_store(ctx, dest, sizeof value, bits, pe, site); \
    } \
    WF_FN T WF_SHX_NAME(N, _g)(shmemx_ctx_t ctx, const T *source, int pe, const char *site) \
    { \
        T value; \
        uint64_t bits = wf_sh_load(ctx, source, sizeof value, pe, site); \
        WF_MEMCPY(&value, &bits, sizeof value); \
        return value; \
    }
#define WF_SHX_WORDS(T, N, is_signed) \
    WF_FN T WF_SHX_NAME(N, _atomic)(weft_atomic op, bool fetches, shmemx_ctx_t ctx, T *dest, \
                                    T value, int pe, const char *site) \
    { \
        return (T)wf_sh_atomic(ctx, dest, sizeof value, op, fetches, (uint64_t)value, pe, site); \
    } \
    WF_FN T WF_SHX_NAME(N, _compare_swap)(shmemx_ctx_t ctx, T *dest, T cond, T value, int pe, \
                                          const char *site) \
    { \
        return (T)wf_sh_compare_swap(ctx, dest, sizeof value, (uint64_t)cond, (uint64_t)value, pe, \
                                     site); \
    } \
    WF_FN int WF_SHX_NAME(N, _wait)(weft_group g, shmemx_ctx_t ctx, const T *ivar, int cmp, \
                                    T value, weft_flags flags, const char *site) \
    { \
        return wf_sh_wait(g, ctx, ivar, sizeof value, \
                          (uint64_t)(is_signed) << (8 * sizeof value - 1), cmp, (uint64_t)value, \
                          flags, WF_NULL, site); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WF_SHX_VALUES(WF_SHX_MOVES, )
WF_SH_SIGNED(WF_SHX_WORDS, 1)
WF_SH_UNSIGNED(WF_SHX_WORDS, 0)

#define WF_SHX_SITE(name) WEFT_HERE " (shmemx_" #name ")"
#define WF_SHX_ATOMIC(name, op, fetches, ctx, dest, value, pe) \
    WF_SHX_FOR(WF_SH_AMO_BASIC, _atomic, dest)(op, fetches, ctx, dest, value, pe, WF_SHX_SITE(name))

/* ---- Transfers and signals ---- */

/* The local buffer may be any memory, but only the heap is fast. An `_nbi` call may return before
 * its local buffer is free or filled, which it is after shmemx_quiet. */

/* void shmemx_putmem(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source,
 *                    uint64_t bytes, int pe);
 * Copies to the PE's `dest`, and returns once `source` may be reused. */
#define shmemx_putmem(g, ctx, dest, source, bytes, pe) \
    wf_sh_put(g, ctx, dest, source, bytes, weft_no_signal(), pe, true, WF_SHX_SITE(putmem))
/* void shmemx_putmem_nbi(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source,
 *                        uint64_t bytes, int pe);
 * Starts such a copy. */
#define shmemx_putmem_nbi(g, ctx, dest, source, bytes, pe) \
    wf_sh_put(g, ctx, dest, source, bytes, weft_no_signal(), pe, false, WF_SHX_SITE(putmem_nbi))
/* void shmemx_putmem_signal(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source,
 *                           uint64_t bytes, uint64_t *sig_addr, uint64_t signal, int sig_op,
 *                           int pe);
 * As shmemx_putmem, and once the data is visible, updates the PE's `sig_addr` with `signal`.
 * `sig_op` is `SHMEM_SIGNAL_SET` or `SHMEM_SIGNAL_ADD`. */
#define shmemx_putmem_signal(g, ctx, dest, source, bytes, sig_addr, signal, sig_op, pe) \
    wf_sh_put_signal(g, ctx, dest, source, bytes, sig_addr, signal, sig_op, pe, true, \
                     WF_SHX_SITE(putmem_signal))
/* void shmemx_putmem_signal_nbi(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source,
 *                               uint64_t bytes, uint64_t *sig_addr, uint64_t signal, int sig_op,
 *                               int pe);
 * Starts such a copy, with its signal. */
#define shmemx_putmem_signal_nbi(g, ctx, dest, source, bytes, sig_addr, signal, sig_op, pe) \
    wf_sh_put_signal(g, ctx, dest, source, bytes, sig_addr, signal, sig_op, pe, false, \
                     WF_SHX_SITE(putmem_signal_nbi))
/* void shmemx_getmem(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source,
 *                    uint64_t bytes, int pe);
 * Copies from the PE's `source`, and returns once `dest` is filled. */
#define shmemx_getmem(g, ctx, dest, source, bytes, pe) \
    wf_sh_get(g, ctx, dest, source, bytes, pe, true, WF_SHX_SITE(getmem))
/* void shmemx_getmem_nbi(weft_group g, shmemx_ctx_t ctx, void *dest, const void *source,
 *                        uint64_t bytes, int pe);
 * Starts such a copy. */
#define shmemx_getmem_nbi(g, ctx, dest, source, bytes, pe) \
    wf_sh_get(g, ctx, dest, source, bytes, pe, false, WF_SHX_SITE(getmem_nbi))
/* void shmemx_signal_op(shmemx_ctx_t ctx, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe);
 * Updates the PE's signal alone. It shows no earlier put, unless shmemx_fence comes between. */
#define shmemx_signal_op(ctx, sig_addr, signal, sig_op, pe) \
    wf_sh_signal_op(ctx, sig_addr, signal, sig_op, pe, WF_SHX_SITE(signal_op))

/* uint64_t shmemx_signal_wait_until(weft_group g, shmemx_ctx_t ctx, const uint64_t *sig_addr,
 *                                   int cmp, uint64_t value);
 * Waits until this PE's signal stands to `value` as `cmp` says, and returns the signal. `cmp` is
 * `SHMEM_CMP_EQ` or one of its kin. */
#define shmemx_signal_wait_until(g, ctx, sig_addr, cmp, value) \
    wf_sh_signal_wait(g, ctx, sig_addr, cmp, value, WF_SHX_SITE(signal_wait_until))
/* uint64_t shmemx_signal_fetch(shmemx_ctx_t ctx, const uint64_t *sig_addr);
 * Returns this PE's signal. */
#define shmemx_signal_fetch(ctx, sig_addr) \
    wf_sh_signal_wait(weft_thread(), ctx, sig_addr, SHMEM_CMP_GE, 0, WF_SHX_SITE(signal_fetch))

/* ---- Order ---- */

/* void shmemx_fence(weft_group g, shmemx_ctx_t ctx);
 * Orders the context's earlier operations before later ones. It costs as much as shmemx_quiet. */
#define shmemx_fence(g, ctx) wf_sh_quiet(g, ctx, WF_SHX_SITE(fence))
/* void shmemx_quiet(weft_group g, shmemx_ctx_t ctx);
 * Waits until the context's earlier operations are complete at their targets. */
#define shmemx_quiet(g, ctx) wf_sh_quiet(g, ctx, WF_SHX_SITE(quiet))
/* int shmemx_barrier_all(weft_group g, shmemx_ctx_t ctx);
 * Is shmemx_quiet and then shmemx_sync_all. */
#define shmemx_barrier_all(g, ctx) wf_sh_meet(g, ctx, true, WF_SHX_SITE(barrier_all))
/* int shmemx_sync_all(weft_group g, shmemx_ctx_t ctx);
 * Meets one group of each PE, on the same context. Returns 0, or the status of a failure. */
#define shmemx_sync_all(g, ctx) wf_sh_meet(g, ctx, false, WF_SHX_SITE(sync_all))

/* ---- Single values ---- */

/* `T` is an integer or a float of up to 8 bytes. */

/* void shmemx_p(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * Writes one value to the PE. */
#define shmemx_p(ctx, dest, value, pe) \
    WF_SHX_FOR(WF_SHX_VALUES, _p, dest)(ctx, dest, value, pe, WF_SHX_SITE(p))
/* T shmemx_g(shmemx_ctx_t ctx, const T *source, int pe);
 * Reads one value from the PE. */
#define shmemx_g(ctx, source, pe) \
    WF_SHX_FOR(WF_SHX_VALUES, _g, source)(ctx, source, pe, WF_SHX_SITE(g))

/* ---- Waits and atomics ---- */

/* `T` is an integer of 4 or 8 bytes. */

/* int shmemx_wait_until(weft_group g, shmemx_ctx_t ctx, const T *ivar, int cmp, T value);
 * Waits until this PE's variable stands to `value` as `cmp` says. Returns 0, or the status of a
 * failure. */
#define shmemx_wait_until(g, ctx, ivar, cmp, value) \
    WF_SHX_FOR(WF_SH_AMO_BASIC, _wait, ivar)(g, ctx, ivar, cmp, value, 0, WF_SHX_SITE(wait_until))
/* int shmemx_test(weft_group g, shmemx_ctx_t ctx, const T *ivar, int cmp, T value);
 * Returns 0 if shmemx_wait_until would have to wait, and else 1. */
#define shmemx_test(g, ctx, ivar, cmp, value) \
    (WF_SHX_FOR(WF_SH_AMO_BASIC, _wait, ivar)(g, ctx, ivar, cmp, value, WEFT_TRY, \
                                              WF_SHX_SITE(test)) != WEFT_AGAIN)
/* T shmemx_atomic_fetch(shmemx_ctx_t ctx, const T *source, int pe);
 * Reads the PE's variable atomically. */
#define shmemx_atomic_fetch(ctx, source, pe) \
    WF_SHX_FOR(WF_SH_AMO_BASIC, _g, source)(ctx, source, pe, WF_SHX_SITE(atomic_fetch))
/* T shmemx_atomic_compare_swap(shmemx_ctx_t ctx, T *dest, T cond, T value, int pe);
 * Sets the PE's variable to `value` if it holds `cond`, and returns what it held. */
#define shmemx_atomic_compare_swap(ctx, dest, cond, value, pe) \
    WF_SHX_FOR(WF_SH_AMO_BASIC, _compare_swap, dest)(ctx, dest, cond, value, pe, \
                                                     WF_SHX_SITE(atomic_compare_swap))
/* void shmemx_atomic_inc(shmemx_ctx_t ctx, T *dest, int pe);
 * Adds one to the PE's variable. */
#define shmemx_atomic_inc(ctx, dest, pe) \
    ((void)WF_SHX_ATOMIC(atomic_inc, WEFT_ADD, false, ctx, dest, 1, pe))
/* T shmemx_atomic_fetch_inc(shmemx_ctx_t ctx, T *dest, int pe);
 * Adds one to the PE's variable, and returns what it held. */
#define shmemx_atomic_fetch_inc(ctx, dest, pe) \
    WF_SHX_ATOMIC(atomic_fetch_inc, WEFT_ADD, true, ctx, dest, 1, pe)
/* void shmemx_atomic_set(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * void shmemx_atomic_add(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * void shmemx_atomic_and(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * void shmemx_atomic_or(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * void shmemx_atomic_xor(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * These set the PE's variable to `value`, or combine `value` into it. */
#define shmemx_atomic_set(...) ((void)WF_SHX_ATOMIC(atomic_set, WEFT_SWAP, false, __VA_ARGS__))
#define shmemx_atomic_add(...) ((void)WF_SHX_ATOMIC(atomic_add, WEFT_ADD, false, __VA_ARGS__))
#define shmemx_atomic_and(...) ((void)WF_SHX_ATOMIC(atomic_and, WEFT_AND, false, __VA_ARGS__))
#define shmemx_atomic_or(...) ((void)WF_SHX_ATOMIC(atomic_or, WEFT_OR, false, __VA_ARGS__))
#define shmemx_atomic_xor(...) ((void)WF_SHX_ATOMIC(atomic_xor, WEFT_XOR, false, __VA_ARGS__))
/* T shmemx_atomic_swap(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * T shmemx_atomic_fetch_add(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * T shmemx_atomic_fetch_and(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * T shmemx_atomic_fetch_or(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * T shmemx_atomic_fetch_xor(shmemx_ctx_t ctx, T *dest, T value, int pe);
 * These set or combine in the same way, and return what the variable held. */
#define shmemx_atomic_swap(...) WF_SHX_ATOMIC(atomic_swap, WEFT_SWAP, true, __VA_ARGS__)
#define shmemx_atomic_fetch_add(...) WF_SHX_ATOMIC(atomic_fetch_add, WEFT_ADD, true, __VA_ARGS__)
#define shmemx_atomic_fetch_and(...) WF_SHX_ATOMIC(atomic_fetch_and, WEFT_AND, true, __VA_ARGS__)
#define shmemx_atomic_fetch_or(...) WF_SHX_ATOMIC(atomic_fetch_or, WEFT_OR, true, __VA_ARGS__)
#define shmemx_atomic_fetch_xor(...) WF_SHX_ATOMIC(atomic_fetch_xor, WEFT_XOR, true, __VA_ARGS__)
/* clang-format on */

#endif
