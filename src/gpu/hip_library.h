/* Finding HIP's library. `weft run` does that too, without the rest of this folder. */
#ifndef WF_GPU_HIP_LIBRARY_H
#define WF_GPU_HIP_LIBRARY_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Whether the user wants AMD's GPUs rather than NVIDIA's, by ROCm's own variable for that. */
static inline bool wf_hip_is_asked_for(void)
{
    const char *platform = getenv("HIP_PLATFORM");
    return platform && strcmp(platform, "amd") == 0;
}

/* HIP is slow to load, and many hosts have it without a GPU for it. */
static inline bool wf_hip_is_worth_loading(void)
{
    return wf_hip_is_asked_for() || access("/dev/kfd", F_OK) == 0;
}

/* `mode` is 0 or RTLD_NOLOAD. A copy that the program has loaded comes first, whatever its version,
 * since its streams and memory mean nothing to another. */
static inline void *wf_hip_open(int mode)
{
    static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                        "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"};
    const size_t count = sizeof names / sizeof *names;
    void *library = NULL;
    for (size_t i = 0; !library && i < (mode ? count : 2 * count); i++)
        library = dlopen(names[i % count], RTLD_NOW | RTLD_LOCAL | (i < count ? RTLD_NOLOAD : 0));
    return library;
}

#endif
