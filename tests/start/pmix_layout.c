/* Compiles if src/team/pmix.h agrees with the real header. */
#include "team/pmix.h"

#include <pmix.h>

#define SAME(a, b) _Static_assert((a) == (b), #a " is not " #b)
#define SAME_FIELD(type, ours, theirs)                                       \
    SAME(offsetof(wf_pmix_##type, ours), offsetof(pmix_##type##_t, theirs)); \
    SAME(sizeof((wf_pmix_##type *)0)->ours, sizeof((pmix_##type##_t *)0)->theirs)

SAME(WF_PMIX_WILDCARD, PMIX_RANK_WILDCARD);
SAME(WF_PMIX_GLOBAL, PMIX_GLOBAL);
SAME(WF_PMIX_BOOL, PMIX_BOOL);
SAME(WF_PMIX_UINT32, PMIX_UINT32);
SAME(WF_PMIX_BYTE_OBJECT, PMIX_BYTE_OBJECT);
SAME(sizeof(uint8_t), sizeof(pmix_scope_t));
SAME(sizeof(int), sizeof(pmix_status_t));
SAME(sizeof(wf_pmix_proc), sizeof(pmix_proc_t));
SAME(sizeof(wf_pmix_info), sizeof(pmix_info_t));
SAME_FIELD(proc, rank, rank);
SAME_FIELD(value, type, type);
SAME_FIELD(value, data.uint32, data.uint32);
SAME_FIELD(value, data.object.size, data.bo.size);
SAME_FIELD(info, flags, flags);
SAME_FIELD(info, value, value);
