/* soak kills|partitions COUNT SEED AT_ONCE BUILD
 *
 * Plays the rounds of SEED, SEED + 1 and so on, until COUNT kills or partitions have hit a job that
 * was under way. With a COUNT of 0 it plays one round, and prints its ledger. kills.sh and
 * partitions.sh start this.
 */
#include "soak.h"

#include "net/net.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_FAILURES 5

static struct tally {
    _Atomic uint64_t next_seed;
    _Atomic int playing, counted, rounds, failures, went_on, voted_out, refused;
    _Atomic int by_fate[FATES][PHASES], by_route[ROUTES];
} * tally;

static const char *script, *build;
static bool partitions, has_network;
static int wanted;

static void *share(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        exit(1);
    return memory;
}

static void count_round(const job_phase hit[MOST_FAULTS])
{
    bool ended[NO_QUORUM + 1] = {false};
    for (int rank = 0; rank < the_plan.size; rank++)
        ended[the_ledger->ranks[rank].ending] = true;
    tally->rounds++;
    tally->by_route[the_plan.route]++;
    tally->went_on += ended[FINISHED] && the_ledger->teams[1];
    tally->voted_out += ended[VOTED_OUT];
    tally->refused += ended[NO_QUORUM];
    for (int i = 0; i < the_plan.fault_count; i++) {
        fate what = the_plan.faults[i].fate;
        if (hit[i] == DONE)
            continue;
        tally->by_fate[what][hit[i]]++;
        tally->counted += partitions ? is_cut(what) : what != PAUSE;
    }
}

static void play(uint64_t seed)
{
    job_phase hit[MOST_FAULTS];
    the_plan = draw_plan(seed, partitions);
    if (the_plan.route != DIRECT && !has_network)
        return;
    bool passed = play_round(hit);
    if (passed) {
        count_round(hit);
    } else {
        tally->failures++;
        printf(
            "not ok %s/%llu: %s; to repeat it: SOAK_SEED=%llu SOAK_COUNT=0 tests/soak/%s.sh %s\n",
            script, (unsigned long long)seed, the_ledger->why, (unsigned long long)seed, script,
            build);
    }
    if (!passed || !wanted) {
        print_plan();
        print_ledger();
    }
    fflush(stdout);
}

static void run_lane(int lane)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    the_ledger = share(sizeof *the_ledger);
    first_host = lane * MOST_PROCESSES;
    if (partitions && !enter_host(0)) {
        fprintf(stderr, "soak: there is no host %d; run partitions.sh\n", first_host);
        _exit(1);
    }
    /* Each round under way will most likely count. */
    do {
        tally->playing++;
        play(tally->next_seed++);
    } while (--tally->playing + tally->counted < wanted && tally->failures < MOST_FAILURES);
    _exit(0);
}

static void print_tally(void)
{
    printf("%-10s", "");
    for (int when = 0; when < PHASES; when++)
        printf("%10s", phase_names[when]);
    for (int what = 0; what < (partitions ? FATES : SPLIT); what++) {
        printf("\n%-10s", fate_names[what]);
        for (int when = 0; when < PHASES; when++)
            printf("%10d", tally->by_fate[what][when]);
    }
    printf("\n%d rounds", tally->rounds);
    for (int way = 0; way < ROUTES; way++)
        if (tally->by_route[way])
            printf(", %d %s", tally->by_route[way], route_names[way]);
    printf("\na new team finished in %d, a rank was voted out in %d, and had no quorum in %d\n",
           tally->went_on, tally->voted_out, tally->refused);
}

int main(int argc, char **argv)
{
    if (argc != 6) {
        fprintf(stderr, "usage: soak kills|partitions COUNT SEED AT_ONCE BUILD\n");
        return 2;
    }
    script = argv[1];
    build = argv[5];
    partitions = strcmp(script, "partitions") == 0;
    wanted = (int)strtol(argv[2], NULL, 10);
    int lanes = wanted ? (int)strtol(argv[4], NULL, 10) : 1, status;
    /* A round's report is one write, so that those of two lanes do not mix. */
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    tally = share(sizeof *tally);
    tally->next_seed = strtoull(argv[3], NULL, 10);

    /* Loads libfabric once, and not in each rank. */
    wf_net_offers offers;
    if (!(has_network = wf_net_survey(&offers) == WEFT_OK))
        printf("skip %s/network: %s\n", script, weft_last_error());
    if (partitions && !has_network)
        return 0;
    fflush(stdout);
    double begun = test_now();
    for (int lane = 0; lane < lanes; lane++)
        if (fork() == 0)
            run_lane(lane);
    while (wait(&status) > 0)
        tally->failures += status != 0;
    if (wanted)
        print_tally();
    if (tally->failures || tally->counted < wanted)
        return 1;
    printf("ok %s/%d, from seed %s, in %.0f s\n", script, tally->counted, argv[3],
           test_now() - begun);
    return 0;
}
