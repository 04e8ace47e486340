/* The library's own kernels, compiled as C for the fake's platform layer. */
#define WF_PLATFORM "../../../tests/fake/platform.h"
#define WEFT_MLX5 1

#include "collective/parts.h"
#include "inside.h"
#include "route/command.h"

/* One line for each kernel of kernels.cu: its number of parameters, its name and their types. */
#define KERNELS(X)                                                             \
    X(1, wf_command_kernel, wf_command)                                        \
    X(1, wf_multicast_kernel, wf_command)                                      \
    X(4, wf_trial_kernel, uint64_t, uint64_t, uint64_t, uint64_t)              \
    X(2, wf_clock_kernel, uint64_t, uint64_t)                                  \
    X(5, wf_bell_kernel, wf_nic_queue, uint64_t, uint64_t, uint64_t, uint64_t) \
    X(1, wf_collective_kernel, wf_assignment)                                  \
    X(1, wf_experts_kernel, wf_routing)                                        \
    X(3, wf_bulk_kernel, uint64_t, uint64_t, uint64_t)

/* C has no `extern "C"`, so `extern "C" __global__` becomes an assertion with that message. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wkeyword-macro"
#define extern _Static_assert(1,
#define __global__ );
#define __launch_bounds__(...)
#define threadIdx ((fake_dim){0, 0, 0})
#define blockDim ((fake_dim){1, 1, 1})
#define blockIdx (fake_this_block()->at)
#define gridDim (fake_this_block()->grid)
#include "collective/kernels.cu"
#include "route/kernels.cu"
#undef extern
#pragma GCC diagnostic pop

/* NOLINTBEGIN(bugprone-macro-parentheses): these are types. */
#define EACH1(f, a) f(0, a)
#define EACH2(f, a, b) EACH1(f, a), f(1, b)
#define EACH3(f, a, b, c) EACH2(f, a, b), f(2, c)
#define EACH4(f, a, b, c, d) EACH3(f, a, b, c), f(3, d)
#define EACH5(f, a, b, c, d, e) EACH4(f, a, b, c, d), f(4, e)
#define ARGUMENT(index, type) *(type *)parameters[index]
#define SIZE(index, type) sizeof(type)
/* NOLINTEND(bugprone-macro-parentheses) */

#define RUN(count, name, ...)                     \
    static void run_##name(void **parameters)     \
    {                                             \
        name(EACH##count(ARGUMENT, __VA_ARGS__)); \
    }
KERNELS(RUN)

#define ENTRY(count, name, ...) {#name, run_##name, {EACH##count(SIZE, __VA_ARGS__)}},
const fake_kernel fk_library_kernels[] = {KERNELS(ENTRY){0}};
