/* Finding the functions of a library that is loaded at run time. */
#ifndef WF_BASE_SYMBOLS_H
#define WF_BASE_SYMBOLS_H

#include <stddef.h>

/* A function of a library, and its place in a table of pointers. A null name ends a list. */
typedef struct wf_symbol {
    const char *name;
    size_t offset;
} wf_symbol;

/* Fills the table. Returns the first name that the library lacks, or null. */
const char *wf_load_symbols(void *library, const wf_symbol *symbols, void *table);

#endif
