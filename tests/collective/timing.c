/* Calls that overlap, with each other or with other kernels. */
#include "mixture.h"
#include "properties.h"
#include "trial.h"

#define REPLAYS 1000

void a_rank_stalls_between_calls(seat *s)
{
    trial trials[12];
    for (int done = 0; done < s->how->trials; done += (int)COUNT(trials)) {
        if (done % (4 * (int)COUNT(trials)) == 0)
            open_random_set(s);
        int slow = (int)roll(&s->dice, (uint64_t)s->size);
        for (trial *t = trials; t < trials + COUNT(trials); t++) {
            /* A rank that needs nothing from the slow one can get furthest ahead. */
            for (int tries = 0; tries < 2; tries++)
                if ((*t = random_trial(s)).kind == WEFT_BROADCAST || t->kind == WEFT_REDUCE)
                    break;
            t->strand = 0;
            t->delay = !roll(&s->dice, 4) && s->rank == slow ? 2e-3 : 0;
        }
        run_trials(s, trials, COUNT(trials));
    }
}

void strands_run_at_once(seat *s)
{
    trial trials[MOST_GROUPS];
    open_set(s, (weft_collectives_options){.strands = MOST_GROUPS, .chunk_bytes = 1024});
    for (int done = 0; done < s->how->trials / 2; done += MOST_GROUPS) {
        crew all = {.by = BY_BLOCK + roll(&s->dice, BY_THREAD - BY_BLOCK), .count = MOST_GROUPS};
        for (uint32_t i = 0; i < MOST_GROUPS; i++) {
            trials[i] = random_trial(s);
            trials[i].by = all.by;
            trials[i].blocks = 0;
            trials[i].strand = i;
            stage(s, &trials[i]);
            all.requests[(i + (uint32_t)s->rank) % MOST_GROUPS] = trials[i].call.requests[0];
        }
        upload(&s->memory);
        check_status(s, trials->text, call(s, &all), WEFT_OK);
        download(&s->memory);
        for (uint32_t i = 0; i < MOST_GROUPS; i++)
            judge(s, &trials[i]);
        compare(&s->memory, s->rank);
    }
}

static void draw_graph(seat *s, trial trials[6])
{
    trials[0] = plain_trial(s, WEFT_ALL_REDUCE, WEFT_BF16, 300);
    trials[0].algorithm = WEFT_PACKETS;
    trials[1] = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F32, 1500);
    trials[1].algorithm = WEFT_TWO_SHOT;
    trials[1].placing = IN_WINDOWS;
    trials[2] = plain_trial(s, WEFT_ALL_TO_ALL_V, WEFT_U16, 100);
    trials[3] = plain_trial(s, WEFT_ALL_REDUCE_NORM, WEFT_BF16, 2);
    trials[3].hidden = 256;
    trials[4] = plain_trial(s, WEFT_BROADCAST, WEFT_U8, 3001);
    trials[4].algorithm = WEFT_ONE_SHOT;
    trials[5] = plain_trial(s, WEFT_ALL_GATHER, WEFT_U32, 33);
    trials[5].by = s->how->host_calls_only ? HOST_ON_STREAM : BY_WARP;
}

void a_graph_replays(seat *s)
{
    trial trials[6];
    void *graph = NULL;
    open_set(s, (weft_collectives_options){.strands = 2, .chunk_bytes = 1024});
    draw_graph(s, trials);
    /* Each hop by proxy takes far longer. */
    for (int replay = 0; replay < (s->how->by_proxy ? REPLAYS / 10 : REPLAYS); replay++) {
        for (trial *t = trials; t < trials + COUNT(trials); t++) {
            t->seed++;
            stage(s, t);
        }
        if (!graph) {
            s->on->begin_graph(s->stream);
            for (trial *t = trials; t < trials + COUNT(trials); t++)
                check_status(s, t->text, issue(s, &t->call), WEFT_OK);
            graph = s->on->end_graph(s->stream);
            CHECK_OK(weft_team_meet(s->team));
        }
        upload(&s->memory);
        if (replay % 16 == 0 && s->rank == replay / 16 % s->size)
            test_sleep(2e-3);
        for (int again = 0; again <= (replay % 3 == 0); again++)
            s->on->replay(s->stream, graph);
        s->has_queued = true;
        check_status(s, "a replay", settle(s), WEFT_OK);
        download(&s->memory);
        for (trial *t = trials; t < trials + COUNT(trials); t++)
            judge(s, t);
        compare(&s->memory, s->rank);
    }
}

/* If making a set or a first launch waited for the spinning kernel, its wait would time out. */
void first_launches_pass_a_spinning_kernel(seat *s)
{
    void *aside = s->on->open_stream();
    weft_channels *channels;
    weft_channel ch;
    weft_report report = {0};
    CHECK_OK(weft_channels_create(s->team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &ch));
    CHECK_OK(weft_host_wait(weft_on(aside), ch, WEFT_ANY, 0, WEFT_GE, 1, NULL, 0));
    for (double start = test_now(); weft_team_waiting(s->team, s->rank, 0, &report) != WEFT_OK;
         test_sleep(1e-3))
        CHECK(test_now() - start < PROMPTLY);
    CHECK_OK(weft_collectives_create(s->team, &(weft_collectives_options){.strands = 2}, &s->set));
    s->strands = 2;
    run_random_trials(s, s->how->trials);
    mixture m = plain_mixture(s);
    CHECK_OK(weft_experts_create(s->team, &m.options, &s->experts));
    run_mixture(s, &m);
    CHECK_OK(weft_host_notify(weft_now(), ch, s->rank, weft_signal_add(0, 1), 0));
    s->on->finish(aside);
    CHECK_OK(weft_team_status(s->team, NULL));
    weft_channels_free(channels);
}
