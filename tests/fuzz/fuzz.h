/* What libFuzzer's targets share. A target reads its input as a series of choices. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* Defines what takes the place of a function that weft_fuzzer was told to WRAP. */
#define STAND_IN(type, call, ...)    \
    type __wrap_##call(__VA_ARGS__); \
    type __wrap_##call(__VA_ARGS__)

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "ERROR: %s:%d: %s (%s)\n", file, line, condition, weft_last_error());
    abort();
}

typedef struct fuzz_input {
    const uint8_t *bytes;
    size_t left;
} fuzz_input;

/* 0 once the input is used up. */
static inline uint8_t fuzz_byte(fuzz_input *input)
{
    return input->left ? (input->left--, *input->bytes++) : 0;
}

/* Overwrites a few runs of a valid message. So the search starts near what a parser accepts, and
 * needs no corpus. A run of length 0 goes to the end, and leaves strings without theirs. */
static inline void fuzz_spoil(fuzz_input *input, void *message, size_t bytes)
{
    for (int runs = fuzz_byte(input) % 4; runs > 0; runs--) {
        size_t at = fuzz_byte(input), shape = fuzz_byte(input), length = shape % 16;
        at = (at + (shape < 192 ? 0 : 256 * (shape / 16 - 11))) % bytes;
        memset((char *)message + at, fuzz_byte(input),
               length && length < bytes - at ? length : bytes - at);
    }
}

/* Whether a public call may return it. */
static inline bool fuzz_is_final(weft_status status)
{
    return status == WEFT_OK || wf_status_heard(status) == status;
}

#endif
