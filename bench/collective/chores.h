/* Filling and checking the collectives' buffers, on a CPU thread or in a kernel. Inputs are hashes
 * of a rank and a position, so each rank works out what it must get with no help from the others.
 */
#ifndef BENCH_COLLECTIVE_CHORES_H
#define BENCH_COLLECTIVE_CHORES_H

#include <weft/types.h>

#include <math.h>

/* In place of a reduction: the elements are only moved, and so can have any bits. */
#define MOVED (-1)
#define NORM_EPSILON 1e-5F

/* The inputs of all ranks. */
typedef struct pattern {
    uint32_t seed, ranks;
    weft_type type;
    uint32_t element_bytes;
    int op;
} pattern;

typedef enum chore_kind {
    FILL,           /* with the input of `source`, from `first` on */
    CHECK,          /* for that, or for the reduction of all ranks' */
    CHECK_NORM,     /* `count` is in rows */
    CHECK_ARRIVALS, /* for the rows of `origins` */
    FILL_OUTPUTS,   /* as `experts` would, for the rows of `origins` */
    CHECK_COMBINED, /* for the outputs of each token's `top_k` `experts`, times `weights` */
    STAMP           /* adds the time to one word, and 1 to the next */
} chore_kind;

typedef struct chore {
    chore_kind kind;
    pattern inputs;
    void *at;
    uint64_t count, first;
    uint32_t source;
    uint32_t width; /* of a row */
    const void *new_residual;
    const uint32_t *origins; /* rank * `tokens` + token */
    const int32_t *experts;
    const float *weights;
    uint32_t tokens, top_k;
    uint64_t *wrong; /* a check adds to it */
} chore;

WEFT_FN uint64_t scramble(uint32_t seed, uint32_t source, uint64_t index)
{
    uint64_t x = (((uint64_t)seed << 32 | source) + 1) * 0xd1342543de82ef95U + index;
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 29) * 0x9e3779b97f4a7c15U;
    return x ^ x >> 32;
}

WEFT_FN bool is_real(weft_type type)
{
    return type == WEFT_F16 || type == WEFT_BF16 || type == WEFT_F32 || type == WEFT_F64;
}

WEFT_FN uint64_t bits_at(const void *array, uint64_t i, uint32_t bytes)
{
    return bytes == 1   ? ((const uint8_t *)array)[i]
           : bytes == 2 ? ((const uint16_t *)array)[i]
           : bytes == 4 ? ((const uint32_t *)array)[i]
                        : ((const uint64_t *)array)[i];
}

WEFT_FN void set_bits(void *array, uint64_t i, uint32_t bytes, uint64_t bits)
{
    if (bytes == 1)
        ((uint8_t *)array)[i] = (uint8_t)bits;
    else if (bytes == 2)
        ((uint16_t *)array)[i] = (uint16_t)bits;
    else if (bytes == 4)
        ((uint32_t *)array)[i] = (uint32_t)bits;
    else
        ((uint64_t *)array)[i] = bits;
}

/* These two are for finite numbers. An f16 is the middle bits of an f32 that is 2^112 smaller. */
WEFT_FN double decode(uint64_t bits, weft_type type)
{
    double wide;
    float narrow;
    uint32_t word = (uint32_t)(type == WEFT_F16    ? (bits & 0x8000) << 16 | (bits & 0x7fff) << 13
                               : type == WEFT_BF16 ? bits << 16
                                                   : bits);
    WF_MEMCPY(&wide, &bits, sizeof wide);
    WF_MEMCPY(&narrow, &word, sizeof narrow);
    return type == WEFT_F64 ? wide : type == WEFT_F16 ? narrow * 0x1p112 : narrow;
}

WEFT_FN uint64_t encode(double value, weft_type type)
{
    uint64_t bits;
    uint32_t word, dropped = type == WEFT_F16 ? 13 : 16;
    float narrow = (float)(type == WEFT_F16 ? value * 0x1p-112 : value);
    WF_MEMCPY(&bits, &value, sizeof bits);
    WF_MEMCPY(&word, &narrow, sizeof word);
    if (type == WEFT_F64 || type == WEFT_F32)
        return type == WEFT_F64 ? bits : word;
    uint32_t size = word & 0x7fffffff;
    return word >> 31 << 15 | (size + (1U << dropped) / 2 - 1 + (size >> dropped & 1)) >> dropped;
}

/* So small that all ranks' sum, and one more, is exact in bf16 in any order. */
WEFT_FN uint32_t largest_term(pattern p)
{
    return p.ranks < 127 ? 127 / p.ranks : 1;
}

WEFT_FN double real_term(pattern p, uint32_t source, uint64_t index)
{
    uint32_t random = (uint32_t)scramble(p.seed, source, index), most = largest_term(p);
    if (p.op == WEFT_PRODUCT)
        return (random & 1 ? -1 : 1) * (source >= 8 ? 1 : random & 2 ? 2 : 0.5);
    return (double)((uint64_t)random * (2 * most + 1) >> 32) - most;
}

WEFT_FN uint64_t low_bits(pattern p, uint64_t bits)
{
    return bits & ~(uint64_t)0 >> (64 - 8 * p.element_bytes);
}

WEFT_FN uint64_t input_bits(pattern p, uint32_t source, uint64_t index)
{
    if (p.op != MOVED && is_real(p.type))
        return encode(real_term(p, source, index), p.type);
    uint64_t random = scramble(p.seed, source, index);
    if (p.op == WEFT_AVERAGE)
        return source < 127 ? random % (largest_term(p) + 1) : 0;
    /* A product of many even numbers would be 0. */
    return low_bits(p, random | (p.op == WEFT_PRODUCT));
}

WEFT_FN double real_result(pattern p, uint64_t index)
{
    double all = real_term(p, 0, index);
    for (uint32_t source = 1; source < p.ranks; source++) {
        double x = real_term(p, source, index);
        if (p.op == WEFT_MIN || p.op == WEFT_MAX)
            all = (x < all) == (p.op == WEFT_MIN) ? x : all;
        else
            all = p.op == WEFT_PRODUCT ? all * x : all + x;
    }
    return p.op == WEFT_AVERAGE ? all / p.ranks : all;
}

WEFT_FN uint64_t integer_result(pattern p, uint64_t index)
{
    bool is_signed =
        p.type == WEFT_I8 || p.type == WEFT_I16 || p.type == WEFT_I32 || p.type == WEFT_I64;
    uint64_t all = input_bits(p, 0, index), sign = (uint64_t)is_signed << (8 * p.element_bytes - 1);
    for (uint32_t source = 1; source < p.ranks; source++) {
        uint64_t x = input_bits(p, source, index);
        if (p.op == WEFT_MIN || p.op == WEFT_MAX)
            all = ((x ^ sign) < (all ^ sign)) == (p.op == WEFT_MIN) ? x : all;
        else
            all = p.op == WEFT_BIT_AND   ? all & x
                  : p.op == WEFT_BIT_OR  ? all | x
                  : p.op == WEFT_BIT_XOR ? all ^ x
                  : p.op == WEFT_PRODUCT ? all * x
                                         : all + x;
    }
    return low_bits(p, p.op == WEFT_AVERAGE ? all / p.ranks : all);
}

/* Within a few roundings. A NaN is near nothing. */
WEFT_FN bool is_near(uint64_t bits, double wanted, weft_type type)
{
    double error = type == WEFT_BF16 ? 0x1p-7 : type == WEFT_F16 ? 0x1p-10 : 0x1p-14;
    return fabs(decode(bits, type) - wanted) <= fabs(wanted) * error;
}

WEFT_FN bool is_result(pattern p, uint32_t source, uint64_t index, uint64_t bits)
{
    if (p.op == MOVED)
        return bits == input_bits(p, source, index);
    if (!is_real(p.type))
        return bits == integer_result(p, index);
    double wanted = real_result(p, index);
    return p.op == WEFT_AVERAGE ? is_near(bits, wanted, p.type)
                                : decode(bits, p.type) == decode(encode(wanted, p.type), p.type);
}

/* The residual and the weight are the inputs of two more ranks. */
WEFT_FN double with_residual(pattern p, uint64_t index)
{
    return real_result(p, index) + real_term(p, p.ranks, index);
}

WEFT_FN uint64_t wrong_in_norm(const chore *c, uint64_t row)
{
    pattern p = c->inputs;
    uint64_t first = row * c->width, wrong = 0;
    double squares = 0;
    for (uint64_t i = first; i < first + c->width; i++)
        squares += with_residual(p, i) * with_residual(p, i);
    double scale = 1 / sqrt(squares / c->width + NORM_EPSILON);
    for (uint64_t i = first; i < first + c->width; i++) {
        double z = with_residual(p, i), weight = real_term(p, p.ranks + 1, i - first);
        wrong += decode(bits_at(c->new_residual, i, p.element_bytes), p.type) != z ||
                 !is_near(bits_at(c->at, i, p.element_bytes), z * scale * weight, p.type);
    }
    return wrong;
}

WEFT_FN uint64_t arrived_bits(const chore *c, uint64_t i)
{
    uint32_t origin = c->origins[i / c->width];
    return input_bits(c->inputs, origin / c->tokens,
                      (uint64_t)(origin % c->tokens) * c->width + i % c->width);
}

WEFT_FN double expert_output(const chore *c, int32_t expert, uint64_t origin, uint64_t i)
{
    return real_term(c->inputs, (uint32_t)expert, origin * c->width + i % c->width);
}

WEFT_FN double combined(const chore *c, uint64_t i)
{
    uint64_t token = i / c->width, origin = (uint64_t)c->source * c->tokens + token;
    double sum = 0;
    for (uint64_t k = token * c->top_k; k < (token + 1) * c->top_k; k++)
        sum += c->weights[k] * expert_output(c, c->experts[k], origin, i);
    return decode(encode(sum, c->inputs.type), c->inputs.type);
}

/* Does item `i` of any chore but a stamp. Returns how many elements are wrong. */
WEFT_FN uint64_t chore_step(const chore *c, uint64_t i)
{
    pattern p = c->inputs;
    switch (c->kind) {
    case FILL:
        set_bits(c->at, i, p.element_bytes, input_bits(p, c->source, c->first + i));
        return 0;
    case FILL_OUTPUTS:
        set_bits(c->at, i, p.element_bytes,
                 encode(expert_output(c, c->experts[i / c->width], c->origins[i / c->width], i),
                        p.type));
        return 0;
    case CHECK_NORM:
        return wrong_in_norm(c, i);
    case CHECK_ARRIVALS:
        return bits_at(c->at, i, p.element_bytes) != arrived_bits(c, i);
    case CHECK_COMBINED:
        return decode(bits_at(c->at, i, p.element_bytes), p.type) != combined(c, i);
    default:
        return !is_result(p, c->source, c->first + i, bits_at(c->at, i, p.element_bytes));
    }
}

#endif
