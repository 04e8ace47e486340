/* Windows over the caller's memory. */
#include "support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)

static size_t pages(size_t count)
{
    return count * (size_t)sysconf(_SC_PAGESIZE);
}

static char *map(void *at, size_t bytes, int protection, int flags, int fd, size_t offset)
{
    void *base = mmap(at, bytes, protection, flags | (at ? MAP_FIXED : 0), fd, (off_t)offset);
    CHECK(base != MAP_FAILED);
    return base;
}

static int new_memfd(size_t bytes)
{
    int fd = memfd_create("test", MFD_CLOEXEC);
    CHECK(fd >= 0 && ftruncate(fd, (off_t)bytes) == 0);
    return fd;
}

static char *shareable(size_t bytes)
{
    void *base;
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_DEFAULT, WEFT_GPU_NONE, bytes, &base));
    return base;
}

static void give_back(weft_team *team, weft_window *window)
{
    uint64_t id = id_of(window);
    weft_window_free(window);
    CHECK_OK(weft_team_reclaim(team, id, 0));
}

/* The range keeps its address and contents, and every rank sees every byte of it. */
static void check_registers(weft_team *team, char *base, size_t bytes)
{
    int rank = weft_team_rank(team);
    for (size_t at = 0; at < bytes; at++)
        base[at] = (char)((at + (size_t)rank) % 113);
    weft_window_options options = {.uneven = 1};
    weft_window *window;
    CHECK_OK(weft_window_register(team, base, bytes, &options, &window));
    CHECK(weft_window_pointer(window, rank) == base);
    for (int owner = 0; owner < weft_team_size(team); owner++) {
        weft_window_peer peer = peer_of(window, owner);
        for (size_t at = 0; at < peer.bytes; at++)
            CHECK_EQ(((char *)peer.pointer)[at], (at + (size_t)owner) % 113);
        CHECK_EQ(*(uint64_t *)peer.pad, 0);
    }
    check_shared(team, window);
    give_back(team, window);
    CHECK_EQ(base[bytes / 2], (bytes / 2 + (size_t)rank) % 113);
}

EVERYWHERE(memory_from_the_library)
{
    size_t bytes = pages(3) + 5, odd = 2 * (size_t)me->rank + 1;
    char *base = shareable(bytes);
    CHECK(base[0] == 0 && memcmp(base, base + 1, bytes - 1) == 0);
    weft_team *team = join(me);
    check_registers(team, base, bytes);
    check_registers(team, base + odd, 17);
    check_registers(team, base + pages(1) - odd, 100 * odd);
    check_registers(team, base + pages(2) + odd, bytes - pages(2) - odd);
    CHECK_OK(weft_memory_free(base));
    weft_team_leave(team);
}

EVERYWHERE(a_memfd_mapping)
{
    int fd = new_memfd(pages(8));
    char *base = map(NULL, pages(2), READ_WRITE, MAP_SHARED, fd, pages(1 + (size_t)me->rank));
    weft_team *team = join(me);
    check_registers(team, base + 3, pages(2) - 3);
    weft_team_leave(team);
    munmap(base, pages(2));
    CHECK(close(fd) == 0);
}

RANKS(a_file_mapping, 2, 1)
{
    char path[] = "/tmp/weft test XXXXXX";
    int fd = mkstemp(path);
    CHECK(fd >= 0 && ftruncate(fd, (off_t)pages(2)) == 0);
    char *base = map(NULL, pages(2), READ_WRITE, MAP_SHARED, fd, 0);
    weft_team *team = join(me);
    weft_window *window;
    check_registers(team, base, pages(2));
    /* Its name or a writable descriptor will do. */
    close(fd);
    int reader = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(reader >= 0);
    check_registers(team, base, pages(2));
    fd = open(path, O_RDWR | O_CLOEXEC);
    CHECK(fd >= 0 && unlink(path) == 0);
    check_registers(team, base, pages(2));
    close(fd);
    setenv("WEFT_ROUTE", "direct", 1);
    CHECK_FAILS(weft_window_register(team, base, 64, NULL, &window), WEFT_UNSUPPORTED,
                "a shared mapping with no open descriptor");
    close(reader);
    weft_team_leave(team);
    munmap(base, pages(2));
}

/* More pieces than a mailbox holds at once, out of two files, in falling order. */
EVERYWHERE(mappings_end_to_end)
{
    size_t count = 24;
    int files[] = {new_memfd(pages(count)), new_memfd(pages(count))};
    char *base = map(NULL, pages(count), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < count; i++)
        map(base + pages(i), pages(1), READ_WRITE, MAP_SHARED, files[i / 3 % 2],
            pages(count - 1 - i));
    weft_team *team = join(me);
    check_registers(team, base + 11, pages(count) - 30);
    weft_team_leave(team);
    munmap(base, pages(count));
    close(files[0]);
    close(files[1]);
}

RANKS(any_memory_between_threads, 1, 3)
{
    static char globals[3][100];
    char stack[100], *heap = malloc(10000);
    CHECK(heap);
    weft_team *team = join(me);
    check_registers(team, heap + 1, 9999);
    check_registers(team, stack, sizeof stack);
    check_registers(team, globals[me->rank], sizeof *globals);
    weft_team_leave(team);
    free(heap);
}

RANKS(threads_may_give_the_same_memory, 1, 3)
{
    weft_team *team = join(me);
    weft_window *window;
    weft_location location = {0};
    CHECK_OK(weft_window_register(team, scratch(), 64, NULL, &window));
    CHECK_OK(weft_team_locate(team, scratch(), &location));
    CHECK_EQ(location.rank, me->rank);
    weft_team_leave(team);
}

/* Only the last rank passes `bad`. */
static void check_refused(weft_team *team, void *bad, size_t bytes, weft_status status,
                          const char *reason)
{
    int last = weft_team_size(team) - 1;
    char *good = shareable(bytes);
    weft_window *window;
    CHECK_FAILS(
        weft_window_register(team, weft_team_rank(team) == last ? bad : good, bytes, NULL, &window),
        status, reason);
    CHECK(strstr(weft_last_error(), last == 3 ? " rank 3: " : " rank 1: "));
    CHECK(!window);
    CHECK_OK(weft_memory_free(good));
}

/* Only the last rank passes `odd`. Threads of one process stay direct. */
static void check_by_proxy(weft_team *team, void *odd, size_t bytes, const char *reason)
{
    int me = weft_team_rank(team);
    char *good = shareable(bytes);
    weft_window *window;
    weft_paths paths = {0};
    CHECK_OK(weft_window_register(team, me == 3 ? odd : good, bytes, NULL, &window));
    CHECK_OK(weft_window_paths(window, &paths));
    CHECK(strstr(paths.no_direct, reason) && names_rank(paths.no_direct, 3));
    for (int rank = 0; rank < 4; rank++)
        CHECK_EQ(peer_of(window, rank).route,
                 rank / 2 == me / 2 ? WEFT_ROUTE_DIRECT : WEFT_ROUTE_PROXY);
    give_back(team, window);
    CHECK_OK(weft_memory_free(good));
}

static void check_unshared(weft_team *team, void *odd, size_t bytes, const char *reason)
{
    if (getenv("WEFT_ROUTE"))
        check_refused(team, odd, bytes, WEFT_UNSUPPORTED, reason);
    else
        check_by_proxy(team, odd, bytes, reason);
}

static void register_private(const test_rank *me)
{
    const char *reason = "other processes cannot map private host memory; use weft_memory_alloc";
    int fd = new_memfd(pages(2));
    char *heap = malloc(64), *mixed = map(NULL, pages(2), READ_WRITE, MAP_SHARED, fd, 0);
    char *nameless = map(NULL, 64, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    map(mixed + pages(1), pages(1), READ_WRITE, MAP_PRIVATE, fd, pages(1));
    weft_team *team = join(me), *local;
    check_unshared(team, heap, 64, reason);
    check_unshared(team, mixed, pages(1) + 1, reason);
    check_unshared(team, nameless, 64, "no open descriptor");
    check_registers(team, mixed, pages(1));
    CHECK_OK(weft_team_split(team, me->process, 0, &local));
    check_registers(local, heap, 64);
    weft_team_leave(local);
    weft_team_leave(team);
    munmap(nameless, 64);
    munmap(mixed, pages(2));
    free(heap);
    close(fd);
}

static void private_memory_between_processes_goes_by_proxy(void)
{
    test_need_network();
    run_ranks(2, 2, register_private);
}

static void private_memory_is_refused_if_all_must_be_direct(void)
{
    setenv("WEFT_ROUTE", "direct", 1);
    run_ranks(2, 2, register_private);
}

static void refuse_unwritable(const test_rank *me)
{
    int fd = new_memfd(pages(3));
    char *base = map(NULL, pages(3), READ_WRITE, MAP_SHARED, fd, 0);
    CHECK(mprotect(base + pages(1), pages(1), PROT_READ) == 0);
    CHECK(mprotect(base + pages(2), pages(1), PROT_NONE) == 0);
    weft_team *team = join(me);
    check_refused(team, base + pages(1) - 10, 11, WEFT_INVALID, "byte 10 of the range");
    check_refused(team, base + pages(2), 8, WEFT_INVALID, "neither writable host memory");
    /* Below and above every mapping. */
    check_refused(team, (void *)8, 8, WEFT_INVALID, "byte 0 of the range at 0x8");
    check_refused(team, (void *)(UINTPTR_MAX - 100), 8, WEFT_INVALID, "byte 0 of the range");
    check_refused(team, (void *)(UINTPTR_MAX - 3), 8, WEFT_INVALID, "overflow");
    check_refused(team, NULL, 8, WEFT_INVALID, "the memory is null");
    weft_team_leave(team);
    munmap(base, pages(3));
    close(fd);
}

static void unmapped_and_read_only_memory_is_refused(void)
{
    run_ranks(2, 1, refuse_unwritable);
    run_ranks(1, 2, refuse_unwritable);
}

EVERYWHERE(the_same_memory_in_two_teams)
{
    char *base = shareable(256);
    weft_team *team = join(me), *reversed;
    weft_window *first, *second;
    CHECK_OK(weft_team_split(team, 0, -me->rank, &reversed));
    CHECK_OK(weft_window_register(team, base, 256, NULL, &first));
    CHECK_OK(weft_window_register(reversed, base + 64, 128, NULL, &second));
    ((char *)weft_window_pointer(first, 3 - me->rank))[100] = (char)(me->rank + 1);
    CHECK_OK(weft_team_meet(team));
    CHECK_EQ(((char *)weft_window_pointer(second, me->rank))[36], me->rank + 1);
    give_back(team, first);
    weft_team_leave(team);
    CHECK_FAILS(weft_memory_free(base), WEFT_INVALID, "a window still holds");
    check_shared(reversed, second);
    give_back(reversed, second);
    CHECK_OK(weft_memory_free(base));
    weft_team_leave(reversed);
}

/* The window begins in a neighbour's memory. Addresses fall, so a neighbour is soon found. */
RANKS(memory_at_the_end_of_a_window_is_held_too, 1, 1)
{
    char *blocks[64], *upper = NULL;
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = shareable(pages(1));
        for (size_t j = 0; j < i; j++)
            upper = blocks[j] == blocks[i] + pages(1)   ? blocks[j]
                    : blocks[i] == blocks[j] + pages(1) ? blocks[i]
                                                        : upper;
    }
    if (!upper)
        test_skip("no two allocations are neighbours");
    weft_team *team = join(me);
    weft_window *window;
    CHECK_OK(weft_window_register(team, upper - 8, 9, NULL, &window));
    CHECK_FAILS(weft_memory_free(upper), WEFT_INVALID, "a window still holds");
    weft_team_leave(team);
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK_OK(weft_memory_free(blocks[i]));
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(memory_from_the_library),
        CASE(a_memfd_mapping),
        CASE(a_file_mapping),
        CASE(mappings_end_to_end),
        CASE(any_memory_between_threads),
        CASE(threads_may_give_the_same_memory),
        CASE(private_memory_between_processes_goes_by_proxy),
        CASE(private_memory_is_refused_if_all_must_be_direct),
        CASE(unmapped_and_read_only_memory_is_refused),
        CASE(the_same_memory_in_two_teams),
        CASE(memory_at_the_end_of_a_window_is_held_too),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
