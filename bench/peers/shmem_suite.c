/* OpenSHMEM 1.4 on two PEs, for any library: microseconds for each operation, with the data
 * checked. With an argument it only starts and stops. */
#include "pair.h"
#include "vendor.h"

#include <string.h>

#define RUNS 7
#define RUN_MICROSECONDS 30000
#define WORDS 32768
#define MEBIBYTE ((size_t)1 << 20)
#define MOST_FLOATS (4 * MEBIBYTE)

static long *flag, *word, *target, *source;
static float *terms, *sums, *scratch[2];
static long syncs[2][SHMEM_REDUCE_SYNC_SIZE];
/* Rises with every operation, alike on both PEs, so that no old value passes for a new one. */
static long serial;

/* Each does `count` operations. Its check follows a barrier, and is not timed. */
typedef struct row {
    const char *name;
    void (*run)(long count, size_t size);
    void (*check)(long count, size_t size);
    size_t size;
    long least; /* operations in a run */
} row;

/* An operation is one way. */
static void ping_pong(long count, size_t words)
{
    for (long value = serial + 1; value <= serial + count; value++) {
        if ((value - serial) % 2 == me) {
            shmem_long_wait_until(flag, SHMEM_CMP_EQ, value);
            need(!words || *word == value, "a flag has overtaken its data");
            continue;
        }
        if (words) {
            shmem_long_p(word, value, !me);
            shmem_fence();
        }
        shmem_long_p(flag, value, !me);
    }
}

static void put_and_quiet(long count, size_t unused)
{
    (void)unused;
    for (long i = 1; me == 0 && i <= count; i++) {
        shmem_long_p(word, serial + i, 1);
        shmem_quiet();
    }
}

static void check_word(long count, size_t unused)
{
    (void)unused;
    need(me == 0 || *word == serial + count, "a word is wrong");
}

static void get(long count, size_t unused)
{
    (void)unused;
    for (long i = 0; me == 0 && i < count; i++)
        need(shmem_long_g(source + i % 64, 1) == serial + i % 64, "a get is wrong");
}

static void fetch_add(long count, size_t unused)
{
    (void)unused;
    for (long i = 0; me == 0 && i < count; i++)
        need(shmem_long_atomic_fetch_add(word, 1, 1) == serial + i, "a fetch is wrong");
}

static void barrier(long count, size_t unused)
{
    (void)unused;
    for (long i = 0; i < count; i++)
        shmem_barrier_all();
}

static void small_puts(long count, size_t blocking)
{
    for (long i = 0; me == 0 && blocking && i < count; i++)
        shmem_putmem(target + i % WORDS, source + i % WORDS, sizeof *source, 1);
    for (long i = 0; me == 0 && !blocking && i < count; i++)
        shmem_putmem_nbi(target + i % WORDS, source + i % WORDS, sizeof *source, 1);
    shmem_quiet();
}

static void check_puts(long count, size_t bytes)
{
    (void)count;
    for (size_t i = 0; me == 1 && i < (bytes == MEBIBYTE ? bytes / sizeof *target : WORDS); i++)
        need(target[i] == source[i], "a put's data is wrong");
}

static void large_puts(long count, size_t bytes)
{
    for (long i = 0; me == 0 && i < count; i++) {
        shmem_putmem(target, source, bytes, 1);
        shmem_quiet();
    }
}

static void sum(long count, size_t floats)
{
    for (long i = 0; i < count; i++)
        shmem_float_sum_to_all(sums, terms, (int)floats, 0, 0, 2, scratch[i % 2], syncs[i % 2]);
}

static void check_sums(long count, size_t floats)
{
    (void)count;
    for (size_t i = 0; i < floats; i++) {
        need(sums[i] == (float)(i % 1000 * 2 + 1), "a sum is wrong");
        sums[i] = 0;
    }
}

/* PE 0's microseconds, on both. */
static double time_run(const row *it, long count)
{
    static double time;
    *word = serial;
    for (size_t i = 0; i < MEBIBYTE / sizeof *source; i++)
        source[i] = serial + (long)i;
    shmem_barrier_all();
    double start = microseconds_now();
    it->run(count, it->size);
    time = microseconds_now() - start;
    shmem_barrier_all();
    if (it->check)
        it->check(count, it->size);
    serial += count;
    double first = shmem_double_g(&time, 0);
    shmem_barrier_all();
    return first;
}

static void time_row(const row *it)
{
    long count = it->least;
    while (time_run(it, count) < RUN_MICROSECONDS)
        count *= 2;
    double samples[RUNS];
    for (int run = 0; run < RUNS; run++)
        samples[run] = time_run(it, count) / (double)count;
    if (me == 0)
        printf("%s %.6f\n", it->name, median(samples, RUNS));
}

static void *allocate(size_t bytes)
{
    void *memory = shmem_calloc(bytes, 1);
    need(memory, "no symmetric memory");
    return memory;
}

static void time_all(void)
{
    const row rows[] = {{"put", ping_pong, NULL, 0, 64},
                        {"fence", ping_pong, NULL, 1, 64},
                        {"quiet", put_and_quiet, check_word, 0, 64},
                        {"get", get, NULL, 0, 64},
                        {"fetch_add", fetch_add, check_word, 0, 64},
                        {"barrier", barrier, NULL, 0, 64},
                        {"rate/blocking", small_puts, check_puts, 1, WORDS},
                        {"rate/nbi", small_puts, check_puts, 0, WORDS},
                        {"large", large_puts, check_puts, MEBIBYTE, 4},
                        {"small_sum", sum, check_sums, 16384, 8},
                        {"large_sum", sum, check_sums, MOST_FLOATS, 4}};
    flag = allocate(4096);
    word = allocate(4096);
    target = allocate(MEBIBYTE);
    source = allocate(MEBIBYTE);
    terms = allocate(MOST_FLOATS * sizeof *terms);
    sums = allocate(MOST_FLOATS * sizeof *sums);
    for (size_t i = 0; i < MOST_FLOATS; i++)
        terms[i] = (float)(i % 1000 + (size_t)me);
    for (int turn = 0; turn < 2; turn++) {
        scratch[turn] =
            allocate((MOST_FLOATS / 2 + 1 + SHMEM_REDUCE_MIN_WRKDATA_SIZE) * sizeof(float));
        for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; i++)
            syncs[turn][i] = SHMEM_SYNC_VALUE;
    }
    const char *route = getenv("ROUTE");
    need(route && (strcmp(route, "shared") == 0) == (shmem_ptr(flag, !me) != NULL),
         "the PEs do not take the route that ROUTE names");
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        time_row(&rows[i]);
    name_the_library();
}

int main(int argc, char **argv)
{
    (void)argv;
    shmem_init();
    me = shmem_my_pe();
    need(shmem_n_pes() == 2, "this needs two PEs");
    if (argc == 1)
        time_all();
    shmem_finalize();
    return 0;
}
