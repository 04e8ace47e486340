/* OpenSHMEM's profiling interface: each function of <shmem.h>, with a p before its name. No
 * function of the library's calls another by either name. */
#ifndef WEFT_PSHMEM_H
#define WEFT_PSHMEM_H

#pragma GCC system_header

#include "shmem.h"

#define WF_SH_CALL(result, name, ...) WF_SH_API result p##name(__VA_ARGS__);
#include "weft/shmem/calls.h"
#undef WF_SH_CALL

#endif
