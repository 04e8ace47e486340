#include "bed.h"

#include "team/team.h"

#include <stdlib.h>
#include <string.h>

machine on;

typedef struct plan {
    layout how;
    void (*body)(seat *s);
} plan;

void equip(seat *s)
{
    const weft_channels_options needs = {
        .queue_depth = s->how->depth, .memory = s->how->channels, .statistics = s->how->depth == 4};
    s->rank = weft_team_rank(s->team);
    CHECK_OK(weft_channels_create(s->team, &needs, &s->channels));
    CHECK_OK(weft_channels_get(s->channels, 0, WEFT_SIDE_DEFAULT, &s->ch));
    CHECK_OK(weft_window_view(s->window, WEFT_SIDE_DEFAULT, &s->box));
}

static void run_rank(const test_rank *me)
{
    const plan *test = me->argument;
    const layout *how = &test->how;
    const size_t bytes = 8 * (1 + how->words * (size_t)me->size);
    if (how->doomed && me->rank == how->doomed)
        test_doom();
    seat s = {.how = how, .nic = softnic_load()};
    s.team = test_join(me, on.enter ? WEFT_GPU(on.enter(me->rank)) : WEFT_GPU_NONE, how->timeout);
    if (how->managed)
        CHECK_OK(weft_window_register(s.team, on.managed(bytes), bytes, NULL, &s.window));
    else
        CHECK_OK(weft_window_alloc(s.team, bytes, &(weft_window_options){.memory = how->window},
                                   &s.window));
    equip(&s);
    test->body(&s);
    weft_team_leave(s.team);
}

void play(layout how, void (*body)(seat *s))
{
    const char *const both[] = {"rc", "dc", NULL}, *const one[] = {how.nic, NULL};
    how.words += !how.words;
    setenv("WEFT_ROUTE", how.all_direct ? "" : "mlx5", 1);
    for (const char *const *nic = how.nic ? one : both; *nic; nic++) {
        test_use_nic(*nic, how.stand_in ? how.stand_in : "pinned_doorbells");
        if (on.start)
            on.start();
        test_ranks(how.processes ? how.ranks : 1, how.processes ? 1 : how.ranks, run_rank,
                   &(plan){how, body});
    }
}

weft_status run_chore(seat *s, chore what, int peer, weft_flags flags)
{
    const bool floods = what == FLOOD || what == FLOOD_FROM_A_CACHE;
    s->rounds += floods;
    return on.run((job){what, s->ch, s->box, peer, s->how->words, s->rounds, flags},
                  floods ? on.threads : 1);
}

void check_flood(seat *s, int from, uint64_t round, uint64_t floods)
{
    const uint64_t count = s->how->words, signals = floods * ((count + 3) / 4);
    const uint64_t at =
        (uint64_t)weft_window_pointer(s->window, s->rank) + 8 * (1 + (uint64_t)from * count);
    uint64_t seen, *words = malloc(8 * count);
    weft_window_info info = {0};
    CHECK(words);
    CHECK_OK(weft_host_wait(weft_now(), s->ch, from, (uint32_t)from, WEFT_GE, signals, &seen, 0));
    CHECK_EQ(seen, signals);
    /* Its lock shows a thread sanitizer the order that passes through other processes. */
    s->nic->counts();
    CHECK_OK(weft_window_query(s->window, &info));
    if (info.memory == WEFT_MEMORY_GPU) {
        wf_scope scope;
        CHECK_OK(wf_gpu_enter(s->team->gpu, &scope));
        CHECK_OK(wf_gpu_read(s->team->gpu, words, at, 8 * count));
        wf_gpu_leave(&scope);
    } else {
        memcpy(words, (void *)at, 8 * count);
    }
    for (uint64_t word = 0; word < count; word++)
        CHECK_EQ(words[word], flood_value(from, word, round));
    free(words);
}
