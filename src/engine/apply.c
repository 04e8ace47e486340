/* What entries do to memory. They may come from the wire, so everything in them is checked. */
#include "engine/inside.h"

#include <string.h>

static wf_outcome find(const wf_engine *engine, const wf_entry *entry, uint32_t parts,
                       wf_area **area)
{
    if (entry->number >= WF_SLOTS * WF_PARTS)
        return WF_MALFORMED;
    *area = engine->areas[entry->number / WF_PARTS];
    if (!*area || (uint16_t)(*area)->layout.id != entry->generation)
        return WF_STALE;
    return (*area)->layout.parts == parts && !(*area)->suspended ? WF_APPLIED : WF_MALFORMED;
}

wf_outcome wf_locate(const wf_engine *engine, const wf_entry *entry, int rank, uint64_t bytes,
                     wf_spot *spot)
{
    wf_outcome outcome = find(engine, entry, WF_PARTS, &spot->area);
    if (outcome != WF_APPLIED)
        return outcome;
    spot->part = entry->number % WF_PARTS;
    spot->offset = entry->offset;
    return wf_fits(wf_extent_of(spot->area, spot->part, rank), entry->offset, bytes) ? WF_APPLIED
                                                                                     : WF_MALFORMED;
}

static uint64_t word_in(const void *data, size_t index)
{
    uint64_t word;
    memcpy(&word, (const char *)data + 8 * index, sizeof word);
    return word;
}

void wf_land(wf_engine *engine, wf_spot spot, int rank, const void *data, size_t bytes)
{
    uint64_t at = wf_address_of(spot, rank);
    if (!at || !bytes)
        return;
    if (!wf_is_on_gpu(spot))
        memmove((void *)at, data, bytes);
    else if (bytes == 8 && at % 8 == 0)
        wf_stage_word(engine->stage, at, word_in(data, 0), false);
    else
        wf_stage_write(engine->stage, at, data, bytes);
}

static wf_outcome store_values(wf_engine *engine, wf_spot spot, int rank, const void *data,
                               uint32_t bytes)
{
    uint64_t at = wf_address_of(spot, rank);
    if (!bytes || (bytes > 8 && (bytes | at) % 8))
        return WF_MALFORMED;
    for (uint32_t done = 0; done < bytes; done += 8, spot.offset += 8) {
        uint32_t width = bytes < 8 ? bytes : 8;
        if (spot.area->on_gpu)
            wf_land(engine, spot, rank, (const char *)data + done, width);
        else
            wf_store_value(at + done, width, word_in(data, done / 8));
    }
    return WF_APPLIED;
}

static wf_outcome reduce(wf_engine *engine, wf_spot spot, int rank, const wf_entry *entry,
                         const char *data)
{
    uint32_t op = entry->detail & 15, type = entry->detail >> 4, bytes = entry->bytes;
    uint64_t at = wf_address_of(spot, rank);
    if (!wf_is_reduction(type, op) || (at | bytes) % wf_type_bytes(type) || bytes > WF_TRAY_BYTES)
        return WF_MALFORMED;
    uint64_t copy = spot.area->on_gpu ? (uint64_t)wf_stage_fetch(engine->stage, at, bytes) : at;
    wf_combine_bytes(copy, data, bytes, type, op);
    if (spot.area->on_gpu)
        wf_land(engine, spot, rank, (const void *)copy, bytes);
    return WF_APPLIED;
}

/* In GPU memory, this engine is the word's only agent. A message's atomics were all issued before
 * any took effect, so nothing else can come between them. */
static uint64_t update_on_gpu(wf_engine *engine, uint64_t at, uint32_t bytes, uint32_t op,
                              uint64_t expected, uint64_t value)
{
    union {
        uint64_t wide;
        uint32_t narrow;
    } word = {engine->last_atomic.value};
    if (engine->last_atomic.at != at || engine->last_atomic.bytes != bytes)
        memcpy(&word, wf_stage_fetch(engine->stage, at, bytes), bytes);
    uint64_t before = word.wide;
    uint64_t old = wf_update((uint64_t)&word, bytes, op, expected, value, true);
    if (word.wide != before && bytes == 8)
        wf_stage_word(engine->stage, at, word.wide, true);
    else if (word.wide != before)
        wf_stage_write(engine->stage, at, &word, bytes);
    engine->last_atomic.at = at;
    engine->last_atomic.bytes = bytes;
    engine->last_atomic.value = word.wide;
    return old;
}

static wf_outcome update(wf_engine *engine, wf_spot spot, int rank, uint32_t bytes, uint32_t op,
                         uint64_t expected, uint64_t value, uint64_t *old)
{
    uint64_t at = wf_address_of(spot, rank);
    if ((bytes != 4 && bytes != 8) || at % bytes || op > WF_COMPARE_SWAP)
        return WF_MALFORMED;
    *old = spot.area->on_gpu ? update_on_gpu(engine, at, bytes, op, expected, value)
                             : wf_update(at, bytes, op, expected, value, true);
    return WF_APPLIED;
}

/* Pairs with the acquire in wf_spin. A word in host memory must wait for the GPU's copies. */
static void release(wf_engine *engine, const wf_area *area, uint64_t at, uint64_t value)
{
    if (area->on_gpu)
        wf_stage_word(engine->stage, at, value, true);
    else if (wf_stage_wait(engine->stage))
        wf_release(at, value);
}

static wf_outcome raise_word(wf_engine *engine, wf_spot spot, int rank, uint32_t how,
                             uint64_t value)
{
    uint64_t at = wf_address_of(spot, rank), old;
    if (at % 8 || (how != WF_SIGNAL_ADD && how != WF_SIGNAL_SET))
        return WF_MALFORMED;
    if (how == WF_SIGNAL_SET) {
        engine->last_atomic.at = 0;
        release(engine, spot.area, at, value);
    } else if (spot.area->on_gpu || wf_stage_wait(engine->stage)) {
        update(engine, spot, rank, 8, WF_ADD, 0, value, &old);
    }
    return WF_APPLIED;
}

static uint64_t block_of(const wf_area *set, int rank, uint32_t index)
{
    return wf_extent_of(set, 0, rank)->base + index * set->layout.shape.bytes;
}

static uint64_t *shadow_of(const wf_area *set, uint32_t index, uint64_t cell)
{
    return &set->shadows[index * ((uint64_t)set->layout.signals + set->layout.counters) + cell];
}

/* The engine's plane is the CPUs' in host memory, and the last in GPU memory. */
void wf_cell_add(wf_engine *engine, wf_area *set, int rank, uint32_t index, uint64_t cell,
                 uint64_t value)
{
    const wf_shape *shape = &set->layout.shape;
    uint64_t at = block_of(set, rank, index) + cell * WF_LINE_BYTES;
    if (set->on_gpu)
        release(engine, set, at + (shape->planes - 1) * shape->plane_bytes,
                *shadow_of(set, index, cell) += value);
    else if (wf_stage_wait(engine->stage))
        wf_add_release(at, value);
}

static void set_cell(wf_engine *engine, wf_area *set, int rank, uint32_t index, uint32_t cell,
                     uint64_t value)
{
    const wf_shape *shape = &set->layout.shape;
    uint64_t at = block_of(set, rank, index) + (uint64_t)cell * WF_LINE_BYTES;
    for (uint64_t other = 0; other + 1 < shape->planes; other++)
        value -= set->on_gpu
                     ? word_in(wf_stage_fetch(engine->stage, at + other * shape->plane_bytes, 8), 0)
                     : wf_load(at + (other + 1) * shape->plane_bytes);
    if (set->on_gpu)
        wf_cell_add(engine, set, rank, index, cell, value - *shadow_of(set, index, cell));
    else
        release(engine, set, at, value);
}

/* In pinned memory, a rank's kernel may overtake the last arrival of its CPU. */
static void arrive(wf_engine *engine, const wf_area *set, uint64_t at, uint64_t epoch)
{
    if (set->on_gpu || wf_satisfies(epoch, WEFT_GT, wf_load(at)))
        release(engine, set, at, epoch);
}

static wf_outcome apply_to_set(wf_engine *engine, int from, int rank, const wf_entry *entry,
                               const void *data)
{
    wf_area *set;
    wf_outcome outcome = find(engine, entry, 1, &set);
    if (outcome != WF_APPLIED)
        return outcome;
    const wf_layout *layout = &set->layout;
    uint32_t index = (uint32_t)(entry->offset >> 32), slot = (uint32_t)entry->offset;
    if (entry->bytes != 8 || index >= layout->rings.channels || (set->on_gpu && !set->shadows) ||
        slot >= (entry->kind == WF_CELL ? layout->signals : layout->barriers))
        return WF_MALFORMED;
    if (entry->kind == WF_ARRIVAL)
        arrive(engine, set,
               block_of(set, rank, index) + layout->shape.arrivals +
                   slot * wf_row_bytes((uint64_t)engine->size) + 8 * (uint64_t)from,
               word_in(data, 0));
    else if (entry->detail == WF_SIGNAL_ADD)
        wf_cell_add(engine, set, rank, index, slot, word_in(data, 0));
    else if (entry->detail == WF_SIGNAL_SET)
        set_cell(engine, set, rank, index, slot, word_in(data, 0));
    else
        return WF_MALFORMED;
    return WF_APPLIED;
}

wf_outcome wf_apply(wf_engine *engine, int from, int rank, const wf_entry *entry, const void *data,
                    uint64_t *old)
{
    if (entry->kind == WF_CELL || entry->kind == WF_ARRIVAL)
        return apply_to_set(engine, from, rank, entry, data);
    bool atomic = entry->kind == WF_ATOMIC || entry->kind == WF_FETCH;
    uint32_t bytes = atomic ? entry->detail >> 4 : entry->bytes;
    wf_spot spot;
    wf_outcome outcome = wf_locate(engine, entry, rank, bytes, &spot);
    if (outcome != WF_APPLIED)
        return outcome;
    if (atomic)
        return entry->bytes == 16 ? update(engine, spot, rank, bytes, entry->detail & 15,
                                           word_in(data, 1), word_in(data, 0), old)
                                  : WF_MALFORMED;
    if (entry->kind == WF_WORD)
        return bytes == 8 ? raise_word(engine, spot, rank, entry->detail, word_in(data, 0))
                          : WF_MALFORMED;
    engine->last_atomic.at = 0;
    if (entry->kind == WF_VALUES)
        return store_values(engine, spot, rank, data, bytes);
    if (entry->kind == WF_REDUCE)
        return reduce(engine, spot, rank, entry, data);
    if (entry->kind != WF_DATA)
        return WF_MALFORMED;
    wf_land(engine, spot, rank, data, bytes);
    return WF_APPLIED;
}
