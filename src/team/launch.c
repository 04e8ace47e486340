#include "team/launch.h"

#include "base/secret.h"
#include "base/settings.h"
#include "team/exchange.h"
#include "team/pmix.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* torch's store has MASTER_PORT, and the next job's often has the one after. These are below
 * torch's defaults and the ports that Linux gives out, and no port maps to itself. */
#define FIRST_PORT 20000
#define PORTS 9000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    weft_status status;
    char message[WF_MESSAGE_BYTES];
    uint64_t when; /* 0 before the first search has ended */
    wf_launch launch;
    int reservation;
} last;

/* ---- torchrun ---- */

static weft_status read_text(const char *name, const char **text)
{
    *text = wf_variable(name);
    return *text ? WEFT_OK
                 : wf_fail(WEFT_INVALID,
                           "RANK and WORLD_SIZE are set, as by torchrun, but %s is not; set it, or "
                           "unset them",
                           name);
}

static weft_status read_number(const char *name, int least, int most, int *number)
{
    const char *text;
    char *end;
    WF_TRY(read_text(name, &text));
    long value = strtol(text, &end, 10);
    if (*end || value < least || value > most)
        return wf_fail(WEFT_INVALID, "%s=%.20s is not a number from %d to %d", name, text, least,
                       most);
    *number = (int)value;
    return WEFT_OK;
}

static weft_status read_master(const char *address, wf_site *site, int *port)
{
    WF_TRY(read_number("MASTER_PORT", 0, UINT16_MAX, port));
    if (!address)
        WF_TRY(read_text("MASTER_ADDR", &address));
    WF_TRY(wf_site_parse(address, site));
    if (!site->port)
        site->port = (uint16_t)(FIRST_PORT + *port % PORTS);
    return WEFT_OK;
}

static weft_status lead(wf_muster *muster, const wf_site *site)
{
    wf_addresses own;
    wf_doors doors;
    WF_TRY(wf_site_own(site, &own));
    weft_status status = wf_doors_open(&own, &doors);
    if (status == WEFT_AGAIN)
        return wf_fail(WEFT_SYSTEM_ERROR, "%s; name another with WEFT_ADDRESS=HOST:PORT",
                       weft_last_error());
    WF_TRY(status);
    status = wf_muster_lead(muster, &doors);
    wf_doors_close(&doors);
    return status;
}

static weft_status attend(wf_muster *muster, const wf_site *site)
{
    wf_addresses head;
    WF_TRY(wf_site_look_up(site, &head));
    return wf_muster_attend(muster, &head);
}

/* Scripts that imitate torchrun often leave LOCAL_WORLD_SIZE out. Without a secret too, a job whose
 * master is this host can only work if all of it is here. */
static weft_status is_on_one_host(const wf_site *site, int processes, bool has_secret, bool *alone)
{
    wf_addresses own;
    int here = 0;
    if (wf_variable("LOCAL_WORLD_SIZE"))
        WF_TRY(read_number("LOCAL_WORLD_SIZE", 1, processes, &here));
    *alone = here == processes || wf_site_is_loopback(site) ||
             (!here && !has_secret && wf_site_own(site, &own) == WEFT_OK);
    return WEFT_OK;
}

static weft_status ask_torch(const char *address, uint64_t patience, wf_launch *launch)
{
    WF_TRY(read_number("WORLD_SIZE", 1, WEFT_MAX_RANKS, &launch->processes));
    WF_TRY(read_number("RANK", 0, launch->processes - 1, &launch->process));
    if (launch->processes == 1)
        return WEFT_OK;
    wf_site site;
    wf_name secret = {0};
    int port;
    bool alone;
    WF_TRY(read_master(address, &site, &port));
    weft_status found = wf_secret_read(&secret);
    WF_TRY(found == WEFT_AGAIN ? WEFT_OK : found);
    WF_TRY(is_on_one_host(&site, launch->processes, found == WEFT_OK, &alone));
    /* Not the count of restarts, which each host's agent keeps for itself. */
    secret = wf_derive_text(&secret, 'r', wf_variable("TORCHELASTIC_RUN_ID"));
    secret = wf_derive(&secret, 'p', &port, sizeof port);
    if (alone) {
        launch->venue.name = wf_derive(&secret, 'n', &(uid_t){geteuid()}, sizeof(uid_t));
        launch->venue.secret = secret;
        return WEFT_OK;
    }
    if (found != WEFT_OK) {
        wf_secret_read(&secret);
        return wf_fail(WEFT_INVALID, "torchrun brings no secret, and %s", weft_last_error());
    }
    wf_muster muster = {.noun = "rank",
                        .secret = secret,
                        .number = launch->process,
                        .parties = launch->processes,
                        .ranks = 1,
                        .deadline = wf_clock() + patience};
    WF_TRY(launch->process == 0 ? lead(&muster, &site) : attend(&muster, &site));
    wf_muster_hang_up(&muster);
    launch->venue = muster.venue;
    last.reservation = muster.reservation;
    return WEFT_OK;
}

/* ---- mpirun and srun ---- */

static weft_status ask_pmix(const char *address, uint64_t patience, wf_launch *launch)
{
    WF_TRY(wf_pmix_open(patience, &launch->process, &launch->processes));
    wf_exchange exchange = {wf_pmix_gather, &patience, launch->processes, address, patience};
    return launch->processes > 1 ? wf_exchange_run(&exchange, &launch->venue, &last.reservation)
                                 : WEFT_OK;
}

typedef struct sign {
    const char *size, *launcher, *remedy;
} sign;

/* The innermost launcher first: mpirun may start its daemons with srun. A batch script is no step.
 */
static const sign signs[] = {
    {"OMPI_COMM_WORLD_SIZE", "mpirun", "keep its PMIX_ variables"},
    {"PMI_SIZE", "mpiexec or srun", "use Open MPI's mpirun or `srun --mpi=pmix`"},
    {"SLURM_STEP_NUM_TASKS", "srun", "use `srun --mpi=pmix`"},
    {NULL, NULL, NULL},
};

static weft_status ask(const char *address, uint64_t patience, wf_launch *launch)
{
    *launch = (wf_launch){.processes = 1};
    if (wf_variable("RANK") && wf_variable("WORLD_SIZE"))
        return ask_torch(address, patience, launch);
    const sign *seen = signs;
    while (seen->size && !wf_variable(seen->size))
        seen++;
    const char *size = seen->size ? wf_variable(seen->size) : NULL;
    if (size && strcmp(size, "1") == 0)
        return WEFT_OK;
    if (wf_variable("PMIX_RANK"))
        return ask_pmix(address, patience, launch);
    if (!size)
        return WEFT_OK;
    return wf_fail(WEFT_UNSUPPORTED,
                   "%s started this process (%s=%.20s), but without PMIx; %s, or join with "
                   "<weft/mpi.h>",
                   seen->launcher, seen->size, size, seen->remedy);
}

weft_status wf_launch_find(const char *address, uint64_t patience, wf_launch *launch)
{
    uint64_t start = wf_clock();
    pthread_mutex_lock(&lock);
    /* Threads that waited here share a failure, and do not each repeat it. */
    if (last.status == WEFT_OK ? last.launch.processes <= 1 : last.when < start) {
        last.status = ask(address, patience, &last.launch);
        last.when = wf_clock();
        if (last.status != WEFT_OK)
            snprintf(last.message, sizeof last.message, "%s", weft_last_error());
    }
    weft_status status =
        last.status == WEFT_OK ? WEFT_OK : wf_fail(last.status, "%s", last.message);
    *launch = last.launch;
    pthread_mutex_unlock(&lock);
    return status;
}
