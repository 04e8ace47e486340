/* The usual calls, small and aligned or all in windows, for which a GPU has quick paths. */
#include "properties.h"
#include "trial.h"

static trial small_sum(seat *s)
{
    /* A thread's share is 8 bytes, so these are at the limits of the groups. */
    const uint32_t sizes[] = {4, 4, 8, 8, 12, 256, 260, 560, 640, 2048, 2052, 4096, 16384};
    trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F16 + roll(&s->dice, 3), 0);
    t.by = random_caller(s);
    t.count = sizes[roll(&s->dice, t.by == BY_THREAD ? 5 : COUNT(sizes))] / width(t.type);
    t.algorithm = roll(&s->dice, 2) ? WEFT_PACKETS : WEFT_AUTOMATIC;
    /* Then only some ranks may be aligned. */
    t.layout = roll(&s->dice, 4) ? 0 : t.seed;
    t.delay = mix(t.seed, (uint64_t)s->rank) % 16 ? 0 : 500e-6;
    return t;
}

static trial small_norm(seat *s)
{
    trial t = small_sum(s);
    t.kind = WEFT_ALL_REDUCE_NORM;
    t.values = ORDINARY;
    t.hidden = (uint32_t)t.count;
    t.count = 1;
    if (t.by < BY_BLOCK) {
        t.hidden = 256 * (1 + roll(&s->dice, 32));
        t.count += roll(&s->dice, s->how->largest / t.hidden / 2);
    }
    return t;
}

static trial in_windows(seat *s, trial t)
{
    t.placing = roll(&s->dice, 4) ? IN_WINDOWS : ANYWHERE;
    t.algorithm =
        t.kind == WEFT_ALL_REDUCE || t.kind == WEFT_ALL_REDUCE_NORM ? WEFT_TWO_SHOT : WEFT_ONE_SHOT;
    return t;
}

trial usual_trial(seat *s)
{
    weft_collective kind = roll(&s->dice, 3) ? roll(&s->dice, WEFT_ALL_TO_ALL_V) : WEFT_ALL_REDUCE;
    trial t = kind == WEFT_ALL_REDUCE_NORM ? small_norm(s) : small_sum(s);
    t.kind = kind;
    if (kind == WEFT_REDUCE || kind == WEFT_BROADCAST)
        t.root = (int)roll(&s->dice, (uint64_t)s->size);
    return roll(&s->dice, 3) ? t : in_windows(s, t);
}

/* Each call sums what the one before has left, with nothing between them. */
static void run_chain(seat *s)
{
    trial t = roll(&s->dice, 2) ? small_sum(s) : in_windows(s, small_sum(s));
    const int links = 2 + (int)roll(&s->dice, 4);
    uint64_t codes[MOST_RANKS];
    stage(s, &t);
    upload(&s->memory);
    for (int link = 0; link < links; link++) {
        check_status(s, t.text, issue(s, &t.call), WEFT_OK);
        t.call.requests->from = t.to.at;
    }
    for (uint64_t i = 0; i < t.count; i++)
        for (int link = 1; link < links; link++) {
            for (int rank = 0; rank < s->size; rank++)
                codes[rank] = load(t.to.wanted, t.type, i);
            store(t.to.wanted, t.type, i, reduced(t.type, WEFT_SUM, codes, s->size));
        }
    check_status(s, t.text, settle(s), WEFT_OK);
    download(&s->memory);
    compare(&s->memory, s->rank);
}

void buffers_in_shared_memory(seat *s)
{
    open_set(s, (weft_collectives_options){0});
    for (int done = 0; done < 200;) {
        trial t = done % 2 ? usual_trial(s) : random_trial(s);
        uint64_t elements =
            t.count * (t.kind == WEFT_ALL_REDUCE_NORM ? t.hidden : (uint64_t)s->size);
        if (t.by < BY_BLOCK || t.kind == WEFT_ALL_TO_ALL_V ||
            elements * width(t.type) > MOST_SHARED)
            continue;
        t.layout = 0;
        stage(s, &t);
        t.call.requests->shared_to = t.to.at ? (uint32_t)t.to.bytes : 0;
        t.call.requests->shared_from = t.from.at ? (uint32_t)t.from.bytes : 0;
        upload(&s->memory);
        check_status(s, t.text, call(s, &t.call), WEFT_OK);
        download(&s->memory);
        judge(s, &t);
        compare(&s->memory, s->rank);
        done++;
    }
}

void usual_calls(seat *s)
{
    trial trials[8];
    for (uint32_t strands = 0; strands <= 4; strands += 4) {
        open_set(s, (weft_collectives_options){.strands = strands});
        for (int done = 0; done < s->how->trials / 2; done += (int)COUNT(trials)) {
            for (size_t i = 0; i < COUNT(trials); i++)
                trials[i] = roll(&s->dice, 8) ? usual_trial(s) : random_trial(s);
            run_trials(s, trials, COUNT(trials));
            run_chain(s);
        }
    }
}
