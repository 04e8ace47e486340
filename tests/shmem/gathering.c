/* Collectives, back to back, on the world, on a team and on an active set. */
#include "pe.h"
#include "types.h"

#include <complex.h>

/* Each side of every change of algorithm. The last takes several messages for each pair. */
static const size_t counts[] = {0, 1, 64, 65, 129, 1025, 6001, 300001};
#define MOST ((size_t)300001)
#define UNTOUCHED (-1)

static long work[SHMEM_SYNC_SIZE];

/* The PEs `start`, `start + (1 << log_stride)` and so on. It is an active set without a team. */
typedef struct party {
    shmem_team_t team;
    int start, log_stride, size, me;
    long *to, *from;
} party;

#define SET(it) (it)->start, (it)->log_stride, (it)->size

static long term(int member, size_t index)
{
    return 1000003L * member + (long)index;
}

static void prepare(const party *it, size_t sent, size_t received)
{
    for (size_t i = 0; i < sent; i++)
        it->from[i] = term(it->me, i);
    for (size_t i = 0; i <= received; i++)
        it->to[i] = UNTOUCHED;
}

static void sum(const party *it, size_t count, bool in_place)
{
    prepare(it, count + 1, count);
    long *to = in_place ? it->from : it->to;
    if (it->team)
        EXPECT(shmem_sum_reduce(it->team, to, it->from, count) == 0);
    else
        shmem_long_sum_to_all(to, it->from, (int)count, SET(it), NULL, work);
    for (size_t i = 0; i < count; i++)
        EXPECT(to[i] == (term(0, i) + term(it->size - 1, i)) * it->size / 2);
    EXPECT(to[count] == (in_place ? term(it->me, count) : UNTOUCHED));
}

static void broadcast(const party *it, size_t count)
{
    const int root = (int)(count % (size_t)it->size);
    prepare(it, count, count);
    if (it->team)
        EXPECT(shmem_broadcast(it->team, it->to, it->from, count, root) == 0);
    else
        shmem_broadcast64(it->to, it->from, count, root, SET(it), work);
    for (size_t i = 0; i <= count; i++)
        EXPECT(it->to[i] ==
               (i == count || (!it->team && it->me == root) ? UNTOUCHED : term(root, i)));
}

static void gather(const party *it, size_t count, bool evenly)
{
    const size_t mine = evenly || it->me % 3 == 0 ? count : count / 2 * (size_t)(it->me % 3 - 1);
    prepare(it, mine, count * (size_t)it->size);
    if (it->team)
        EXPECT((evenly ? shmem_long_fcollect : shmem_long_collect)(it->team, it->to, it->from,
                                                                   mine) == 0);
    else
        (evenly ? shmem_fcollect64 : shmem_collect64)(it->to, it->from, mine, SET(it), work);
    const long *at = it->to;
    for (int member = 0; member < it->size; member++)
        for (size_t i = 0;
             i < (evenly || member % 3 == 0 ? count : count / 2 * (size_t)(member % 3 - 1)); i++)
            EXPECT(*at++ == term(member, i));
    EXPECT(*at == UNTOUCHED);
}

static void all_to_all(const party *it, size_t count, size_t dst, size_t sst)
{
    const size_t all = count * (size_t)it->size;
    prepare(it, all * sst, all * dst);
    if (it->team && dst == 1)
        EXPECT(shmem_alltoall(it->team, it->to, it->from, count) == 0);
    else if (it->team)
        EXPECT(shmem_alltoalls(it->team, it->to, it->from, (ptrdiff_t)dst, (ptrdiff_t)sst, count) ==
               0);
    else if (dst == 1)
        shmem_alltoall64(it->to, it->from, count, SET(it), work);
    else
        shmem_alltoalls64(it->to, it->from, (ptrdiff_t)dst, (ptrdiff_t)sst, count, SET(it), work);
    for (size_t i = 0; i <= all * dst; i++)
        EXPECT(it->to[i] == (i % dst || i == all * dst
                                 ? UNTOUCHED
                                 : term((int)(i / dst / count),
                                        ((size_t)it->me * count + i / dst % count) * sst)));
}

static void play(party it)
{
    it.to = shmem_malloc((MOST + 1) * sizeof(long));
    it.from = shmem_malloc((MOST + 1) * sizeof(long));
    for (size_t i = 0; it.me >= 0 && i < COUNT(counts); i++) {
        const size_t count = counts[i],
                     share = count < MOST / (size_t)it.size ? count : MOST / (size_t)it.size;
        sum(&it, count, false);
        sum(&it, count, true);
        broadcast(&it, count);
        gather(&it, share, true);
        gather(&it, share, false);
        all_to_all(&it, share, 1, 1);
        all_to_all(&it, count % 7, 2, 3);
    }
    shmem_free(it.to);
    shmem_free(it.from);
    for (size_t i = 0; i < COUNT(work); i++)
        EXPECT(work[i] == SHMEM_SYNC_VALUE);
}

static void on_the_world(void)
{
    play((party){.team = SHMEM_TEAM_WORLD, .size = pes, .me = me});
}

static void on_a_team_in_reverse(void)
{
    party it = {.size = pes > 1 ? pes - 1 : 1};
    EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, it.size, NULL, 0, &it.team) ==
           0);
    it.me = shmem_team_my_pe(it.team);
    play(it);
    shmem_team_destroy(it.team);
}

static void on_two_active_sets_at_once(void)
{
    play((party){.start = me % 2, .log_stride = 1, .size = (pes + 1 - me % 2) / 2, .me = me / 2});
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type. */
#define REDUCES(T, call, first, other, step)          \
    {                                                 \
        static T to[2], from[2];                      \
        T wanted = (T)(first);                        \
        from[0] = from[1] = me ? (T)(other) : wanted; \
        for (int pe = 1; pe < pes; pe++) {            \
            const T a = wanted, b = (T)(other);       \
            wanted = (T)(step);                       \
        }                                             \
        call;                                         \
        EXPECT(to[0] == wanted && to[1] == 0);        \
    }
#define TEAM(T, name) name(SHMEM_TEAM_WORLD, to, from, 1)
#define ALL(T, name) name(to, from, 1, 0, 0, pes, NULL, work)
#define ORDERED(T, how, max, min)                 \
    REDUCES(T, how(T, max), -1, 5, a > b ? a : b) \
    REDUCES(T, how(T, min), -1, 5, a < b ? a : b)
#define RING(T, how, sum, prod) \
    REDUCES(T, how(T, sum), 3, 2, a + b) REDUCES(T, how(T, prod), 3, 2, a *b)
#define BITS(T, how, and, or, xor)        \
    REDUCES(T, how(T, and), 12, 10, a &b) \
    REDUCES(T, how(T, or), 12, 10, a | b) \
    REDUCES(T, how(T, xor), 12, 10, a ^ b)
#define NUMBERS(T, N)                                         \
    ORDERED(T, TEAM, shmem##N##_max_reduce, shmem_min_reduce) \
    RING(T, TEAM, shmem##N##_sum_reduce, shmem_prod_reduce)
#define WORDS(T, N) BITS(T, TEAM, shmem##N##_and_reduce, shmem_or_reduce, shmem_xor_reduce)
#define OLD_NUMBERS(T, N)                                         \
    ORDERED(T, ALL, shmem##N##_max_to_all, shmem##N##_min_to_all) \
    RING(T, ALL, shmem##N##_sum_to_all, shmem##N##_prod_to_all)
#define OLD_WORDS(T, N) \
    BITS(T, ALL, shmem##N##_and_to_all, shmem##N##_or_to_all, shmem##N##_xor_to_all)
#define COMPLEX(T, N)                                       \
    REDUCES(T, TEAM(T, shmem_prod_reduce), 2 + I, I, a * b) \
    REDUCES(T, ALL(T, shmem##N##_sum_to_all), 2 + I, I, a + b)
/* NOLINTEND(bugprone-macro-parentheses) */

static void every_reduction(void)
{
    RMA_TYPES(NUMBERS)
    BIT_REDUCE_TYPES(WORDS)
    OLD_REAL_TYPES(OLD_NUMBERS)
    OLD_INTEGER_TYPES(OLD_WORDS)
    COMPLEX_TYPES(COMPLEX)
}

static void all_get_the_same_bits(void)
{
    static float to[3000], from[COUNT(to)], theirs[COUNT(to)];
    for (size_t count = 3; count <= COUNT(to); count *= 10) {
        for (size_t i = 0; i < count; i++)
            from[i] = 1 / (float)(i + (size_t)me * 7 + 3);
        shmem_sum_reduce(SHMEM_TEAM_WORLD, to, from, count);
        shmem_broadcast(SHMEM_TEAM_WORLD, theirs, to, count, 0);
        for (size_t i = 0; i < count; i++)
            EXPECT(to[i] == theirs[i]);
    }
}

static void constants_are_sources(void)
{
    static const int table[4000] = {[3999] = 4};
    static int to[COUNT(table)];
    shmem_broadcast(SHMEM_TEAM_WORLD, to, table, COUNT(to), pes - 1);
    EXPECT(to[3999] == 4);
    shmem_sum_reduce(SHMEM_TEAM_WORLD, to, table, COUNT(to));
    EXPECT(to[3999] == 4 * pes);
}

static void barriers_wait_and_complete(void)
{
    static int words[2];
    for (int round = 1; round <= 12; round++) {
        if (me == round % pes)
            doze(1);
        shmem_int_p(words + round % 2, round, next);
        if (round % 4 >= 2)
            shmem_quiet();
        if (round % 4 == 0)
            shmem_barrier_all();
        else if (round % 4 == 1)
            shmem_barrier(0, 0, pes, work);
        else if (round % 4 == 2)
            shmem_sync(0, 0, pes, work);
        else if (me % 2)
            EXPECT(shmem_sync(SHMEM_TEAM_WORLD) == 0);
        else
            shmem_sync_all();
        EXPECT(words[round % 2] == round);
    }
}

const program gathering[] = {PROGRAM(on_the_world),
                             PROGRAM(on_a_team_in_reverse),
                             PROGRAM(on_two_active_sets_at_once),
                             PROGRAM(every_reduction),
                             PROGRAM(all_get_the_same_bits),
                             PROGRAM(constants_are_sources),
                             PROGRAM(barriers_wait_and_complete),
                             {0}};
