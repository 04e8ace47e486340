/* A team gives its GPU memory back, and takes it again at the same addresses. */
#include "bed.h"

#include <pthread.h>

#define BYTES (3 * UNIT + 8)

static char *last_word(const weft_window *window, int rank)
{
    weft_window_peer peer = peer_of(window, rank);
    return (char *)peer.pointer + peer.bytes - 16;
}

static void sleep_and_wake(const seat *s)
{
    weft_channels *channels;
    weft_channel ch;
    weft_view view;
    uint64_t seen;
    CHECK_OK(weft_team_resume(s->team));
    int64_t before = machine_census(s).gpu_bytes;
    CHECK_OK(weft_channels_create(s->team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    weft_window *windows[] = {window_with(s, BYTES, WEFT_NEED_REQUIRED, 0),
                              window_with(s, 64, 0, 0)};
    CHECK_OK(weft_window_view(windows[0], WEFT_SIDE_GPU, &view));
    void *multicast = info_of(windows[0]).multicast;
    char *theirs = last_word(windows[0], (s->rank + 1) % s->size);
    int64_t awake = machine_census(s).gpu_bytes;

    for (uint64_t round = 1; round <= 3; round++) {
        weft_contents contents = round % 2 ? WEFT_KEEP : WEFT_DISCARD;
        for (size_t i = 0; i < COUNT(windows); i++) {
            poke(last_word(windows[i], s->rank), round + i);
            poke((char *)peer_of(windows[i], s->rank).pad + 64, round + 100);
        }
        CHECK_OK(weft_host_notify(weft_now(), ch, s->rank, weft_signal_add(3, 5), 0));
        CHECK_OK(weft_team_suspend(s->team, contents));
        CHECK_OK(weft_team_suspend(s->team, WEFT_DISCARD));
        fake_census asleep = machine_census(s);
        /* The tables stay, and are small. */
        CHECK(asleep.gpu_bytes - before < s->size * (int64_t)UNIT / 4);
        CHECK(!asleep.handles && !asleep.mappings && !asleep.multicasts && !asleep.bindings);
        CHECK_FAILS(weft_host_quiet(weft_now(), ch, 0), WEFT_INVALID, "the team is suspended");
        CHECK_FAILS(weft_channels_read_signal(channels, 0, 3, &seen), WEFT_INVALID, "suspended");

        CHECK_OK(weft_team_resume(s->team));
        CHECK_EQ(machine_census(s).gpu_bytes, awake);
        CHECK(info_of(windows[0]).multicast == multicast);
        CHECK_EQ(peek(theirs), contents == WEFT_KEEP ? round : 0);
        for (size_t i = 0; i < COUNT(windows); i++) {
            CHECK_EQ(peek(last_word(windows[i], s->rank)), contents == WEFT_KEEP ? round + i : 0);
            CHECK_EQ(peek((char *)peer_of(windows[i], s->rank).pad + 64), round + 100);
            prove(s, channels, windows[i]);
        }
        CHECK_OK(weft_host_wait(weft_now(), ch, s->rank, 3, WEFT_MORE, 5, &seen, WEFT_TRY));
        CHECK_EQ(seen, 5 * round);
    }
    /* Leaving while suspended frees the addresses and the copies. */
    CHECK_OK(weft_team_suspend(s->team, WEFT_KEEP));
}

static void memory_goes_and_comes_back(void)
{
    run_each_way((fake_machine){0}, sleep_and_wake);
}

/* As an allocator does that suspends its own memory. */
static void remap(const seat *s, user_memory *memory, size_t piece)
{
    cu_allocation properties = {.type = CU_ALLOCATION_PINNED,
                                .handle_types = CU_HANDLE_FD | CU_HANDLE_FABRIC,
                                .location = {CU_ON_DEVICE, s->gpu}};
    CHECK_CU(cuMemUnmap(memory->base, memory->bytes));
    CHECK_CU(cuMemRelease(memory->handle));
    CHECK(machine_census(s).gpu_bytes < (int64_t)UNIT);
    for (size_t at = 0; at < memory->bytes; at += piece) {
        if (at)
            CHECK_CU(cuMemRelease(memory->handle));
        CHECK_CU(cuMemCreate(&memory->handle, piece, &properties, 0));
        CHECK_CU(cuMemMap(memory->base + at, piece, 0, memory->handle, 0));
    }
    CHECK_CU(cuMemSetAccess(memory->base, memory->bytes,
                            &(cu_access){properties.location, CU_READ_WRITE}, 1));
}

static void lend(const seat *s)
{
    weft_window_options options = wanting(WEFT_NEED_REQUIRED, 0);
    weft_window *window;
    user_memory memory = user_map(s->gpu, 2 * UNIT, CU_HANDLE_FD | CU_HANDLE_FABRIC);
    CHECK_OK(
        weft_window_register(s->team, (void *)(memory.base + UNIT + 64), 128, &options, &window));
    poke(last_word(window, s->rank), 7);
    CHECK_OK(weft_team_suspend(s->team, WEFT_DISCARD));
    CHECK_EQ(peek(last_word(window, s->rank)), 7);
    /* Other processes could not map these pieces at their old addresses. */
    remap(s, &memory, UNIT);
    weft_team_peer last = {0};
    CHECK_OK(weft_team_query_peer(s->team, s->size - 1, &last));
    if (last.process)
        CHECK_FAILS(weft_team_resume(s->team), WEFT_INVALID, "is mapped otherwise");
    remap(s, &memory, 2 * UNIT);
    CHECK_OK(weft_team_resume(s->team));
    prove_alone(s, window);
    drop(s, window);
    user_unmap(memory);
}

static void the_caller_can_replace_its_own_memory_meanwhile(void)
{
    run_each_way((fake_machine){0}, lend);
}

static void lend_others(const seat *s)
{
    weft_window *plain, *pinned;
    uint64_t base;
    CHECK_CU(cuMemAlloc(&base, 64));
    CHECK_OK(weft_window_register(s->team, (void *)base, 64, NULL, &plain));
    CHECK_OK(weft_window_alloc(s->team, 64, &(weft_window_options){.memory = WEFT_MEMORY_PINNED},
                               &pinned));
    poke(last_word(plain, s->rank), 7);
    CHECK_OK(weft_team_suspend(s->team, WEFT_DISCARD));
    check_shared(s->team, pinned);
    CHECK_OK(weft_team_resume(s->team));
    CHECK_EQ(peek(last_word(plain, !s->rank)), 7);
    prove_alone(s, plain);
    drop(s, plain);
    CHECK_CU(cuMemFree(base));
}

static void cuda_malloc_and_host_memory_stay(void)
{
    run_on_fake((layout){.processes = 2}, lend_others);
}

static weft_window *register_again(weft_team *team, const weft_window *window, int rank)
{
    weft_window_options options = wanting(WEFT_NEED_REQUIRED, 0);
    weft_window *again;
    CHECK_OK(weft_window_register(team, weft_window_pointer(window, rank), 64, &options, &again));
    return again;
}

static void nest(const seat *s)
{
    seat other = *s;
    weft_window *window = window_of(s->team, 64);
    weft_window *inner = register_again(s->team, window, s->rank);
    CHECK_OK(weft_team_split(s->team, 0, 0, &other.team));
    weft_window *outer = register_again(other.team, window, s->rank);
    CHECK_FAILS(weft_team_suspend(s->team, WEFT_KEEP), WEFT_INVALID, "suspend that team first");
    prove_alone(s, window);
    CHECK_OK(weft_team_suspend(other.team, WEFT_KEEP));
    CHECK_OK(weft_team_suspend(s->team, WEFT_KEEP));
    CHECK_EQ(machine_census(s).mappings, 0);
    CHECK(weft_team_resume(other.team) != WEFT_OK);
    CHECK_OK(weft_team_resume(s->team));
    CHECK_OK(weft_team_resume(other.team));
    poke(last_word(window, s->rank), 7);
    line_up(s->me);
    CHECK(peek(last_word(inner, !s->rank)) == 7 && peek(last_word(outer, !s->rank)) == 7);
    prove_alone(&other, outer);
    weft_team_leave(other.team);
    line_up(s->me);
}

static void memory_that_is_in_two_windows_stays_one(void)
{
    run_on_fake((layout){.processes = 2}, nest);
}

typedef struct watchdog {
    weft_window *window;
    _Atomic bool stop;
    _Atomic uint64_t written;
} watchdog;

static void *watch(void *argument)
{
    watchdog *dog = argument;
    while (!dog->stop) {
        uint64_t seen;
        weft_status status = weft_window_read_signal(dog->window, 64, &seen);
        CHECK(status != WEFT_OK || seen == dog->written);
        if (status == WEFT_OK &&
            (status = weft_window_write_signal(dog->window, 64, seen + 1)) == WEFT_OK)
            dog->written++;
        if (status != WEFT_OK)
            CHECK_FAILS(status, WEFT_INVALID, "suspended");
    }
    return NULL;
}

static void be_watched(const seat *s)
{
    watchdog dog = {.window = window_of(s->team, 64)};
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, watch, &dog) == 0);
    for (int round = 0; round < 40; round++) {
        for (uint64_t before = dog.written; dog.written == before;)
            test_sleep(50e-6);
        CHECK_OK(weft_team_suspend(s->team, WEFT_KEEP));
        CHECK_OK(weft_team_resume(s->team));
    }
    dog.stop = true;
    pthread_join(thread, NULL);
}

static void a_watchdog_may_go_on_with_its_signals(void)
{
    run_on_fake((layout){0}, be_watched);
}

/* Someone else takes the memory, or the switch's only slot, and then gives it back. */
static void be_crowded_out(const seat *s)
{
    weft_window *window = window_with(s, 8 * UNIT, WEFT_NEED_REQUIRED, 0);
    poke(last_word(window, s->rank), 7);
    CHECK_OK(weft_team_suspend(s->team, WEFT_KEEP));
    user_memory other = {0};
    if (s->rank == 1)
        other = user_map(s->gpu, 10 * UNIT, 0);
    int64_t asleep = machine_census(s).gpu_bytes;
    CHECK_FAILS(weft_team_resume(s->team), WEFT_NO_MEMORY, "rank 1: cannot allocate");
    CHECK_EQ(machine_census(s).gpu_bytes, asleep);
    if (s->rank == 1)
        user_unmap(other);
    weft_window *meanwhile = window_with(s, 64, WEFT_NEED_REQUIRED, 0);
    CHECK_FAILS(weft_team_resume(s->team), WEFT_NO_MEMORY, "slots may be used up");
    /* New channels do not make the old window usable. */
    weft_channels *channels;
    weft_channel ch;
    weft_view view;
    CHECK_OK(weft_channels_create(s->team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_OK(weft_window_view(window, WEFT_SIDE_GPU, &view));
    CHECK_FAILS(weft_host_get_value(weft_now(), ch, 0, weft_at(view, 0), 8, NULL, 0), WEFT_INVALID,
                "suspended");
    weft_channels_free(channels);
    drop(s, meanwhile);
    CHECK_OK(weft_team_resume(s->team));
    CHECK_EQ(peek(last_word(window, s->rank)), 7);
    prove_alone(s, window);
}

static void a_failed_resume_loses_nothing(void)
{
    run_each_way((fake_machine){.gpu_bytes = 16 * UNIT, .switch_slots = 1}, be_crowded_out);
}

typedef struct litter {
    weft_team *team;
    weft_window *windows[12];
} litter;

/* As a garbage collector would, at a moment of its own. */
static void *collect(void *argument)
{
    litter *all = argument;
    for (size_t i = 0; i < COUNT(all->windows); i++) {
        uint64_t id = id_of(all->windows[i]);
        weft_window_free(all->windows[i]);
        CHECK_OK(weft_team_reclaim(all->team, id, 0));
        test_sleep(1e-3 * (weft_team_rank(all->team) + 1));
    }
    return NULL;
}

static void free_meanwhile(const seat *s)
{
    litter all = {.team = s->team};
    weft_window *kept = NULL, *half = window_of(s->team, 64);
    for (size_t i = 0; i < COUNT(all.windows); i++) {
        all.windows[i] = window_with(s, 64, i % 2 ? WEFT_NEED_REQUIRED : 0, 0);
        kept = i == COUNT(all.windows) / 2 ? window_of(s->team, 64) : kept;
    }
    char *first = last_word(half, 0);
    poke(last_word(half, s->rank), 9);
    poke(last_word(kept, s->rank), 7);
    /* The others may still use its copy. */
    if (s->rank == 0)
        weft_window_free(half);
    pthread_t collector;
    CHECK(pthread_create(&collector, NULL, collect, &all) == 0);
    for (int round = 0; round < 5; round++) {
        CHECK_OK(weft_team_suspend(s->team, WEFT_KEEP));
        CHECK_OK(weft_team_resume(s->team));
    }
    pthread_join(collector, NULL);
    CHECK(peek(last_word(kept, s->rank)) == 7 && peek(first) == 9);
}

static void windows_may_be_freed_at_any_moment(void)
{
    run_each_way((fake_machine){0}, free_meanwhile);
}

static void misuse(const seat *s)
{
    weft_channels *channels;
    weft_channel ch;
    weft_report report = {0};
    void *stream;
    CHECK_FAILS(weft_team_suspend(NULL, WEFT_KEEP), WEFT_INVALID, "the team is null");
    CHECK_FAILS(weft_team_resume(NULL), WEFT_INVALID, "the team is null");
    CHECK_FAILS(weft_team_suspend(s->team, (weft_contents)(2 * s->rank)), WEFT_INVALID,
                "rank 1: 2 is neither");
    CHECK_FAILS(weft_team_suspend(s->team, (weft_contents)s->rank), WEFT_MISMATCH, "one keeps");
    CHECK_OK(weft_channels_create(s->team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_CU(cuStreamCreate(&stream, CU_NON_BLOCKING));
    CHECK_OK(weft_host_wait(weft_on(stream), ch, s->rank, 0, WEFT_GE, 1, NULL, 0));
    for (double start = test_now(); weft_team_waiting(s->team, s->rank, 0, &report);
         test_sleep(1e-3))
        CHECK(test_now() - start < PATIENT);
    CHECK_FAILS(weft_team_suspend(s->team, WEFT_KEEP), WEFT_INVALID, "a kernel is still waiting");
    CHECK_OK(weft_channels_write_signal(channels, 0, 0, 1));
    CHECK_CU(cuStreamSynchronize(stream));
    CHECK_CU(cuStreamDestroy(stream));
    CHECK_OK(weft_team_status(s->team, NULL));
}

static void mistakes_are_refused(void)
{
    run_on_fake((layout){.processes = 2}, misuse);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(memory_goes_and_comes_back),
        CASE(the_caller_can_replace_its_own_memory_meanwhile),
        CASE(cuda_malloc_and_host_memory_stay),
        CASE(memory_that_is_in_two_windows_stays_one),
        CASE(a_watchdog_may_go_on_with_its_signals),
        CASE(a_failed_resume_loses_nothing),
        CASE(windows_may_be_freed_at_any_moment),
        CASE(mistakes_are_refused),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
