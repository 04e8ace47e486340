/* Each case runs in a process of its own, under a deadline, and prints one line: `ok NAME`,
 * `not ok NAME: why` or `skip NAME: reason`. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct test_case {
    const char *name;
    void (*run)(void);
} test_case;

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* clang-format off */
#define CASE(function) {#function, function}
/* clang-format on */

/* Runs the cases whose names contain an argument, or all of them. */
int test_main(int argc, char **argv, const test_case *cases, size_t count);

/* These end the case, from any of its threads or processes. */
__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line,
                                                               const char *format, ...);
__attribute__((noreturn)) void test_skip(const char *reason);
void test_expect(const char *file, int line, weft_status got, weft_status wanted, const char *text);

#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQ(a, b) test_equal(__FILE__, __LINE__, #a, (long long)(a), (long long)(b))
#define CHECK_OK(call) test_expect(__FILE__, __LINE__, call, WEFT_OK, "")
/* The call returns `status`, and weft_last_error() contains `text`. */
#define CHECK_FAILS(call, status, text) test_expect(__FILE__, __LINE__, call, status, text)

static inline void test_equal(const char *file, int line, const char *name, long long a,
                              long long b)
{
    if (a != b)
        test_fail(file, line, "%s is %lld, not %lld", name, a, b);
}

typedef struct test_rank {
    int rank, size;
    int host, process, thread;
    weft_id id;
    const void *argument;
} test_rank;

/* Runs `body` on `threads` threads in each of `processes` new processes, and waits for them.
 * A process that exits with 0 on the way counts as done. */
void test_ranks(int processes, int threads, void (*body)(const test_rank *), const void *argument);
/* For a process that is to be killed with SIGKILL, which test_ranks would take for a failure.
 * Returns in a child. */
void test_doom(void);
/* Later calls of test_ranks deal their processes out to this many made-up hosts, in runs. The
 * ranks then meet over TCP, on loopback. */
void test_spread(int hosts);
void test_move_to_host(int number);
/* Skips the case if the build has no network, or the host no libfabric. Loads nothing here. */
void test_need_network(void);
/* Has later teams prefer the mlx5 route, with `how` as WEFT_NIC: on the software NIC, or on a real
 * one if TEST_NIC is set, whose words are then added. Unless `stand_in` is null, it has the
 * software NIC's settings, and the case is for that alone. */
void test_use_nic(const char *how, const char *stand_in);
/* A `timeout` of 0 is one that no healthy test reaches. */
weft_team *test_join(const test_rank *me, int gpu, double timeout);
weft_statistics test_statistics(const weft_channels *channels, int index, int op, int route);
void test_sleep(double seconds);
double test_now(void);

#ifdef __cplusplus
}
#endif

#endif
