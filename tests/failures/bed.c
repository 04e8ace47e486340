#include "bed.h"

#include "net/net.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_network;

int failures_main(int argc, char **argv, const test_case *cases, size_t count)
{
    wf_net_offers offers;
    has_network = wf_net_survey(&offers) == WEFT_OK;
    return test_main(argc, argv, cases, count);
}

void run_on_all_routes(layout how, void (*body)(seat *s))
{
    int routes = has_network ? 3 : 1, worst = 0;
    for (int route = 0; route < routes; route++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            how.offline = route == 0;
            how.hosts = route == 2 ? 2 : 0;
            run(how, body);
            exit(0);
        }
    }
    for (int status; routes-- > 0 && !worst && wait(&status) > 0;)
        worst = status;
    CHECK_EQ(worst, 0);
}

void leave(seat *s)
{
    weft_team_leave(s->team);
    s->team = NULL;
}

weft_status wait_for(const seat *s, int from, uint64_t value, weft_flags flags)
{
    return weft_host_wait(weft_now(), s->ch, from, 0, WEFT_GE, value, NULL, flags);
}

void notify(const seat *s, int peer, uint32_t slot)
{
    CHECK_OK(weft_host_notify(weft_now(), s->ch, peer, weft_signal_add(slot, 1), 0));
}

void go_on_as_a_pair(seat *s, box room, int a, int b)
{
    CHECK_OK(weft_team_clear(s->team));
    s->next = s->prev = s->rank == a ? b : a;
    for (int round = 0; round < 3; round++)
        pass_on(s, room, PAIR_BYTES);
    CHECK_OK(weft_team_status(s->team, NULL));
}

weft_health health_of(const seat *s, int rank)
{
    weft_team_peer peer = {0};
    CHECK_OK(weft_team_query_peer(s->team, rank, &peer));
    return peer.health;
}

void await_health(const seat *s, int rank, weft_health health)
{
    for (double start = test_now(); health_of(s, rank) != health; test_sleep(1e-3))
        if (test_now() - start > PATIENT / 2)
            CHECK_EQ(health_of(s, rank), health);
}

void await_waits(const seat *s, int rank, int count)
{
    weft_report report = {0};
    for (double start = test_now(); weft_team_waiting(s->team, rank, count - 1, &report) != WEFT_OK;
         test_sleep(2e-3))
        CHECK(test_now() - start < PATIENT / 2);
}

void gather_pids(const seat *s, pid_t pids[MOST_PIDS])
{
    CHECK_OK(weft_team_all_gather(s->team, &(pid_t){getpid()}, pids, sizeof(pid_t)));
    line_up(s->me);
}

void check_has(const char *file, int line, const char *text, const char *part)
{
    if (!strstr(text, part))
        test_fail(file, line, "no \"%s\" in \"%s\"", part, text);
}
