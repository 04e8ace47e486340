/* Seeded inputs, and what a reduction makes of them. It shares no code with the library. */
#ifndef TESTS_COLLECTIVE_REFERENCE_H
#define TESTS_COLLECTIVE_REFERENCE_H

#include <weft/types.h>

#define ALL_TYPES ((uint32_t)WEFT_I16 + 1)
#define ALL_REDUCTIONS ((uint32_t)WEFT_AVERAGE + 1)
#define MOST_RANKS 16

typedef enum values {
    WILD,         /* also extremes, NaNs, zeros of both signs and subnormals */
    ORDINARY,     /* floats near 1, whose sum depends on its order */
    EXACT,        /* floats that combine without rounding, in any order */
    EVERY_PATTERN /* of 16 bits */
} values;

uint64_t mix(uint64_t a, uint64_t b);
/* The next number of a sequence, below `limit`. */
uint32_t roll(uint64_t *dice, uint64_t limit);

size_t width(weft_type type);
bool is_float(weft_type type);
bool can_reduce(weft_type type, weft_reduction op);
uint64_t load(const uint8_t *array, weft_type type, uint64_t index);
void store(uint8_t *array, weft_type type, uint64_t index, uint64_t code);
double value_of(weft_type type, uint64_t code);
uint64_t code_of(weft_type type, double value);
/* The distance between the floats round `value`, or up to twice that. */
double spacing(weft_type type, double value);

uint64_t element(values kind, weft_type type, weft_reduction op, uint64_t seed, int rank,
                 uint64_t index);
uint64_t reduced(weft_type type, weft_reduction op, const uint64_t *codes, int count);

#endif
