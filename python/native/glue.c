#include "glue.h"

PyMODINIT_FUNC PyInit__glue(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weft._glue", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && (dlpack_add(module) < 0 || gate_add(module) < 0 || interrupt_add(module) < 0 ||
                   last_add(module) < 0))
        Py_CLEAR(module);
    return module;
}
