/* Puts and gets, under all their names; fence and quiet. */
#include "inside.h"

/* The other PE's copy, if a store will do and nothing is wrong with the call; or null. */
static inline char *quick_copy(shmem_ctx_t ctx, const void *address, size_t bytes, int pe)
{
    sh_place place;
    if (SH_UNLIKELY(ctx != SHMEM_CTX_DEFAULT || (unsigned)pe >= sh.quick_pes ||
                    !sh_find(address, bytes, &place)))
        return NULL;
    char *copy = place.segment->copies[pe];
    return copy ? copy + place.offset : NULL;
}

__attribute__((noinline)) static void put_slowly(sh_call call, shmem_ctx_t ctx, void *dest,
                                                 const void *source, size_t bytes, int pe,
                                                 bool blocks)
{
    const sh_way way = sh_way_to(call, ctx, pe);
    if (!bytes)
        return;
    sh_need(call, "source", source);
    sh_put(call, way, sh_target(call, "dest", dest, bytes), source, bytes, weft_no_signal(),
           blocks);
}

__attribute__((noinline)) static void get_slowly(sh_call call, shmem_ctx_t ctx, void *dest,
                                                 const void *source, size_t bytes, int pe,
                                                 bool blocks)
{
    const sh_way way = sh_way_to(call, ctx, pe);
    if (!bytes)
        return;
    sh_need(call, "dest", dest);
    sh_get(call, way, dest, sh_source(call, "source", source, bytes), bytes, blocks);
}

static inline void put(sh_call call, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes,
                       int pe, bool blocks)
{
    char *far = quick_copy(ctx, dest, bytes, pe);
    if (far && source)
        sh_copy(far, source, bytes);
    else
        put_slowly(call, ctx, dest, source, bytes, pe, blocks);
}

static inline void get(sh_call call, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes,
                       int pe, bool blocks)
{
    const char *far = quick_copy(ctx, source, bytes, pe);
    if (far && dest)
        sh_copy(dest, far, bytes);
    else
        get_slowly(call, ctx, dest, source, bytes, pe, blocks);
}

static void put_signal(sh_call call, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes,
                       uint64_t *sig_addr, uint64_t value, int op, int pe, bool blocks)
{
    const sh_way way = sh_way_to(call, ctx, pe);
    const weft_ref word = sh_ref(sh_words(call, "sig_addr", sig_addr, 1, sizeof value));
    if (op != SHMEM_SIGNAL_SET && op != SHMEM_SIGNAL_ADD)
        sh_die(call, "`sig_op` is %d, which is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD", op);
    const weft_signal signal =
        op == SHMEM_SIGNAL_ADD ? weft_signal_add_at(word, value) : weft_signal_set_at(word, value);
    if (!bytes) {
        sh_must(call, weft_notify(weft_thread(), way.lane->channel, way.pe, signal,
                                  sh_owes_fence(way.lane) ? 0 : WEFT_WEAK));
        return;
    }
    sh_need(call, "source", source);
    sh_put(call, way, sh_target(call, "dest", dest, bytes), source, bytes, signal, blocks);
}

static void put_strided(sh_call call, shmem_ctx_t ctx, void *dest, const void *source,
                        ptrdiff_t dst, ptrdiff_t sst, size_t count, size_t width, int pe)
{
    if (!count || (dst == 1 && sst == 1)) {
        put_slowly(call, ctx, dest, source, sh_times(count, width), pe, true);
        return;
    }
    const sh_way way = sh_way_to(call, ctx, pe);
    sh_need(call, "source", source);
    sh_put_strided(call, way, sh_strided(call, "dest", dest, dst, count, width, true), source, dst,
                   sst, count, width);
}

static void get_strided(sh_call call, shmem_ctx_t ctx, void *dest, const void *source,
                        ptrdiff_t dst, ptrdiff_t sst, size_t count, size_t width, int pe)
{
    if (!count || (dst == 1 && sst == 1)) {
        get_slowly(call, ctx, dest, source, sh_times(count, width), pe, true);
        return;
    }
    const sh_way way = sh_way_to(call, ctx, pe);
    sh_need(call, "dest", dest);
    const sh_place from = sh_strided(call, "source", source, sst, count, width, false);
    const char *far = sh.quick_pes ? sh_pointer(from, way.pe) : NULL;
    const ptrdiff_t step = (ptrdiff_t)width;
    for (ptrdiff_t i = 0; (size_t)i < count; i++)
        if (far)
            sh_copy((char *)dest + i * dst * step, far + i * sst * step, width);
        else
            sh_get(call, way, (char *)dest + i * dst * step,
                   sh_further(from, (uint64_t)(i * sst * step)), width, false);
    if (!far)
        sh_flush(call, way.lane);
}

static void order(sh_call call, shmem_ctx_t ctx, void (*how)(sh_call call, sh_lane *lane))
{
    if (ctx != SHMEM_CTX_INVALID)
        how(call, sh_lane_of(call, ctx));
}

/* clang-format off */
SH_DEFINE(void, shmem_fence, (void), order(call, SHMEM_CTX_DEFAULT, sh_fence))
SH_DEFINE(void, shmem_ctx_fence, (shmem_ctx_t ctx), order(call, ctx, sh_fence))
SH_DEFINE(void, shmem_quiet, (void), order(call, SHMEM_CTX_DEFAULT, sh_quiet))
SH_DEFINE(void, shmem_ctx_quiet, (shmem_ctx_t ctx), order(call, ctx, sh_quiet))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define BLOCKS(T, width, putting, getting, nbi, blocks) \
    SH_DEFINE_BOTH(void, putting##nbi, (T *dest, const T *source, size_t nelems, int pe), \
                   put(call, ctx, dest, source, sh_times(nelems, width), pe, blocks)) \
    SH_DEFINE_BOTH(void, getting##nbi, (T *dest, const T *source, size_t nelems, int pe), \
                   get(call, ctx, dest, source, sh_times(nelems, width), pe, blocks)) \
    SH_DEFINE_BOTH(void, putting##_signal##nbi, \
                   (T *dest, const T *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, \
                    int sig_op, int pe), \
                   put_signal(call, ctx, dest, source, sh_times(nelems, width), sig_addr, signal, \
                              sig_op, pe, blocks))
#define CONTIGUOUS(T, width, putting, getting) \
    BLOCKS(T, width, putting, getting, , true) BLOCKS(T, width, putting, getting, _nbi, false)
#define STRIDED(T, width, name, move) \
    SH_DEFINE_BOTH(void, name, \
                   (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
                   move(call, ctx, dest, source, dst, sst, nelems, width, pe))
#define TYPED(T, N, unused) \
    CONTIGUOUS(T, sizeof(T), N##_put, N##_get) \
    STRIDED(T, sizeof(T), N##_iput, put_strided) STRIDED(T, sizeof(T), N##_iget, get_strided) \
    SH_DEFINE_BOTH(void, N##_p, (T *dest, T value, int pe), \
                   put(call, ctx, dest, &value, sizeof value, pe, true)) \
    SH_DEFINE_BOTH(T, N##_g, (const T *source, int pe), \
                   T value = 0; get(call, ctx, &value, source, sizeof value, pe, true); return value)
#define SIZED(bits) \
    CONTIGUOUS(void, bits / 8, _put##bits, _get##bits) \
    STRIDED(void, bits / 8, _iput##bits, put_strided) STRIDED(void, bits / 8, _iget##bits, get_strided)
/* NOLINTEND(bugprone-macro-parentheses) */

WF_SH_RMA(TYPED, )
WF_SH_WIDTHS(SIZED)
CONTIGUOUS(void, 1, _putmem, _getmem)
/* clang-format on */
