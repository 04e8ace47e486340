/* Results, bit for bit. */
#include "properties.h"
#include "trial.h"

#include <stdlib.h>
#include <string.h>

void random_calls(seat *s)
{
    for (int left = s->how->trials; left > 0; left -= 30) {
        open_random_set(s);
        run_random_trials(s, left < 30 ? left : 30);
    }
}

void every_type_and_reduction(seat *s)
{
    open_set(s, (weft_collectives_options){.strands = 2, .chunk_bytes = 512});
    for (uint32_t i = 0; i < ALL_TYPES * ALL_REDUCTIONS * (ALGORITHMS - 1); i++) {
        trial t = plain_trial(s, WEFT_ALL_REDUCE, i % ALL_TYPES, 203);
        t.op = i / ALL_TYPES % ALL_REDUCTIONS;
        t.algorithm = WEFT_PACKETS + i / ALL_TYPES / ALL_REDUCTIONS;
        t.any_order = t.algorithm >= WEFT_SWITCH;
        t.values = t.any_order ? EXACT : WILD;
        t.by = random_caller(s);
        t.layout = roll(&s->dice, 2) ? t.seed : 0;
        if (promised(s, &t) == WEFT_OK)
            run_trial(s, t);
    }
}

void every_16_bit_pattern(seat *s)
{
    const struct {
        weft_collective kind;
        weft_reduction op;
        uint64_t seed;
    } uses[] = {{WEFT_ALL_REDUCE, WEFT_SUM, 0},
                {WEFT_ALL_REDUCE, WEFT_SUM, 1},
                {WEFT_ALL_REDUCE, WEFT_MAX, 0},
                {WEFT_ALL_REDUCE, WEFT_AVERAGE, 1},
                {WEFT_BROADCAST, WEFT_SUM, 0}};
    open_set(s, (weft_collectives_options){.strands = 2});
    for (size_t i = 0; i < COUNT(uses) * 4; i++) {
        trial t = plain_trial(s, uses[i / 4].kind, i % 2 ? WEFT_F16 : WEFT_BF16, 65536);
        t.op = uses[i / 4].op;
        t.seed = uses[i / 4].seed;
        t.values = EVERY_PATTERN;
        t.algorithm = i & 2 ? WEFT_PACKETS : WEFT_ONE_SHOT + roll(&s->dice, 2);
        t.by = s->how->host_calls_only || roll(&s->dice, 2) ? HOST_ON_STREAM : BY_BLOCK;
        run_trial(s, t);
    }
}

/* With all the defaults, so with as many blocks as the library likes. */
void large_calls(seat *s)
{
    open_set(s, (weft_collectives_options){0});
    for (uint32_t i = 0; i < 2 * KINDS; i++) {
        weft_collective kind = i / 2;
        bool moves = !reduces(kind),
             for_each = kind == WEFT_REDUCE_SCATTER || (moves && kind != WEFT_BROADCAST);
        weft_type type = kind == WEFT_ALL_REDUCE_NORM || (!moves && i % 2) ? WEFT_F32 : WEFT_I64;
        uint64_t count = s->how->room / 5 / width(type) / (for_each ? (size_t)s->size : 1);
        trial t = plain_trial(s, kind, type, count - roll(&s->dice, 100));
        t.placing = roll(&s->dice, 2) ? IN_WINDOWS : NO_WINDOWS;
        if (kind == WEFT_ALL_REDUCE_NORM) {
            t.hidden = i % 2 ? WEFT_MAX_HIDDEN : 8192;
            t.count = count / t.hidden;
        }
        run_trial(s, t);
    }
}

/* With few blocks, so that each has many rows. */
void large_norms(seat *s)
{
    open_set(s, (weft_collectives_options){.strands = 2});
    for (uint32_t i = 0; i < 6; i++) {
        trial t = plain_trial(s, WEFT_ALL_REDUCE_NORM, i % 2 ? WEFT_BF16 : WEFT_F16, 0);
        t.hidden = (const uint32_t[]){8192, 7168, 1024, 2880, 16384, 5120}[i];
        t.count = s->how->room / 10 / t.hidden - 1;
        t.placing = i % 3;
        run_trial(s, t);
    }
}

void any_order_gives_all_the_same_bits(seat *s)
{
    open_random_set(s);
    for (uint32_t i = 0; i < 16; i++) {
        trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F16 + i % 4, 1 + roll(&s->dice, 3000));
        t.algorithm = i & 4 ? WEFT_SWITCH : WEFT_TWO_LEVEL;
        t.any_order = true;
        t.placing = i & 8 ? IN_WINDOWS : NO_WINDOWS;
        t.by = random_caller(s);
        if (promised(s, &t) != WEFT_OK)
            continue;
        stage(s, &t);
        upload(&s->memory);
        check_status(s, t.text, call(s, &t.call), WEFT_OK);
        download(&s->memory);
        for (uint64_t at = 0; at < t.count; at++)
            s->digest = mix(s->digest, load(t.to.held, t.type, at));
        keep(t.to);
        compare(&s->memory, s->rank);
    }
}

static void check_rows(seat *s, trial batch)
{
    const size_t row = batch.hidden * width(batch.type);
    uint8_t *first = malloc(batch.count * row);
    CHECK(first);
    run_trials(s, &batch, 1);
    memcpy(first, batch.to.held, batch.count * row);
    for (uint32_t i = 0; i < 2 * ALGORITHMS; i++) {
        trial t = batch;
        t.algorithm = i / 2;
        t.any_order = batch.values == EXACT;
        t.first_row = roll(&s->dice, batch.count);
        t.count = i % 2 ? 1 : batch.count - t.first_row;
        t.by = random_caller(s);
        t.blocks = t.by < BY_BLOCK ? roll(&s->dice, 4) : 0;
        t.placing = roll(&s->dice, ANYWHERE + 1);
        if (promised(s, &t) != WEFT_OK || (t.by == BY_THREAD && t.hidden > 2000))
            continue;
        run_trials(s, &t, 1);
        if (memcmp(t.to.held, first + t.first_row * row, t.count * row) != 0)
            test_fail(__FILE__, __LINE__, "other bits from %s, than from %s", t.text, batch.text);
    }
    free(first);
}

void a_row_s_norm_is_the_same_in_any_batch(seat *s)
{
    const uint32_t sizes[] = {1, 100, 1031, 4096, 8192, 520};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        if (i % 2 == 0)
            open_set(s, (weft_collectives_options){.strands = i == 4 ? 0 : 3,
                                                   .chunk_bytes = i == 2 ? 1024 : 0});
        trial t = plain_trial(s, WEFT_ALL_REDUCE_NORM, WEFT_F16 + roll(&s->dice, 3),
                              sizes[i] > 2000 ? 3 : 11);
        t.hidden = sizes[i];
        t.values = i == 5 ? EXACT : ORDINARY;
        check_rows(s, t);
    }
}
