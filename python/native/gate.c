/* Gates, which keep a call from a handle that has gone. In C, so that neither another thread nor a
 * KeyboardInterrupt comes between the test and the count. The GIL guards all of this. */
#include "glue.h"

#include <pthread.h>
#include <stdatomic.h>
#include <structmember.h>

typedef struct gate {
    PyObject head;
    struct gate *team; /* null in a team's own */
    PyObject *name;
    PyObject *error; /* the class to raise */
    long inside;
    unsigned forks;
    char closed;
    bool exclusive;
} gate;

static unsigned forks;
static unsigned long main_thread, main_calls;
static gate *_Atomic main_gate;

bool gate_holds_main_thread(void)
{
    return atomic_load_explicit(&main_gate, memory_order_relaxed) != NULL;
}

static void count_fork(void)
{
    forks++;
    main_gate = NULL;
}

static int refuse(const gate *self)
{
    if (self->team && self->team->closed)
        self = self->team;
    if (self->forks != forks)
        PyErr_Format(self->error, "%U is the parent's; a forked child is no rank", self->name);
    else if (self->closed)
        PyErr_Format(self->error, "%U is closed", self->name);
    else
        return 0;
    return -1;
}

static PyObject *call(PyObject *object, PyObject *all)
{
    gate *self = (gate *)object, *team = self->team ? self->team : self;
    PyObject *function = PyTuple_GetItem(all, 0);
    PyObject *arguments = function ? PyTuple_GetSlice(all, 1, PyTuple_Size(all)) : NULL;
    /* The watcher would not connect an earlier Ctrl-C with this call. */
    if (!arguments || PyErr_CheckSignals() < 0 || refuse(self) < 0) {
        Py_XDECREF(arguments);
        return NULL;
    }
    if (self->exclusive && self->inside) {
        Py_DECREF(arguments);
        return PyErr_Format(PyExc_RuntimeError, "another thread is in a call on %U", self->name);
    }
    bool watched = PyThread_get_thread_ident() == main_thread && !gate_holds_main_thread();
    if (watched) {
        main_calls++;
        atomic_store_explicit(&main_gate, team, memory_order_relaxed);
    }
    self->inside++;
    team->inside += team != self;
    PyObject *result = PyObject_Call(function, arguments, NULL);
    team->inside -= team != self;
    self->inside--;
    if (watched)
        atomic_store_explicit(&main_gate, NULL, memory_order_relaxed);
    Py_DECREF(arguments);
    return result;
}

static PyObject *check(PyObject *self, PyObject *unused)
{
    (void)unused;
    return refuse((gate *)self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *is_open(PyObject *object, void *unused)
{
    const gate *self = (gate *)object;
    (void)unused;
    return PyBool_FromLong(self->forks == forks && !self->closed &&
                           !(self->team && self->team->closed));
}

static PyObject *shut(PyObject *self, PyObject *unused)
{
    PyObject *was_open = is_open(self, unused);
    ((gate *)self)->closed = true;
    return was_open;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    PyObject *name, *error, *team = NULL;
    int exclusive = 0;
    (void)keywords;
    if (!PyArg_ParseTuple(arguments, "UO|O!p", &name, &error, type, &team, &exclusive))
        return NULL;
    gate *self = (gate *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->team = (gate *)Py_XNewRef(team);
        self->name = Py_NewRef(name);
        self->error = Py_NewRef(error);
        self->forks = team ? self->team->forks : forks;
        self->exclusive = exclusive;
    }
    return (PyObject *)self;
}

static void destroy(PyObject *object)
{
    gate *self = (gate *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF((PyObject *)self->team);
    Py_DECREF(self->name);
    Py_DECREF(self->error);
    PyObject_Free(self);
    Py_DECREF((PyObject *)type);
}

static PyObject *watch_thread(PyObject *module, PyObject *ident)
{
    (void)module;
    main_thread = PyLong_AsUnsignedLong(ident);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *watched_call(PyObject *module, PyObject *unused)
{
    gate *team = main_gate;
    (void)module, (void)unused;
    return team ? Py_BuildValue("kO", main_calls, team) : Py_NewRef(Py_None);
}

int gate_add(PyObject *module)
{
    static PyMethodDef methods[] = {{"call", call, METH_VARARGS, NULL},
                                    {"check", check, METH_NOARGS, NULL},
                                    {"shut", shut, METH_NOARGS, NULL},
                                    {0}};
    static PyMemberDef members[] = {{"inside", T_LONG, offsetof(gate, inside), READONLY, NULL},
                                    {0}};
    static PyGetSetDef properties[] = {{"is_open", is_open, NULL, NULL, NULL}, {0}};
    static PyType_Slot slots[] = {{Py_tp_new, create},        {Py_tp_dealloc, destroy},
                                  {Py_tp_methods, methods},   {Py_tp_members, members},
                                  {Py_tp_getset, properties}, {0}};
    static PyType_Spec spec = {"weft._glue.Gate", sizeof(gate), 0, Py_TPFLAGS_DEFAULT, slots};
    static PyMethodDef functions[] = {{"watch_thread", watch_thread, METH_O, NULL},
                                      {"watched_call", watched_call, METH_NOARGS, NULL},
                                      {0}};
    pthread_atfork(NULL, NULL, count_fork);
    PyObject *type = PyType_FromSpec(&spec);
    int result = PyModule_AddObjectRef(module, "Gate", type);
    Py_XDECREF(type);
    return result < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
