/* No store is lost as the variables become symmetric. stores ['closed ended thread timer'] */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

void visit(const long *word) __attribute__((weak));

#ifdef TICKER
/* Naming a library's variable brings it among the program's. */
extern atomic_long ticks;
long stop_ticking(void);
#endif

static long word = 3;
static atomic_long *expected; /* not among the variables */
static atomic_bool stop;
/* Copying takes longer than a time slice, so that even on one core a store comes in between. */
static struct {
    atomic_long counted;
    char ballast[32 << 20];
} slow;

static void count(int signal)
{
    (void)signal;
    slow.counted++;
    ++*expected;
}

static void *keep_counting(void *unused)
{
    while (!stop)
        count(0);
    return unused;
}

static void *end(void *task)
{
    *(long *)task = syscall(SYS_gettid);
    return NULL;
}

/* A thread is still there for a moment after it is joined. */
static void outlive_a_thread(void)
{
    long task = 0;
    pthread_t thread;
    if (pthread_create(&thread, NULL, end, &task) != 0 || pthread_join(thread, NULL) != 0)
        _exit(2);
    while (syscall(SYS_tgkill, getpid(), task, 0) == 0)
        usleep(1000);
    usleep(10000);
}

static void tick(long microseconds)
{
    const struct timeval period = {0, microseconds};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";
    const bool has_thread = strstr(what, "thread");
    expected = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    word++;
    memset(slow.ballast, 1, sizeof slow.ballast);
    for (int fd = 3; strstr(what, "closed") && fd < 1000; fd++)
        close(fd);
    if (strstr(what, "ended"))
        outlive_a_thread();
    pthread_t thread;
    if (expected == MAP_FAILED ||
        (has_thread && pthread_create(&thread, NULL, keep_counting, NULL)))
        return 2;
    if (strstr(what, "timer"))
        tick(1000);

    void (*call)(const long *) = visit;
    void *library = call ? NULL : dlopen("./libvisit.so", RTLD_NOW);
    if (library)
        *(void **)&call = dlsym(library, "visit");
    if (!call)
        return 2;
    call(&word);

    tick(0);
    stop = true;
    if (has_thread)
        pthread_join(thread, NULL);
    long lost = *expected - slow.counted;
#ifdef TICKER
    lost += stop_ticking();
    lost -= ticks;
#endif
    if (lost)
        fprintf(stderr, "%ld stores were lost\n", lost);
    return lost != 0;
}
