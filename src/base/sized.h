/* Callers built against another version: its number, and structs that begin with their size. */
#ifndef WF_BASE_SIZED_H
#define WF_BASE_SIZED_H

#include "base/error.h"

/* Of the headers that the caller was built against. */
weft_status wf_check_version(uint32_t version, uint32_t layout);
/* Copies the caller's struct, which may be null, into ours. */
weft_status wf_struct_in(const char *name, const void *theirs, void *ours, size_t bytes);
/* Copies ours into the caller's, and zeroes any fields that only the caller knows. */
weft_status wf_struct_out(const char *name, void *theirs, const void *ours, size_t bytes);

#endif
