/* What the checks try, besides exchanges. One that passes leaves a note. Each gives
 * WEFT_UNSUPPORTED for what the host lacks, and WEFT_AGAIN for what it has no use for. A message
 * may end with "; " and a remedy. */
#ifndef WF_DOCTOR_PROBES_H
#define WF_DOCTOR_PROBES_H

#include "base/error.h"

/* Unsets the variables that it finds bad, so that the other checks can go on. */
weft_status probe_variables(void);
weft_status probe_locked_memory(void);
weft_status probe_open_files(void);

weft_status probe_driver(void);
weft_status probe_gpus(void);
weft_status probe_kernels(void);
weft_status probe_virtual_memory(void);
weft_status probe_peer_access(void);
weft_status probe_descriptors(void);
weft_status probe_fabric(void);
weft_status probe_multicast(void);
weft_status probe_gdrcopy(void);
weft_status probe_mps(void);

weft_status probe_libfabric(void);
weft_status probe_rdma(void);
weft_status probe_mlx5(void);
weft_status probe_pmix(void);

#endif
