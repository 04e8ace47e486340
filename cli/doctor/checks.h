/* The doctor's lines. A new one is an id here, a function, and a row in checks.c. */
#ifndef WF_DOCTOR_CHECKS_H
#define WF_DOCTOR_CHECKS_H

#include "base/error.h"

/* A check comes after the one that it needs. */
typedef enum check_id {
    CHECK_NOTHING,
    CHECK_VARIABLES,
    CHECK_DRIVER,
    CHECK_GPUS,
    CHECK_KERNELS,
    CHECK_VIRTUAL_MEMORY,
    CHECK_PEER_ACCESS,
    CHECK_DESCRIPTORS,
    CHECK_FABRIC,
    CHECK_MULTICAST,
    CHECK_GDRCOPY,
    CHECK_MPS,
    CHECK_LIBFABRIC,
    CHECK_RDMA,
    CHECK_MLX5,
    CHECK_PMIX,
    CHECK_LOCKED_MEMORY,
    CHECK_OPEN_FILES,
    CHECKS
} check_id;

typedef enum verdict {
    VERDICT_YES,
    VERDICT_NO,
    VERDICT_UNTRIED
} verdict;

/* The outcome of a check or of a test. */
typedef struct finding {
    const char *key, *name;
    verdict verdict;
    bool usable; /* what needs it can be tried */
    bool broken; /* it is there, and misbehaves */
    char text[WF_MESSAGE_BYTES];
    const char *instead, *fix; /* for a check's "no" only */
} finding;

const char *check_name(check_id id);
/* Run them in order, from the one after CHECK_NOTHING. */
const finding *check_run(check_id id);
/* True if the check has found its subject usable. If not, `found` becomes untried, and says why. */
bool check_allows(check_id id, finding *found);
/* As a test, which fails if any check is broken. Paths that need that one are left untried. */
finding check_none_broken(void);

#endif
