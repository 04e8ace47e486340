/* Making and finding the machine's file, a process's seat in it, and its lock. */
#include "inside.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Sparse. No offset is used twice, so a stale mapping never shows another allocation. */
#define FILE_BYTES ((off_t)1 << 46)
#define MOST_DESCRIPTORS ((off_t)1 << 24)

fk_shared *fk;
fk_process fk_me;
fake_place fk_place;
int fk_file = -1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* For this process's locks alone. Children would inherit them through mappings of `fk_file`. */
static int own = -1;

void fk_die(const char *format, ...)
{
    char text[320];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "fake driver: %s\n", text);
    abort();
}

void *fk_new(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        fk_die("out of memory");
    return memory;
}

int fk_reopen(void)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fk_file);
    return open(path, O_RDWR | O_CLOEXEC);
}

void fk_claim(int fd, short type, int byte)
{
    struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
    while (fcntl(fd, F_OFD_SETLKW, &range) != 0)
        if (errno != EINTR)
            fk_die("cannot lock the machine's file: %s", strerror(errno));
}

bool fk_is_claimed(int byte)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(fk_file, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

static void attach(int file)
{
    fk_file = file;
    fk = mmap(NULL, sizeof *fk, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    own = fk_reopen();
    if (fk == MAP_FAILED || own < 0)
        fk_die("cannot open the machine's file: %s", strerror(errno));
}

static void make(fake_machine machine)
{
    int file = memfd_create("fake-gpus", MFD_CLOEXEC);
    struct stat facts;
    if (file < 0 || ftruncate(file, FILE_BYTES) != 0 || fstat(file, &facts) != 0)
        fk_die("cannot make the machine's file: %s", strerror(errno));
    attach(file);
    machine.gpus = machine.gpus ? machine.gpus : FAKE_HOST_GPUS;
    machine.gpu_bytes = machine.gpu_bytes ? machine.gpu_bytes : (size_t)4 << 30;
    machine.multicast_unit = machine.multicast_unit ? machine.multicast_unit : FAKE_GRANULARITY;
    if (machine.gpus < 0 || machine.gpus > FAKE_HOST_GPUS ||
        machine.multicast_unit % FAKE_GRANULARITY)
        fk_die("a host has 1 to %d GPUs, and multicast_unit is a multiple of %zu", FAKE_HOST_GPUS,
               FAKE_GRANULARITY);
    fk->machine = machine;
    fk->identity = facts.st_ino;
    fk->file_end = fk_round_up(sizeof *fk, FAKE_GRANULARITY);
}

/* Processes that nobody introduced meet at this library's own file. Each holds a lock there, whose
 * place spells its settings and its descriptor of the machine, and whose owner anyone can ask. */
static void find_or_make(const fake_machine *machine)
{
    Dl_info self;
    int library = dladdr(&fk_file, &self) ? open(self.dli_fname, O_RDONLY | O_CLOEXEC) : -1;
    if (library < 0 || flock(library, LOCK_EX) != 0)
        fk_die("cannot lock the fake's library: %s", strerror(errno));
    uint32_t key = 0;
    for (size_t i = 0; i < sizeof *machine; i++)
        key = key * 1000003 + ((const unsigned char *)machine)[i];
    off_t first = (off_t)key * MOST_DESCRIPTORS;
    /* Again if the owner was just ending. */
    for (int tries = 0; !fk && tries < 100; tries++) {
        struct flock range = {.l_type = F_WRLCK, .l_start = first, .l_len = MOST_DESCRIPTORS};
        if (fcntl(library, F_GETLK, &range) != 0 || range.l_type == F_UNLCK)
            break;
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", range.l_pid, (int)(range.l_start - first));
        int file = open(path, O_RDWR | O_CLOEXEC);
        if (file >= 0)
            attach(file);
        else
            usleep(1000);
    }
    if (!fk)
        make(*machine);
    fcntl(library, F_SETLK,
          &(struct flock){.l_type = F_RDLCK, .l_start = first + fk_file, .l_len = 1});
    flock(library, LOCK_UN);
}

static void join(void)
{
    const fk_environment *environment = fk_read_environment();
    if (environment->file[0])
        attach(open(environment->file, O_RDWR | O_CLOEXEC));
    else
        find_or_make(&environment->machine);
}

static void sit(void)
{
    fk_sweep();
    for (fk_me.seat = 0; fk->seats[fk_me.seat].serial;)
        if (++fk_me.seat == FK_PROCESSES)
            fk_die("more than %d processes use the machine", FK_PROCESSES);
    fk_claim(own, F_WRLCK, FK_SEAT_BYTE(fk_me.seat));
    fk_me.serial = ++fk->serials;
    fk->seats[fk_me.seat] = (fk_seat){.serial = fk_me.serial};
}

bool fk_lock(void)
{
    pthread_mutex_lock(&lock);
    if (!fk)
        join();
    fk_claim(own, F_WRLCK, 0);
    if (!fk_me.serial)
        sit();
    return true;
}

void fk_unlock(const bool *locked)
{
    (void)locked;
    fk_claim(own, F_UNLCK, 0);
    pthread_mutex_unlock(&lock);
}

void fk_wait(pthread_cond_t *condition)
{
    fk_claim(own, F_UNLCK, 0);
    pthread_cond_wait(condition, &lock);
    fk_claim(own, F_WRLCK, 0);
}

void fk_nap(void)
{
    fk_unlock(NULL);
    usleep(500);
    fk_lock();
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
    /* What the parent had is not the child's leak. */
    static volatile fk_process parents;
    if (fk_me.started)
        parents = fk_me;
    fk_me = (fk_process){.forked = fk_me.forked || parents.started};
    fk_forget_contexts();
    fk_reset_counts();
    if (own >= 0) {
        close(own);
        own = fk_reopen();
    }
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void load(void)
{
    fk_place = fk_read_environment()->place;
    pthread_atfork(before_fork, in_parent, in_child);
}

void fake_start(const fake_machine *machine)
{
    pthread_mutex_lock(&lock);
    if (fk_me.streams || fk_me.areas || fk_me.handles)
        fk_die("fake_start: this process still uses the last machine");
    if (fk) {
        munmap(fk, sizeof *fk);
        close(own);
        close(fk_file);
    }
    fk_me = (fk_process){0};
    fk_forget_contexts();
    make(machine ? *machine : (fake_machine){0});
    char words[64];
    snprintf(words, sizeof words, "file=/proc/%d/fd/%d", (int)getpid(), fk_file);
    setenv("FAKE_MACHINE", words, 1);
    pthread_mutex_unlock(&lock);
}

void fake_settle(fake_place place)
{
    pthread_mutex_lock(&lock);
    if (place.host < 0 || place.host >= FAKE_HOSTS)
        fk_die("fake_settle: there is no host %d", place.host);
    if (fk_me.started && memcmp(&place, &fk_place, sizeof place) != 0)
        fk_die("fake_settle: the process has called cuInit");
    fk_place = place;
    pthread_mutex_unlock(&lock);
}

const fake_machine *fk_machine(fake_place *place, fake_census **census)
{
    *place = fk_place;
    *census = &FK_CENSUS;
    return &fk->machine;
}

static void record(const char *format, va_list args)
{
    vsnprintf(fk->violation, sizeof fk->violation, format, args);
    fk->violations++;
    if (!fk->machine.lenient)
        fk_die("VIOLATION: %s", fk->violation);
}

int fk_violate(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    record(format, args);
    va_end(args);
    return CU_INVALID_VALUE;
}

void fake_violate(const char *format, ...)
{
    FK_LOCK();
    va_list args;
    va_start(args, format);
    record(format, args);
    va_end(args);
}

int fake_violations(const char **latest)
{
    FK_LOCK();
    if (latest)
        *latest = fk->violation;
    return fk->violations;
}

int fake_blocked(void)
{
    FK_LOCK();
    return fk->blocked;
}
