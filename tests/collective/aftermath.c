/* What a rank finds that comes after the others have given up. */
#include "properties.h"
#include "trial.h"

/* All ranks but 0 make the call, and time out. */
static void give_up_on_rank_0(seat *s, trial *t)
{
    stage(s, t);
    if (s->rank > 0) {
        t->call.requests->flags |= weft_within(0.05);
        expect_failure(s, t, WEFT_TIMEOUT);
    }
    line_up(s->size);
}

void failed_lenders_get_their_buffers_back(seat *s)
{
    /* By proxy nothing is pulled, and a farewell may still be on its way. */
    if (s->how->by_proxy || s->how->hosts > 1)
        return;
    open_set(s, (weft_collectives_options){.strands = 1});
    trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F32, 4096);
    t.placing = IN_WINDOWS;
    t.algorithm = WEFT_TWO_SHOT;
    give_up_on_rank_0(s, &t);
    /* Had it gone on, it would have written its own slice too. */
    if (s->rank == 0)
        expect_failure(s, &t, WEFT_TIMEOUT);
    line_up(s->size);
}

/* The first call has one block, so the others hear nothing on the strands of the second. */
void a_failure_ends_a_wider_call(seat *s)
{
    open_set(s, (weft_collectives_options){.strands = 4});
    trial narrow = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F32, 2);
    trial wide = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F32, 20000);
    give_up_on_rank_0(s, &narrow);
    if (s->rank == 0) {
        /* Their packets are there. */
        upload(&s->memory);
        check_status(s, narrow.text, call(s, &narrow.call), WEFT_OK);
        take_back(&s->memory);
        stage(s, &wide);
        expect_failure(s, &wide, WEFT_TIMEOUT);
    }
    line_up(s->size);
}

/* The signals keep a farewell, though the scratch forgets why. */
void a_failure_outlasts_a_suspension(seat *s)
{
    open_set(s, (weft_collectives_options){.strands = 1});
    trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F32, 4000 + (uint64_t)s->rank);
    stage(s, &t);
    expect_failure(s, &t, WEFT_MISMATCH);
    CHECK_OK(weft_team_meet(s->team));
    CHECK_OK(weft_team_suspend(s->team, WEFT_DISCARD));
    CHECK_OK(weft_team_resume(s->team));
    CHECK_OK(weft_team_clear(s->team));
    t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_F32, 4000);
    t.algorithm = WEFT_ONE_SHOT;
    stage(s, &t);
    expect_failure(s, &t, WEFT_MISMATCH);
    check_words(t.text, "anew");
}
