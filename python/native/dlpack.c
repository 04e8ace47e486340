/* DLPack's capsules. In C, since a consumer may let go of one from any thread, and at exit. */
#include "glue.h"

#include <stdint.h>
#include <stdlib.h>

#define OLD_NAME "dltensor"
#define NEW_NAME "dltensor_versioned"
#define READ_ONLY 1

typedef struct tensor {
    void *data;
    int32_t device_type, device;
    int32_t dimensions;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t offset;
} tensor;

typedef struct old_tensor {
    tensor tensor;
    void *context;
    void (*drop)(struct old_tensor *self);
} old_tensor;

typedef struct new_tensor {
    uint32_t major, minor;
    void *context;
    void (*drop)(struct new_tensor *self);
    uint64_t flags;
    tensor tensor;
} new_tensor;

typedef struct loan {
    union {
        old_tensor as_old;
        new_tensor as_new;
    };
    PyObject *owner;
    int64_t numbers[]; /* the shape, then the strides */
} loan;

static void end_loan(loan *ended)
{
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(ended->owner);
        PyGILState_Release(state);
    }
    free(ended);
}

static void drop_old(old_tensor *self)
{
    end_loan((loan *)self);
}

static void drop_new(new_tensor *self)
{
    end_loan((loan *)self);
}

/* A consumer renames the capsule that it takes. */
static void drop_unused(PyObject *capsule)
{
    const char *name = PyCapsule_GetName(capsule);
    if (PyCapsule_IsValid(capsule, OLD_NAME) || PyCapsule_IsValid(capsule, NEW_NAME))
        end_loan(PyCapsule_GetPointer(capsule, name));
}

static PyObject *lend(PyObject *module, PyObject *arguments)
{
    PyObject *owner, *shape;
    unsigned long long address;
    tensor given = {.lanes = 1};
    int versioned;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OK(ii)bbO!p", &owner, &address, &given.device_type,
                          &given.device, &given.code, &given.bits, &PyTuple_Type, &shape,
                          &versioned))
        return NULL;
    Py_ssize_t count = PyTuple_Size(shape);
    loan *made = calloc(1, sizeof *made + 2 * (size_t)count * sizeof(int64_t));
    if (!made)
        return PyErr_NoMemory();
    given.data = (void *)address;
    given.dimensions = (int32_t)count;
    given.shape = made->numbers;
    given.strides = made->numbers + count;
    for (Py_ssize_t axis = count - 1; axis >= 0; axis--) {
        given.shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
        given.strides[axis] =
            axis == count - 1 ? 1 : given.strides[axis + 1] * given.shape[axis + 1];
    }
    if (versioned)
        made->as_new = (new_tensor){.major = 1, .drop = drop_new, .tensor = given};
    else
        made->as_old = (old_tensor){.tensor = given, .drop = drop_old};
    PyObject *capsule =
        PyErr_Occurred() ? NULL : PyCapsule_New(made, versioned ? NEW_NAME : OLD_NAME, drop_unused);
    if (capsule)
        made->owner = Py_NewRef(owner);
    else
        free(made);
    return capsule;
}

static PyObject *inspect(PyObject *module, PyObject *capsule)
{
    (void)module;
    bool versioned = PyCapsule_IsValid(capsule, NEW_NAME);
    const void *held = PyCapsule_GetPointer(capsule, versioned ? NEW_NAME : OLD_NAME);
    if (!held)
        return NULL;
    const new_tensor *recent = held;
    if (versioned && recent->major != 1)
        return PyErr_Format(PyExc_BufferError, "DLPack %u is unknown to Weft", recent->major);
    const tensor *found = versioned ? &recent->tensor : held;
    long long count = 1;
    bool contiguous = true;
    for (int32_t axis = found->dimensions - 1; axis >= 0; axis--) {
        contiguous &= !found->strides || found->shape[axis] == 1 || found->strides[axis] == count;
        count *= found->shape[axis];
    }
    return Py_BuildValue("KL(ii)(ii)NN", (unsigned long long)found->data + found->offset, count,
                         found->device_type, found->device, found->code, found->bits * found->lanes,
                         PyBool_FromLong(contiguous || !count),
                         PyBool_FromLong(!versioned || !(recent->flags & READ_ONLY)));
}

int dlpack_add(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"lend", lend, METH_VARARGS, NULL}, {"inspect", inspect, METH_O, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
