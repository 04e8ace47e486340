/* What a rank can get wrong by itself. */
#include "properties.h"
#include "trial.h"

#include <stdio.h>
#include <string.h>

typedef enum mistake {
    NULL_TO,
    NULL_FROM,
    ROOT_TOO_HIGH,
    ROOT_NEGATIVE,
    OVERLAP,
    FLAG_TRY,
    NO_SUCH_ALGORITHM,
    NO_SUCH_TYPE,
    NO_SUCH_REDUCTION,
    COUNT_OVERFLOWS,
    ROW_TOO_LONG,
    RECEIVED_OVER_COUNTS,
    NULL_COUNTS,
    MISTAKES
} mistake;

/* Returns the status to expect, or WEFT_OK if this kind has no such argument. */
static weft_status spoil(const seat *s, request *r, mistake which)
{
    bool rooted = r->kind == WEFT_REDUCE || r->kind == WEFT_BROADCAST;
    bool norm = r->kind == WEFT_ALL_REDUCE_NORM, uneven = r->kind == WEFT_ALL_TO_ALL_V;
    /* What only the root needs is then needed. */
    r->root = rooted ? s->rank : 0;
    switch (which) {
    case NULL_TO:
        r->to = r->norm.to = NULL;
        return WEFT_INVALID;
    case NULL_FROM:
        r->from = r->norm.from = NULL;
        return uneven ? WEFT_OK : WEFT_INVALID;
    case ROOT_TOO_HIGH:
    case ROOT_NEGATIVE:
        r->root = which == ROOT_NEGATIVE ? -1 : s->size;
        return rooted ? WEFT_BAD_RANK : WEFT_OK;
    case OVERLAP:
        r->to = r->norm.to = (char *)(norm ? r->norm.from : r->from) + 4;
        return uneven ? WEFT_OK : WEFT_INVALID;
    case FLAG_TRY:
        r->flags |= WEFT_TRY;
        return WEFT_INVALID;
    case NO_SUCH_ALGORITHM:
        r->flags |= weft_using(ALGORITHMS);
        return WEFT_INVALID;
    case NO_SUCH_TYPE:
        r->type = r->norm.type = ALL_TYPES;
        return WEFT_INVALID;
    case NO_SUCH_REDUCTION:
        r->op = ALL_REDUCTIONS;
        return r->kind < WEFT_ALL_REDUCE_NORM ? WEFT_INVALID : WEFT_OK;
    case COUNT_OVERFLOWS:
        r->count = r->norm.rows = ((uint64_t)1 << 62) + 1;
        return uneven ? WEFT_OK : WEFT_INVALID;
    case ROW_TOO_LONG:
        r->norm.hidden = WEFT_MAX_HIDDEN + 1;
        return norm ? WEFT_INVALID : WEFT_OK;
    case RECEIVED_OVER_COUNTS:
        r->shares.received = (uint64_t *)r->shares.counts;
        return uneven ? WEFT_INVALID : WEFT_OK;
    default:
        r->shares.counts = NULL;
        return uneven ? WEFT_INVALID : WEFT_OK;
    }
}

static void check_null_handles(seat *s)
{
    weft_strand strand;
    weft_plan plan = {0};
    uint64_t word = 0;
    CHECK_FAILS(weft_collectives_get(NULL, &strand), WEFT_INVALID, "");
    CHECK_FAILS(weft_collectives_get(s->set, NULL), WEFT_INVALID, "");
    CHECK_FAILS(weft_collectives_plan(s->set, 99, 1, 0, WEFT_U32, WEFT_SUM, 0, &plan), WEFT_INVALID,
                "");
    CHECK_FAILS(weft_host_all_reduce(weft_now(), NULL, &word, &word, 1, WEFT_U64, WEFT_SUM, 0),
                WEFT_INVALID, "");
    CHECK_FAILS(weft_host_all_reduce_norm(weft_now(), s->set, NULL, 0), WEFT_INVALID, "");
    CHECK(!weft_collectives_channels(NULL));
    weft_collectives_free(NULL);
    weft_experts_free(NULL);
    if (s->how->host_calls_only)
        return;
    /* The null handle has no team to report to. */
    trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_U32, 5);
    t.by = BY_BLOCK;
    t.strand = s->strands;
    stage(s, &t);
    CHECK_OK(issue(s, &t.call));
    download(&s->memory);
    CHECK_EQ(*s->statuses, 1U << WEFT_INVALID);
    *s->statuses = 0;
    take_back(&s->memory);
}

/* Only some ranks make each mistake, so a refusal that left a trace would put them out of step. */
void bad_arguments_are_refused(seat *s)
{
    open_set(s, (weft_collectives_options){.strands = 2});
    check_null_handles(s);
    for (uint32_t i = 0; i < MISTAKES * KINDS; i++) {
        trial t = plain_trial(s, i % KINDS, WEFT_F32, 10);
        t.hidden = 8;
        t.by = random_caller(s);
        stage(s, &t);
        snprintf(strchr(t.text, ';'), 16, "; mistake %u", i / KINDS);
        weft_status wanted = spoil(s, t.call.requests, i / KINDS);
        if (wanted != WEFT_OK && (s->rank == 0 || mix(t.seed, (uint64_t)s->rank) % 2))
            expect_failure(s, &t, wanted);
        take_back(&s->memory);
        CHECK_OK(weft_team_clear(s->team));
        if (i % KINDS == KINDS - 1)
            run_random_trials(s, 1);
    }
}

void shares_keep_to_their_capacity(seat *s)
{
    for (int i = 0; i < 3; i++) {
        open_set(s, (weft_collectives_options){.strands = 2, .chunk_bytes = 512});
        trial t = plain_trial(s, WEFT_ALL_TO_ALL_V, WEFT_U16, i ? 3000 : 5);
        t.by = random_caller(s);
        t.placing = i == 2 ? IN_WINDOWS : NO_WINDOWS;
        stage(s, &t);
        if (s->rank == (int)(t.seed % (uint64_t)s->size)) {
            weft_shares *shares = &t.call.requests->shares;
            shares->received = NULL;
            shares->capacity = arriving(s, &t) - 1;
            expect_failure(s, &t, WEFT_OUT_OF_BOUNDS);
            continue;
        }
        upload(&s->memory);
        weft_status status = call(s, &t.call);
        CHECK(status != WEFT_TIMEOUT);
        download(&s->memory);
        if (status == WEFT_OK)
            compare(&s->memory, s->rank);
        take_back(&s->memory);
    }
    close_all(s);
}
