/* Ranks that disagree. */
#include "mixture.h"
#include "properties.h"
#include "trial.h"

#include <stdio.h>

/* One rank makes the `odd` call, and the rest the `usual` one. */
typedef struct dispute {
    trial usual, odd;
    const char *words[2];
} dispute;

#define DISPUTES 13

static dispute dispute_of(seat *s, int number)
{
    trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F32, 1000), odd;
    t.by = random_caller(s);
    t.blocks = t.by < BY_BLOCK;
    t.placing = roll(&s->dice, 2) ? IN_WINDOWS : NO_WINDOWS;
    t.algorithm = roll(&s->dice, WEFT_TWO_SHOT);
    odd = t;
    switch (number) {
    case 0:
        odd.count = 1001;
        return (dispute){t, odd, {"1000", "1001"}};
    case 1:
        odd.count = 0;
        return (dispute){t, odd, {"1000", "0"}};
    case 2: /* so far apart that they choose different algorithms and blocks */
        t.algorithm = odd.algorithm = WEFT_AUTOMATIC;
        t.blocks = odd.blocks = 0;
        odd.count = 200000;
        return (dispute){t, odd, {"1000", "200000"}};
    case 3:
        odd.type = WEFT_BF16;
        return (dispute){t, odd, {"f32", "bf16"}};
    case 4:
        odd.type = WEFT_I32;
        return (dispute){t, odd, {"f32", "i32"}};
    case 5:
        odd.op = WEFT_MAX;
        return (dispute){t, odd, {"sum", "max"}};
    case 6:
        odd.kind = WEFT_ALL_GATHER;
        return (dispute){t, odd, {"all_reduce", "all_gather"}};
    case 7:
    case 8:
        t.kind = odd.kind = number == 7 ? WEFT_BROADCAST : WEFT_REDUCE;
        odd.root = 1;
        return (dispute){t, odd, {"0", "1"}};
    case 9:
        t.algorithm = WEFT_PACKETS;
        odd.algorithm = WEFT_TWO_SHOT;
        return (dispute){
            t, odd, {weft_algorithm_name(WEFT_PACKETS), weft_algorithm_name(WEFT_TWO_SHOT)}};
    case 10:
        t.algorithm = odd.algorithm = WEFT_PACKETS;
        t.count = 2;
        odd.count = 1;
        return (dispute){t, odd, {"2", "1"}};
    case 11: /* the same number of elements */
        t.kind = odd.kind = WEFT_ALL_REDUCE_NORM;
        t.count = odd.hidden = 24;
        t.hidden = 40;
        odd.count = 40;
        return (dispute){t, odd, {"24", "40"}};
    default:
        t.by = HOST_ON_STREAM;
        t.count = 200000;
        t.blocks = 1;
        t.algorithm = WEFT_TWO_SHOT;
        odd = t;
        odd.blocks = 2;
        return (dispute){t, odd, {"1", "2"}};
    }
}

static void check_dispute(seat *s, dispute d)
{
    const int odd = (int)roll(&s->dice, (uint64_t)s->size);
    trial *t = s->rank == odd ? &d.odd : &d.usual;
    weft_report report = {0};
    char other[24];
    stage(s, t);
    if (d.odd.count < 200000) {
        expect_failure(s, t, WEFT_MISMATCH);
    } else {
        upload(&s->memory);
        check_status(s, t->text, call(s, &t->call), WEFT_MISMATCH);
        take_back(&s->memory);
    }
    check_words(t->text, d.words[0]);
    check_words(t->text, d.words[1]);
    CHECK_EQ(weft_team_status(s->team, &report), WEFT_MISMATCH);
    CHECK(report.peer != s->rank && (s->rank == odd || report.peer == odd));
    snprintf(other, sizeof other, "rank %d", report.peer);
    check_words(t->text, other);
}

void disagreements_name_both_values(seat *s)
{
    for (int number = 0; number < DISPUTES; number++) {
        open_set(s, (weft_collectives_options){.strands = 2});
        run_random_trials(s, number % 3);
        check_dispute(s, dispute_of(s, number));
        expect_broken(s, WEFT_MISMATCH);
    }
    open_random_set(s);
    run_random_trials(s, 4);
}

static void check_refusal(weft_status status, const char *usual, const char *odd)
{
    CHECK_FAILS(status, WEFT_MISMATCH, "");
    check_words("options", usual);
    check_words("options", odd);
}

void options_must_agree(seat *s)
{
    const uint32_t odd = s->rank == s->size - 1;
    weft_collectives_options strands = {.strands = 13 + odd},
                             chunks = {.chunk_bytes = odd ? 1536 : 1024},
                             ragged = {.chunk_bytes = 1000};
    weft_experts_options hidden = plain_mixture(s).options, top = hidden;
    weft_collectives *set;
    weft_experts *experts;
    hidden.hidden += odd;
    top.top_k = 17 + odd;
    close_all(s);
    check_refusal(weft_collectives_create(s->team, &strands, &set), "13", "14");
    check_refusal(weft_collectives_create(s->team, &chunks, &set), "1024", "1536");
    check_refusal(weft_experts_create(s->team, &hidden, &experts), "40", "41");
    check_refusal(weft_experts_create(s->team, &top, &experts), "17", "18");
    CHECK_FAILS(weft_collectives_create(s->team, &ragged, &set), WEFT_INVALID, "512");
    /* One rank's bad argument fails all. */
    CHECK(weft_collectives_create(s->team, NULL, odd ? NULL : &set) != WEFT_OK);
    open_random_set(s);
    run_random_trials(s, 4);
}
