/* A job on threads of this process: as CPU threads, or as those of a fake GPU. */
#include "bed.h"

#include <pthread.h>

#define MOST_THREADS 8

typedef struct hand {
    pthread_t thread;
    job work;
    uint32_t number, count;
    weft_status status;
} hand;

static void *run(void *argument)
{
    static _Thread_local uint64_t cache[CACHE_WORDS];
    hand *self = argument;
    self->status = do_job(self->work, weft_thread(), self->number, self->count, cache);
    return NULL;
}

weft_status run_on_cpu(job work, uint32_t threads)
{
    hand hands[MOST_THREADS];
    weft_status highest = WEFT_OK;
    /* A block has one thread. */
    threads = work.what == FLOOD_FROM_A_CACHE ? 1 : threads;
    CHECK(threads <= MOST_THREADS);
    for (uint32_t i = 0; i < threads; i++) {
        hands[i] = (hand){.work = work, .number = i, .count = threads};
        CHECK(pthread_create(&hands[i].thread, NULL, run, &hands[i]) == 0);
    }
    for (uint32_t i = 0; i < threads; i++) {
        pthread_join(hands[i].thread, NULL);
        highest = hands[i].status > highest ? hands[i].status : highest;
    }
    return highest;
}
