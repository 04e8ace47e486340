#include "engine/stage.h"

#include "gpu/hip.h"
#include "net/net.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/kernel/listen.h>

#define SHELVES 8U
#define SHELF_BYTES (4 * WF_NET_BYTES)
#define INBOX_WORDS (WF_NET_BYTES / sizeof(word))
#define OFFER_EVERY (4 * (size_t)WF_INBOX_STEP)
#define SPIN (100 * WF_MICROSECOND)
#define QUERY_EVERY WF_MILLISECOND

typedef struct word {
    uint64_t at, value;
} word;

/* The pinned memory. */
typedef struct shelves {
    wf_hatch hatch;
    _Alignas(WF_HATCH_STEP) uint64_t passed;
    _Alignas(64) char bytes[SHELVES][SHELF_BYTES];
} shelves;

struct wf_stage_state {
    weft_team *team;
    void *stream;
    wf_scope scope;
    bool stream_writes;
    bool ordered, flushes; /* NICs' writes */
    weft_status status;
    char message[WF_MESSAGE_BYTES];

    wf_memory pinned;
    uint32_t shelf;
    size_t used;
    uint64_t shelf_gates[SHELVES];

    uint64_t marks, passed;
    bool unmarked;
    uint64_t moved_at, queried_at;

    uint64_t inbox;
    uint16_t serial;
    size_t count;
    word words[INBOX_WORDS];
};

static shelves *shelves_of(const wf_stage_state *stage)
{
    return (shelves *)stage->pinned.base;
}

static void note(wf_stage_state *stage, weft_status status)
{
    if (status == WEFT_OK || stage->status != WEFT_OK)
        return;
    stage->status = status;
    snprintf(stage->message, sizeof stage->message, "%s", weft_last_error());
}

/* Whether the driver may be called. */
static bool enter(wf_stage_state *stage)
{
    if (stage->status == WEFT_OK && !stage->scope.entered)
        note(stage, wf_gpu_enter(stage->team->gpu, &stage->scope));
    return stage->status == WEFT_OK;
}

#define ISSUE(stage, ...)                    \
    do {                                     \
        if (enter(stage))                    \
            note(stage, WF_CU(__VA_ARGS__)); \
        (stage)->unmarked = true;            \
    } while (0)

static uint64_t mark(wf_stage_state *stage)
{
    if (!stage->unmarked)
        return stage->marks;
    if (stage->passed == stage->marks)
        stage->moved_at = stage->queried_at = wf_clock();
    stage->marks++;
    if (stage->stream_writes)
        ISSUE(stage, StreamWriteValue64, stage->stream, (uint64_t)&shelves_of(stage)->passed,
              stage->marks, 0);
    stage->unmarked = false;
    return stage->marks;
}

/* Whether the stream is empty. It is also how a fault of the GPU is seen. */
static bool query(wf_stage_state *stage)
{
    int result = enter(stage) ? wf_cu.StreamQuery(stage->stream) : CU_NOT_READY;
    note(stage, wf_driver_status("cuStreamQuery", result == CU_NOT_READY ? 0 : result));
    return result == 0;
}

/* A thread that drives the engine in a wait of its own is held up for this long. */
static uint64_t patience(const wf_stage_state *stage)
{
    bool aborted = wf_is_aborted(stage->team->home);
    return aborted && stage->team->timeout > WF_SECOND ? WF_SECOND : stage->team->timeout;
}

bool wf_stage_passed(wf_stage_state *stage, uint64_t gate)
{
    if (stage->passed >= gate || stage->status != WEFT_OK)
        return stage->status == WEFT_OK;
    uint64_t now = wf_clock(), passed = stage->passed;
    /* Pairs with the barrier before the stream's write. */
    if (stage->stream_writes)
        passed = wf_acquire((uint64_t)&shelves_of(stage)->passed);
    if (passed < gate && (!stage->stream_writes || now - stage->queried_at >= QUERY_EVERY)) {
        stage->queried_at = now;
        passed = query(stage) ? stage->marks : passed;
    }
    if (passed > stage->passed) {
        stage->passed = passed;
        stage->moved_at = now;
    } else if (now - stage->moved_at >= patience(stage)) {
        note(stage, wf_fail(WEFT_TIMEOUT,
                            "the GPU does not run the proxy's copies; if streams share "
                            "its queues, set %s",
                            wf_more_queues()));
    }
    return stage->passed >= gate;
}

static void pause_after(const wf_stage_state *stage, uint64_t start)
{
    uint64_t waited = wf_clock() - start;
    if (waited >= SPIN || stage->team->crowded)
        wf_back_off(waited);
}

static void await(wf_stage_state *stage, uint64_t gate)
{
    if (stage->passed >= gate)
        return;
    for (uint64_t start = wf_clock(); !wf_stage_passed(stage, gate) && stage->status == WEFT_OK;)
        pause_after(stage, start);
}

/* Pinned memory that is free until the shelves come round again. */
static char *take(wf_stage_state *stage, size_t bytes)
{
    bytes = wf_round_up(bytes, 16);
    if (stage->used + bytes > SHELF_BYTES) {
        stage->shelf_gates[stage->shelf] = mark(stage);
        stage->shelf = (stage->shelf + 1) % SHELVES;
        stage->used = 0;
        await(stage, stage->shelf_gates[stage->shelf]);
    }
    stage->used += bytes;
    return shelves_of(stage)->bytes[stage->shelf] + stage->used - bytes;
}

static void copy_in(wf_stage_state *stage, uint64_t to, const void *from, size_t bytes)
{
    char *pinned = take(stage, bytes);
    /* After a failure, the GPU may still be reading the shelf. */
    if (stage->status == WEFT_OK)
        ISSUE(stage, MemcpyHtoDAsync, to, memcpy(pinned, from, bytes), bytes, stage->stream);
}

static void *copy_out(wf_stage_state *stage, uint64_t from, size_t bytes)
{
    char *pinned = take(stage, bytes + 16) + from % 16;
    ISSUE(stage, MemcpyDtoHAsync, pinned, from, bytes, stage->stream);
    await(stage, mark(stage));
    return pinned;
}

/* The driver refuses stream writes to some memory, such as a pool's. */
static void write_word(wf_stage_state *stage, uint64_t to, uint64_t value)
{
    int result = stage->stream_writes && enter(stage)
                     ? wf_cu.StreamWriteValue64(stage->stream, to, value, 0)
                     : CU_INVALID_VALUE;
    stage->unmarked = true;
    if (result == CU_INVALID_VALUE)
        copy_in(stage, to, &value, sizeof value);
    else
        note(stage, wf_driver_status("cuStreamWriteValue64", result));
}

/* Pairs with the release in wf_give_receipt. */
static uint64_t listener_of(const wf_stage_state *stage)
{
    return wf_acquire((uint64_t)&shelves_of(stage)->hatch.status);
}

/* Whether the listener has stored the words. If not, none will. The stream must be empty. */
static bool offer(wf_stage_state *stage, const word *words, size_t count)
{
    wf_hatch *hatch = &shelves_of(stage)->hatch;
    uint64_t status = listener_of(stage), session = status >> 32;
    if (session % 2 == 0 || stage->status != WEFT_OK)
        return false;
    /* The tags tell an offer from the one before it; the serial, from the last that was taken. */
    stage->serial =
        (uint16_t)(stage->serial + 1 + ((uint16_t)(stage->serial + 1) == (uint16_t)status));
    for (size_t i = 0; i < WF_HATCH_WORDS; i++) {
        word next = i < count ? words[i] : (word){0, 0};
        wf_store((uint64_t)&hatch->lines[i + 1][1], next.value);
        wf_release((uint64_t)hatch->lines[i + 1],
                   next.at | ((uint64_t)stage->serial << 1 & WF_HATCH_TAG));
    }
    wf_release((uint64_t)hatch->lines[0], session << 32 | (uint64_t)stage->serial << 16 | count);
    wf_stopwatch watch = {0};
    for (uint64_t start = wf_clock(), was = status; (status = listener_of(stage)) == was;) {
        if (wf_lap(&watch) >= patience(stage))
            note(stage, wf_fail(WEFT_TIMEOUT, "a waiting kernel has stopped running"));
        else if (wf_clock() - start >= QUERY_EVERY)
            query(stage);
        if (stage->status != WEFT_OK)
            break;
        pause_after(stage, start);
    }
    /* So that it cannot match again when the sessions wrap. */
    wf_store((uint64_t)hatch->lines[0], 0);
    return (uint16_t)status == stage->serial;
}

static bool offer_many(wf_stage_state *stage, word *words, size_t count)
{
    size_t padded = wf_round_up(count, WF_INBOX_STEP);
    for (size_t i = count; i < padded; i++)
        words[i] = (word){stage->inbox + offsetof(wf_inbox, spare), 0};
    copy_in(stage, stage->inbox + sizeof(wf_inbox), words, padded * sizeof *words);
    await(stage, mark(stage));
    return offer(stage, words, count);
}

/* A kernel may begin to listen at any time. */
static void issue_words(wf_stage_state *stage)
{
    size_t count = stage->count, done = 0;
    stage->count = 0;
    if (!count || (count <= WF_HATCH_WORDS && !stage->unmarked &&
                   wf_stage_passed(stage, stage->marks) && offer(stage, stage->words, count)))
        return;
    for (; done < count; done++) {
        word *next = &stage->words[done];
        if (done % OFFER_EVERY == 0 && count - done > WF_HATCH_WORDS &&
            listener_of(stage) & WF_SESSION_STEP && offer_many(stage, next, count - done))
            return;
        write_word(stage, next->at & ~(uint64_t)1, next->value);
    }
    /* So that the next few can tell that the stream is empty. */
    mark(stage);
}

void wf_stage_word(wf_stage_state *stage, uint64_t to, uint64_t value, bool release)
{
    word next = {to | release, value};
    if (stage->count && stage->words[stage->count - 1].at == next.at)
        stage->count--;
    if (stage->count == INBOX_WORDS)
        issue_words(stage);
    stage->words[stage->count++] = next;
}

void wf_stage_write(wf_stage_state *stage, uint64_t to, const void *from, size_t bytes)
{
    issue_words(stage);
    copy_in(stage, to, from, bytes);
}

void wf_stage_read(wf_stage_state *stage, void *to, uint64_t from, size_t bytes)
{
    issue_words(stage);
    ISSUE(stage, MemcpyDtoHAsync, to, from, bytes, stage->stream);
}

void *wf_stage_fetch(wf_stage_state *stage, uint64_t from, size_t bytes)
{
    issue_words(stage);
    return copy_out(stage, from, bytes);
}

uint64_t wf_stage_mark(wf_stage_state *stage)
{
    issue_words(stage);
    return mark(stage);
}

bool wf_stage_wait(wf_stage_state *stage)
{
    if (stage)
        await(stage, wf_stage_mark(stage));
    return !stage || stage->status == WEFT_OK;
}

weft_status wf_stage_can_admit(const wf_stage_state *stage)
{
    if (stage->ordered || stage->flushes)
        return WEFT_OK;
    return wf_fail(WEFT_UNSUPPORTED, "the GPU may reorder a NIC's writes, and cannot flush them");
}

void wf_stage_admit(wf_stage_state *stage)
{
    if (stage->team->gpu->hdp)
        wf_hip_flush(stage->team->gpu);
    else if (!stage->ordered && stage->flushes && enter(stage))
        note(stage, WF_CU(FlushGPUDirectRDMAWrites, CU_FLUSH_THIS_CONTEXT, CU_FLUSH_TO_OWNER));
}

void wf_stage_rest(wf_stage_state *stage)
{
    issue_words(stage);
    wf_gpu_leave(&stage->scope);
}

weft_status wf_stage_check(const wf_stage_state *stage)
{
    return stage->status == WEFT_OK ? WEFT_OK : wf_fail(stage->status, "%s", stage->message);
}

void wf_stage_fill(const wf_stage_state *stage, wf_channel_table *table)
{
    table->inbox = stage->inbox;
    table->hatch = (uint64_t)&shelves_of(stage)->hatch;
}

static weft_status equip(wf_stage_state *stage)
{
    wf_gpu *gpu = stage->team->gpu;
    stage->stream_writes = wf_gpu_has(gpu, CU_HAS_STREAM_WRITES);
    stage->ordered = wf_gpu_has(gpu, CU_NIC_ORDERING);
    int flushes = 0;
    wf_cu.DeviceGetAttribute(&flushes, CU_NIC_FLUSHES, gpu->device);
    stage->flushes = gpu->hdp || (wf_cu.recent && flushes & CU_FLUSH_BY_HOST);
    WF_TRY(WF_CU(StreamCreate, &stage->stream, CU_NON_BLOCKING));
    WF_TRY(wf_memory_scratch(&stage->pinned, gpu, sizeof(shelves)));
    WF_TRY(wf_gpu_take(gpu, sizeof(wf_inbox) + sizeof stage->words, &stage->inbox));
    /* This also gives the stream its first work, before any kernel waits for it. */
    wf_inbox empty = {0};
    copy_in(stage, stage->inbox, &empty, sizeof empty);
    copy_out(stage, stage->inbox, sizeof empty);
    return WEFT_OK;
}

weft_status wf_stage_open(weft_team *team, wf_stage_state **made)
{
    wf_stage_state *stage = *made = calloc(1, sizeof *stage);
    if (!stage)
        return wf_no_memory();
    stage->team = team;
    if (enter(stage))
        note(stage, equip(stage));
    wf_stage_rest(stage);
    return wf_stage_check(stage);
}

void wf_stage_close(wf_stage_state *stage)
{
    if (!stage)
        return;
    wf_stage_wait(stage);
    wf_stage_rest(stage);
    wf_gpu *gpu = stage->team->gpu;
    if (stage->stream && wf_gpu_enter(gpu, &stage->scope) == WEFT_OK) {
        wf_cu.StreamDestroy(stage->stream);
        wf_gpu_leave(&stage->scope);
    }
    /* First, since it waits for the kernels that may be at the inbox. */
    wf_memory_release(&stage->pinned);
    if (stage->inbox)
        wf_gpu_give(gpu, stage->inbox);
    free(stage);
}
