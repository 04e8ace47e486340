/* Starts a round's processes, wakes and heals at the right times, and sees all of them end. */
#include "soak.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

plan the_plan;
ledger *the_ledger;

typedef enum progress {
    AHEAD,
    IN_FORCE,
    OVER
} progress;

typedef struct course {
    progress stage;
    job_phase hit;
    double since;
    /* Of each rank, when the stage began. */
    uint64_t steps[MOST_RANKS];
} course;

static pid_t processes[MOST_PROCESSES]; /* 0 once it has ended */
static course courses[MOST_FAULTS];
static bool overslept;

static void start(int process, const weft_id *id)
{
    processes[process] = fork();
    if (processes[process] < 0) {
        processes[process] = 0;
        complain("cannot fork");
    } else if (processes[process] == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (the_plan.route == PROXY)
            setenv("WEFT_ROUTE", "proxy", 1);
        if (the_plan.route == HOSTS)
            test_move_to_host(host_of(process));
        INSIST(the_plan.route != NAMESPACES || enter_host(host_of(process)), "no such host");
        run_process(process, id);
    }
}

static void advance(int index, progress stage)
{
    course *c = &courses[index];
    int first_rank = the_plan.faults[index].process * the_plan.threads;
    if (c->stage == AHEAD)
        c->hit = the_ledger->ranks[first_rank].phase;
    c->stage = stage;
    c->since = test_now();
    for (int rank = 0; rank < the_plan.size; rank++)
        c->steps[rank] = the_ledger->ranks[rank].steps;
}

static int fault_of(int process)
{
    for (int i = 0; i < the_plan.fault_count; i++)
        if (the_plan.faults[i].process == process && !is_cut(the_plan.faults[i].fate) &&
            the_ledger->armed[i])
            return i;
    return -1;
}

static bool is_stopped(int process)
{
    int index = fault_of(process);
    return index >= 0 && courses[index].stage == IN_FORCE;
}

/* Whether each rank that runs has been refused, or has made a whole step since the stage began. */
static bool has_settled(const course *c)
{
    for (int rank = 0; rank < the_plan.size; rank++) {
        const account *a = &the_ledger->ranks[rank];
        int process = rank / the_plan.threads;
        if (processes[process] && !is_stopped(process) && a->phase != DONE && !a->refusals &&
            a->steps < c->steps[rank] + 2)
            return false;
    }
    return true;
}

static void look_at(int process)
{
    int status;
    if (!processes[process] || waitpid(processes[process], &status, WNOHANG | WUNTRACED) <= 0)
        return;
    int index = fault_of(process);
    fate what = index < 0 ? FATES : the_plan.faults[index].fate;
    if (WIFSTOPPED(status)) {
        if (index >= 0)
            advance(index, IN_FORCE);
        return;
    }
    processes[process] = 0;
    if (status != (what == KILL ? SIGKILL : what == CRASH ? SIGSEGV : 0))
        complain("process %d ended with %s", process,
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "an error");
    if (index >= 0 && courses[index].stage != OVER)
        advance(index, OVER);
}

/* Returns whether the fault keeps the job from ending. */
static bool tend(int index)
{
    const fault *f = &the_plan.faults[index];
    course *c = &courses[index];
    if (!the_ledger->armed[index])
        return false;
    if (c->stage == AHEAD && is_cut(f->fate)) {
        test_sleep(f->delay);
        cut_links(f);
        advance(index, IN_FORCE);
    }
    double lasted = test_now() - c->since;
    if (c->stage == IN_FORCE && ((f->length > 0 && lasted > f->length) || has_settled(c))) {
        if (is_cut(f->fate))
            heal_links(f);
        else
            kill(processes[f->process], SIGCONT);
        overslept |= f->fate == PAUSE && lasted > SILENCE / 2;
        advance(index, OVER);
    }
    return c->stage != OVER || !has_settled(c);
}

static bool any_runs(void)
{
    for (int process = 0; process < the_plan.processes; process++)
        if (processes[process])
            return true;
    return false;
}

static void supervise(void)
{
    for (double begun = test_now(); any_runs() && !the_ledger->failed; test_sleep(0.001)) {
        bool calm = true;
        for (int process = 0; process < the_plan.processes; process++)
            look_at(process);
        for (int i = 0; i < the_plan.fault_count; i++)
            calm &= !tend(i);
        /* A cut is always reached, and takes a while to make. */
        the_ledger->calm = calm && (the_plan.route != NAMESPACES || courses[0].stage == OVER);
        if (test_now() - begun > HANG)
            complain("the round hangs");
    }
}

static void clear_up(void)
{
    /* Whoever complained may still be writing why. */
    if (the_ledger->failed)
        test_sleep(0.1);
    for (int process = 0; process < the_plan.processes; process++)
        if (processes[process] && kill(processes[process], SIGKILL) == 0)
            waitpid(processes[process], NULL, 0);
    if (is_cut(the_plan.faults[0].fate) && courses[0].stage == IN_FORCE)
        heal_links(&the_plan.faults[0]);
    /* Orphans come to this process. */
    if (waitpid(-1, NULL, WNOHANG) >= 0)
        complain("a process is left over");
}

bool play_round(job_phase hit[MOST_FAULTS])
{
    weft_id id;
    memset(the_ledger, 0, sizeof *the_ledger);
    memset(processes, 0, sizeof processes);
    for (int i = 0; i < MOST_FAULTS; i++)
        courses[i] = (course){.hit = DONE};
    overslept = false;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fflush(stdout);
    if (the_plan.hosts == 1
            ? weft_id_make(&id)
            : weft_id_make_at(the_plan.route == HOSTS ? "127.0.0.1" : address_of(0), &id))
        complain("%s", weft_last_error());
    for (int process = 0; process < the_plan.processes && !the_ledger->failed; process++)
        start(process, &id);
    supervise();
    clear_up();
    judge_endings(overslept);
    for (int i = 0; i < MOST_FAULTS; i++)
        hit[i] = courses[i].hit;
    return !the_ledger->failed;
}
