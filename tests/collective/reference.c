#include "reference.h"

#include "harness.h"
#include "numbers.h"

#include <math.h>
#include <string.h>

__extension__ typedef __int128 wide;

uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t x = a + (b + 1) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

uint32_t roll(uint64_t *dice, uint64_t limit)
{
    *dice = mix(*dice, 0);
    return limit ? (uint32_t)(*dice % limit) : 0;
}

size_t width(weft_type type)
{
    return type < WEFT_U8 ? size_of(type) : type < WEFT_U16 ? 1 : 2;
}

bool is_float(weft_type type)
{
    return type >= WEFT_F16 && type <= WEFT_F8_E5M2;
}

static bool is_signed(weft_type type)
{
    return type == WEFT_I8 || type == WEFT_I16 || type == WEFT_I32 || type == WEFT_I64;
}

bool can_reduce(weft_type type, weft_reduction op)
{
    return !is_float(type) || (width(type) > 1 && (op < WEFT_BIT_AND || op > WEFT_BIT_XOR));
}

static uint64_t ones(weft_type type)
{
    return width(type) == 8 ? UINT64_MAX : ((uint64_t)1 << 8 * width(type)) - 1;
}

uint64_t load(const uint8_t *array, weft_type type, uint64_t index)
{
    uint64_t code = 0;
    memcpy(&code, array + index * width(type), width(type));
    return code;
}

void store(uint8_t *array, weft_type type, uint64_t index, uint64_t code)
{
    memcpy(array + index * width(type), &code, width(type));
}

double value_of(weft_type type, uint64_t code)
{
    return decode(type, code);
}

uint64_t code_of(weft_type type, double value)
{
    return encode(type, value);
}

double spacing(weft_type type, double value)
{
    return fabs(value) * two_to(-(int)fraction_bits(type)) + two_to(finest_of(type));
}

static uint64_t integer_element(weft_type type, uint64_t theme, uint64_t bits)
{
    const uint64_t all = ones(type), edges[] = {0, 1, all, all - 1, all / 2, all / 2 + 1};
    switch (theme % 5) {
    case 0:
        return edges[bits % COUNT(edges)];
    case 1:
        return (bits % 9 - 4) & all;
    case 2: /* so that an AND or a product of many is not 0 */
        return (bits | mix(bits, 1) | mix(bits, 2) | 1) & all;
    default:
        return bits & all;
    }
}

static uint64_t float_element(weft_type type, uint64_t theme, uint64_t bits)
{
    const uint64_t unit = (uint64_t)1 << fraction_bits(type), top = top_of(type);
    const uint64_t one = top / 2 & ~(unit - 1), sign = bits >> 63 ? sign_of(type) : 0;
    const uint64_t edges[] = {0, 0, 1, unit - 1, unit, one, top - 1, top, top + 1, ones(type) / 2};
    switch (theme % 8) {
    case 1:
        return sign | edges[bits % COUNT(edges)];
    case 2:
        return sign | (bits & (2 * unit - 1));
    case 3:
        return bits & ones(type);
    case 4:
        return theme & 8 ? sign : sign_of(type);
    default:
        return sign | (one + mix(bits, 0) % 6 * unit - 3 * unit) | (bits & (unit - 1));
    }
}

uint64_t element(values kind, weft_type type, weft_reduction op, uint64_t seed, int rank,
                 uint64_t index)
{
    /* The ranks share an element's theme, so that like values meet. */
    uint64_t theme = mix(seed, index), bits = mix(theme, (uint64_t)rank);
    /* With an odd seed the others add -0, which lets each pattern through a sum. */
    if (kind == EVERY_PATTERN)
        return rank && seed % 2 ? 0x8000 : index * (1 + 24690 * (uint64_t)rank) & 0xffff;
    if (!is_float(type) || width(type) == 1)
        return integer_element(type, theme, bits);
    if (kind != EXACT)
        return float_element(type, kind == WILD ? theme : 0, bits);
    double size = op == WEFT_PRODUCT ? two_to((int)(bits % 3) - 1) : (double)(bits % 7 + 1);
    return encode(type, bits >> 63 ? -size : size);
}

static wide integer_of(weft_type type, uint64_t code)
{
    return is_signed(type) && code > ones(type) / 2 ? (wide)code - ones(type) - 1 : (wide)code;
}

static uint64_t reduced_integers(weft_type type, weft_reduction op, const uint64_t *codes,
                                 int count)
{
    wide result = integer_of(type, codes[0]);
    for (int i = 1; i < count; i++) {
        wide next = integer_of(type, codes[i]);
        if (op == WEFT_SUM || op == WEFT_AVERAGE)
            result += next;
        else if (op == WEFT_PRODUCT)
            result = (wide)((uint64_t)result * codes[i] & ones(type));
        else if (op == WEFT_MIN || op == WEFT_MAX)
            result = (next < result) == (op == WEFT_MIN) ? next : result;
        else
            result = combine_integers(WEFT_U64, op, (uint64_t)result, codes[i]);
    }
    return (uint64_t)(op == WEFT_AVERAGE ? result / count : result) & ones(type);
}

/* A double has over twice a float's digits, so rounding twice gives the float's own result. */
static double kept(weft_type type, double value)
{
    return type == WEFT_F64 ? value : (float)value;
}

uint64_t reduced(weft_type type, weft_reduction op, const uint64_t *codes, int count)
{
    if (!is_float(type))
        return reduced_integers(type, op, codes, count);
    double result = decode(type, codes[0]);
    for (int i = 1; i < count; i++) {
        double next = decode(type, codes[i]);
        if (op == WEFT_MIN || op == WEFT_MAX)
            result = choose(op, result, next);
        else
            result = kept(type, op == WEFT_PRODUCT ? result * next : result + next);
    }
    return encode(type, op == WEFT_AVERAGE ? kept(type, result / count) : result);
}
