/* An object that makes a call as it is freed. A finalizer will not do: the collector runs those of
 * a cycle in any order, while the others can still reach the object. */
#include "glue.h"

#define NAME "weft.last_call"

static void call_last(PyObject *capsule)
{
    PyObject *function = PyCapsule_GetPointer(capsule, NAME), *type, *value, *traceback;
    if (!Py_IsInitialized())
        return;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_DECREF(function);
    PyErr_Restore(type, value, traceback);
}

static PyObject *last_call(PyObject *module, PyObject *function)
{
    (void)module;
    PyObject *capsule = PyCapsule_New(function, NAME, call_last);
    if (capsule)
        Py_INCREF(function);
    return capsule;
}

int last_add(PyObject *module)
{
    static PyMethodDef functions[] = {{"last_call", last_call, METH_O, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
