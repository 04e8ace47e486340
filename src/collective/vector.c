/* The CPU's loops. Each works on a tile of fixed length, so that the compiler makes vectors of it,
 * and all are built for several instruction sets. They give the bits of arithmetic.h. */
#include "base/platform.h"
#include "collective/ground.h"

#include <string.h>

#define TILE_BYTES 512U
#define INLINE static inline __attribute__((always_inline))

int wf_widest_vectors = 2;

/* Halves take twice their bytes here. */
typedef union tile {
    _Alignas(64) float f32[TILE_BYTES / 2];
    double f64[TILE_BYTES / 8];
    uint8_t u8[TILE_BYTES];
    uint16_t u16[TILE_BYTES / 2];
    uint32_t u32[TILE_BYTES / 2];
    uint64_t u64[TILE_BYTES / 8];
} tile;

#define EACH(kind) for (size_t i = 0; i < TILE_BYTES / sizeof(kind); i++)

/* NOLINTBEGIN(bugprone-macro-parentheses): `kind` is a type. */
/* `a` is an element of the total, and `b` the one at `from`, which may not be aligned. */
#define FOLD(field, kind, value)                       \
    do {                                               \
        EACH(kind)                                     \
        {                                              \
            kind a = total->field[i], b;               \
            memcpy(&b, from + i * sizeof b, sizeof b); \
            total->field[i] = (kind)(value);           \
        }                                              \
    } while (0)

/* With the sign flipped, signed numbers compare as unsigned ones; and with every bit, a minimum is
 * a maximum. */
#define FOLD_INTEGERS(field, kind)                                                        \
    do {                                                                                  \
        const kind flip = (kind)((uint64_t)wf_is_signed(type) << (8 * sizeof(kind) - 1) ^ \
                                 (op == WEFT_MIN ? ~(uint64_t)0 : 0));                    \
        if (op == WEFT_SUM)                                                               \
            FOLD(field, kind, a + b);                                                     \
        else if (op == WEFT_PRODUCT)                                                      \
            FOLD(field, kind, 1U * a * b);                                                \
        else                                                                              \
            FOLD(field, kind, (kind)(a ^ flip) > (kind)(b ^ flip) ? a : b);               \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE void fold(tile *restrict total, const char *restrict from, uint32_t type, uint32_t op)
{
    const bool sums = op == WEFT_SUM || op == WEFT_AVERAGE;
    if (type == WEFT_F32 && sums)
        FOLD(f32, float, a + b);
    else if (type == WEFT_F32 && op == WEFT_PRODUCT)
        FOLD(f32, float, (a * b));
    else if (type == WEFT_F32)
        FOLD(u32, uint32_t, wf_pick32(a, b, op));
    else if (type == WEFT_F64 && sums)
        FOLD(f64, double, a + b);
    else if (type == WEFT_F64 && op == WEFT_PRODUCT)
        FOLD(f64, double, (a * b));
    else if (type == WEFT_F64)
        FOLD(u64, uint64_t, wf_pick64(a, b, op));
    else if (wf_is_bitwise(op))
        FOLD(u64, uint64_t, (op == WEFT_BIT_XOR ? 0 : a & b) | (op == WEFT_BIT_AND ? 0 : a ^ b));
    else if (wf_type_bytes(type) == 1)
        FOLD_INTEGERS(u8, uint8_t);
    else if (wf_type_bytes(type) == 2)
        FOLD_INTEGERS(u16, uint16_t);
    else if (wf_type_bytes(type) == 4)
        FOLD_INTEGERS(u32, uint32_t);
    else
        FOLD_INTEGERS(u64, uint64_t);
}

INLINE void widen(tile *restrict to, const char *restrict from, uint32_t type)
{
    uint16_t half;
    if (type == WEFT_BF16) {
        EACH(half)
        {
            memcpy(&half, from + 2 * i, 2);
            to->u32[i] = (uint32_t)half << 16;
        }
    } else if (type == WEFT_F16) {
        EACH(half)
        {
            memcpy(&half, from + 2 * i, 2);
            to->u32[i] = wf_f32_of_f16(half);
        }
    } else {
        memcpy(to, from, TILE_BYTES);
    }
}

/* Returns the result's bytes: the total's own, or `spare`'s. */
INLINE const tile *narrow(tile *restrict total, tile *restrict spare, uint32_t type)
{
    if (type == WEFT_BF16) {
        EACH(uint16_t)
        {
            spare->u16[i] = (uint16_t)wf_round(total->u32[i], 8, 7, 0x7f80);
        }
    } else if (type == WEFT_F16) {
        EACH(uint16_t)
        {
            spare->u16[i] = (uint16_t)wf_round(total->u32[i], 5, 10, 0x7c00);
        }
    } else if (type == WEFT_F32) {
        EACH(float)
        {
            total->u32[i] = total->u32[i] << 1 > 0xff000000U ? 0x7fffffff : total->u32[i];
        }
    } else if (type == WEFT_F64) {
        EACH(double)
        {
            total->u64[i] =
                total->u64[i] << 1 > (uint64_t)0x7ff << 53 ? ~(uint64_t)0 >> 1 : total->u64[i];
        }
    }
    return wf_is_half(type) ? spare : total;
}

/* A last tile that is short is read from a copy. */
INLINE const char *whole(uint64_t at, size_t bytes, tile *copy)
{
    if (bytes == TILE_BYTES)
        return (const char *)at;
    memset(copy, 0, TILE_BYTES);
    return memcpy(copy, (const void *)at, bytes);
}

INLINE void put(uint64_t at, const tile *result, size_t bytes)
{
    if (bytes != TILE_BYTES) {
        memcpy((void *)at, result, bytes);
        return;
    }
    EACH(uint64_t)
    {
        memcpy((uint64_t *)at + i, &result->u64[i], 8);
    }
}

INLINE void blend(const wf_typed_blend *typed)
{
    const wf_blend *job = &typed->blend;
    const uint32_t type = typed->type, op = typed->op, halves = wf_is_half(type);
    tile total, next, copy;
    if (!job->source_count)
        return;
    for (uint64_t at = 0; at < job->bytes; at += TILE_BYTES) {
        const size_t bytes = wf_least(job->bytes - at, TILE_BYTES);
        for (uint32_t source = 0; source < job->source_count; source++) {
            const char *from =
                whole(wf_list_entry(job->sources, source) + job->source_offset + at, bytes, &copy);
            if (halves || !source)
                widen(source ? &next : &total, from, type);
            for (size_t part = 0; source && part <= halves; part++)
                fold((tile *)((char *)&total + part * TILE_BYTES),
                     halves ? (const char *)&next + part * TILE_BYTES : from,
                     halves ? WEFT_F32 : type, op);
        }
        if (op == WEFT_AVERAGE && type == WEFT_F64) {
            EACH(double)
            {
                total.f64[i] /= job->source_count;
            }
        } else if (op == WEFT_AVERAGE) {
            for (size_t i = 0; i < TILE_BYTES / 4U << halves; i++)
                total.f32[i] /= (float)job->source_count;
        }
        const tile *result = narrow(&total, &next, type);
        for (uint32_t target = 0; target < job->target_count; target++)
            put(wf_list_entry(job->targets, target) + job->target_offset + at, result, bytes);
    }
}

INLINE void weigh(const wf_weighing *job)
{
    tile total, next = {{0}}, copy;
    for (uint64_t token = 0; token < job->tokens; token++)
        for (uint64_t at = 0; at < job->bytes; at += TILE_BYTES) {
            const size_t bytes = wf_least(job->bytes - at, TILE_BYTES);
            memset(&total, 0, sizeof total);
            for (uint64_t entry = token * job->top_k; entry < (token + 1) * job->top_k; entry++) {
                if (job->entries[entry].expert == WF_NOBODY)
                    continue;
                const float weight = job->weights ? job->weights[entry] : 1;
                widen(&next, whole(job->rows + entry * job->bytes + at, bytes, &copy), job->type);
                EACH(uint16_t)
                {
                    total.f32[i] += next.f32[i] * weight;
                }
            }
            put(job->to + token * job->bytes + at, narrow(&total, &copy, job->type), bytes);
        }
}

/* A segment of a row as floats, in tiles of the row's own bytes. */
INLINE void read_segment(tile *to, uint64_t at, size_t bytes, uint32_t type)
{
    tile copy;
    for (size_t done = 0; done < (size_t)WF_SEGMENT * wf_type_bytes(type); done += TILE_BYTES)
        widen(done ? (tile *)((char *)to + done) : to,
              whole(at + done, wf_rest(bytes, done, TILE_BYTES), &copy), type);
}

INLINE void write_segment(uint64_t at, tile *from, size_t bytes, uint32_t type)
{
    tile spare;
    for (size_t done = 0; done < bytes; done += TILE_BYTES)
        put(at + done, narrow((tile *)((char *)from + done), &spare, type),
            wf_rest(bytes, done, TILE_BYTES));
}

/* In the order that norm.h gives. */
INLINE uint32_t sum_squares(const tile *z)
{
    float tree[WF_SEGMENT];
    for (size_t i = 0; i < WF_SEGMENT / 2; i++)
        tree[i] = z->f32[2 * i] * z->f32[2 * i] + z->f32[2 * i + 1] * z->f32[2 * i + 1];
    for (size_t i = 0; i < WF_SEGMENT / 4; i++)
        tree[WF_SEGMENT / 2 + i] = tree[2 * i] + tree[2 * i + 1];
    for (size_t i = WF_SEGMENT / 4; i < WF_SEGMENT / 2 - 1; i++)
        tree[WF_SEGMENT / 2 + i] = tree[2 * i] + tree[2 * i + 1];
    return wf_bits_of(tree[WF_SEGMENT - 2]);
}

/* Step 0 adds the residual, 1 sums the squares, and 2 scales. */
INLINE void normalize(const wf_rows *rows)
{
    const uint32_t type = rows->type, each = wf_segments_in(rows->hidden);
    const uint64_t row_bytes = (uint64_t)rows->hidden * wf_type_bytes(type);
    const uint64_t segment_bytes = (uint64_t)WF_SEGMENT * wf_type_bytes(type);
    tile both[2];
    for (uint64_t row = 0; row < rows->segments / each * row_bytes; row += row_bytes) {
        uint32_t sums[2 * WF_WARP_LANES] = {0};
        float scale = 0;
        for (uint32_t step = 0, segment = 0; step < 3; step += ++segment / each, segment %= each) {
            const uint64_t column = segment * segment_bytes, at = row + column;
            const size_t bytes = wf_rest(row_bytes, column, segment_bytes);
            const uint64_t other = step ? rows->weight : rows->residual;
            const uint64_t from[] = {(step ? rows->z : rows->to) + at,
                                     other + (step ? column : at)};
            for (uint32_t i = 0; i < (step != 1 && other ? 2U : 1U); i++)
                read_segment(&both[i], from[i], bytes, type);
            if (step == 1) {
                sums[segment % WF_WARP_LANES] =
                    wf_sum_f32(sums[segment % WF_WARP_LANES], sum_squares(both));
                continue;
            }
            if (step && !segment) {
                const uint32_t bits =
                    wf_scale_of(wf_sum_warp(0, sums), rows->per_element, rows->epsilon);
                memcpy(&scale, &bits, sizeof scale);
            }
            for (size_t i = 0; step && i < WF_SEGMENT; i++)
                both->f32[i] *= scale;
            for (size_t i = 0; other && i < WF_SEGMENT; i++)
                both->f32[i] = step ? both->f32[i] * both[1].f32[i] : both->f32[i] + both[1].f32[i];
            write_segment((step ? rows->to : rows->z) + at, both, bytes, type);
        }
    }
}

#define DEFINE_LOOPS(name, ...)                                                      \
    __attribute__((__VA_ARGS__)) static void blend_##name(const wf_typed_blend *job) \
    {                                                                                \
        blend(job);                                                                  \
    }                                                                                \
    __attribute__((__VA_ARGS__)) static void normalize_##name(const wf_rows *rows)   \
    {                                                                                \
        normalize(rows);                                                             \
    }                                                                                \
    __attribute__((__VA_ARGS__)) static void weigh_##name(const wf_weighing *job)    \
    {                                                                                \
        weigh(job);                                                                  \
    }                                                                                \
    static const wf_loops name = {blend_##name, normalize_##name, weigh_##name};

DEFINE_LOOPS(baseline, noinline)
#define DEFINE_WIDER(name, level, features, present) DEFINE_LOOPS(name, target(features))
WF_WIDER_VECTORS(DEFINE_WIDER)

#define TAKE_IF_PRESENT(name, level, features, present) \
    if (wf_widest_vectors >= (level) && (present))      \
        return &(name);

static const wf_loops *widest(void)
{
    WF_WIDER_VECTORS(TAKE_IF_PRESENT)
    return &baseline;
}

static void blend_widest(const wf_typed_blend *job)
{
    /* A mean of integers needs wider ones. */
    if (job->op == WEFT_AVERAGE && !wf_is_float(job->type))
        wf_blend_words(&job->blend, 0, 0, 1, job->type, WEFT_AVERAGE);
    else
        widest()->blend(job);
}

static void normalize_widest(const wf_rows *rows)
{
    widest()->normalize(rows);
}

static void weigh_widest(const wf_weighing *job)
{
    widest()->weigh(job);
}

const wf_loops wf_vector_loops = {blend_widest, normalize_widest, weigh_widest};
