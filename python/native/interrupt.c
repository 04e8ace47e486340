/* Tells another thread of Ctrl-C. Python runs its handlers on the main thread alone, which may be
 * waiting in the library; and its one wake-up descriptor belongs to the program's event loop. */
#include "glue.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#define TICK_NANOSECONDS 100000000

static sem_t presses;
/* The only handler that is ever wrapped, since a later one may call ours in turn. */
static void (*_Atomic wrapped)(int);

static void on_interrupt(int number)
{
    int error = errno;
    wrapped(number);
    sem_post(&presses);
    errno = error;
}

static bool can_wrap(struct sigaction *action)
{
    return sigaction(SIGINT, NULL, action) == 0 && !(action->sa_flags & SA_SIGINFO) &&
           action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
           (!wrapped || action->sa_handler == wrapped);
}

/* With the GIL, so that signal.signal does not come in between. */
static PyObject *overhear(PyObject *module, PyObject *unused)
{
    struct sigaction action;
    (void)module, (void)unused;
    if (can_wrap(&action)) {
        wrapped = action.sa_handler;
        action.sa_handler = on_interrupt;
        sigaction(SIGINT, &action, NULL);
    }
    return Py_NewRef(Py_None);
}

static bool await_tick(void)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += TICK_NANOSECONDS;
    end.tv_sec += end.tv_nsec / 1000000000;
    end.tv_nsec %= 1000000000;
    return sem_timedwait(&presses, &end) == 0;
}

static PyObject *await_interrupt(PyObject *module, PyObject *unused)
{
    struct sigaction action;
    bool pressed;
    (void)module, (void)unused;
    PyThreadState *state = PyEval_SaveThread();
    do
        pressed = await_tick();
    while (!pressed && !(gate_holds_main_thread() && can_wrap(&action)));
    PyEval_RestoreThread(state);
    return PyBool_FromLong(pressed);
}

int interrupt_add(PyObject *module)
{
    static PyMethodDef functions[] = {{"overhear", overhear, METH_NOARGS, NULL},
                                      {"await_interrupt", await_interrupt, METH_NOARGS, NULL},
                                      {0}};
    sem_init(&presses, 0, 0);
    return PyModule_AddFunctions(module, functions);
}
