/* The arithmetic of reductions. */
#include "meeting.h"

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define LOOP(name, T, result) \
    static void name(void *to, const void *first, const void *second, size_t count) \
    { \
        _Pragma("omp simd") \
        for (size_t i = 0; i < count; i++) { \
            const T a = ((const T *)first)[i], b = ((const T *)second)[i]; \
            ((T *)to)[i] = (T)(result); \
        } \
    }
#define ORDER(name, T) LOOP(max_##name, T, a < b ? b : a) LOOP(min_##name, T, b < a ? b : a)
#define RING(name, T) LOOP(sum_##name, T, a + b) LOOP(prod_##name, T, a * b)
/* Signed integers wrap as the unsigned ones do. */
#define INTEGERS(bits) \
    ORDER(i##bits, int##bits##_t) ORDER(u##bits, uint##bits##_t) \
    LOOP(sum_##bits, uint##bits##_t, a + b) LOOP(prod_##bits, uint##bits##_t, 1U * a * b) \
    LOOP(and_##bits, uint##bits##_t, a & b) LOOP(or_##bits, uint##bits##_t, a | b) \
    LOOP(xor_##bits, uint##bits##_t, a ^ b)
/* NOLINTEND(bugprone-macro-parentheses) */

INTEGERS(8) INTEGERS(16) INTEGERS(32) INTEGERS(64)
ORDER(float, float) ORDER(double, double) ORDER(long_double, long double)
RING(float, float) RING(double, double) RING(long_double, long double)
RING(complex_float, float _Complex) RING(complex_double, double _Complex)

#define INTEGER_ROW(sign, bits) \
    {(bits) / 8, \
     {sum_##bits, prod_##bits, max_##sign##bits, min_##sign##bits, and_##bits, or_##bits, xor_##bits}}
#define REAL_ROW(name, T) {sizeof(T), {sum_##name, prod_##name, max_##name, min_##name}}

static const struct {
    uint32_t width;
    void (*loops[SH_OPERATORS])(void *to, const void *first, const void *second, size_t count);
} table[SH_ELEMENTS] = {
    INTEGER_ROW(i, 8), INTEGER_ROW(i, 16), INTEGER_ROW(i, 32), INTEGER_ROW(i, 64),
    INTEGER_ROW(u, 8), INTEGER_ROW(u, 16), INTEGER_ROW(u, 32), INTEGER_ROW(u, 64),
    REAL_ROW(float, float), REAL_ROW(double, double), REAL_ROW(long_double, long double),
    {sizeof(float _Complex), {sum_complex_float, prod_complex_float}},
    {sizeof(double _Complex), {sum_complex_double, prod_complex_double}},
};
/* clang-format on */

sh_arithmetic sh_arithmetic_of(sh_element element, sh_operator op)
{
    return (sh_arithmetic){table[element].loops[op], table[element].width,
                           element * SH_OPERATORS + op};
}
