#include "base/symbols.h"

#include <dlfcn.h>
#include <string.h>

const char *wf_load_symbols(void *library, const wf_symbol *symbols, void *table)
{
    for (; symbols->name; symbols++) {
        void *function = dlsym(library, symbols->name);
        if (!function)
            return symbols->name;
        memcpy((char *)table + symbols->offset, &function, sizeof function);
    }
    return NULL;
}
