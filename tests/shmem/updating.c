/* Atomics and locks. */
#include "pe.h"
#include "types.h"

/* Each has a neighbour that must stay as it is. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type. */
#define STANDARD(T, N)                                                                         \
    {                                                                                          \
        static T word[2];                                                                      \
        T old[3];                                                                              \
        EXPECT(shmem_atomic_fetch_add(word, (T)-1, next) == 0);                                \
        EXPECT(shmem_atomic_fetch_inc(SHMEM_CTX_DEFAULT, word, next) == (T)-1);                \
        shmem##N##_atomic_inc(word, next);                                                     \
        shmem_atomic_add(word, 4, next);                                                       \
        shmem_quiet();                                                                         \
        EXPECT(shmem_atomic_compare_swap(word, 4, 9, next) == 5);                              \
        EXPECT(shmem_cswap(word, 5, 10, next) == 5);                                           \
        EXPECT(shmem_finc(word, next) == 10 && shmem_fadd(word, 2, next) == 11);               \
        shmem_atomic_fetch_inc_nbi(old, word, next);                                           \
        shmem_quiet();                                                                         \
        shmem_atomic_compare_swap_nbi(old + 1, word, 14, 20, next);                            \
        shmem_quiet();                                                                         \
        shmem_atomic_fetch_add_nbi(old + 2, word, 3, next);                                    \
        shmem_inc(word, next);                                                                 \
        shmem_add(word, 6, next);                                                              \
        shmem_barrier_all();                                                                   \
        EXPECT(old[0] == 13 && old[1] == 14 && old[2] >= 20 && word[0] == 30 && word[1] == 0); \
    }
#define EXTENDED(T, N)                                                                          \
    {                                                                                           \
        static T word[2];                                                                       \
        const T half = (T)2.5;                                                                  \
        T old[2];                                                                               \
        shmem_atomic_set(word, half, next);                                                     \
        shmem_quiet();                                                                          \
        EXPECT(shmem##N##_atomic_fetch(word, next) == half && shmem_fetch(word, next) == half); \
        EXPECT(shmem_atomic_swap(word, 3, next) == half && shmem_swap(word, 4, next) == 3);     \
        shmem_atomic_swap_nbi(old, word, 5, next);                                              \
        shmem_quiet();                                                                          \
        shmem_atomic_fetch_nbi(old + 1, word, next);                                            \
        shmem_quiet();                                                                          \
        shmem_set(word, (T)-1, next);                                                           \
        shmem_barrier_all();                                                                    \
        EXPECT(old[0] == 4 && old[1] == 5 && word[0] == (T)-1 && word[1] == 0);                 \
    }
#define BITWISE(T, N)                                            \
    {                                                            \
        static T word[2];                                        \
        T old;                                                   \
        EXPECT(shmem_atomic_fetch_or(word, 12, next) == 0);      \
        EXPECT(shmem_atomic_fetch_xor(word, 10, next) == 12);    \
        EXPECT(shmem##N##_atomic_fetch_and(word, 3, next) == 6); \
        shmem_atomic_or(word, 7, next);                          \
        shmem_fence();                                           \
        shmem_atomic_xor(word, 9, next);                         \
        shmem_fence();                                           \
        shmem_atomic_and(word, 11, next);                        \
        shmem_fence();                                           \
        shmem_atomic_fetch_xor_nbi(&old, word, 3, next);         \
        shmem_barrier_all();                                     \
        EXPECT(old == 10 && word[0] == 9 && word[1] == 0);       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static void every_atomic(void)
{
    AMO_TYPES(STANDARD)
    EXTENDED_TYPES(EXTENDED)
    BITWISE_TYPES(BITWISE)
}

static void tickets_are_unique(void)
{
    static int counter;
    static long sum;
    const int each = 100, all = each * pes;
    long mine = 0;
    for (int i = 0; i < each; i++)
        mine += shmem_int_atomic_fetch_inc(&counter, 0);
    shmem_long_atomic_add(&sum, mine, 0);
    shmem_barrier_all();
    EXPECT(me != 0 || (counter == all && sum == (long)all * (all - 1) / 2));
}

static void locks_exclude(void)
{
    static long locks[2], counts[2];
    for (int i = 0; i < 60; i++) {
        long *lock = &locks[i % 2], *count = &counts[i % 2];
        if (i % 3)
            shmem_set_lock(lock);
        else
            while (shmem_test_lock(lock))
                continue;
        shmem_long_p(count, shmem_long_g(count, pes - 1) + 1, pes - 1);
        shmem_clear_lock(lock);
    }
    shmem_barrier_all();
    EXPECT(shmem_long_g(counts, pes - 1) == 30L * pes &&
           shmem_long_g(counts + 1, pes - 1) == 30L * pes);
    EXPECT(locks[0] == 0 && locks[1] == 0);
    shmem_barrier_all();
    if (me == 0)
        shmem_set_lock(locks);
    shmem_barrier_all();
    EXPECT(shmem_test_lock(locks) == 1);
    shmem_barrier_all();
    if (me == 0)
        shmem_clear_lock(locks);
}

const program updating[] = {
    PROGRAM(every_atomic), PROGRAM(tickets_are_unique), PROGRAM(locks_exclude), {0}};
