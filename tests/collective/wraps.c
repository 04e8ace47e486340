/* Counts that start just below each wrap. These reach into a strand's state. */
#include <weft/collective/strand.h>

#include "properties.h"
#include "trial.h"

static void wait_until_idle(seat *s, weft_strand first)
{
    for (uint32_t i = 0; i < s->strands; i++)
        CHECK_OK(weft_host_quiet(weft_now(), weft_strand_channel(weft_strand_at(first, i)), 0));
    CHECK_OK(weft_team_meet(s->team));
}

static void set_calls(seat *s, uint64_t calls)
{
    weft_strand first;
    uint64_t *word = (uint64_t *)s->memory.arenas[PLAIN].held;
    CHECK_OK(weft_collectives_get(s->set, &first));
    wait_until_idle(s, first);
    *word = calls;
    for (uint32_t i = 0; i < s->strands; i++) {
        weft_strand strand = weft_strand_at(first, i);
        wf_strand_state *state = (wf_strand_state *)(strand.base + strand.offset);
        s->on->copy(s->stream, &state->calls, word, sizeof *word);
        s->on->copy(s->stream, &state->norms, word, sizeof *word);
    }
    CHECK_OK(settle(s));
    CHECK_OK(weft_team_meet(s->team));
}

static void set_signals(seat *s, uint64_t value)
{
    weft_strand first;
    CHECK_OK(weft_collectives_get(s->set, &first));
    wait_until_idle(s, first);
    for (uint32_t i = 0; i < s->strands; i++)
        for (uint32_t source = 0; source < (uint32_t)s->size; source++)
            CHECK_OK(weft_host_signal_reset(
                weft_now(), weft_strand_channel(weft_strand_at(first, i)), source, value, 0));
    wait_until_idle(s, first);
}

static void run_with_a_slow_rank(seat *s)
{
    trial trials[10];
    int slow = (int)roll(&s->dice, (uint64_t)s->size);
    for (size_t i = 0; i < COUNT(trials); i++) {
        trials[i] = roll(&s->dice, 2) ? random_trial(s) : usual_trial(s);
        trials[i].strand = 0;
        trials[i].delay = s->rank == slow ? 300e-6 : 0;
    }
    run_trials(s, trials, COUNT(trials));
}

void counts_wrap(seat *s)
{
    const int calls[] = {16, 30, 31, 32, 64}, signals[] = {16, 32, 31, 16, 32};
    for (size_t i = 0; i < COUNT(calls); i++) {
        open_set(s, (weft_collectives_options){.strands = 2, .chunk_bytes = 1024});
        set_calls(s, ((uint64_t)2 << (calls[i] - 1)) - 2 - roll(&s->dice, 4));
        set_signals(s, ((uint64_t)2 << (signals[i] - 1)) - 1 - roll(&s->dice, 4));
        run_with_a_slow_rank(s);
        /* The norms that several blocks share have a count of their own. */
        for (int norm = 0; norm < 8; norm++) {
            trial t = plain_trial(s, WEFT_ALL_REDUCE_NORM, WEFT_BF16, 1);
            t.hidden = 1024;
            t.algorithm = WEFT_PACKETS;
            run_trial(s, t);
        }
    }
}

static void sum_by_packets(seat *s, uint64_t count, int calls, double delay)
{
    while (calls-- > 0) {
        trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F32, count);
        t.algorithm = WEFT_PACKETS;
        t.delay = s->rank == s->size - 1 ? delay : 0;
        run_trial(s, t);
    }
}

/* Packets that small calls never overwrite would be valid again 2^31 calls later. */
void stale_packets_are_not_taken(seat *s)
{
    const uint64_t start = 100, period = (uint64_t)1 << 30;
    weft_strand strand;
    open_set(s, (weft_collectives_options){.strands = 1});
    CHECK_OK(weft_collectives_get(s->set, &strand));
    set_calls(s, start);
    sum_by_packets(s, strand.packet_row / 4, 2, 0);
    for (uint64_t multiple = 1; multiple <= 2; multiple++) {
        set_calls(s, multiple * period - 4);
        sum_by_packets(s, 1, 8, 0);
    }
    set_calls(s, 2 * period + start);
    sum_by_packets(s, strand.packet_row / 4, 2, 10e-3);
}
