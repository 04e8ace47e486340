/* Which ranks share a process, a GPU and a host. The GPUs here are made up. */
#include "support.h"
#include "window/region.h"

#include <string.h>

static weft_team_peer place_of(const weft_team *team, int rank)
{
    weft_team_peer peer = {.struct_size = sizeof peer};
    CHECK_OK(weft_team_query_peer(team, rank, &peer));
    return peer;
}

EVERYWHERE(ranks_know_their_processes)
{
    weft_team *team = join(me);
    int processes[4];
    CHECK_OK(weft_team_all_gather(team, &me->process, processes, sizeof *processes));
    for (int rank = 0; rank < me->size; rank++) {
        int lowest = 0;
        while (processes[lowest] != processes[rank])
            lowest++;
        weft_team_peer peer = place_of(team, rank);
        CHECK_EQ(peer.process, lowest);
        CHECK_EQ(peer.host, 0);
        CHECK_EQ(peer.gpu, -1);
        CHECK_EQ(peer.multiprocessors, 0);
        CHECK_EQ(peer.route, WEFT_ROUTE_DIRECT);
    }
    weft_team_leave(team);
}

RANKS(a_part_has_its_own_numbers, 2, 3)
{
    /* Ranks 3, 1, 4, 2 and 5, so the processes alternate. */
    weft_team *team = join(me), *part;
    CHECK_OK(weft_team_split(team, me->rank ? 0 : -1, 2 * me->thread + me->process, &part));
    for (int rank = 0; part && rank < 5; rank++)
        CHECK_EQ(place_of(part, rank).process, rank % 2);
    weft_team_leave(part);
    weft_team_leave(team);
}

/* A forked child inherits the name by which its parent's ranks know each other. */
static void a_fork_is_another_process(void)
{
    weft_team *team;
    CHECK_OK(weft_team_join(NULL, &team));
    run_ranks(4, 1, ranks_know_their_processes_on_rank);
    weft_team_leave(team);
}

typedef struct made_up {
    int process;
    int uuid; /* its last byte */
    int multiprocessors;
    weft_team_peer wanted;
} made_up;

/* Threads join as the records say, with no device behind them. */
static weft_team *pretend(const test_rank *me, const made_up *records, wf_job *job)
{
    struct {
        wf_member members[8];
        wf_name name;
        int fd;
    } *shared = scratch();
    wf_member *member = &shared->members[me->rank];
    weft_team *team;
    CHECK_OK(wf_team_new(WEFT_GPU_NONE, 20 * WF_SECOND, member, &team));
    member->process.bytes[15] = (unsigned char)records[me->rank].process;
    member->gpu_uuid[15] = (unsigned char)records[me->rank].uuid;
    member->multiprocessors = (uint32_t)records[me->rank].multiprocessors;
    team->rank = me->rank;
    team->size = me->size;
    line_up(me);
    if (me->rank == 0) {
        CHECK_OK(wf_random(&shared->name, sizeof shared->name));
        CHECK_OK(wf_board_create(shared->members, me->size, &shared->name, NULL, &shared->fd));
        CHECK_OK(wf_team_enter(team, &shared->name, shared->fd, &job));
        wf_close(&shared->fd);
    }
    line_up(me);
    if (me->rank != 0)
        CHECK_OK(wf_team_enter(team, &shared->name, -1, &job));
    CHECK_OK(wf_topology_settle(team, WEFT_OK));
    for (int rank = 0; rank < me->size; rank++) {
        weft_team_peer peer = place_of(team, rank);
        CHECK_EQ(peer.process, records[rank].wanted.process);
        CHECK_EQ(peer.gpu, records[rank].wanted.gpu);
        CHECK_EQ(peer.multiprocessors, records[rank].wanted.multiprocessors);
        CHECK_EQ(peer.gpu_uuid[15], records[rank].uuid);
    }
    return team;
}

static wf_job *new_job(const test_rank *me)
{
    int fd;
    void *page = NULL;
    if (me->rank == 0) {
        CHECK_OK(wf_memfd("job", sizeof(wf_job), &fd));
        CHECK_OK(wf_map_shared(fd, sizeof(wf_job), &page));
        wf_close(&fd);
    }
    return page;
}

static weft_memory default_memory(const weft_team *team)
{
    weft_memory kind = WEFT_MEMORY_DEFAULT;
    CHECK_OK(wf_choose_memory(team, &kind));
    return kind;
}

/* Each process would call its GPU device 0. */
RANKS(gpus_are_told_apart_by_uuid, 1, 4)
{
    static const made_up records[] = {{1, 7, 132, {.process = 0, .gpu = 0, .multiprocessors = 132}},
                                      {2, 8, 108, {.process = 1, .gpu = 1, .multiprocessors = 54}},
                                      {3, 9, 132, {.process = 2, .gpu = 2, .multiprocessors = 132}},
                                      {2, 8, 108, {.process = 1, .gpu = 1, .multiprocessors = 54}}};
    weft_team *team = pretend(me, records, new_job(me));
    CHECK_EQ(team->gpus, 3);
    CHECK_EQ(team->places[2].gpu_index, 2);
    CHECK_EQ(team->places[3].gpu_index, 1);
    CHECK_EQ(default_memory(team), WEFT_MEMORY_GPU);
    CHECK(!team->home->job->time_sliced);
    weft_team_leave(team);
}

RANKS(ranks_share_a_gpus_multiprocessors, 1, 7)
{
    static const made_up records[] = {{1, 0, 0, {.process = 0, .gpu = -1, .multiprocessors = 0}},
                                      {1, 0, 131, {.process = 0, .gpu = 1, .multiprocessors = 43}},
                                      {2, 0, 131, {.process = 2, .gpu = 1, .multiprocessors = 43}},
                                      {2, 5, 1, {.process = 2, .gpu = 3, .multiprocessors = 1}},
                                      {2, 5, 1, {.process = 2, .gpu = 3, .multiprocessors = 1}},
                                      {3, 0, 131, {.process = 5, .gpu = 1, .multiprocessors = 43}},
                                      {3, 0, 0, {.process = 5, .gpu = -1, .multiprocessors = 0}}};
    weft_team *team = pretend(me, records, new_job(me));
    weft_memory kind = WEFT_MEMORY_GPU;
    CHECK_EQ(team->gpus, 2);
    CHECK_EQ(default_memory(team), WEFT_MEMORY_PINNED);
    CHECK_FAILS(wf_choose_memory(team, &kind), WEFT_UNSUPPORTED, "rank 0 has no GPU");
    CHECK(team->home->job->time_sliced);
    weft_team_leave(team);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(ranks_know_their_processes),         CASE(a_part_has_its_own_numbers),
        CASE(a_fork_is_another_process),          CASE(gpus_are_told_apart_by_uuid),
        CASE(ranks_share_a_gpus_multiprocessors),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
