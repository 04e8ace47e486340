/* Moving bytes. Weft copies only between windows, so private memory passes through a lane's ring.
 */
#include "inside.h"

#include <stdlib.h>

#define PIECE_BYTES (SH_LANE_BYTES / 4)
/* Below this, a put that blocks is cheaper to copy than to wait for. */
#define WORTH_A_FLUSH (32 * SH_KIB)

/* A copy between the ring and private memory that is due at the next flush. */
typedef struct sh_errand {
    char *to;
    const char *from;
    size_t bytes;
    bool comes_first;
} errand;

/* Needs the lock. Empties the ring. */
static void drain(sh_call call, sh_lane *lane)
{
    const errand *first = lane->errands;
    for (size_t i = 0; i < lane->errand_count; i++)
        if (first[i].comes_first)
            memcpy(first[i].to, first[i].from, first[i].bytes);
    sh_must(call, weft_flush(weft_thread(), lane->channel));
    for (size_t i = 0; i < lane->errand_count; i++)
        if (!first[i].comes_first)
            memcpy(first[i].to, first[i].from, first[i].bytes);
    lane->errand_count = lane->used = 0;
}

/* Needs the lock. */
static sh_place reserve(sh_call call, sh_lane *lane, size_t bytes)
{
    if (lane->used + bytes > SH_LANE_BYTES)
        drain(call, lane);
    const sh_place place = {&sh.work, lane->start + lane->used};
    lane->used += sh_round_up(bytes, 16);
    return place;
}

/* Needs the lock. */
static void put_off(sh_call call, sh_lane *lane, errand it)
{
    if (lane->errand_count == lane->errand_room) {
        lane->errand_room = 2 * lane->errand_room + 64;
        errand *more = realloc(lane->errands, lane->errand_room * sizeof it);
        if (!more)
            sh_die(call, "there is no memory for the list of gets");
        lane->errands = more;
    }
    lane->errands[lane->errand_count] = it;
    lane->errand_count++;
}

static void put_through_ring(sh_call call, sh_way way, sh_place to, const char *from, size_t bytes,
                             weft_signal signal, bool blocks)
{
    pthread_mutex_lock(&way.lane->lock);
    for (size_t done = 0, piece; done < bytes; done += piece) {
        piece = sh_least(bytes - done, PIECE_BYTES);
        const sh_place copy = reserve(call, way.lane, piece);
        memcpy(sh.work.base + copy.offset, from + done, piece);
        /* If the program changes its source too soon, the checker then sees the copy change. */
        if (sh.checked && !blocks && way.lane != SH_OWN_LANE)
            put_off(call, way.lane, (errand){sh.work.base + copy.offset, from + done, piece, true});
        sh_must(call,
                weft_put(weft_thread(), way.lane->channel, way.pe, sh_ref(sh_further(to, done)),
                         sh_ref(copy), piece, done + piece < bytes ? weft_no_signal() : signal,
                         done ? 0 : WEFT_WEAK));
    }
    pthread_mutex_unlock(&way.lane->lock);
}

void sh_put(sh_call call, sh_way way, sh_place to, const void *from, size_t bytes,
            weft_signal signal, bool blocks)
{
    char *far = sh.quick_pes ? sh_pointer(to, way.pe) : NULL;
    if (!far && sh_owes_fence(way.lane) && bytes == sizeof(uint64_t) && to.offset % bytes == 0 &&
        !signal.how) {
        uint64_t flag;
        memcpy(&flag, from, sizeof flag);
        sh_must(call, weft_notify(weft_thread(), way.lane->channel, way.pe,
                                  weft_signal_set_at(sh_ref(to), flag)));
        return;
    }
    const weft_channel channel = far ? way.lane->channel : sh_channel_of(call, way.lane);
    sh_place source;
    if (far) {
        sh_copy(far, from, bytes);
        if (signal.how)
            sh_must(call, weft_notify(weft_thread(), channel, way.pe, signal));
    } else if (bytes <= sizeof(uint64_t) && (blocks || !sh.checked)) {
        uint64_t value = 0;
        sh_copy(&value, from, bytes);
        sh_must(call, weft_put_value(weft_thread(), channel, way.pe, sh_ref(to), value,
                                     (uint32_t)bytes, signal, WEFT_WEAK));
    } else if ((!blocks || bytes >= WORTH_A_FLUSH) && sh_find(from, bytes, &source)) {
        sh_must(call, weft_put(weft_thread(), channel, way.pe, sh_ref(to), sh_ref(source), bytes,
                               signal, WEFT_WEAK));
        if (blocks)
            sh_flush(call, way.lane);
    } else {
        put_through_ring(call, way, to, from, bytes, signal, blocks);
    }
}

void sh_get(sh_call call, sh_way way, void *to, sh_place from, size_t bytes, bool blocks)
{
    const char *far = sh.quick_pes || !from.segment ? sh_pointer(from, way.pe) : NULL;
    sh_place target;
    if (far) {
        sh_copy(to, far, bytes);
        return;
    }
    const weft_channel channel = sh_channel_of(call, way.lane);
    if (bytes <= sizeof(uint64_t) && blocks) {
        uint64_t value = 0;
        sh_must(call, weft_get_value(weft_thread(), channel, way.pe, sh_ref(from), (uint32_t)bytes,
                                     &value));
        sh_copy(to, &value, bytes);
        return;
    }
    if (sh_find(to, bytes, &target)) {
        sh_must(call,
                weft_get(weft_thread(), channel, way.pe, sh_ref(target), sh_ref(from), bytes));
    } else {
        pthread_mutex_lock(&way.lane->lock);
        for (size_t done = 0, piece; done < bytes; done += piece) {
            piece = sh_least(bytes - done, PIECE_BYTES);
            target = reserve(call, way.lane, piece);
            put_off(call, way.lane,
                    (errand){(char *)to + done, sh.work.base + target.offset, piece, false});
            sh_must(call, weft_get(weft_thread(), channel, way.pe, sh_ref(target),
                                   sh_ref(sh_further(from, done)), piece));
        }
        pthread_mutex_unlock(&way.lane->lock);
    }
    if (blocks)
        sh_flush(call, way.lane);
}

void sh_put_strided(sh_call call, sh_way way, sh_place to, const char *from, ptrdiff_t to_stride,
                    ptrdiff_t from_stride, size_t count, size_t width)
{
    char *far = sh.quick_pes ? sh_pointer(to, way.pe) : NULL;
    const ptrdiff_t step = (ptrdiff_t)width;
    for (ptrdiff_t i = 0; (size_t)i < count; i++)
        if (far)
            sh_copy(far + i * to_stride * step, from + i * from_stride * step, width);
        else
            sh_put(call, way, sh_further(to, (uint64_t)(i * to_stride * step)),
                   from + i * from_stride * step, width, weft_no_signal(), true);
}

static bool run_errands(sh_call call, sh_lane *lane)
{
    if (!lane->errand_count)
        return false;
    pthread_mutex_lock(&lane->lock);
    drain(call, lane);
    pthread_mutex_unlock(&lane->lock);
    return true;
}

void sh_flush(sh_call call, sh_lane *lane)
{
    if (!sh.all_quick && !run_errands(call, lane))
        sh_must(call, weft_flush(weft_thread(), lane->channel));
}

void sh_settle(sh_call call, sh_lane *lane)
{
    uint64_t fences = lane->fences, settled = lane->settled;
    sh_must(call, weft_quiet(weft_thread(), lane->channel));
    while (settled < fences && !atomic_compare_exchange_weak(&lane->settled, &settled, fences))
        continue;
}

void sh_quiet(sh_call call, sh_lane *lane)
{
    run_errands(call, lane);
    sh_settle(call, lane);
}

/* Weft's fence is to one PE. A quiet does for all, but would hide bugs from the checker. */
void sh_fence(sh_call call, sh_lane *lane)
{
    if (sh.all_quick)
        atomic_thread_fence(memory_order_acq_rel);
    else if (sh.quick_pes)
        lane->fences++;
    else if (!sh.checked)
        sh_settle(call, lane);
    for (int pe = 0; sh.checked && pe < sh.pes; pe++)
        sh_must(call, weft_fence(weft_thread(), lane->channel, pe));
}
