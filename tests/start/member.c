/* A process of a job, under any launcher. Each of its threads does what the arguments say, in turn:
 *
 *   join, leave    `join` checks an all-gather, and prints "RANK/SIZE on HOST"
 *   address        prints where other hosts reach this rank
 *   listeners      prints how many TCP sockets of this process listen
 *   meet           meets until that fails, or the file `stop` exists
 *   outlive        the same, and then shrinks with PATIENCE seconds, and prints "RANK/SIZE"
 *   await=FILE, touch=FILE
 *
 * THREADS is the number of threads. QUIT is a phase of start-up at which the process exits, with 0.
 * SECRETS is a file for those that it comes to know. A failure is printed, and the status is 3. */
#include "team/exchange.h"
#include "team/team.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_THREADS 8
#define FAILED 3

static char **actions;
static int threads = 1;

static void reveal(const wf_name *secret)
{
    const char *name = getenv("SECRETS");
    FILE *file = secret && name ? fopen(name, "a") : NULL;
    char text[WF_NAME_TEXT_BYTES];
    if (!file)
        return;
    wf_name_format(secret, text);
    fprintf(file, "%s\n", text);
    fclose(file);
}

static void reach(const char *phase, const wf_name *secret)
{
    const char *quit = getenv("QUIT");
    if (quit && strcmp(quit, phase) == 0)
        exit(0);
    reveal(secret);
}

#define PHASE(name, secret, call, parameters, arguments) \
    weft_status __real_##call parameters;                \
    weft_status __wrap_##call parameters;                \
    weft_status __wrap_##call parameters                 \
    {                                                    \
        reach(name, secret);                             \
        return __real_##call arguments;                  \
    }

PHASE("exchange", NULL, wf_exchange_run, (const wf_exchange *a, wf_venue *b, int *c), (a, b, c))
PHASE("muster", &a->secret, wf_muster_lead, (wf_muster * a, const wf_doors *b), (a, b))
PHASE("muster", &a->secret, wf_muster_attend, (wf_muster * a, const wf_addresses *b), (a, b))
PHASE("meeting", &a->hello.secret, wf_rendezvous, (wf_meeting * a, wf_name *b, int *c), (a, b, c))
PHASE("vote", &a->home->board->secret, wf_topology_settle, (weft_team * a, weft_status b), (a, b))

static weft_status join(int thread, weft_team **team)
{
    weft_team_options options = {.gpu = WEFT_GPU_NONE, .threads = threads, .thread = thread};
    WF_TRY(weft_team_join(&options, team));
    int rank = weft_team_rank(*team), size = weft_team_size(*team), all[WEFT_MAX_RANKS];
    WF_TRY(weft_team_all_gather(*team, &rank, all, sizeof rank));
    for (int other = 0; other < size; other++)
        if (all[other] != other)
            return wf_fail(WEFT_MISMATCH, "rank %d says that it is %d", other, all[other]);
    weft_team_peer self = {0};
    WF_TRY(weft_team_query_peer(*team, rank, &self));
    printf("%d/%d on %d\n", rank, size, self.host);
    return WEFT_OK;
}

static void print_address(const weft_team *team)
{
    wf_address_text address =
        wf_address_format(&wf_seat_of(team->home, team->rank)->member.address);
    printf("%d at %.*s\n", team->rank, (int)(strrchr(address.text, ':') - address.text),
           address.text);
}

static int count_listeners(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        int listens = 0, family = AF_UNIX;
        socklen_t length = sizeof(int);
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length);
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &length);
        count += listens && family != AF_UNIX;
    }
    return count;
}

static weft_status meet(weft_team *team)
{
    for (bool stop = false, all[WEFT_MAX_RANKS]; !stop; wf_nap(10 * WF_MILLISECOND)) {
        WF_TRY(weft_team_all_gather(team, &(bool){access("stop", F_OK) == 0}, all, sizeof(bool)));
        stop = all[0];
    }
    return WEFT_OK;
}

static weft_status outlive(weft_team **team)
{
    const char *patience = getenv("PATIENCE");
    weft_shrink_options options = {.patience = patience ? strtod(patience, NULL) : 0};
    weft_team *next;
    meet(*team);
    WF_TRY(weft_team_shrink(*team, &options, &next, NULL));
    weft_team_leave(*team);
    *team = next;
    printf("%d/%d\n", weft_team_rank(next), weft_team_size(next));
    return WEFT_OK;
}

static weft_status await(const char *file)
{
    for (uint64_t end = wf_clock() + 30 * WF_SECOND; access(file, F_OK); wf_nap(WF_MILLISECOND))
        if (wf_clock() > end)
            return wf_fail(WEFT_TIMEOUT, "there is no file %s", file);
    return WEFT_OK;
}

static weft_status touch(const char *name)
{
    FILE *file = fopen(name, "w");
    return file && fprintf(file, "%d\n", (int)getpid()) > 0 && fclose(file) == 0
               ? WEFT_OK
               : wf_fail_errno(name);
}

static weft_status act(const char *action, int thread, weft_team **team)
{
    if (strcmp(action, "join") == 0 && !*team)
        return join(thread, team);
    if (strcmp(action, "meet") == 0)
        return meet(*team);
    if (strcmp(action, "outlive") == 0 && *team)
        return outlive(team);
    if (strncmp(action, "await=", 6) == 0)
        return await(action + 6);
    if (strncmp(action, "touch=", 6) == 0)
        return touch(action + 6);
    if (strcmp(action, "listeners") == 0) {
        printf("%d listeners\n", count_listeners());
    } else if (strcmp(action, "address") == 0 && *team) {
        print_address(*team);
    } else if (strcmp(action, "leave") == 0) {
        weft_team_leave(*team);
        *team = NULL;
    } else {
        return wf_fail(WEFT_INVALID, "cannot %s", action);
    }
    return WEFT_OK;
}

static void *run(void *thread)
{
    weft_team *team = NULL;
    weft_status status = WEFT_OK;
    for (char **action = actions; *action && status == WEFT_OK; action++)
        status = act(*action, (int)(intptr_t)thread, &team);
    if (status != WEFT_OK)
        printf("%s: %s\n", weft_status_name(status), weft_last_error());
    weft_team_leave(team);
    return status == WEFT_OK ? NULL : &actions;
}

int main(int argc, char **argv)
{
    const char *count = getenv("THREADS");
    threads = count ? (int)strtol(count, NULL, 10) : 1;
    actions = argv + (argc > 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    reach("start", NULL);
    pthread_t others[MOST_THREADS];
    for (intptr_t thread = 1; thread < threads; thread++)
        if (thread == MOST_THREADS || pthread_create(&others[thread], NULL, run, (void *)thread))
            abort();
    bool failed = run(NULL) != NULL;
    for (int thread = 1; thread < threads; thread++) {
        void *result;
        pthread_join(others[thread], &result);
        failed |= result != NULL;
    }
    return failed ? FAILED : 0;
}
