/* Programs that the scripts here start with oshrun, by name. */
#ifndef TESTS_SHMEM_PE_H
#define TESTS_SHMEM_PE_H

#include <shmem.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* NOLINTNEXTLINE(bugprone-sizeof-expression): some arrays are of pointers. */
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EXPECT(condition) ((condition) ? (void)0 : refute(__FILE__, __LINE__, #condition))

typedef struct program {
    const char *name;
    void (*run)(void);
} program;

/* A list of them ends with a null name. */
/* clang-format off */
#define PROGRAM(function) {#function, function}
/* clang-format on */

extern int me, pes, next, previous;
extern const program moving[], updating[], waiting[], gathering[], grouping[], allocating[],
    exhausting[], threading[], forking[], mistaken[], buggy[];
/* Run the twin of a program with a bug. */
extern bool fixed;

__attribute__((noreturn)) static inline void refute(const char *file, int line, const char *text)
{
    fprintf(stderr, "not so: %s:%d: %s\n", file, line, text);
    exit(9);
}

static inline void doze(long milliseconds)
{
    struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    nanosleep(&time, NULL);
}

static inline unsigned char byte_of(int pe, size_t index)
{
    return (unsigned char)((size_t)pe * 37 + index * 7 + index / 251 + 1);
}

static inline void fill(void *bytes, size_t count, int pe)
{
    for (size_t i = 0; i < count; i++)
        ((unsigned char *)bytes)[i] = byte_of(pe, i);
}

static inline bool is_filled(const void *bytes, size_t count, int pe)
{
    for (size_t i = 0; i < count; i++)
        if (((const unsigned char *)bytes)[i] != byte_of(pe, i))
            return false;
    return true;
}

#endif
