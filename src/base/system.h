/* Time, sleep, randomness and small helpers over the operating system. */
#ifndef WF_BASE_SYSTEM_H
#define WF_BASE_SYSTEM_H

#include "base/error.h"

#include <weft/kernel/sizes.h>

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#define WF_MICROSECOND 1000ULL
#define WF_MILLISECOND 1000000ULL
#define WF_SECOND 1000000000ULL

/* Monotonic nanoseconds, the same in every process of a host. */
uint64_t wf_clock(void);
/* The nanoseconds that this thread has run for. */
uint64_t wf_thread_clock(void);
void wf_nap(uint64_t nanoseconds);
/* The time that a wait has taken, less any for which its process was stopped. Starts as zero. */
typedef struct wf_stopwatch {
    uint64_t read_at, waited;
} wf_stopwatch;

/* To be called far more often than once a second. */
uint64_t wf_lap(wf_stopwatch *watch);
/* Gives the core away, for longer the longer the caller has already waited. */
void wf_back_off(uint64_t waited);
/* For poll(): the time left, rounded up, and at most `most`. */
int wf_milliseconds_until(uint64_t deadline, int most);

/* Sleeps while `*word` is `seen`, at most for the time given. Works between processes. */
void wf_futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t nanoseconds);
/* Changes `*word`, and wakes all who sleep on it. */
void wf_futex_ring(_Atomic uint32_t *word);
/* Only wakes them. */
void wf_futex_wake(_Atomic uint32_t *word);

/* A thread of the library's, which takes none of the program's signals. */
weft_status wf_start_thread(pthread_t *thread, const char *name, void *(*run)(void *),
                            void *argument);

weft_status wf_random(void *bytes, size_t count);
/* Takes the same time wherever the two differ. */
bool wf_same_secret(const void *a, const void *b, size_t count);

/* Closes a descriptor unless it is -1, and makes it -1. */
void wf_close(int *fd);
/* An anonymous file of this size. */
weft_status wf_memfd(const char *name, size_t bytes, int *fd);
weft_status wf_map_shared(int fd, size_t bytes, void **base);
size_t wf_page_size(void);

#endif
