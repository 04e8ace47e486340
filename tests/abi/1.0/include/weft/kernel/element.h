/* The arithmetic of reductions in software. It works on bits, and is the same on every platform. */
#ifndef WEFT_KERNEL_ELEMENT_H
#define WEFT_KERNEL_ELEMENT_H

#include "platform.h"

/* Stands for the bytes of a store, which have no type. */
#define WF_RAW ((uint32_t)WEFT_F8_E4M3)

WF_FN uint32_t wf_type_bytes(uint32_t type)
{
    if (type == WEFT_U64 || type == WEFT_I64 || type == WEFT_F64)
        return 8;
    if (type <= WEFT_I32 || type == WEFT_F32)
        return 4;
    return type <= WEFT_BF16 || type == WEFT_U16 || type == WEFT_I16 ? 2 : 1;
}

/* Too many for any window, if it would overflow. */
WF_FN uint64_t wf_bytes_of(uint64_t count, uint32_t type)
{
    return count >> 60 ? ~(uint64_t)0 : count * wf_type_bytes(type);
}

WF_FN bool wf_is_float(uint32_t type)
{
    return type >= WEFT_F16 && type <= WEFT_F8_E5M2;
}

/* Of those that multicast has. */
WF_FN bool wf_is_reduction(uint32_t type, uint32_t op)
{
    return type <= WEFT_F8_E5M2 && op <= (uint32_t)(wf_is_float(type) ? WEFT_MAX : WEFT_BIT_XOR);
}

/* Up to 16 bytes of elements, or 8 of 8-bit ones. Narrow floats are here as f32, and a 64-bit
 * element takes two lanes. */
#define WF_ELEMENTS 8U
typedef struct wf_elements {
    uint32_t lane[WF_ELEMENTS];
} wf_elements;

WF_FN uint32_t wf_word_of(wf_wide value, uint32_t index)
{
    return (uint32_t)((index < 2 ? value.low : value.high) >> index % 2 * 32);
}

WF_FN uint64_t wf_pair(uint32_t low, uint32_t high)
{
    return low | (uint64_t)high << 32;
}

/* Its bits, moved up, are those of an f16 that is 256 times smaller. */
WF_FN uint32_t wf_f32_of_e4m3(uint32_t code)
{
    uint32_t bits = wf_f32_of_f16((code & 0x80) << 8 | (code & 0x7f) << 7);
    return (code & 0x7f) == 0x7f ? 0x7fffffff : code & 0x7f ? bits + (8U << 23) : bits;
}

#define WF_EACH_LANE(count, value)             \
    do {                                       \
        WF_UNROLL                              \
        for (uint32_t i = 0; i < (count); i++) \
            out.lane[i] = (value);             \
    } while (0)

WF_FN wf_elements wf_widen(wf_wide value, uint32_t type)
{
    wf_elements out = {{0}};
    if (type == WEFT_BF16)
        WF_EACH_LANE(8, wf_word_of(value, i / 2) >> i % 2 * 16 << 16);
    else if (type == WEFT_F16)
        WF_EACH_LANE(8, wf_f32_of_f16(wf_word_of(value, i / 2) >> i % 2 * 16));
    else if (type < WEFT_F8_E4M3)
        WF_EACH_LANE(4, wf_word_of(value, i));
    else if (type == WEFT_F8_E4M3)
        WF_EACH_LANE(8, wf_f32_of_e4m3(wf_word_of(value, i / 4) >> i % 4 * 8));
    else
        WF_EACH_LANE(8, wf_f32_of_f16(wf_word_of(value, i / 4) >> i % 4 * 8 << 8));
    return out;
}

/* Rounds an f32 to the nearest float with so many bits of exponent and fraction, ties to even.
 * What is too large gets the code `top`. */
WF_FN uint32_t wf_round(uint32_t bits, uint32_t exponent, uint32_t fraction, uint32_t top)
{
    const uint32_t sign = 1U << (exponent + fraction), dropped = 23 - fraction;
    const uint32_t rebias = (128 - (1U << exponent) / 2) << 23;
    uint32_t size = bits & 0x7fffffff;
    uint32_t code = (size - rebias + (1U << dropped) / 2 - 1 + (size >> dropped & 1)) >> dropped;
    if (rebias && size < rebias + (1U << 23)) {
        /* The last place of this float is worth the smallest subnormal, so the adder rounds. */
        uint32_t large = rebias + ((dropped + 1) << 23);
        code = wf_sum_f32(size, large) - large;
    }
    return size > 0x7f800000 ? sign - 1 : (bits >> 31 ? sign : 0) | (code < top ? code : top);
}

/* Every NaN becomes the one with all bits but the sign. */
WF_FN wf_wide wf_narrow(wf_elements out, uint32_t type)
{
    if (wf_type_bytes(type) < 4) {
        if (type == WEFT_BF16)
            WF_EACH_LANE(8, wf_round(out.lane[i], 8, 7, 0x7f80));
        else
            WF_EACH_LANE(8, wf_round(out.lane[i], type == WEFT_F8_E4M3 ? 4 : 5,
                                     type == WEFT_F16       ? 10
                                     : type == WEFT_F8_E4M3 ? 3
                                                            : 2,
                                     type == WEFT_F16       ? 0x7c00
                                     : type == WEFT_F8_E4M3 ? 0x7e
                                                            : 0x7c));
        WF_EACH_LANE(4, out.lane[i + i] | out.lane[i + i + 1] << 8 * wf_type_bytes(type));
        if (wf_type_bytes(type) == 1)
            WF_EACH_LANE(2, out.lane[i + i] | out.lane[i + i + 1] << 16);
    } else if (type == WEFT_F32) {
        WF_EACH_LANE(4, out.lane[i] << 1 > 0xff000000U ? 0x7fffffff : out.lane[i]);
    }
    wf_wide value = {wf_pair(out.lane[0], out.lane[1]), wf_pair(out.lane[2], out.lane[3])};
    if (type == WEFT_F64) {
        const uint64_t infinite = (uint64_t)0x7ff << 53, nan = ~(uint64_t)0 >> 1;
        value.low = value.low << 1 > infinite ? nan : value.low;
        value.high = value.high << 1 > infinite ? nan : value.high;
    }
    return value;
}

/* Of two floats, a NaN loses to any number, and -0 is less than +0. */
#define WF_DEFINE_COMBINE(pick, mix, bits, last, infinity)                     \
    WF_FN bits pick(bits a, bits b, uint32_t op)                               \
    {                                                                          \
        bool less = (a | b) >> (last) ? a > b : a < b;                         \
        bool keep = b << 1 > (infinity) << 1 || less == (op == WEFT_MIN);      \
        return keep && a << 1 <= (infinity) << 1 ? a : b;                      \
    }                                                                          \
                                                                               \
    WF_FN bits mix(bits a, bits b, bool is_signed, uint32_t op)                \
    {                                                                          \
        bits sign = (bits)is_signed << (last);                                 \
        if (op == WEFT_MIN || op == WEFT_MAX)                                  \
            return ((a ^ sign) < (b ^ sign)) == (op == WEFT_MIN) ? a : b;      \
        if (op == WEFT_SUM)                                                    \
            return a + b;                                                      \
        return op == WEFT_BIT_AND ? a & b : op == WEFT_BIT_OR ? a | b : a ^ b; \
    }

WF_DEFINE_COMBINE(wf_pick32, wf_mix32, uint32_t, 31, 0x7f800000U)
WF_DEFINE_COMBINE(wf_pick64, wf_mix64, uint64_t, 63, (uint64_t)0x7ff << 52)

WF_FN wf_elements wf_combine(wf_elements out, wf_elements with, uint32_t type, uint32_t op)
{
    if (wf_is_float(type) && type != WEFT_F64) {
        if (op == WEFT_SUM)
            WF_EACH_LANE(8, wf_sum_f32(out.lane[i], with.lane[i]));
        else
            WF_EACH_LANE(8, wf_pick32(out.lane[i], with.lane[i], op));
    } else if (type <= WEFT_I32) {
        WF_EACH_LANE(4, wf_mix32(out.lane[i], with.lane[i], type == WEFT_I32, op));
    } else {
        WF_UNROLL
        for (uint32_t i = 0; i < 4; i += 2) {
            uint64_t a = wf_pair(out.lane[i], out.lane[i + 1]);
            uint64_t b = wf_pair(with.lane[i], with.lane[i + 1]);
            a = type != WEFT_F64 ? wf_mix64(a, b, type == WEFT_I64, op)
                : op == WEFT_SUM ? wf_sum_f64(a, b)
                                 : wf_pick64(a, b, op);
            out.lane[i] = (uint32_t)a;
            out.lane[i + 1] = (uint32_t)(a >> 32);
        }
    }
    return out;
}

/* Whether one of wf_update's operations does it. A GPU's add of floats flushes subnormals. */
WF_FN bool wf_is_native(uint32_t type, uint32_t op)
{
    return !wf_is_float(type) && op != WEFT_MIN && op != WEFT_MAX;
}

/* The most that wf_combine_at takes: four elements, which saves registers. */
WF_FN uint32_t wf_atomic_bytes(uint32_t type)
{
    return wf_type_bytes(type) == 1 ? 4 : 8;
}

/* Atomically combines `value` into 1, 2, 4 or 8 aligned bytes. */
WF_FN void wf_combine_at(uint64_t at, uint32_t bytes, uint32_t type, uint32_t op, uint64_t value)
{
    if (wf_is_native(type, op) && bytes == wf_type_bytes(type)) {
        wf_update(at, bytes, op == WEFT_SUM ? (uint32_t)WF_ADD : op - WEFT_BIT_AND + WF_AND, 0,
                  value, false);
        return;
    }
    wf_wide old = {wf_acquire_small(at, bytes), 0}, with = {value, 0};
    WF_NO_UNROLL
    for (;;) {
        wf_elements both = wf_combine(wf_widen(old, type), wf_widen(with, type), type, op);
        wf_elements four = {{both.lane[0], both.lane[1], both.lane[2], both.lane[3]}};
        uint64_t next = wf_narrow(four, type).low;
        uint64_t found = next == old.low ? next : wf_compare_swap_small(at, bytes, old.low, next);
        if (found == old.low)
            return;
        old.low = found;
    }
}

#endif
