/* A libfabric.so.1 that has efa and cxi besides the real one's providers. Both run over tcp, on
 * loopback. They demand all that their manuals allow, and promise nothing more:
 *
 *              efa                                    cxi
 *   mode       FI_CONTEXT2                            none
 *   mr_mode    LOCAL, VIRT_ADDR, PROV_KEY, ALLOCATED  ENDPOINT, ALLOCATED, and the caller's keys
 *   NICs       rdmap0s6, rdmap0s7                     cxi0, cxi1
 *
 * Keys have 32 bits, and queues and the largest transfer are small. Any call may be turned away
 * with FI_EAGAIN. Messages, reads, the halves of a write, and completions all overtake each other.
 * Breaking a rule aborts the process.
 *
 * The words of SHIM change the providers that open afterwards:
 *
 *   hmem            they take the fake driver's GPU memory, and cxi the fake HIP's
 *   copies          but only if they may copy it through CUDA
 *   broken=NAME     that provider has NICs, which do not open
 *   fail=VERB:N     the Nth send, write or read of an endpoint, and each after it, ends in an error
 */
#ifndef TESTS_NET_SHIM_H
#define TESTS_NET_SHIM_H

#include <stdint.h>

/* The writes and reads that this process has made from and to its own GPU memory. */
__attribute__((visibility("default"))) uint64_t shim_gpu_transfers(void);

#endif
