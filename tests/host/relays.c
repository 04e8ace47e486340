/* Teams of many processes across made-up hosts, where ballots and members pass through others. */
#include "support.h"
#include "team/roster.h"
#include "team/team.h"
#include "team/verdict.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* More processes than get the members from the meeting's host. */
#define MANY 20

static void check_ballots(weft_team *team, uint64_t salt)
{
    uint64_t mine = salt + (uint64_t)team->rank;
    CHECK_OK(wf_vote(team, "test", WEFT_OK, &mine, sizeof mine));
    for (int rank = 0; rank < team->size; rank++)
        CHECK_EQ(*(const uint64_t *)wf_payload(team, rank), salt + (uint64_t)rank);
}

static void vote_and_split(const test_rank *me)
{
    weft_team *team = join(me), *part;
    for (int rank = 0; rank < me->size; rank++)
        CHECK(team->places[rank].process == rank / 2 * 2 &&
              team->places[rank].host == rank / 10 * 10);
    CHECK_EQ(team->home->states, 2);
    CHECK(wf_state_of(team->home, me->rank) != wf_state_of(team->home, me->rank ^ 1));
    for (uint64_t round = 1; round <= 20; round++)
        check_ballots(team, round << 32);
    /* The ranks of a process are then far apart. */
    CHECK_OK(weft_team_split(team, 0, me->thread - 1, &part));
    CHECK_EQ(weft_team_rank(part), me->thread * MANY + me->process);
    check_ballots(part, 7);
    weft_team_leave(part);
    weft_team_leave(team);
}

static void many_processes_vote_and_split(void)
{
    test_spread(4);
    run_ranks(MANY, 2, vote_and_split);
}

/* Rank 1 relays to 3 and 4, and those to 7 to 10. */
#define RELAY 1
#define RELAYING 12

typedef struct plot {
    _Atomic bool voted, stopped, passed;
    _Atomic int served;
} plot;

static bool kills;

static void vote_around_the_relay(const test_rank *me, plot *now)
{
    weft_team *team = join(me);
    if (me->rank == 0) {
        uint32_t round = team->round + 1;
        for (double start = test_now(); wf_ballot_of(team->home, RELAY, round)->round != round;
             test_sleep(1e-3))
            CHECK(test_now() - start < PATIENT);
        for (int rank = 1; rank < me->size; rank++)
            CHECK(!wf_seat_is_empty(team->home, rank));
        now->voted = true;
        await_flag(&now->stopped);
    }
    check_ballots(team, 100);
    now->passed = true;
    now->served++;
    if (kills)
        CHECK_FAILS(weft_team_meet(team), WEFT_PEER_LOST, "rank 1 has left or died");
    else
        check_ballots(team, 200);
    for (double start = test_now(); now->served < me->size - 1; test_sleep(1e-3))
        CHECK(test_now() - start < PATIENT);
    weft_team_leave(team);
}

/* The relay is a child of its rank's process, which stops it once it has voted. */
static void halt_the_relay(const test_rank *me)
{
    plot *now = scratch();
    pid_t child = me->rank == RELAY ? fork() : 0;
    int status;
    if (child == 0) {
        vote_around_the_relay(me, now);
        if (me->rank == RELAY)
            vanish();
        return;
    }
    await_flag(&now->voted);
    CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child);
    now->stopped = true;
    await_flag(&now->passed);
    for (double start = test_now();
         !kills && now->served < me->size - 1 && test_now() - start < PATIENT;)
        test_sleep(1e-3);
    int served = now->served;
    CHECK(kill(child, kills ? SIGKILL : SIGCONT) == 0 && waitpid(child, &status, 0) == child);
    CHECK(kills || (status == 0 && served == me->size - 1));
}

static void a_round_passes_around_a_stalled_relay(void)
{
    test_spread(3);
    run_ranks(RELAYING, 1, halt_the_relay);
}

static void a_round_that_passed_survives_its_relay(void)
{
    kills = true;
    a_round_passes_around_a_stalled_relay();
}

static void lose_the_chair(const test_rank *me)
{
    weft_team *team = join(me);
    check_ballots(team, 5);
    if (me->rank == 0)
        vanish();
    CHECK_FAILS(weft_team_meet(team), WEFT_PEER_LOST, "rank 0 has left or died");
    weft_team_leave(team);
}

static void a_round_that_passed_survives_the_chair(void)
{
    test_spread(3);
    for (int time = 0; time < 3; time++)
        run_ranks(RELAYING, 1, lose_the_chair);
}

static int victim;

static void end_process(int number)
{
    (void)number;
    _exit(0);
}

/* It dies some milliseconds into a run of votes, at whatever step it has reached. */
static void vote_until_a_death(const test_rank *me)
{
    _Atomic uint32_t *last_round = scratch(), *ended = last_round + 1;
    weft_team *team = join(me);
    CHECK_OK(weft_team_meet(team));
    if (me->rank == victim) {
        signal(SIGALRM, end_process);
        ualarm(1000 + (useconds_t)(wf_clock() % 20000), 0);
    }
    weft_status status;
    for (uint32_t mine = team->round;
         !(status = wf_vote(team, "test", WEFT_OK, &mine, sizeof mine)); mine++)
        for (int rank = 0; rank < me->size; rank++)
            CHECK_EQ(*(const uint32_t *)wf_payload(team, rank), mine);
    CHECK_FAILS(status, WEFT_PEER_LOST, text("rank %d has left or died", victim));
    /* A rank may learn of it before it begins the round that failed. */
    uint32_t round = wf_verdict_round(team->home->board->verdict),
             other = atomic_exchange(last_round, round);
    CHECK(!other || other == round);
    ++*ended;
    for (double start = test_now(); *ended < (uint32_t)me->size - 1; test_sleep(1e-3))
        CHECK(test_now() - start < PATIENT);
    weft_team_leave(team);
}

static void a_death_at_any_moment_ends_one_round_for_all(void)
{
    test_spread(3);
    for (victim = 1; victim <= 4; victim++)
        run_ranks(RELAYING, 1, vote_until_a_death);
}

/* Rank 0 is the source of ranks 16 and up. It is a guest, and exits as it makes its board. */
static void lose_a_source(const test_rank *me)
{
    weft_team_options options = on_cpu(PATIENT);
    weft_team *team;
    if (me->rank == 0) {
        wf_address meeting;
        enum {
            ADDRESS = 88 /* where an id keeps it */
        };
        memcpy(&meeting, me->id.bytes + ADDRESS, sizeof meeting);
        for (double start = test_now(); wf_tcp_is_refused(&meeting); test_sleep(1e-3))
            CHECK(test_now() - start < PATIENT);
        trap_set(CALL_memfd_create, 1, true);
    }
    CHECK_EQ(weft_team_join_id(&me->id, me->rank, me->size, &options, &team), WEFT_PEER_LOST);
    CHECK(names_rank(weft_last_error(), 0));
}

static void a_source_of_the_members_that_dies_is_named(void)
{
    test_spread(2);
    run_ranks(MANY, 1, lose_a_source);
}

/* In the largest team, whatever the ranks of a process. */
static void nobody_serves_many_and_nobody_waits_long(void)
{
    enum {
        SIZE = WEFT_MAX_RANKS
    };
    static wf_member members[SIZE];
    for (int threads = 1; threads <= 64; threads *= 8) {
        static int served[SIZE + 1], steps[SIZE + 1];
        memset(served, 0, sizeof served);
        for (int rank = 0; rank < SIZE; rank++)
            memcpy(&members[rank].process, &(int){rank / threads}, sizeof(int));
        int *sources = wf_roster_sources(members, SIZE);
        for (int rank = 0; rank < SIZE; rank++) {
            int source = sources[rank];
            CHECK(source < rank / threads * threads && (source < 0 || source % threads == 0));
            steps[rank + 1] = steps[source + 1] + 1;
            CHECK(++served[source + 1] <= 16 * threads && steps[rank + 1] <= 4);
        }
        free(sources);
    }
}

/* Up to the largest team, with a few regions in use. */
static void a_board_takes_a_fixed_amount_for_each_rank(void)
{
    static wf_member members[WEFT_MAX_RANKS];
    for (int size = 256; size <= WEFT_MAX_RANKS; size *= 4) {
        for (int rank = 0; rank < size; rank++) {
            memcpy(&members[rank].process, &rank, sizeof rank);
            memcpy(&members[rank].host, &(int){rank / 8}, sizeof(int));
        }
        const wf_name name = {{1}};
        wf_job *job = NULL;
        wf_home *home;
        struct stat file;
        int fd;
        CHECK_OK(wf_board_create(members, size, &name, NULL, &fd));
        CHECK_OK(wf_home_open(&name, fd, size - 1, size, &job, &home));
        for (int rank = 0; rank < size; rank++)
            for (uint32_t slot = 0; slot < 8; slot++)
                wf_mark_stage(home, rank, slot, 1);
        size_t pinned = (size_t)((char *)home->seats - (char *)home->board);
        CHECK(pinned <= 4 * (size_t)size + 8192 + wf_page_size());
        /* The kernel may give it huge pages. */
        CHECK(fstat(fd, &file) == 0 && file.st_blocks * 512 <= 1400 * size + (2 << 20));
        CHECK(wf_home_release(home));
        wf_home_destroy(home, NULL);
        wf_close(&fd);
    }
}

static void limit_descriptors(rlim_t soft, rlim_t hard)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){soft, hard}) == 0);
}

static void be_short_of_descriptors(const test_rank *me)
{
    weft_team_options options = on_cpu(PATIENT);
    weft_team *team;
    limit_descriptors(MANY - 4, MANY + 20);
    weft_team_leave(join(me));
    if (me->rank == 7)
        limit_descriptors(MANY + 15, MANY + 15);
    CHECK_FAILS(weft_team_join_id(&me->id, me->rank, me->size, &options, &team), WEFT_NO_MEMORY,
                "rank 7: a team of 20 across hosts needs 36 descriptors, and `ulimit -Hn` is 35");
}

static void descriptors_are_found_or_asked_for(void)
{
    test_spread(2);
    run_ranks(MANY, 1, be_short_of_descriptors);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(many_processes_vote_and_split),
        CASE(a_round_passes_around_a_stalled_relay),
        CASE(a_round_that_passed_survives_its_relay),
        CASE(a_round_that_passed_survives_the_chair),
        CASE(a_death_at_any_moment_ends_one_round_for_all),
        CASE(a_source_of_the_members_that_dies_is_named),
        CASE(nobody_serves_many_and_nobody_waits_long),
        CASE(a_board_takes_a_fixed_amount_for_each_rank),
        CASE(descriptors_are_found_or_asked_for),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
