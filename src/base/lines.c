/* From addresses of code to source lines, through addr2line. */
#include "base/finding.h"

#include "base/socket.h"

#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FRAMES 32
#define PATIENCE (5 * WF_SECOND)
#define ANSWER_BYTES 65536
#define KNOWN 64

/* An instruction, as addr2line wants it. */
typedef struct code {
    uintptr_t address, offset;
    const char *module; /* "" is the program; null, none */
} code;

static int find_module(struct dl_phdr_info *module, size_t bytes, void *argument)
{
    (void)bytes;
    code *wanted = argument;
    uintptr_t offset = wanted->address - module->dlpi_addr;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz) {
            *wanted = (code){wanted->address, offset, module->dlpi_name};
            return 1;
        }
    }
    return 0;
}

/* The call is just before the place that it returns to, which may be on another line. */
static code call_before(const void *address)
{
    code call = {.address = (uintptr_t)address - 1};
    dl_iterate_phdr(find_module, &call);
    return call;
}

static bool path_of(const char *module, char path[PATH_MAX])
{
    return module && realpath(*module ? module : "/proc/self/exe", path);
}

static void name_offset(const char *path, uintptr_t offset, char place[WF_PLACE_BYTES])
{
    if (snprintf(place, WF_PLACE_BYTES, "%s+0x%" PRIxPTR, path, offset) >= WF_PLACE_BYTES)
        snprintf(place, WF_PLACE_BYTES, "%.170s+0x%" PRIxPTR, strrchr(path, '/') + 1, offset);
}

void wf_name_code(const void *address, char place[WF_PLACE_BYTES])
{
    char path[PATH_MAX];
    code call = call_before(address);
    if (path_of(call.module, path))
        name_offset(path, call.offset, place);
    else
        snprintf(place, WF_PLACE_BYTES, "0x%" PRIxPTR, call.address);
}

/* With no environment, addr2line inherits no preload, and asks no debuginfod server. */
static bool spawn(char *const *argv, int output, pid_t *pid)
{
    char *const environment[] = {NULL};
    posix_spawn_file_actions_t files;
    if (posix_spawn_file_actions_init(&files) != 0)
        return false;
    bool started =
        !posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) &&
        !posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0) &&
        !posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDERR_FILENO) &&
        !posix_spawnp(pid, argv[0], &files, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&files);
    return started;
}

/* True if the writer has finished. */
static bool read_answer(int fd, char *answer)
{
    uint64_t deadline = wf_clock() + PATIENCE;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    for (size_t length = 0; length < ANSWER_BYTES - 1 && wf_clock() < deadline;) {
        wf_socket_poll(fd, wf_milliseconds_until(deadline, 1000));
        ssize_t got = read(fd, answer + length, ANSWER_BYTES - 1 - length);
        if (got == 0)
            return true;
        length += got > 0 ? (size_t)got : 0;
    }
    return false;
}

/* For each offset, a line with the offset, and then two for each function that is inlined there,
 * the innermost first: its name, and "file:line". The caller frees the answer, which may be null.
 */
static char *ask(const char *path, const uintptr_t *offsets, int count)
{
    char texts[FRAMES][20];
    char *argv[FRAMES + 5] = {"addr2line", "-afisC", "-e", (char *)path};
    for (int i = 0; i < count; i++) {
        snprintf(texts[i], sizeof texts[i], "%" PRIxPTR, offsets[i]);
        argv[4 + i] = texts[i];
    }
    int ends[2];
    char *answer = calloc(1, ANSWER_BYTES);
    if (!answer || pipe2(ends, O_CLOEXEC) != 0)
        return answer;
    pid_t pid;
    bool started = spawn(argv, ends[1], &pid);
    close(ends[1]);
    if (started && !read_answer(ends[0], answer))
        kill(pid, SIGKILL);
    close(ends[0]);
    while (started && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return answer;
}

static bool begins(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Names the first call that is not in a function of Weft's headers. `in_library`: the offsets begin
 * in a static libweft, whose public function has to be passed first. */
static void look_up(const char *path, const uintptr_t *offsets, int count, bool in_library,
                    char place[WF_PLACE_BYTES])
{
    char *answer = ask(path, offsets, count), *rest = answer, *function, *line;
    uintptr_t offset = 0;
    while ((function = strsep(&rest, "\n")) && rest) {
        if (begins(function, "0x")) {
            offset = strtoull(function, NULL, 16);
            continue;
        }
        line = strsep(&rest, "\n");
        in_library &= !begins(function, "weft_");
        if (in_library || begins(function, "weft_") || begins(function, "wf_"))
            continue;
        const char *colon = strrchr(line, ':');
        unsigned long number = colon ? strtoul(colon + 1, NULL, 10) : 0;
        if (number)
            snprintf(place, WF_PLACE_BYTES, "%.*s:%lu", (int)(colon - line), line, number);
        else
            name_offset(path, offset, place);
        break;
    }
    free(answer);
}

void wf_look_up_code(char place[WF_PLACE_BYTES])
{
    /* Entries are only added, so that neither a reader nor a fork needs a lock. */
    static struct {
        _Atomic bool ready;
        char name[WF_PLACE_BYTES], line[WF_PLACE_BYTES];
    } known[KNOWN];
    static _Atomic unsigned used;

    char path[WF_PLACE_BYTES], *end;
    const char *plus = strrchr(place, '+');
    if (*place != '/' || !plus || !begins(plus, "+0x"))
        return;
    uintptr_t offset = strtoull(plus + 1, &end, 16);
    if (*end)
        return;
    for (int i = 0; i < KNOWN; i++)
        if (known[i].ready && strcmp(known[i].name, place) == 0) {
            memcpy(place, known[i].line, WF_PLACE_BYTES);
            return;
        }
    unsigned entry = used < KNOWN ? used++ : KNOWN;
    if (entry < KNOWN)
        snprintf(known[entry].name, WF_PLACE_BYTES, "%s", place);
    snprintf(path, sizeof path, "%.*s", (int)(plus - place), place);
    look_up(path, &offset, 1, false, place);
    if (entry < KNOWN) {
        snprintf(known[entry].line, WF_PLACE_BYTES, "%s", place);
        known[entry].ready = true;
    }
}

void wf_name_caller(char place[WF_PLACE_BYTES])
{
    void *frames[FRAMES];
    int count = backtrace(frames, FRAMES), at = 0;
    *place = 0;
    /* A sanitizer adds frames of its own. */
    while (at < count && frames[at] != __builtin_return_address(0))
        at++;
    const char *own = call_before(__builtin_return_address(0)).module;
    bool is_shared = own && strstr(own, "libweft.so");
    while (is_shared && at < count && call_before(frames[at]).module == own)
        at++;
    if (at == count)
        return;
    if (is_shared)
        wf_name_code(frames[at], place);

    char path[PATH_MAX];
    const char *module = call_before(frames[at]).module;
    uintptr_t offsets[FRAMES];
    int calls = 0;
    for (code call; at < count && (call = call_before(frames[at])).module == module; at++)
        offsets[calls++] = call.offset;
    if (path_of(module, path))
        look_up(path, offsets, calls, !is_shared, place);
}
