/* PMIx, by which mpirun and srun tell a process of its job. It is loaded at run time. The caller
 * keeps threads apart. */
#ifndef WF_TEAM_PMIX_H
#define WF_TEAM_PMIX_H

#include "base/system.h"

/* What Weft needs of <pmix.h>. It is the same from version 2 to 5. */
#define WF_PMIX_WILDCARD (UINT32_MAX - 1)
#define WF_PMIX_JOB_SIZE "pmix.job.size"
#define WF_PMIX_COLLECT_DATA "pmix.collect"
#define WF_PMIX_GLOBAL 3
#define WF_PMIX_BOOL 1
#define WF_PMIX_UINT32 14
#define WF_PMIX_BYTE_OBJECT 27

typedef struct wf_pmix_proc {
    char nspace[256];
    uint32_t rank;
} wf_pmix_proc;

typedef struct wf_pmix_value {
    uint16_t type;
    union {
        bool flag;
        uint32_t uint32;
        struct {
            char *bytes;
            size_t size;
        } object;
        void *largest[3];
    } data;
} wf_pmix_value;

typedef struct wf_pmix_info {
    char key[512];
    uint32_t flags;
    wf_pmix_value value;
} wf_pmix_info;

/* Only loads the library, which wf_pmix_open does too. */
weft_status wf_pmix_load(void);
/* Stays connected until the process exits, since MPI may share the connection. */
weft_status wf_pmix_open(uint64_t patience, int *process, int *processes);
/* As wf_exchange's. `context` points at the patience. After a timeout, both always fail. */
weft_status wf_pmix_gather(void *context, const void *mine, void *all, size_t bytes);

#endif
