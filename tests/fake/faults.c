/* What every call goes through: counts, faults, and the checks that all share. */
#include "inside.h"

#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static fk_function *functions;
_Thread_local bool fk_nested;

static _Thread_local struct {
    fake_fault fault;
    bool armed;
    int seen;
    const char *sprang;
} trap;

void fake_arm(fake_fault fault)
{
    trap.fault = fault;
    trap.armed = true;
    trap.seen = 0;
    trap.sprang = NULL;
}

const char *fake_disarm(void)
{
    trap.armed = false;
    return trap.sprang;
}

static _Atomic bool is_stalled;

void fake_stall(bool stalled)
{
    is_stalled = stalled;
}

static bool aims_at(const fake_fault *fault, const fk_function *function)
{
    return fault->call ? strcmp(fault->call, function->name) == 0
                       : !(function->needs & FK_RELEASES);
}

static int act(const fake_fault *fault)
{
    switch (fault->action) {
    case FAKE_FAIL:
        return fault->value ? fault->value : CU_UNKNOWN;
    case FAKE_DELAY:
        nanosleep(&(struct timespec){fault->value / 1000, fault->value % 1000 * 1000000L}, NULL);
        return 0;
    case FAKE_HANG:
        for (;;)
            pause();
    default:
        /* The thread sanitizer would sleep for a second in _exit. */
        return (int)syscall(SYS_exit_group, fault->value);
    }
}

static int spring(const fk_function *function)
{
    const fk_environment *environment = fk_read_environment();
    for (int i = 0; i < environment->fault_count; i++)
        if (aims_at(&environment->faults[i], function))
            FK_TRY(act(&environment->faults[i]));
    if (!trap.armed || !aims_at(&trap.fault, function) ||
        (trap.fault.nth && ++trap.seen != trap.fault.nth))
        return 0;
    trap.sprang = function->name;
    return act(&trap.fault);
}

int fk_enter(fk_function *function)
{
    int error = fk_nested ? 0 : spring(function);
    while (is_stalled)
        act(&(fake_fault){.action = FAKE_DELAY, .value = 1});
    fk_lock();
    if (!function->listed) {
        function->listed = true;
        function->next = functions;
        functions = function;
    }
    function->calls++;
    FK_TRY(error);
    FK_NEED(fk_me.started || function->needs & FK_ANYTIME, CU_NOT_INITIALIZED);
    if (function->needs & FK_CONTEXT) {
        FK_NEED(fk_current(), CU_INVALID_CONTEXT);
        FK_NEED(fk_current()->references, CU_CONTEXT_DESTROYED);
    }
    return 0;
}

void fk_leave(const int *error)
{
    (void)error;
    fk_unlock(NULL);
}

void fk_reset_counts(void)
{
    for (fk_function *function = functions; function; function = function->next)
        function->calls = 0;
}

uint64_t fake_calls(const char *call)
{
    FK_LOCK();
    uint64_t calls = 0;
    for (const fk_function *function = functions; function; function = function->next)
        if (!call || strcmp(call, function->name) == 0)
            calls += function->calls;
    return calls;
}
