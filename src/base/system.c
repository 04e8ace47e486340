#include "base/system.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <weft/kernel/layout.h>

static struct timespec as_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / WF_SECOND), (long)(nanoseconds % WF_SECOND)};
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * WF_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t wf_clock(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t wf_thread_clock(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

void wf_nap(uint64_t nanoseconds)
{
    struct timespec time = as_timespec(nanoseconds);
    nanosleep(&time, NULL);
}

uint64_t wf_lap(wf_stopwatch *watch)
{
    uint64_t now = wf_clock(), gap = watch->read_at ? now - watch->read_at : 0;
    watch->read_at = now;
    return watch->waited += gap < WF_LONGEST_TURN ? gap : WF_LONGEST_TURN;
}

void wf_back_off(uint64_t waited)
{
    /* A nap adds at most about 3% to the wait so far. */
    if (waited < 2 * WF_MILLISECOND)
        sched_yield();
    else
        wf_nap(waited < 64 * WF_MILLISECOND ? waited / 64 : WF_MILLISECOND);
}

int wf_milliseconds_until(uint64_t deadline, int most)
{
    uint64_t now = wf_clock();
    uint64_t left = deadline > now ? (deadline - now + WF_MILLISECOND - 1) / WF_MILLISECOND : 0;
    return left < (uint64_t)most ? (int)left : most;
}

void wf_futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t nanoseconds)
{
    struct timespec time = as_timespec(nanoseconds);
    syscall(SYS_futex, word, FUTEX_WAIT, seen, &time, NULL, 0);
}

void wf_futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void wf_futex_ring(_Atomic uint32_t *word)
{
    atomic_fetch_add(word, 1);
    wf_futex_wake(word);
}

weft_status wf_start_thread(pthread_t *thread, const char *name, void *(*run)(void *),
                            void *argument)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (error)
        return wf_fail_with("pthread_create", error);
    pthread_setname_np(*thread, name);
    return WEFT_OK;
}

weft_status wf_random(void *bytes, size_t count)
{
    /* Up to 256 bytes come whole or not at all. */
    while (getrandom(bytes, count, 0) < 0)
        if (errno != EINTR)
            return wf_fail_errno("getrandom");
    return WEFT_OK;
}

bool wf_same_secret(const void *a, const void *b, size_t count)
{
    const volatile unsigned char *x = a, *y = b;
    unsigned difference = 0;
    for (size_t i = 0; i < count; i++)
        difference |= x[i] ^ y[i];
    return difference == 0;
}

void wf_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

weft_status wf_memfd(const char *name, size_t bytes, int *fd)
{
    /* Growing a file past this limit would raise SIGXFSZ, which ends the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return wf_fail(WEFT_NO_MEMORY, "%zu bytes of shared memory exceed `ulimit -f`", bytes);
    *fd = memfd_create(name, MFD_CLOEXEC);
    if (*fd < 0)
        return wf_fail_errno("memfd_create");
    if (ftruncate(*fd, (off_t)bytes) == 0)
        return WEFT_OK;
    weft_status status = wf_fail_errno("ftruncate");
    wf_close(fd);
    return status;
}

weft_status wf_map_shared(int fd, size_t bytes, void **base)
{
    void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return wf_fail_errno("mmap");
    *base = mapped;
    return WEFT_OK;
}

size_t wf_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}
