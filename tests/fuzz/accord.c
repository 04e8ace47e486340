/* What a rank hears of other hosts' views and stances while it shrinks. */
#include "team/accord.h"
#include "tape.h"
#include "team/health.h"

#define SIZE 5
/* Each is a view: more than a rank can come to with so few others. */
#define MOST_MOVES 200

static wf_accord accord;

void tape_compose(void *message, size_t bytes)
{
    uint8_t choice = fuzz_byte(&tape);
    wf_news *news = message;
    REQUIRE(bytes == sizeof *news);
    /* As this rank's own, but for the phase. */
    uint64_t stance = wf_seat_of(accord.team->home, accord.team->rank)->stance;
    *news = (wf_news){.about = choice % 4 ? WF_NEWS_STANCE : WF_NEWS_OUSTED,
                      .rank = fuzz_byte(&tape) % SIZE,
                      .value = choice < 192 ? stance : stance / 8 * 8 + choice / 4 % 8,
                      .text = {(char)(1 << choice / 4 % 8)}};
}

STAND_IN(void, wf_futex_wait, _Atomic uint32_t *word, uint32_t seen, uint64_t nanoseconds)
{
    (void)word, (void)seen, (void)nanoseconds;
    const wf_home *home = accord.team->home;
    accord.watch.waited += TAPE_PATIENCE / 16;
    for (int count = fuzz_byte(&tape) % 8; count > 0; count--) {
        wf_news news;
        tape_compose(&news, sizeof news);
        fuzz_spoil(&tape, &news, sizeof news);
        /* As the mirror does. */
        if (news.rank < 0 || news.rank >= SIZE)
            continue;
        if (news.about == WF_NEWS_OUSTED || news.about == WF_NEWS_STANCE)
            wf_accord_hear(home, &news);
        else if (news.rank != home->rank)
            wf_seat_of(home, news.rank)->fate |= news.about % 2 ? WF_ENDED : WF_UNHEARD;
    }
}

static weft_status agree(void)
{
    WF_TRY(wf_accord_open(&accord));
    uint64_t built = 0;
    for (int moves = 0;; moves++) {
        wf_accord_move move;
        REQUIRE(moves < MOST_MOVES);
        WF_TRY(wf_accord_await(&accord, &move));
        REQUIRE(!accord.out[accord.team->rank]);
        if (move == WF_COMMIT) {
            REQUIRE(built && accord.ready_for == built && accord.has_quorum);
            return WEFT_OK;
        }
        /* A view has one team at most. */
        REQUIRE(move == WF_FOLLOW || built != accord.view);
        built = move == WF_BUILD ? accord.view : built;
        if (move == WF_BUILD && fuzz_byte(&tape) % 4 == 1)
            wf_accord_move_on(&accord);
        else
            wf_accord_show(&accord, move == WF_BUILD ? WF_READY : WF_HERE, 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    static const wf_name name;
    tape = (fuzz_input){bytes, count};
    weft_team team = {.rank = fuzz_byte(&tape) % SIZE, .size = SIZE};
    wf_member members[SIZE];
    for (uint8_t rank = 0; rank < SIZE; rank++)
        members[rank] = (wf_member){.process = {{rank}}, .host = {{rank}}};
    int fd;
    REQUIRE(wf_board_create(members, SIZE, &name, &name, &fd) == WEFT_OK);
    REQUIRE(wf_home_open(&name, fd, team.rank, SIZE, &(wf_job *){NULL}, &team.home) == WEFT_OK);
    wf_close(&fd);
    accord = (wf_accord){.team = &team, .patience = TAPE_PATIENCE};
    weft_status status = agree();
    REQUIRE(status == WEFT_OK || status == WEFT_VOTED_OUT || status == WEFT_NO_QUORUM ||
            status == WEFT_PEER_LOST);
    wf_accord_close(&accord);
    REQUIRE(wf_home_release(team.home));
    wf_home_destroy(team.home, NULL);
    return 0;
}
