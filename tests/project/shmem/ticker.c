/* A library that starts a thread as it is loaded, as some BLAS libraries do. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

atomic_long ticks;
long stop_ticking(void);

static pthread_t thread;
static atomic_bool stop;
static long expected;

static void *tick(void *unused)
{
    for (; !stop; expected++)
        ticks++;
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    if (pthread_create(&thread, NULL, tick, NULL) != 0)
        abort();
}

long stop_ticking(void)
{
    stop = true;
    pthread_join(thread, NULL);
    return expected;
}
