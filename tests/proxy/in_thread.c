/* A thread plays the kernel: for the CPU, and built again for the fake driver. */
#include "work.h"

#include <pthread.h>

static _Thread_local pthread_t kernel;
static _Thread_local work argument;
static _Thread_local uint64_t word;

static void nap(void)
{
    test_sleep(1e-4);
}

static void *play(void *w)
{
    do_work(*(const work *)w, nap);
    return NULL;
}

void machine_launch(work w)
{
    argument = w;
    CHECK(pthread_create(&kernel, NULL, play, &argument) == 0);
}

void machine_finish(void)
{
    pthread_join(kernel, NULL);
}

uint64_t *machine_word(void)
{
    return &word;
}
