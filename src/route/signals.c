/* The host reads and sets its rank's signals. It launches nothing, since kernels that wait for it
 * may fill the GPU. */
#include "base/platform.h"
#include "memory/mapping.h"
#include "route/route.h"

#include <stdlib.h>

#define PAD (WF_PARTS - 1)
#define SPIN (100 * WF_MICROSECOND)

/* A signal is the sum of `planes` words, `stride` bytes apart. */
typedef struct signal_place {
    const wf_hold *hold;
    wf_memory *memory;
    uint64_t offset, planes, stride;
    uint32_t index, slot; /* of a channel's */
} signal_place;

/* Carries words to and from GPU memory that the CPU cannot map. It is the team's, because unpinning
 * its word waits for running kernels. */
typedef struct wf_courier {
    pthread_mutex_t lock;
    void *stream;
    wf_memory word; /* pinned, so that no copy blocks */
    bool stream_writes;
    bool behind; /* its stream may not be empty */
} wf_courier;

static void dismiss(const wf_gpu *gpu, wf_courier *courier)
{
    wf_scope scope;
    if (courier->stream && wf_gpu_enter(gpu, &scope) == WEFT_OK) {
        wf_cu.StreamDestroy(courier->stream);
        wf_gpu_leave(&scope);
    }
    wf_memory_release(&courier->word);
    pthread_mutex_destroy(&courier->lock);
    free(courier);
}

void wf_courier_stop(weft_team *team)
{
    if (team->courier)
        dismiss(team->gpu, team->courier);
}

static weft_status equip(wf_gpu *gpu, wf_courier *courier)
{
    int can = 0;
    wf_cu.DeviceGetAttribute(&can, CU_HAS_STREAM_WRITES, gpu->device);
    courier->stream_writes = can != 0;
    WF_TRY(WF_CU(StreamCreate, &courier->stream, CU_NON_BLOCKING));
    return wf_memory_scratch(&courier->word, gpu, sizeof(uint64_t));
}

/* Under a lock, since a thread that lost a race could not undo its work without waiting. */
static weft_status hire(weft_team *team)
{
    static pthread_mutex_t hiring = PTHREAD_MUTEX_INITIALIZER;
    weft_status status = WEFT_OK;
    pthread_mutex_lock(&hiring);
    if (!team->courier) {
        wf_courier *courier = calloc(1, sizeof *courier);
        if (courier)
            pthread_mutex_init(&courier->lock, NULL);
        status = courier ? equip(team->gpu, courier) : wf_no_memory();
        if (status == WEFT_OK)
            team->courier = courier;
        else if (courier)
            dismiss(team->gpu, courier);
    }
    pthread_mutex_unlock(&hiring);
    return status;
}

/* An abort does not end this: signals are how a host finds out, and how it frees its kernels. */
static weft_status drain(const weft_team *team, const wf_courier *courier)
{
    for (uint64_t start = wf_clock();;) {
        int result = wf_cu.StreamQuery(courier->stream);
        if (result != CU_NOT_READY)
            return wf_driver_status("cuStreamQuery", result);
        uint64_t waited = wf_clock() - start;
        if (waited >= team->timeout)
            return wf_fail(WEFT_TIMEOUT,
                           "the GPU has not reached the signal, and still may; if streams share "
                           "its queues, set %s",
                           wf_more_queues());
        if (waited >= SPIN)
            wf_back_off(waited);
    }
}

/* The word lands some microseconds before the stream says so. */
static weft_status fetch(const weft_team *team, const wf_courier *courier, uint64_t address,
                         uint64_t *value)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)courier->word.base;
    *word = WF_UNREAD;
    WF_TRY(WF_CU(MemcpyDtoHAsync, (void *)word, address, sizeof *value, courier->stream));
    for (uint64_t start = wf_clock(); *word == WF_UNREAD && wf_clock() - start < SPIN;)
        ;
    if (*word == WF_UNREAD)
        WF_TRY(drain(team, courier));
    *value = *word;
    return WEFT_OK;
}

static weft_status deliver(const weft_team *team, const wf_courier *courier, uint64_t address,
                           uint64_t value)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)courier->word.base;
    *word = value;
    WF_TRY(courier->stream_writes
               ? WF_CU(StreamWriteValue64, courier->stream, address, value, 0)
               : WF_CU(MemcpyHtoDAsync, address, (void *)word, sizeof value, courier->stream));
    return drain(team, courier);
}

static weft_status carry_locked(const weft_team *team, wf_courier *courier, uint64_t address,
                                bool write, uint64_t *value)
{
    /* A copy that was given up on may yet use the word. */
    if (courier->behind)
        WF_TRY(drain(team, courier));
    weft_status status =
        write ? deliver(team, courier, address, *value) : fetch(team, courier, address, value);
    courier->behind = status != WEFT_OK;
    return status;
}

static weft_status carry(weft_team *team, uint64_t address, bool write, uint64_t *value)
{
    wf_scope scope;
    WF_TRY(wf_gpu_enter(team->gpu, &scope));
    weft_status status = team->courier ? WEFT_OK : hire(team);
    if (status == WEFT_OK) {
        wf_courier *courier = team->courier;
        pthread_mutex_lock(&courier->lock);
        status = carry_locked(team, courier, address, write, value);
        pthread_mutex_unlock(&courier->lock);
    }
    wf_gpu_leave(&scope);
    return status;
}

static weft_status move(const signal_place *place, uint64_t plane, bool write, uint64_t *value)
{
    wf_memory *memory = place->memory;
    uint64_t address = memory->base + place->offset + plane * place->stride;
    const wf_mapping host = {.cpu = (char *)address, .start = address};
    const wf_mapping *mapping =
        memory->offer.kind == WEFT_MEMORY_GPU ? wf_memory_aperture(memory) : &host;
    if (!mapping)
        return carry(place->hold->team, address, write, value);
    return write ? wf_mapping_write(mapping, address, value, sizeof *value)
                 : wf_mapping_read(mapping, address, value, sizeof *value);
}

static weft_status sum_planes(const signal_place *place, uint64_t first, uint64_t *sum)
{
    *sum = 0;
    for (uint64_t plane = first, value; plane < place->planes; plane++) {
        WF_TRY(move(place, plane, false, &value));
        *sum += value;
    }
    return WEFT_OK;
}

static weft_status read_signal(const signal_place *place, uint64_t *value)
{
    WF_TRY(wf_need(value, "the place for the value"));
    return sum_planes(place, 0, value);
}

/* One store, so that no wait sees a sum on the way. */
static weft_status write_signal(const signal_place *place, uint64_t value)
{
    uint64_t others;
    WF_TRY(sum_planes(place, 1, &others));
    value -= others;
    /* Pairs with the acquire of the wait that this ends. */
    wf_device_store_fence();
    return move(place, 0, true, &value);
}

/* It shows as a signal that the rank sends itself. A window's has no channel, and so set 0. */
static void trace_write(const signal_place *place, uint64_t value)
{
    const wf_hold *hold = place->hold;
    bool word = hold->region->parts == WF_PARTS;
    const wf_channel_table channel = {.index = place->index, .set = word ? 0 : hold->region->id};
    const wf_view_table pad = {.number = hold->region->slot * WF_PARTS + PAD};
    wf_call call = wf_call_of(WEFT_OP_NOTIFY, (weft_channel){&channel, 0}, hold->rank, 0, NULL);
    weft_ref at = weft_at((weft_view){&pad, wf_hold_id(hold, false)}, place->offset);
    call.signal = word ? weft_signal_set_at(at, value) : weft_signal_set(place->slot, value);
    uint64_t now = wf_clock();
    wf_trace_call(hold->team, &(wf_traced){.call = &call, .begin = now, .end = now});
}

/* A watchdog may be reading while the team suspends. */
static weft_status visit(const signal_place *place, bool write, uint64_t *value)
{
    /* Pairs with a suspension, which sets its flag and then waits for this to be 0. */
    place->hold->region->visitors++;
    weft_status status = wf_check_resident(place->hold);
    const wf_hold *hold = place->hold;
    if (status == WEFT_OK && write && hold->team->trace)
        trace_write(place, *value);
    if (status == WEFT_OK && value && hold->team->checker && hold->region->parts == 1)
        status = wf_checker_signal(hold->team, hold->region->id, place->index, place->slot, write,
                                   value);
    else if (status == WEFT_OK)
        status = write ? write_signal(place, *value) : read_signal(place, value);
    place->hold->region->visitors--;
    return status;
}

static weft_status find_slot(const weft_channels *channels, uint32_t index, uint32_t slot,
                             signal_place *place)
{
    const wf_hold *hold = (const wf_hold *)channels;
    WF_TRY(wf_check_hold(hold, "the set of channels"));
    if (index >= channels->options.channels || slot >= channels->options.signals)
        return wf_fail(WEFT_OUT_OF_BOUNDS,
                       "there is no signal %u of channel %u; the options asked for %u signals "
                       "and %u channels",
                       slot, index, channels->options.signals, channels->options.channels);
    *place = (signal_place){hold,
                            wf_part(hold->region, 0, hold->rank),
                            index * channels->shape.bytes + (uint64_t)slot * WF_LINE_BYTES,
                            channels->shape.planes,
                            channels->shape.plane_bytes,
                            index,
                            slot};
    return WEFT_OK;
}

static weft_status find_word(const weft_window *window, uint64_t offset, signal_place *place)
{
    const wf_hold *hold = (const wf_hold *)window;
    WF_TRY(wf_check_hold(hold, "the window"));
    wf_memory *pad = wf_part(hold->region, PAD, hold->rank);
    if (offset > pad->offer.bytes - sizeof(uint64_t))
        return wf_fail(WEFT_OUT_OF_BOUNDS, "the word at offset %llu leaves the pad of %llu bytes",
                       (unsigned long long)offset, (unsigned long long)pad->offer.bytes);
    if (offset % sizeof(uint64_t))
        return wf_fail(WEFT_MISALIGNED, "a signal's offset is a multiple of 8, not %llu",
                       (unsigned long long)offset);
    *place = (signal_place){hold, pad, offset, 1, 0, 0, 0};
    return WEFT_OK;
}

weft_status weft_channels_read_signal(weft_channels *channels, uint32_t index, uint32_t slot,
                                      uint64_t *value)
{
    signal_place place;
    weft_status found = find_slot(channels, index, slot, &place);
    return wf_finish("channels_read_signal", found ? found : visit(&place, false, value));
}

weft_status weft_channels_write_signal(weft_channels *channels, uint32_t index, uint32_t slot,
                                       uint64_t value)
{
    signal_place place;
    weft_status found = find_slot(channels, index, slot, &place);
    return wf_finish("channels_write_signal", found ? found : visit(&place, true, &value));
}

weft_status weft_window_read_signal(weft_window *window, uint64_t pad_offset, uint64_t *value)
{
    signal_place place;
    weft_status found = find_word(window, pad_offset, &place);
    return wf_finish("window_read_signal", found ? found : visit(&place, false, value));
}

weft_status weft_window_write_signal(weft_window *window, uint64_t pad_offset, uint64_t value)
{
    signal_place place;
    weft_status found = find_word(window, pad_offset, &place);
    return wf_finish("window_write_signal", found ? found : visit(&place, true, &value));
}
