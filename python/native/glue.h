/* weft._glue: the little that cffi cannot do. _glue.pyi describes it. */
#ifndef WEFT_PYTHON_GLUE_H
#define WEFT_PYTHON_GLUE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

/* Each adds its part to the module, and returns -1 on failure. */
int dlpack_add(PyObject *module);
int gate_add(PyObject *module);
int interrupt_add(PyObject *module);
int last_add(PyObject *module);

/* Needs no GIL. */
bool gate_holds_main_thread(void);

#endif
