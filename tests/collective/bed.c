#include "bed.h"

#include "base/finding.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct plan {
    setting how;
    property *const *properties;
} plan;

static struct gate {
    _Atomic int arrivals, openings;
} * gate;

static void *cpu_alloc(size_t bytes, bool pinned)
{
    void *memory = aligned_alloc(64, (bytes + 63) / 64 * 64);
    (void)pinned;
    CHECK(memory);
    return memory;
}

static void cpu_release(void *memory, bool pinned)
{
    (void)pinned;
    free(memory);
}

static void cpu_copy(void *stream, void *to, const void *from, size_t bytes)
{
    (void)stream;
    memcpy(to, from, bytes);
}

const device cpu_device = {
    .alloc = cpu_alloc, .release = cpu_release, .copy = cpu_copy, .launch = launch_on_cpu};

void line_up(int count)
{
    int openings = gate->openings;
    if (++gate->arrivals == count) {
        gate->arrivals = 0;
        gate->openings++;
    }
    for (double start = test_now(); gate->openings == openings; test_sleep(100e-6))
        CHECK(test_now() - start < 4 * PROMPTLY);
}

weft_team *move_to(seat *s, weft_team *team)
{
    weft_team *old = s->team;
    s->team = team;
    s->rank = weft_team_rank(team);
    s->size = weft_team_size(team);
    s->set = NULL;
    s->experts = NULL;
    stock_join(&s->memory, team);
    return old;
}

void close_all(seat *s)
{
    /* Set-up may free pinned memory, which waits for the kernels of the process's other ranks. */
    CHECK_OK(weft_team_meet(s->team));
    weft_collectives_free(s->set);
    weft_experts_free(s->experts);
    s->set = NULL;
    s->experts = NULL;
    CHECK_OK(weft_team_clear(s->team));
}

void open_set(seat *s, weft_collectives_options options)
{
    weft_strand strand;
    close_all(s);
    CHECK_OK(weft_collectives_create(s->team, &options, &s->set));
    CHECK_OK(weft_collectives_get(s->set, &strand));
    s->strands = strand.count;
    CHECK(s->strands && (!options.strands || s->strands == options.strands));
}

void open_experts(seat *s, weft_experts_options options)
{
    close_all(s);
    CHECK_OK(weft_experts_create(s->team, &options, &s->experts));
}

void check_digests(seat *s)
{
    uint64_t all[MOST_RANKS];
    CHECK_OK(weft_team_all_gather(s->team, &s->digest, all, sizeof *all));
    if (s->digest != all[0])
        test_fail(__FILE__, __LINE__, "rank %d has other bits than rank 0", s->rank);
}

uint64_t team_total(seat *s, uint64_t mine)
{
    uint64_t all[MOST_RANKS], total = 0;
    CHECK_OK(weft_team_all_gather(s->team, &mine, all, sizeof mine));
    for (int rank = 0; rank < s->size; rank++)
        total += all[rank];
    return total;
}

void check_words(const char *context, const char *words)
{
    const char *text = weft_last_error();
    for (const char *at = strstr(text, words); at; at = strstr(at + 1, words))
        if ((at == text || !isalnum(at[-1])) && !isalnum(at[strlen(words)]))
            return;
    test_fail(__FILE__, __LINE__, "no \"%s\" in \"%s\": %s", words, text, context);
}

static uint64_t first_seed(const setting *how, int size)
{
    const char *more = getenv("COLLECTIVE_SEED");
    const int traits[] = {size,          how->processes, how->hosts, how->round_robin,
                          how->by_proxy, how->check,     !how->gpu,  how->cpu_ranks_too,
                          how->seed};
    uint64_t seed = more ? strtoull(more, NULL, 10) : 0;
    for (size_t i = 0; i < COUNT(traits); i++)
        seed = mix(seed, (uint64_t)traits[i]);
    return seed;
}

static void run_rank(const test_rank *given)
{
    const plan *p = given->argument;
    const setting *how = &p->how;
    test_rank me = *given;
    if (how->round_robin)
        me.rank = given->rank % (me.size / how->hosts) * how->hosts + me.host;
    seat s = {.how = how, .dice = first_seed(how, me.size)};
    s.on = how->gpu && !(how->cpu_ranks_too && me.rank % 2) ? how->gpu : &cpu_device;
    int gpu = s.on->enter ? WEFT_GPU(s.on->enter(given, !how->host_calls_only)) : WEFT_GPU_NONE;
    s.stream = s.on->open_stream ? s.on->open_stream() : NULL;
    s.statuses = s.on->alloc(sizeof *s.statuses, true);
    *s.statuses = 0;
    stock_open(&s.memory, s.on, s.stream, how->room);
    move_to(&s, test_join(&me, gpu, 0));
    for (property *const *next = p->properties; *next; next++) {
        (*next)(&s);
        check_digests(&s);
    }
    weft_team_leave(s.team);
    stock_close(&s.memory);
    s.on->release(s.statuses, true);
    CHECK_EQ(wf_finding_count(), 0);
}

static void set_variable(const char *name, const char *value)
{
    CHECK((value ? setenv(name, value, 1) : unsetenv(name)) == 0);
}

static int thinned(int trials)
{
    const char *text = getenv("COLLECTIVE_THINNING");
    const int factor = text ? (int)strtol(text, NULL, 10) : 1;
    CHECK(factor > 0);
    /* Some properties take a third, and none may be left with nothing. */
    return trials / factor > 6 ? trials / factor : 6;
}

void play(setting how, property *const *properties)
{
    char seed[16];
    how.hosts += !how.hosts;
    how.processes = how.processes ? how.processes : how.hosts;
    how.threads += !how.threads;
    how.trials = thinned(how.trials ? how.trials : 120);
    how.largest = how.largest ? how.largest : (size_t)24 << 10;
    how.room = how.room ? how.room : (size_t)2 << 20;
    unsetenv("WEFT_NIC");
    if (how.nic)
        test_use_nic(how.nic, how.stand_in);
    else if (how.hosts > 1 || (how.by_proxy && !how.check))
        test_need_network();
    if (how.hosts > 1 && how.processes > how.hosts && dlsym(RTLD_DEFAULT, "__tsan_init"))
        test_skip("the thread sanitizer sees no order that passes through another process");
    snprintf(seed, sizeof seed, "%d", how.check);
    set_variable("WEFT_CHECK", how.check ? seed : NULL);
    set_variable("WEFT_ROUTE", !how.by_proxy ? NULL : how.nic ? "mlx5" : "proxy");
    gate = mmap(NULL, sizeof *gate, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(gate != MAP_FAILED);
    test_spread(how.hosts);
    test_ranks(how.processes, how.threads, run_rank, &(plan){how, properties});
    munmap(gate, sizeof *gate);
}
