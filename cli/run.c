/* `weft run`: the order in which a job is set up and taken down. */
#include "base/finding.h"
#include "base/settings.h"
#include "child.h"
#include "commands.h"
#include "common/status.h"
#include "mps.h"
#include "options.h"
#include "output.h"
#include "signals.h"
#include "supervise.h"
#include "trace/clerk.h"
#include "tree.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* Besides two for each rank. */
#define OWN_FILES 32
/* And one for each host, when there are several: listeners, and callers that are not known yet. */
#define MUSTER_FILES 128
#define TRACE_PATIENCE (5 * WF_SECOND)

/* The launcher outlives the ranks, so it keeps their events. If the file cannot be written, they
 * say so when they join. */
static void keep_trace(void)
{
    const char *file = wf_variable("WEFT_TRACE");
    if (!file || wf_clerk_start(file, TRACE_PATIENCE, NULL) != WEFT_OK)
        return;
    wf_member_of.binder->kept = true;
    /* A rank may change its folder. */
    setenv("WEFT_TRACE", wf_member_of.path, 1);
}

static weft_status prepare_launcher(const run_options *options, supervisor *job)
{
    WF_TRY(child_fill_standard_descriptors());
    const wf_muster *muster = &job->hosts.muster;
    size_t for_hosts = options->hosts > 1 ? (size_t)options->hosts + MUSTER_FILES : 0;
    WF_TRY(child_reserve_files(2 * (size_t)options->size + OWN_FILES + for_hosts));
    WF_TRY(signals_take(&job->signals));
    WF_TRY(tree_open());
    WF_TRY(hosts_open(&job->hosts, options));
    job->ranks.first = muster->first;
    WF_TRY(output_open(options->size, options->tag ? muster->first : -1));
    return service_open(&job->service, muster->total, &muster->venue);
}

static weft_status prepare_gpus(const run_options *options, gpu_list *gpus, mps_daemon *mps)
{
    WF_TRY(gpus_find(options->gpus, options->size, gpus));
    if (!options->mps || signals_end_pending())
        return WEFT_OK;
    gpus_renumber(gpus);
    return mps_start(mps);
}

/* Returns 0, or the status to exit with; weft_last_error() then says why. */
static int start_ranks(const run_options *options, supervisor *job, mps_daemon *mps)
{
    gpu_list gpus;
    int status = prepare_gpus(options, &gpus, mps) == WEFT_OK ? 0 : STATUS_FAILED;
    while (status == 0 && job->ranks.started < options->size && !signals_end_pending())
        status = ranks_start_next(&job->ranks, options->program, &gpus);
    return status;
}

static void run_job(const run_options *options, supervisor *job)
{
    mps_daemon mps = {0};
    keep_trace();
    int status = start_ranks(options, job, &mps);
    if (status != 0)
        supervise_fail(job, status, "%s", weft_last_error());
    if (output_start() != WEFT_OK)
        supervise_fail(job, STATUS_FAILED, "%s", weft_last_error());
    supervise_processes(job);
    if (atomic_load(&job->service.page->reported))
        supervise_fail(job, WF_FINDING_EXIT, "the checker has reported a bug");
    if (mps.pid) {
        mps_stop(&mps);
        supervise_leftovers(job);
    }
    mps_remove_files(&mps);
    supervise_hosts(job);
    if (wf_clerk_finish() != WEFT_OK)
        output_say("%s", weft_last_error());
    supervise_output(job);
}

int command_run(char **argv)
{
    run_options options = run_options_read(argv + 1);
    supervisor job = {
        .service = SERVICE_CLOSED, .hosts = HOSTS_CLOSED, .signals = -1, .grace = options.grace};
    if (prepare_launcher(&options, &job) == WEFT_OK)
        run_job(&options, &job);
    else
        supervise_give_up(&job);
    hosts_close(&job.hosts);
    service_close(&job.service);
    output_close();
    tree_close();
    wf_close(&job.signals);
    /* A shell leaves a loop or a script at Ctrl-C only if the command died of the signal. */
    if (job.received == SIGINT)
        signals_suffer(SIGINT);
    return job.status;
}
