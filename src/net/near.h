/* How near a NIC is to a GPU, by the PCI tree in sysfs. */
#ifndef WF_NET_NEAR_H
#define WF_NET_NEAR_H

#include <stddef.h>

/* The index of the nearest of `count` NICs, which are names in `sysfs`/class/`kind`. `gpu` is a PCI
 * address, or "" for none. `turn` picks among those that are as near. */
size_t wf_nearest_nic(const char *sysfs, const char *gpu, const char *kind, const char *const *nics,
                      size_t count, size_t turn);

#endif
