/* Reductions from their definitions, in doubles, which hold every narrower float exactly. It shares
 * no code with the library, and runs on CPUs and in kernels. */
#ifndef TESTS_NUMBERS_H
#define TESTS_NUMBERS_H

#include <weft/types.h>

#define TYPES ((uint32_t)WEFT_F8_E5M2 + 1)
#define REDUCTIONS ((uint32_t)WEFT_BIT_XOR + 1)

/* These two tables have a digit for each type, from the right. */
WEFT_FN uint32_t size_of(uint32_t type)
{
    return 0x1184228844U >> 4 * type & 15;
}

WEFT_FN uint32_t exponent_bits(uint32_t type)
{
    return 0x54b8850000U >> 4 * type & 15;
}

WEFT_FN uint32_t fraction_bits(uint32_t type)
{
    return 8 * size_of(type) - 1 - exponent_bits(type);
}

WEFT_FN uint64_t sign_of(uint32_t type)
{
    return (uint64_t)1 << (8 * size_of(type) - 1);
}

/* The highest code that is a number: infinity, but for e4m3, which has none. */
WEFT_FN uint64_t top_of(uint32_t type)
{
    return type == WEFT_F8_E4M3 ? 0x7e : sign_of(type) - ((uint64_t)1 << fraction_bits(type));
}

WEFT_FN double double_of(uint64_t bits)
{
    double value;
    WF_MEMCPY(&value, &bits, 8);
    return value;
}

WEFT_FN uint64_t bits_of(double value)
{
    uint64_t bits;
    WF_MEMCPY(&bits, &value, 8);
    return bits;
}

WEFT_FN double two_to(int power)
{
    return double_of((uint64_t)(power + 1023) << 52);
}

/* The power of two of the smallest subnormal. */
WEFT_FN int finest_of(uint32_t type)
{
    return 2 - (1 << exponent_bits(type)) / 2 - (int)fraction_bits(type);
}

WF_COLD double decode(uint32_t type, uint64_t code)
{
    if (type == WEFT_F64)
        return double_of(code);
    uint64_t magnitude = code & (sign_of(type) - 1), one = (uint64_t)1 << fraction_bits(type);
    int binade = magnitude < one ? 0 : (int)(magnitude >> fraction_bits(type)) - 1;
    double value = (double)(magnitude - (uint64_t)binade * one) * two_to(finest_of(type) + binade);
    if (magnitude > top_of(type))
        value = double_of(~(uint64_t)0);
    else if (magnitude == top_of(type) && type != WEFT_F8_E4M3)
        value = two_to(1024);
    return code & sign_of(type) ? -value : value;
}

/* To the nearest, ties to even. A NaN has all bits but the sign. */
WF_COLD uint64_t encode(uint32_t type, double value)
{
    if (value != value)
        return sign_of(type) - 1;
    if (type == WEFT_F64)
        return bits_of(value);
    uint64_t sign = bits_of(value) >> 63 ? sign_of(type) : 0;
    value = sign ? -value : value;
    if (value > two_to(200))
        return sign | top_of(type);
    int binade = (int)(bits_of(value) >> 52) - 1023 - (int)fraction_bits(type) - finest_of(type);
    binade = binade > 0 ? binade : 0;
    double steps = value * two_to(-finest_of(type) - binade);
    uint64_t whole = (uint64_t)steps;
    whole += steps - (double)whole > 0.5 || (steps - (double)whole == 0.5 && whole % 2);
    uint64_t code = ((uint64_t)binade << fraction_bits(type)) + whole;
    return sign | (code < top_of(type) ? code : top_of(type));
}

WEFT_FN uint64_t combine_integers(uint32_t type, uint32_t op, uint64_t a, uint64_t b)
{
    bool signs_differ = (type == WEFT_I32 || type == WEFT_I64) && ((a ^ b) & sign_of(type));
    bool less = signs_differ ? a > b : a < b;
    switch (op) {
    case WEFT_SUM:
        return (a + b) & (2 * sign_of(type) - 1);
    case WEFT_MIN:
        return less ? a : b;
    case WEFT_MAX:
        return less ? b : a;
    case WEFT_BIT_AND:
        return a & b;
    case WEFT_BIT_OR:
        return a | b;
    default:
        return a ^ b;
    }
}

WEFT_FN double choose(uint32_t op, double a, double b)
{
    if (a != a || b != b)
        return a != a ? b : a;
    bool less = a == b ? bits_of(a) > bits_of(b) : a < b;
    return less == (op == WEFT_MIN) ? a : b;
}

/* Combines `count` codes in their order. A sum of narrower floats is kept in the type `kept`. */
WF_COLD uint64_t combine(uint32_t type, uint32_t op, const uint64_t *codes, int count,
                         uint32_t kept)
{
    if (!exponent_bits(type)) {
        uint64_t result = codes[0];
        for (int i = 1; i < count; i++)
            result = combine_integers(type, op, result, codes[i]);
        return result;
    }
    kept = size_of(type) < size_of(kept) ? kept : type;
    double result = decode(type, codes[0]);
    for (int i = 1; i < count; i++) {
        double next = decode(type, codes[i]);
        result =
            op == WEFT_SUM ? decode(kept, encode(kept, result + next)) : choose(op, result, next);
    }
    return encode(type, result);
}

#endif
