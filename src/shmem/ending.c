/* Ending the job. The PE that does so aborts the team, and the reason has the exit status. */
#include "inside.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STATUS_FOLLOWS ", with status "
/* An exit handler may wait for a thread that has stopped here. */
#define SECONDS_TO_EXIT 30
#define ENDING 256

/* 0, or ENDING plus the exit status. */
static _Atomic int ending;
static _Thread_local bool ending_here;

bool sh_start_thread(pthread_t *thread, void *(*run)(void *))
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = pthread_create(thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    /* The checker knows by this name that it ends no wait. */
    if (started)
        pthread_setname_np(*thread, "weft-shmem");
    return started;
}

static void *cut_short(void *unused)
{
    (void)unused;
    sleep(SECONDS_TO_EXIT);
    _exit(ending - ENDING);
}

/* Only one thread returns from this. An exit handler's call ends the process. */
static void begin_ending(int status)
{
    if (ending_here) {
        fflush(NULL);
        _exit(ending - ENDING);
    }
    int none = 0;
    while (!atomic_compare_exchange_strong(&ending, &none, ENDING + (status & 0xff))) {
        none = 0;
        pause();
    }
    ending_here = true;
}

static void on_fault(int number)
{
    (void)number;
    while (!ending_here)
        pause();
    _exit(ending - ENDING);
}

/* Other threads go on while destructors free what they use. That must not change the status. */
static void outlast_faults(void)
{
    const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < SH_COUNT(faults); i++) {
        sigaction(faults[i], &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK},
                  NULL);
        sigaddset(&set, faults[i]);
    }
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static _Noreturn void end(const char *why)
{
    pthread_t guard;
    if (sh.stage == SH_RUNNING) {
        char reason[200];
        snprintf(reason, sizeof reason, "%.160s" STATUS_FOLLOWS "%d", why, ending - ENDING);
        weft_team_abort(sh.team, reason);
        sh_device_abort(reason);
        if (sh_start_thread(&guard, cut_short))
            pthread_detach(guard);
        fflush(stdout);
        outlast_faults();
    }
    exit(ending - ENDING);
}

bool sh_is_ending(void)
{
    while (ending && !ending_here)
        pause();
    return ending_here;
}

void sh_join_ending(void)
{
    if (ending && !ending_here) {
        ending_here = true;
        exit(ending - ENDING);
    }
}

void sh_exit_all(int status, const char *why)
{
    begin_ending(status);
    end(why);
}

/* In one write, since PEs share the stream. */
static void complain(sh_call call, const char *format, va_list arguments)
{
    char text[4400], where[32] = "";
    const char *given = getenv("WEFT_RANK");
    if (sh.pes)
        snprintf(where, sizeof where, " on PE %d", sh.me);
    else if (given)
        snprintf(where, sizeof where, " on PE %.10s", given);
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "%.*s%s: %s\n", (int)strlen(call.name) - 2, call.name + 1, where, text);
}

void sh_complain(sh_call call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(call, format, arguments);
    va_end(arguments);
}

void sh_debug(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (sh.debugs)
        complain((sh_call){"(SHMEM_DEBUG)", NULL}, format, arguments);
    va_end(arguments);
}

void sh_die(sh_call call, const char *format, ...)
{
    begin_ending(EXIT_FAILURE);
    va_list arguments;
    va_start(arguments, format);
    complain(call, format, arguments);
    va_end(arguments);
    end("an error in an OpenSHMEM call");
}

static void follow(const weft_team *team)
{
    const char *reason = weft_team_abort_reason(team);
    const char *status = reason ? strstr(reason, STATUS_FOLLOWS) : NULL;
    if (status)
        sh_exit_all((int)strtol(status + strlen(STATUS_FOLLOWS), NULL, 10), "another PE's exit");
}

void sh_follow(void)
{
    follow(sh.team);
}

void sh_fail(sh_call call, weft_team *team)
{
    follow(sh.team);
    follow(team);
    const bool strays = weft_team_status(team, NULL) == WEFT_OUT_OF_BOUNDS && team != sh.team;
    const char *text = weft_last_error(), *prefix = "team_status: ";
    text += strncmp(text, prefix, strlen(prefix)) ? 0 : strlen(prefix);
    if (strncmp(text, "shmem", 5) != 0)
        sh_die(call, "%s", text);
    /* It names the call and the PE already. */
    begin_ending(EXIT_FAILURE);
    fprintf(stderr, "%s%s\n", text, strays ? "; so an address is not in the device heap" : "");
    end("a failed OpenSHMEM call");
}

void sh_check_running(sh_call call)
{
    static const char *const faults[] = {
        [SH_UNBORN] = "called before shmem_init",
        [SH_FINISHED] = "called after shmem_finalize",
        [SH_FORKED] = "called in a forked child, which is no PE",
    };
    if (SH_UNLIKELY(sh.stage != SH_RUNNING))
        sh_die(call, "%s", faults[sh.stage]);
}

SH_DEFINE(void, shmem_global_exit, (int status), {
    sh_check_running(call);
    sh_exit_all(status, "shmem_global_exit");
})
