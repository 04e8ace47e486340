#include "bed.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

typedef struct notes {
    _Atomic pid_t sleeper;
    _Atomic bool asleep, flags[8];
} notes;

bool windowless;

static notes *shared(void)
{
    return (notes *)((char *)scratch() + SCRATCH_BYTES) - 1;
}

_Atomic bool *flag(int index)
{
    return &shared()->flags[index];
}

uint64_t word_of(int origin, int index)
{
    return 0x9e3779b97f4a7c15U * (uint64_t)(origin * WORDS + index + 1);
}

void fill(member *m)
{
    weft_window_peer own = peer_of(m->window, weft_team_rank(m->team));
    m->words = own.pointer;
    m->pad = own.pad;
    for (int i = 0; i < WORDS; i++)
        m->words[i] = word_of(m->me->rank, i);
    m->pad[0] = word_of(m->me->rank, WORDS);
}

member enlist(const test_rank *me, const weft_window_options *options)
{
    member m = {.me = me, .team = join(me)};
    if (!windowless) {
        CHECK_OK(weft_window_alloc(m.team, WORDS * sizeof *m.words, options, &m.window));
        fill(&m);
    }
    for (int rank = 0; rank < me->size; rank++)
        m.origins[rank] = rank;
    line_up(me);
    return m;
}

void check_contents(const member *m)
{
    if (windowless)
        return;
    weft_window_peer own = peer_of(m->window, weft_team_rank(m->team));
    CHECK(own.pointer == m->words && own.pad == m->pad);
    for (int i = 0; i < WORDS; i++)
        CHECK(m->words[i] == word_of(m->me->rank, i));
    CHECK(m->pad[0] == word_of(m->me->rank, WORDS));
}

void go_on(member *m, weft_team *next)
{
    CHECK_EQ(weft_team_new_rank(next, weft_team_rank(m->team)), weft_team_rank(next));
    CHECK_EQ(m->report.lost, weft_team_size(m->team) - weft_team_size(next));
    for (int rank = 0; rank < weft_team_size(next); rank++) {
        CHECK_EQ(weft_team_new_rank(next, weft_team_old_rank(next, rank)), rank);
        m->origins[rank] = m->origins[weft_team_old_rank(next, rank)];
    }
    weft_team_leave(m->team);
    m->team = next;
    check_contents(m);
}

void shrink(member *m, double patience)
{
    weft_team *next;
    CHECK_OK(
        weft_team_shrink(m->team, &(weft_shrink_options){.patience = patience}, &next, &m->report));
    go_on(m, next);
}

weft_status try_traffic(const member *m)
{
    weft_channels *channels;
    weft_channel ch;
    weft_view view;
    weft_status status = weft_channels_create(m->team, NULL, &channels);
    if (status != WEFT_OK)
        return status;
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &ch));
    CHECK_OK(weft_window_view(m->window, WEFT_SIDE_CPU, &view));
    for (int rank = 0; status == WEFT_OK && rank < weft_size(ch); rank++) {
        uint64_t word;
        status = weft_host_get_value(weft_now(), ch, rank, weft_at(view, sizeof word * (WORDS - 1)),
                                     8, &word, 0);
        CHECK(status != WEFT_OK || word == word_of(m->origins[rank], WORDS - 1));
    }
    if (status == WEFT_OK)
        status = weft_team_meet(m->team);
    weft_channels_free(channels);
    return status;
}

void check_survivors(const member *m, const char *origins)
{
    CHECK_EQ(weft_team_size(m->team), strlen(origins));
    for (int rank = 0; origins[rank]; rank++)
        CHECK_EQ(m->origins[rank], origins[rank] - '0');
    check_contents(m);
    CHECK_OK(windowless ? weft_team_meet(m->team) : try_traffic(m));
}

void fall_asleep(void)
{
    shared()->sleeper = getpid();
    shared()->asleep = true;
    raise(SIGSTOP);
}

void await_sleeper(void)
{
    await_flag(&shared()->asleep);
    for (char state = 0; state != 'T'; test_sleep(1e-3)) {
        FILE *file = fopen(text("/proc/%d/stat", (int)shared()->sleeper), "re");
        CHECK(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
        fclose(file);
    }
}

void wake(void)
{
    CHECK(kill(shared()->sleeper, SIGCONT) == 0);
}

void run_spread(int hosts, int processes, int threads, rank_body *body)
{
    if (hosts > 1 && !windowless)
        test_need_network();
    test_spread(hosts);
    run_ranks(processes, threads, body);
}
