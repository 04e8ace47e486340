/* Loads the software NIC by its path. A later dlopen of its soname then finds it. */
#include "softnic.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

const softnic *softnic_load(void)
{
#ifdef SOFTNIC_PATH
    void *library = dlopen(SOFTNIC_PATH, RTLD_NOW | RTLD_LOCAL);
    const softnic *controls = library ? dlsym(library, "softnic_controls") : NULL;
    if (!controls) {
        fprintf(stderr, "softnic: %s\n", dlerror());
        abort();
    }
    return controls;
#else
    return NULL;
#endif
}
