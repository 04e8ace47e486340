/* What a process of a team across hosts hears while it votes, and asks what the others wait for.
 * The mirror takes its turns whenever the rank would sleep, and not in a thread, so that an input
 * always has the same effect. */
#include "tape.h"
#include "team/mesh.h"
#include "team/team.h"
#include "team/verdict.h"

/* Enough for a process whose parent is not the chair. */
#define SIZE 4
#define VOTES 3

static weft_team *team;

static void *end_at_once(void *argument)
{
    return argument;
}

STAND_IN(weft_status, wf_start_thread, pthread_t *thread, const char *name, void *(*run)(void *),
         void *argument)
{
    (void)name, (void)run;
    REQUIRE(pthread_create(thread, NULL, end_at_once, argument) == 0);
    return WEFT_OK;
}

STAND_IN(void, wf_canary_start, wf_canary *canary, wf_address address)
{
    (void)canary, (void)address;
}

STAND_IN(void, wf_futex_wait, _Atomic uint32_t *word, uint32_t seen, uint64_t nanoseconds)
{
    (void)word, (void)seen, (void)nanoseconds;
    wf_mesh *mesh = (wf_mesh *)team->home->mirror;
    pthread_mutex_lock(&mesh->lock);
    wf_mesh_turn(mesh);
    pthread_mutex_unlock(&mesh->lock);
}

void tape_compose(void *message, size_t bytes)
{
    uint8_t topic = fuzz_byte(&tape) % (WF_NEWS_STANCE + 2), rank = fuzz_byte(&tape) % SIZE;
    REQUIRE(bytes == sizeof(wf_news));
    *(wf_news *)message = (wf_news){topic,
                                    rank,
                                    topic == WF_NEWS_HELLO     ? rank
                                    : topic == WF_NEWS_ACCOUNT ? rank % 2U
                                                               : team->round,
                                    topic == WF_NEWS_BREAK ? WEFT_TIMEOUT : WEFT_OK,
                                    wf_verdict_pass(team->round),
                                    .step = "team_meet"};
    weft_report wait = {sizeof wait, .op = WEFT_OP_WAIT, .peer = (rank + 1) % SIZE};
    if (topic == WF_NEWS_ACCOUNT)
        memcpy(((wf_news *)message)->text, &wait, sizeof wait);
}

static void enter(int own)
{
    static const wf_name name;
    wf_member members[SIZE];
    int fd;
    for (uint8_t rank = 0; rank < SIZE; rank++)
        members[rank] = (wf_member){.process = {{rank}},
                                    .host = {{rank}},
                                    .address = tape_address,
                                    .silence = TAPE_PATIENCE};
    tape_listens = true;
    REQUIRE(wf_team_new(WEFT_GPU_NONE, TAPE_PATIENCE, &members[own], &team) == WEFT_OK);
    REQUIRE(wf_team_listen(team, &members[own]) == WEFT_OK);
    team->rank = own;
    team->size = SIZE;
    REQUIRE(wf_board_create(members, SIZE, &name, &name, &fd) == WEFT_OK);
    REQUIRE(wf_team_enter(team, &name, fd, &(wf_job *){NULL}) == WEFT_OK);
    wf_close(&fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    tape = (fuzz_input){bytes, count};
    enter(fuzz_byte(&tape) % SIZE);
    for (int vote = 0; vote < VOTES; vote++)
        REQUIRE(fuzz_is_final(weft_team_meet(team)));
    char text[1024];
    REQUIRE(weft_team_describe(team, text, sizeof text) == WEFT_OK && strlen(text) < sizeof text);
    weft_team_waiting(team, (team->rank + 1) % SIZE, 0, &(weft_report){0});
    uint64_t verdict = team->home->board->verdict;
    REQUIRE(fuzz_is_final(wf_verdict_status(verdict)) && (verdict & 0xffffff) < SIZE);
    wf_team_destroy(team, NULL);
    return 0;
}
