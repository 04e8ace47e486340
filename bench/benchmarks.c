#include "benchmarks.h"

#define NAMED (ANY_SIZE | BY_NAME)

/* clang-format off */
const benchmark benchmarks[] = {
    {"signal", "a put and its signal, beside a bare flag", 2, SPINS, 0, measure_signal},
    {"packet", "a packet, beside a bare flag with no fence", 2, SPINS, 0, measure_packet},
    {"put", "a large put, beside a copy", 2, 0, 0, measure_put},
    {"barrier", "a barrier of 8 ranks, or of the job", 8, ANY_SIZE, 0, measure_barrier},
    {"multicast", "stores and sums on 8 ranks, beside puts and copies", 8, 0, 0, measure_multicast},
    {"buffer", "what the host can do while kernels run", 1, 0, 0, measure_buffer},
    {"start", "weft run of a program that joins and leaves", 0, 0, 0, NULL},
    {"latency", "sweep: one operation at a time", 2, ANY_SIZE, SWEEPS, measure_latency},
    {"bandwidth", "sweep: streams of large operations", 2, ANY_SIZE, SWEEPS, measure_bandwidth},
    {"rate", "sweep: streams of small operations", 2, ANY_SIZE, SWEEPS, measure_rate},
    {"idle", "the share of a core that a sleeping rank takes", 2, NAMED, IDLE, measure_idle},
    {"all_reduce", "collective: all get the sum", 2, NAMED, COLLECTIVES | REDUCTIONS,
     measure_collective},
    {"reduce_scatter", "collective: each gets a share of the sum", 2, NAMED,
     COLLECTIVES | REDUCTIONS, measure_collective},
    {"all_gather", "collective: all get every share", 2, NAMED, COLLECTIVES, measure_collective},
    {"broadcast", "collective: all get the root's data", 2, NAMED, COLLECTIVES | ROOTED,
     measure_collective},
    {"reduce", "collective: the root gets the sum", 2, NAMED, COLLECTIVES | REDUCTIONS | ROOTED,
     measure_collective},
    {"all_to_all", "collective: each sends a share to each", 2, NAMED, COLLECTIVES,
     measure_collective},
    {"all_to_all_v", "collective: the same, with uneven shares", 2, NAMED, COLLECTIVES,
     measure_collective},
    {"norm", "all-reduce and RMSNorm, fused and apart", 2, NAMED, NORM, measure_norm},
    {"experts", "dispatch and combine, beside copies", 2, NAMED, EXPERTS, measure_experts}};
/* clang-format on */
