/* Dispatch and combine. */
#include "mixture.h"
#include "properties.h"

#define ROUNDS 6

static weft_experts_options random_options(seat *s)
{
    const weft_type types[] = {WEFT_BF16, WEFT_BF16,    WEFT_F16,    WEFT_F32,
                               WEFT_F64,  WEFT_F8_E4M3, WEFT_F8_E5M2};
    uint64_t *dice = &s->dice;
    weft_experts_options o = {.experts = 1 + roll(dice, 5 * (uint64_t)s->size)};
    o.top_k = roll(dice, 8) ? 1 + roll(dice, 8) : 32;
    o.tokens = 1 + roll(dice, roll(dice, 3) ? 12 : 300 / o.top_k);
    o.type = types[roll(dice, COUNT(types))];
    o.scales = width(o.type) == 1 || !roll(dice, 4) ? 1 + roll(dice, 5) : 0;
    o.combine_type = WEFT_F16 + roll(dice, 3);
    o.choice_type = roll(dice, 2) ? WEFT_I32 : WEFT_I64;
    o.parts = 1 + roll(dice, o.tokens < MOST_GROUPS ? o.tokens : MOST_GROUPS);
    /* Each of a rank's experts may have room for every choice. */
    uint64_t most = s->how->room / 80 / ((uint64_t)s->size * o.tokens * o.top_k);
    o.hidden = 1 + roll(dice, most < 300 ? most : 300);
    o.hidden -= o.hidden > 16 && roll(dice, 2) ? o.hidden % 16 : 0;
    return o;
}

/* Just enough for the fullest round, or the default. Each rank has its own. */
static void fit_capacity(const seat *s, const mixture *rounds, weft_experts_options *o)
{
    uint64_t way = mix(rounds->seed, (uint64_t)s->rank) % 3;
    uint32_t *limit = way == 1 ? &o->rows : &o->expert_rows, counts[2];
    for (const mixture *m = rounds; way && m < rounds + ROUNDS; m++) {
        count_arrivals(s, m, &counts[0], &counts[1]);
        *limit = counts[way - 1] > *limit ? counts[way - 1] : *limit;
    }
}

void random_mixtures(seat *s)
{
    mixture rounds[ROUNDS];
    for (int done = 0; done < s->how->trials / 3; done += ROUNDS) {
        weft_experts_options options = random_options(s);
        for (mixture *m = rounds; m < rounds + ROUNDS; m++) {
            *m = (mixture){options, .routing = roll(&s->dice, 2) ? roll(&s->dice, ROUTINGS) : 0};
            m->seed = roll(&s->dice, UINT32_MAX);
            m->by = random_caller(s);
            m->combines = roll(&s->dice, 4);
        }
        fit_capacity(s, rounds, &options);
        open_experts(s, options);
        for (mixture *m = rounds; m < rounds + ROUNDS; m++) {
            m->options = options;
            run_mixture(s, m);
        }
    }
}

/* The shape of a large model, with few tokens, and as many parts as the library likes. */
void a_model_s_mixture(seat *s)
{
    mixture m = plain_mixture(s);
    m.options = (weft_experts_options){.experts = 256, .top_k = 8, .tokens = 5, .hidden = 7168};
    open_experts(s, m.options);
    m.options.type = m.options.combine_type = WEFT_BF16;
    m.options.choice_type = WEFT_I32;
    run_mixture(s, &m);
}

static void refuse(seat *s, const mixture *m, uint32_t step)
{
    check_status(s, m->text, take_step(s, m, step), WEFT_INVALID);
}

static void check_order(seat *s)
{
    mixture m = plain_mixture(s);
    open_experts(s, m.options);
    stage_mixture(s, &m);
    upload(&s->memory);
    m.steps[0].count++;
    CHECK(take_step(s, &m, DISPATCH_SEND) != WEFT_OK);
    m.steps[0].count--;
    for (uint32_t next = DISPATCH_SEND; next <= COMBINE_RECEIVE; next++) {
        for (uint32_t step = DISPATCH_SEND; step <= COMBINE_RECEIVE; step++)
            if (step != next && !(step == DISPATCH_SEND && next == COMBINE_SEND))
                refuse(s, &m, step);
        check_status(s, m.text, take_step(s, &m, next), WEFT_OK);
    }
    download(&s->memory);
    compare(&s->memory, s->rank);
}

/* A rank's failure must end its peers' next receive, whichever that is. */
static void expect_to_fail_soon(seat *s, const mixture *m)
{
    weft_status status = WEFT_OK;
    for (uint32_t step = DISPATCH_SEND; step <= COMBINE_RECEIVE && status == WEFT_OK; step++)
        status = take_step(s, m, step);
    CHECK(status != WEFT_OK && status != WEFT_TIMEOUT);
    take_back(&s->memory);
}

static void check_bad_choice(seat *s, weft_type type, uint64_t beyond)
{
    mixture m = plain_mixture(s);
    m.options.choice_type = type;
    m.by = random_caller(s);
    open_experts(s, m.options);
    stage_mixture(s, &m);
    bool guilty = s->rank == (int)(m.seed % (uint64_t)s->size);
    if (guilty)
        store(m.choices.held, type, m.seed % ((uint64_t)m.options.tokens * m.options.top_k),
              m.options.experts + beyond);
    upload(&s->memory);
    if (guilty)
        check_status(s, m.text, take_step(s, &m, DISPATCH_SEND), WEFT_OUT_OF_BOUNDS);
    else
        expect_to_fail_soon(s, &m);
    take_back(&s->memory);
}

static void check_bad_options(seat *s)
{
    weft_experts_options bad[7];
    weft_experts *experts;
    for (size_t i = 0; i < COUNT(bad); i++)
        bad[i] = plain_mixture(s).options;
    bad[0].experts = 0;
    bad[1].top_k = 33;
    bad[2].hidden = 0;
    bad[3].type = WEFT_I64;
    bad[4].combine_type = WEFT_F8_E4M3;
    bad[5].choice_type = WEFT_F32;
    bad[6].rows = bad[6].expert_rows = 5;
    for (size_t i = 0; i < COUNT(bad); i++)
        CHECK_FAILS(weft_experts_create(s->team, &bad[i], &experts), WEFT_INVALID, "");
}

void experts_refuse_mistakes(seat *s)
{
    check_order(s);
    check_bad_choice(s, WEFT_I32, 0);
    /* Its low half alone would be expert 0. */
    check_bad_choice(s, WEFT_I64, ((uint64_t)1 << 32) - 2 * (uint64_t)s->size);
    close_all(s);
    check_bad_options(s);
}

void experts_keep_to_their_capacity(seat *s)
{
    for (int i = 0; i < 4; i++) {
        mixture m = plain_mixture(s);
        uint32_t rows, busiest;
        m.routing = i < 2 ? TO_ONE_EXPERT : FULL;
        m.by = random_caller(s);
        count_arrivals(s, &m, &rows, &busiest);
        bool full = s->rank == owner_of(s, &m, (int64_t)(m.seed % m.options.experts));
        if (team_total(s, full && busiest < 2))
            continue;
        m.options.rows = full && i % 2 ? rows - 1 : 0;
        m.options.expert_rows = full && i % 2 == 0 ? busiest - 1 : 0;
        open_experts(s, m.options);
        stage_mixture(s, &m);
        upload(&s->memory);
        if (!full) {
            expect_to_fail_soon(s, &m);
            continue;
        }
        check_status(s, m.text, take_step(s, &m, DISPATCH_SEND), WEFT_OK);
        check_status(s, m.text, take_step(s, &m, DISPATCH_RECEIVE), WEFT_OUT_OF_BOUNDS);
        download(&s->memory);
        compare(&s->memory, s->rank);
    }
    close_all(s);
}
