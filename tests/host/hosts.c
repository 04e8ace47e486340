/* Teams that span hosts. The hosts are made up, and the TCP between them is real. */
#include "support.h"
#include "team/team.h"
#include "team/verdict.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define HOSTS(name, hosts, processes, threads)         \
    static rank_body name##_on_rank;                   \
    static void name(void)                             \
    {                                                  \
        test_spread(hosts);                            \
        run_ranks(processes, threads, name##_on_rank); \
    }                                                  \
    static void name##_on_rank(const test_rank *me)

/* Many rounds, with ballots of every length. */
static void check_votes(weft_team *team)
{
    enum {
        WORDS = 70
    };
    uint64_t mine[WORDS], all[12][WORDS];
    for (uint64_t round = 1; round <= WORDS; round += 3) {
        for (uint64_t i = 0; i < round; i++)
            mine[i] = round * i * (uint64_t)(weft_team_rank(team) + 1);
        CHECK_OK(weft_team_all_gather(team, mine, all, 8 * round));
        for (uint64_t rank = 0; rank < (uint64_t)weft_team_size(team); rank++)
            for (uint64_t i = 0; i < round; i++)
                CHECK_EQ(((uint64_t *)all)[rank * round + i], round * i * (rank + 1));
    }
}

static weft_team_peer place_of(const weft_team *team, int rank)
{
    weft_team_peer peer = {0};
    CHECK_OK(weft_team_query_peer(team, rank, &peer));
    return peer;
}

HOSTS(ranks_vote_and_know_their_hosts, 3, 6, 2)
{
    /* Twice, as the id serves again. */
    for (int time = 0; time < 2; time++) {
        weft_team *team = join(me);
        for (int rank = 0; rank < me->size; rank++) {
            weft_team_peer peer = place_of(team, rank);
            CHECK_EQ(peer.host, rank / 4 * 4);
            CHECK_EQ(peer.process, rank / 2 * 2);
            CHECK_EQ(peer.route, rank / 4 == me->host ? WEFT_ROUTE_DIRECT : WEFT_ROUTE_PROXY);
        }
        check_votes(team);
        weft_team_leave(team);
    }
}

HOSTS(windows_are_refused_if_all_must_be_direct, 2, 2, 1)
{
    setenv("WEFT_ROUTE", "direct", 1);
    weft_team *team = join(me);
    weft_window *window;
    CHECK_FAILS(weft_window_alloc(team, 8, NULL, &window), WEFT_UNSUPPORTED,
                "WEFT_ROUTE is direct, but the team spans hosts");
    CHECK_FAILS(me->rank ? weft_team_meet(team) : weft_team_all_gather(team, NULL, NULL, 0),
                WEFT_MISMATCH, "rank 1 called team_meet");
    check_votes(team);
    weft_team_leave(team);
}

HOSTS(parts_span_hosts_or_share_memory, 2, 4, 2)
{
    weft_team *team = join(me), *near, *far, *farther;
    CHECK_OK(weft_team_split(team, me->host, 0, &near));
    CHECK_OK(weft_team_split(team, me->thread, -me->rank, &far));
    weft_team_leave(team);
    check_team(near, me->rank % 4, 4);
    CHECK_EQ(place_of(far, 3).host, 2);
    check_votes(far);
    CHECK_OK(weft_team_split(far, me->process % 2, 0, &farther));
    check_votes(farther);
    weft_team_leave(farther);
    weft_team_leave(far);
    weft_team_leave(near);
}

static weft_id chosen_id;

static void join_chosen(const test_rank *me)
{
    test_rank with_id = *me;
    with_id.id = chosen_id;
    weft_team *team = join(&with_id);
    if (me->size == 4)
        check_team(team, me->rank, me->size);
    else
        CHECK_EQ(place_of(team, 1).host, 1);
    weft_team_leave(team);
}

static void one_host_shares_memory_whatever_the_id(void)
{
    CHECK_OK(weft_id_make_at("127.0.0.1", &chosen_id));
    run_ranks(2, 2, join_chosen);
}

static void over_ipv6(void)
{
    if (weft_id_make_at("::1", &chosen_id) != WEFT_OK)
        test_skip("this host has no IPv6 loopback");
    test_spread(2);
    run_ranks(2, 1, join_chosen);
}

static int gather(void *context, const void *mine, void *all, size_t bytes)
{
    const test_rank *me = context;
    memcpy((char *)scratch() + bytes * (size_t)me->rank, mine, bytes);
    line_up(me);
    memcpy(all, scratch(), bytes * (size_t)me->size);
    line_up(me);
    return 0;
}

static weft_status join_by_callback(const test_rank *me, const char *address, weft_team **team)
{
    weft_team_options options = on_cpu(PATIENT);
    options.address = address;
    return weft_team_join_all_gather(gather, (void *)me, me->rank, me->size, &options, team);
}

HOSTS(a_callback_finds_out_that_it_needs_an_address, 2, 2, 2)
{
    weft_team *team;
    CHECK_FAILS(join_by_callback(me, "127.0.0.1:0", &team), WEFT_INVALID,
                "rank 0: `127.0.0.1:0` is not HOST");
    CHECK_OK(join_by_callback(me, "127.0.0.1", &team));
    CHECK_EQ(place_of(team, 3).host, 2);
    check_votes(team);
    weft_team_leave(team);
}

static int victim;

static void lose_one(const test_rank *me)
{
    weft_team *team = join(me);
    if (me->rank == victim) {
        /* A child that lives on must not keep its parent's wires open. */
        if (fork() == 0) {
            await_flag(scratch());
            vanish();
        }
        vanish();
    }
    CHECK_FAILS(weft_team_meet(team), WEFT_PEER_LOST, text("rank %d has left or died", victim));
    CHECK_FAILS(weft_team_meet(team), WEFT_PEER_LOST, text("rank %d has left or died", victim));
    _Atomic int *heard = (_Atomic int *)scratch() + 1;
    if (++*heard == me->size - 1)
        *(_Atomic bool *)scratch() = true;
    await_flag(scratch());
    weft_team_leave(team);
}

static void a_death_is_named(void)
{
    test_spread(2);
    for (victim = 0; victim < 4; victim++)
        run_ranks(4, 1, lose_one);
}

/* Rank 0 decides the rounds, so it matters whether that is the late one. */
static void miss_one(const test_rank *me)
{
    weft_team *team = join_impatient(me);
    if (me->rank != victim)
        CHECK_FAILS(weft_team_meet(team), WEFT_TIMEOUT, "did not make a collective call in time");
    line_up(me);
    CHECK_FAILS(weft_team_meet(team), WEFT_TIMEOUT, "did not make a collective call in time");
    /* On a busy machine, another rank may have been late too. All name the same one. */
    char *first = scratch();
    if (me->rank == 0)
        memcpy(first, weft_last_error(), strlen(weft_last_error()) + 1);
    line_up(me);
    CHECK(strcmp(first, weft_last_error()) == 0 && (victim || names_rank(first, 0)));
    weft_team_leave(team);
}

static void a_late_rank_comes_to_the_same_end(void)
{
    test_spread(2);
    for (victim = 0; victim < 4; victim += 3)
        run_ranks(2, 2, miss_one);
}

HOSTS(an_abort_reaches_all_without_rank_0, 3, 3, 1)
{
    weft_team *team = join(me);
    if (me->rank == 0)
        weft_team_leave(team);
    line_up(me);
    if (me->rank == 0)
        return;
    if (me->rank == 2)
        CHECK_OK(weft_team_abort(team, "enough"));
    for (double start = test_now(); weft_team_status(team, NULL) == WEFT_OK; test_sleep(1e-3))
        CHECK(test_now() - start < PATIENT);
    CHECK_FAILS(weft_team_meet(team), WEFT_ABORTED, "rank 2 aborted the team: enough");
    weft_team_leave(team);
}

HOSTS(an_abort_ends_a_vote, 2, 4, 1)
{
    /* The verdict and the reason race each other. */
    for (int time = 0; time < 30; time++) {
        weft_team *team = join(me);
        line_up(me);
        if (me->rank == 3)
            CHECK_OK(weft_team_abort(team, text("time %d", time)));
        else
            CHECK_FAILS(weft_team_meet(team), WEFT_ABORTED,
                        text("rank 3 aborted the team: time %d", time));
        line_up(me);
        weft_team_leave(team);
    }
}

/* Ends this process's connections to the listener of another. Returns how many. */
static int cut_link(const weft_team *team, int rank)
{
    int cut = 0;
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_in peer = {0};
        socklen_t length = sizeof peer;
        if (getpeername(fd, (struct sockaddr *)&peer, &length) == 0 && peer.sin_family == AF_INET &&
            ntohs(peer.sin_port) == wf_seat_of(team->home, rank)->member.address.port)
            cut += shutdown(fd, SHUT_RDWR) == 0;
    }
    return cut;
}

HOSTS(a_failed_link_breaks_the_team_and_is_no_death, 2, 4, 1)
{
    weft_team *team = join(me);
    line_up(me);
    CHECK(me->rank != 1 || cut_link(team, 2) == 1);
    for (double start = test_now(); weft_team_meet(team) == WEFT_OK; test_sleep(1e-3))
        CHECK(test_now() - start < PATIENT);
    CHECK_FAILS(weft_team_meet(team), WEFT_PEER_LOST, "rank ");
    CHECK(!wf_has_died(team->home, 1) && !wf_has_died(team->home, 2));
    CHECK(wf_health_of(team, 1) != WEFT_DEAD && wf_health_of(team, 2) != WEFT_DEAD);
    line_up(me);
    weft_team_leave(team);
}

HOSTS(few_descriptors_are_enough, 2, 8, 1)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max = 30;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    weft_team *team = join(me);
    check_votes(team);
    weft_team_leave(team);
}

/* Says nothing, says nonsense, and hangs up. Returns the silent one. */
static int pester(const wf_address *address)
{
    char nonsense[300];
    int fds[3];
    memset(nonsense, 1, sizeof nonsense);
    for (int i = 0; i < 3; i++)
        CHECK_OK(wf_tcp_connect(address, &fds[i]));
    wf_socket_poll(fds[1], 1000);
    send(fds[1], nonsense, sizeof nonsense, MSG_NOSIGNAL);
    wf_close(&fds[1]);
    wf_close(&fds[2]);
    return fds[0];
}

/* Rank 2 is the stranger, and claims to be rank 1. */
HOSTS(strangers_neither_join_nor_disturb, 3, 3, 1)
{
    /* Where an id keeps these. */
    enum {
        SECRET = 24,
        ADDRESS = 88
    };
    _Atomic bool *refused = scratch();
    weft_team_options options = on_cpu(me->rank == 2 ? 3 * BRIEF : PATIENT);
    weft_team *team;
    if (me->rank == 2) {
        weft_id id = me->id;
        wf_address address;
        memcpy(&address, id.bytes + ADDRESS, sizeof address);
        for (double start = test_now(); wf_tcp_is_refused(&address); test_sleep(1e-3))
            CHECK(test_now() - start < PATIENT);
        int silent = pester(&address);
        id.bytes[SECRET] ^= 1;
        CHECK_FAILS(weft_team_join_id(&id, 1, 2, &options, &team), WEFT_TIMEOUT,
                    text("no rank at %s accepted", wf_address_format(&address).text));
        *refused = true;
        await_flag(refused + 1);
        wf_close(&silent);
        return;
    }
    if (me->rank == 1)
        await_flag(refused);
    CHECK_OK(weft_team_join_id(&me->id, me->rank, 2, &options, &team));
    for (int time = 0; time < 30; time++) {
        int silent = pester(&wf_seat_of(team->home, !me->rank)->member.address);
        CHECK_OK(weft_team_meet(team));
        wf_close(&silent);
    }
    check_votes(team);
    refused[1] = true;
    weft_team_leave(team);
}

HOSTS(a_missing_rank_is_named_with_the_address, 2, 2, 1)
{
    weft_team_options options = on_cpu(BRIEF);
    weft_team *team;
    if (me->rank == 0)
        CHECK_FAILS(weft_team_join_id(&me->id, 0, 2, &options, &team), WEFT_TIMEOUT,
                    "all 2 ranks must reach 127.0.0.1:");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(ranks_vote_and_know_their_hosts),
        CASE(windows_are_refused_if_all_must_be_direct),
        CASE(parts_span_hosts_or_share_memory),
        CASE(one_host_shares_memory_whatever_the_id),
        CASE(over_ipv6),
        CASE(a_callback_finds_out_that_it_needs_an_address),
        CASE(a_death_is_named),
        CASE(a_late_rank_comes_to_the_same_end),
        CASE(an_abort_reaches_all_without_rank_0),
        CASE(an_abort_ends_a_vote),
        CASE(a_failed_link_breaks_the_team_and_is_no_death),
        CASE(few_descriptors_are_enough),
        CASE(strangers_neither_join_nor_disturb),
        CASE(a_missing_rank_is_named_with_the_address),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
