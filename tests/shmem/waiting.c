/* Waits and tests. */
#include "pe.h"
#include "types.h"

#include <limits.h>

/* The extremes of a type are more than half its range apart. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type. */
#define COMPARE(T, N)                                                                          \
    {                                                                                          \
        static T word[2];                                                                      \
        const T top = (T)(ULLONG_MAX >> (64 - 8 * sizeof(T) + ((T)-1 < 1))), bottom = (T)~top; \
        const T values[] = {bottom, 1, top};                                                   \
        for (int i = 0; i < 9; i++) {                                                          \
            const T a = word[0] = values[i / 3], b = values[i % 3];                            \
            EXPECT(shmem_test(word, SHMEM_CMP_EQ, b) == (a == b));                             \
            EXPECT(shmem_test(word, SHMEM_CMP_NE, b) == (a != b));                             \
            EXPECT(shmem_test(word, SHMEM_CMP_GT, b) == (a > b));                              \
            EXPECT(shmem_test(word, SHMEM_CMP_GE, b) == (a >= b));                             \
            EXPECT(shmem_test(word, SHMEM_CMP_LT, b) == (a < b));                              \
            EXPECT(shmem##N##_test(word, SHMEM_CMP_LE, b) == (a <= b));                        \
        }                                                                                      \
        shmem_p(word + 1, top, next);                                                          \
        shmem_wait_until(word + 1, SHMEM_CMP_GT, 1);                                           \
        EXPECT(word[1] == top);                                                                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static void every_comparison(void)
{
    WAIT_TYPES(COMPARE)
}

static void sets(void)
{
    static int words[4] = {1, 2, 1, 4};
    const int all[4] = {1, 1, 1, 1}, odd[4] = {0, 1, 0, 1};
    int values[4] = {1, 2, 3, 4};
    size_t found[4];
    EXPECT(!shmem_test_all(words, 4, NULL, SHMEM_CMP_EQ, 1) &&
           shmem_test_all(words, 4, odd, SHMEM_CMP_EQ, 1));
    EXPECT(shmem_test_any(words, 4, NULL, SHMEM_CMP_GT, 2) == 3);
    EXPECT(shmem_test_any(words, 4, odd, SHMEM_CMP_GT, 2) == SIZE_MAX);
    EXPECT(shmem_test_some(words, 4, found, NULL, SHMEM_CMP_LT, 2) == 2 &&
           found[0] + found[1] == 2);
    EXPECT(shmem_test_all_vector(words, 2, NULL, SHMEM_CMP_EQ, values));
    EXPECT(shmem_test_any_vector(words, 4, NULL, SHMEM_CMP_NE, values) == 2);
    EXPECT(shmem_test_some_vector(words, 4, found, odd, SHMEM_CMP_EQ, values) == 1 && *found == 0);
    EXPECT(shmem_wait_until_any_vector(words, 4, NULL, SHMEM_CMP_LT, values) == 2);
    EXPECT(shmem_wait_until_some_vector(words, 4, found, NULL, SHMEM_CMP_GE, values) == 3);
    shmem_wait_until_all_vector(words, 4, NULL, SHMEM_CMP_LE, values);
    /* Empty sets. */
    shmem_wait_until_all(words, 4, all, SHMEM_CMP_EQ, 99);
    EXPECT(shmem_wait_until_any(words, 4, all, SHMEM_CMP_EQ, 99) == SIZE_MAX);
    EXPECT(shmem_int_wait_until_some(NULL, 0, NULL, NULL, SHMEM_CMP_EQ, 99) == 0);
    EXPECT(shmem_int_test_all(NULL, 0, NULL, SHMEM_CMP_EQ, 99) == 1);
}

static void any_is_fair(void)
{
    static long words[3];
    unsigned seen = 0;
    for (int i = 0; i < 60; i++)
        seen |= 1U << shmem_long_wait_until_any(words, 3, NULL, SHMEM_CMP_EQ, 0);
    EXPECT(seen == 7);
}

static void flags_from_all(void)
{
    const size_t count = (size_t)pes;
    int *flags = shmem_calloc(3 * count, sizeof *flags), *done = calloc(count, sizeof *done);
    size_t *found = calloc(count, sizeof *found);
    for (size_t row = 0; row < 3; row++)
        for (int pe = 0; pe < pes; pe++)
            shmem_atomic_set(flags + row * count + me, me + 1, pe);
    for (int i = 0; i < pes; i++) {
        size_t index = shmem_wait_until_any(flags, count, done, SHMEM_CMP_NE, 0);
        EXPECT(index < count && !done[index]++ && flags[index] == (int)index + 1);
    }
    memset(done, 0, count * sizeof *done);
    for (size_t some;
         (some = shmem_wait_until_some(flags + count, count, found, done, SHMEM_CMP_GT, 0));)
        while (some--)
            EXPECT(!done[found[some]]++);
    while (!shmem_test_all(flags + 2 * count, count, NULL, SHMEM_CMP_NE, 0))
        continue;
    for (int pe = 0; pe < pes; pe++)
        EXPECT(done[pe] == 1 && flags[2 * pes + pe] == pe + 1);
    shmem_free(flags);
    free(done);
    free(found);
}

static void old_waits(void)
{
    static long wide;
    static short narrow;
    shmem_long_p(&wide, -1, next);
    shmem_short_p(&narrow, -1, next);
    (shmem_wait)(&wide, 0);
    (shmem_wait_until)(&wide, SHMEM_CMP_LT, 0);
    shmem_wait(&narrow, 0);
    EXPECT(wide == -1 && narrow == -1);
}

const program waiting[] = {PROGRAM(every_comparison), PROGRAM(sets),      PROGRAM(any_is_fair),
                           PROGRAM(flags_from_all),   PROGRAM(old_waits), {0}};
