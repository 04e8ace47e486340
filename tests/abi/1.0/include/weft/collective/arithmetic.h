/* The collectives' arithmetic, on eight bytes of elements at a time. */
#ifndef WEFT_COLLECTIVE_ARITHMETIC_H
#define WEFT_COLLECTIVE_ARITHMETIC_H

#include "../kernel/sweep.h"

WF_FN bool wf_is_small(uint32_t type)
{
    return type >= WEFT_U8;
}

WF_FN bool wf_is_half(uint32_t type)
{
    return type == WEFT_F16 || type == WEFT_BF16;
}

/* Calls `function`, with a type of f16, bf16 or f32 as its last argument, and as a constant. */
#define WF_BY_FLOAT(type, function, ...)                     \
    ((type) == WEFT_BF16  ? function(__VA_ARGS__, WEFT_BF16) \
     : (type) == WEFT_F16 ? function(__VA_ARGS__, WEFT_F16)  \
                          : function(__VA_ARGS__, WEFT_F32))

WF_FN bool wf_is_signed(uint32_t type)
{
    return type == WEFT_I8 || type == WEFT_I16 || type == WEFT_I32 || type == WEFT_I64;
}

WF_FN bool wf_is_bitwise(uint32_t op)
{
    return op >= WEFT_BIT_AND && op <= WEFT_BIT_XOR;
}

WF_FN bool wf_can_combine(uint32_t type, uint32_t op)
{
    return type <= WEFT_I16 && op <= WEFT_AVERAGE &&
           (!wf_is_float(type) || (wf_type_bytes(type) > 1 && !wf_is_bitwise(op)));
}

WF_FN uint32_t wf_bits_of(float value)
{
    uint32_t bits;
    WF_MEMCPY(&bits, &value, sizeof bits);
    return bits;
}

/* A running total. Integers have at least twice their bits, so that a mean cannot overflow. */
WF_FN wf_elements wf_total_of(uint64_t word, uint32_t type)
{
    wf_wide value = {word, 0};
    wf_elements out = {{0}};
    if (wf_is_float(type))
        return wf_widen(value, type);
    uint32_t bits = 8 * wf_type_bytes(type);
    if (wf_is_small(type)) {
        uint32_t mask = (1U << bits) - 1, sign = wf_is_signed(type) ? mask / 2 + 1 : 0;
        WF_EACH_LANE(8, (((uint32_t)(word >> i * bits % 64) & mask) ^ sign) - sign);
        return out;
    }
    uint32_t low = (uint32_t)word, high = (uint32_t)(word >> 32);
    uint32_t sign = wf_is_signed(type) ? 0 - (high >> 31) : 0;
    out.lane[0] = low;
    out.lane[1] = bits == 64 ? high : wf_is_signed(type) ? 0 - (low >> 31) : 0;
    out.lane[2] = bits == 64 ? sign : high;
    out.lane[3] = sign;
    return out;
}

WF_FN wf_elements wf_total_with(wf_elements out, wf_elements with, uint32_t type, uint32_t op)
{
    const bool multiplies = op == WEFT_PRODUCT;
    const uint32_t plain = op == WEFT_AVERAGE ? (uint32_t)WEFT_SUM : op;
    if (wf_is_small(type)) {
        WF_EACH_LANE(8, multiplies ? out.lane[i] * with.lane[i]
                                   : wf_mix32(out.lane[i], with.lane[i], true, plain));
    } else if (wf_is_float(type) && type != WEFT_F64) {
        if (multiplies)
            WF_EACH_LANE(4, wf_product_f32(out.lane[i], with.lane[i]));
        else if (plain == WEFT_SUM)
            WF_EACH_LANE(4, wf_sum_f32(out.lane[i], with.lane[i]));
        else
            WF_EACH_LANE(4, wf_pick32(out.lane[i], with.lane[i], op));
    } else {
        uint64_t a = wf_pair(out.lane[0], out.lane[1]), b = wf_pair(with.lane[0], with.lane[1]);
        uint64_t c = wf_pair(out.lane[2], out.lane[3]), d = wf_pair(with.lane[2], with.lane[3]);
        if (type == WEFT_F64) {
            a = multiplies          ? wf_product_f64(a, b)
                : plain == WEFT_SUM ? wf_sum_f64(a, b)
                                    : wf_pick64(a, b, op);
        } else {
            a = multiplies ? a * b : wf_mix64(a, b, type != WEFT_U64, plain);
            c = wf_type_bytes(type) == 8 ? c + d + (a < b)
                : multiplies             ? c * d
                                         : wf_mix64(c, d, true, plain);
        }
        wf_wide both = {a, c};
        WF_EACH_LANE(4, wf_word_of(both, i));
    }
    return out;
}

/* Divides a signed number of 128 bits, towards zero. The quotient fits 64. */
WF_COLD uint64_t wf_mean(uint64_t low, uint64_t high, uint32_t count)
{
    const bool negative = high >> 63;
    high = negative ? ~high + !low : high;
    low = negative ? 0 - low : low;
    uint64_t upper = high << 32 | low >> 32;
    uint64_t mean = upper / count << 32 | (upper % count << 32 | (uint32_t)low) / count;
    return negative ? 0 - mean : mean;
}

WF_FN wf_elements wf_total_over(wf_elements out, uint32_t type, uint32_t count)
{
    wf_wide both = {wf_pair(out.lane[0], out.lane[1]), wf_pair(out.lane[2], out.lane[3])};
    if (wf_is_small(type)) {
        WF_EACH_LANE(8, (uint32_t)((int32_t)out.lane[i] / (int32_t)count));
        return out;
    }
    if (wf_is_float(type) && type != WEFT_F64) {
        WF_EACH_LANE(4, wf_quotient_f32(out.lane[i], wf_bits_of((float)count)));
        return out;
    }
    if (type == WEFT_F64) {
        double real = count;
        uint64_t divisor;
        WF_MEMCPY(&divisor, &real, sizeof divisor);
        both.low = wf_quotient_f64(both.low, divisor);
    } else if (wf_type_bytes(type) == 8) {
        both.low = wf_mean(both.low, both.high, count);
    } else {
        both.low = wf_mean(both.low, 0 - (both.low >> 63), count);
        both.high = wf_mean(both.high, 0 - (both.high >> 63), count);
    }
    WF_EACH_LANE(4, wf_word_of(both, i));
    return out;
}

/* As wf_narrow, for f16, bf16 and f32. */
WF_FN wf_wide wf_narrow_floats(wf_elements in, uint32_t type)
{
#if WF_ROUNDS_HALVES
    if (wf_is_half(type)) {
        wf_elements out = {{0}};
        WF_EACH_LANE(4, wf_halves(in.lane[i + i], in.lane[i + i + 1], type));
        wf_wide value = {wf_pair(out.lane[0], out.lane[1]), wf_pair(out.lane[2], out.lane[3])};
        return value;
    }
#endif
    return WF_BY_FLOAT(type, wf_narrow, in);
}

/* The result, of `count` terms. */
WF_FN uint64_t wf_total_word(wf_elements total, uint32_t type, uint32_t op, uint32_t count)
{
    if (op == WEFT_AVERAGE && count)
        total = wf_total_over(total, type, count);
    if (wf_is_float(type))
        return (type == WEFT_F64 ? wf_narrow(total, WEFT_F64) : wf_narrow_floats(total, type)).low;
    if (!wf_is_small(type))
        return wf_pair(total.lane[0], wf_type_bytes(type) == 8 ? total.lane[1] : total.lane[2]);
    uint32_t bits = 8 * wf_type_bytes(type);
    uint64_t word = 0;
    WF_UNROLL
    for (uint32_t i = 0; i < 8; i++)
        word |= i * bits < 64 ? (uint64_t)(total.lane[i] & ((1U << bits) - 1)) << i * bits % 64 : 0;
    return word;
}

/* 0, but only once all the values are there. To save registers, ptxas would otherwise put each load
 * off until its use, and so one after another. `address` is any that it cannot know. */
WF_FN uint32_t wf_once_loaded(const wf_wide *values, uint32_t count, uint64_t address)
{
    uint32_t all = 0;
    WF_UNROLL
    for (uint32_t i = 0; i < count; i++)
        all ^= (uint32_t)values[i].low;
    return all & (uint32_t)(address >> 63);
}

/* Up to 16 bytes at any address. The rest are zero. */
WF_COLD wf_wide wf_read_ragged(uint64_t at, uint32_t bytes)
{
    wf_elements out = {{0}};
    WF_EACH_LANE(4,
                 4 * i < bytes ? wf_pack((const char *)at + (uint32_t)(4 * i), bytes - 4 * i) : 0);
    wf_wide value = {wf_pair(out.lane[0], out.lane[1]), wf_pair(out.lane[2], out.lane[3])};
    return value;
}

WF_COLD void wf_write_ragged(uint64_t at, uint32_t bytes, wf_wide value)
{
    WF_UNROLL
    for (uint32_t i = 0; i < 16; i += 4)
        if (i < bytes)
            wf_unpack((char *)at + i, bytes - i, wf_word_of(value, i / 4));
}

/* A unit of 8 or 16 bytes, or the `left` that there are. */
WF_FN wf_wide wf_read_unit(uint64_t at, uint64_t left, uint32_t unit)
{
    return WF_LIKELY(left >= unit && at % unit == 0)
               ? wf_read_any(at, unit)
               : wf_read_ragged(at, left < unit ? (uint32_t)left : unit);
}

WF_FN void wf_write_unit(uint64_t at, uint64_t left, uint32_t unit, wf_wide value)
{
    if (WF_LIKELY(left >= unit && at % unit == 0))
        wf_write_any(at, unit, value);
    else
        wf_write_ragged(at, left < unit ? (uint32_t)left : unit, value);
}

WF_COLD void wf_copy_ragged(uint32_t rank, uint32_t size, uint64_t to, uint64_t from,
                            uint64_t bytes)
{
    WF_NO_UNROLL
    for (uint64_t at = 16 * (uint64_t)rank; at < bytes; at += 16 * (uint64_t)size)
        wf_write_unit(to + at, bytes - at, 16, wf_read_unit(from + at, bytes - at, 16));
}

/* Either end may be the caller's. */
WF_FN void wf_copy_buffer(weft_group g, uint64_t to, uint64_t from, uint64_t bytes)
{
    if (WF_LIKELY(wf_both(wf_is_global(to), wf_is_global(from))))
        wf_copy(g, to, from, bytes);
    else
        wf_copy_ragged(g.rank, g.size, to, from, bytes);
}

#endif
