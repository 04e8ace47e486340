/* A host thread steers a running kernel: it sends a new target, and the kernel walks there and
 * reports how far it has come. Build it with nvcc or hipcc, or with cc to have a thread play the
 * kernel. */
#include "runtime.h"

#include <stdio.h>
#include <time.h>
#include <weft/weft.h>

#define STOP UINT64_MAX
#define MOST_POLLS 20000000U
#define MOST_SECONDS 20

/* Each word has one writing side. A number announces the fields before it. */
typedef struct order {
    int64_t x, y;
    uint64_t number;
} order;

typedef struct report {
    uint64_t steps;
    uint64_t number;
} report;

#if defined(__CUDACC__) || defined(__HIP__)
__device__ static uint64_t acquire(const volatile uint64_t *word)
{
    uint64_t value = *word;
    __threadfence_system();
    return value;
}

__device__ static void release(volatile uint64_t *word, uint64_t value)
{
    __threadfence_system();
    *word = value;
}
#else
#include <pthread.h>
#include <sched.h>
#define acquire(word) (sched_yield(), __atomic_load_n(word, __ATOMIC_ACQUIRE))
#define release(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#endif

KERNEL static void walk(const volatile order *in, report *out)
{
    int64_t x = 0, y = 0;
    uint64_t steps = 0, done = 0;
    for (unsigned polls = 0; polls < MOST_POLLS; polls++) {
        uint64_t number = acquire(&in->number);
        if (number == STOP)
            return;
        if (number == done)
            continue;
        for (int64_t to_x = in->x, to_y = in->y; x != to_x || y != to_y; steps++) {
            x += (x < to_x) - (x > to_x);
            y += (y < to_y) - (y > to_y);
        }
        out->steps = steps;
        release(&out->number, number);
        done = number;
    }
}

static weft_buffer_info orders_at, reports_at;

#if defined(__CUDACC__) || defined(__HIP__)
static bool start(void)
{
    walk<<<1, 1>>>((order *)orders_at.gpu, (report *)reports_at.gpu);
    return cudaGetLastError() == cudaSuccess;
}

static bool finish(void)
{
    return cudaDeviceSynchronize() == cudaSuccess;
}
#else
static pthread_t walker;

static void *play(void *unused)
{
    walk(orders_at.gpu, reports_at.gpu);
    return unused;
}

static bool start(void)
{
    return pthread_create(&walker, NULL, play, NULL) == 0;
}

static bool finish(void)
{
    return pthread_join(walker, NULL) == 0;
}
#endif

static bool steer(weft_buffer *orders, const weft_buffer *reports)
{
    static const int64_t targets[][2] = {{30, 40}, {-20, 40}, {-20, -60}, {0, 0}};
    time_t deadline = time(NULL) + MOST_SECONDS;
    for (uint64_t number = 1; number <= sizeof targets / sizeof *targets; number++) {
        const int64_t *target = targets[number - 1];
        uint64_t answered = 0, steps;
        /* Two writes, since the bytes of one may arrive in any order. */
        if (weft_buffer_write(orders, offsetof(order, x), target, sizeof *targets) ||
            weft_buffer_write(orders, offsetof(order, number), &number, sizeof number))
            return false;
        while (answered != number)
            if (time(NULL) > deadline ||
                weft_buffer_read(reports, offsetof(report, number), &answered, sizeof answered))
                return false;
        if (weft_buffer_read(reports, offsetof(report, steps), &steps, sizeof steps))
            return false;
        printf("at (%d, %d) after %d steps\n", (int)target[0], (int)target[1], (int)steps);
    }
    return true;
}

int main(void)
{
    /* Each side polls its own memory, if GDRCopy allows. */
    weft_buffer_options on_gpu = {.gpu = GPU};
    weft_buffer_options on_host = {.gpu = GPU, .gdrcopy = WEFT_NEED_DECLINED};
    weft_buffer *orders = NULL, *reports = NULL;
    bool fine = false;
    if (weft_buffer_alloc(sizeof(order), &on_gpu, &orders) ||
        weft_buffer_alloc(sizeof(report), &on_host, &reports) ||
        weft_buffer_query(orders, &orders_at) || weft_buffer_query(reports, &reports_at)) {
        fprintf(stderr, "%s\n", weft_last_error());
    } else {
        printf("orders go through %s memory%s%s\n", weft_mapping_name(orders_at.mapping),
               *orders_at.no_gdrcopy ? ": " : "", orders_at.no_gdrcopy);
        if (start()) {
            const uint64_t stop = STOP;
            fine = steer(orders, reports);
            weft_buffer_write(orders, offsetof(order, number), &stop, sizeof stop);
            fine &= finish();
        }
        if (!fine)
            fputs("the kernel did not answer\n", stderr);
    }
    weft_buffer_free(orders);
    weft_buffer_free(reports);
    return !fine;
}
