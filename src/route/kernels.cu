/* The library's own kernels, embedded in it and launched through the driver. */
#include "route/command.h"

#include <weft/mlx5/encode.h>

WF_FN void wf_respond(weft_group g, const wf_command *command, weft_status status, uint64_t value)
{
    weft_group_sync(g);
    if (!wf_leads(g))
        return;
    if (command->result && (status == WEFT_OK || wf_compares(command->call.op)))
        *command->result = value;
    if (command->answer) {
        wf_store(command->answer, value);
        wf_store(command->answer + 8, status);
        /* Pairs with the host's acquire in await_answer. */
        wf_release(command->answer + 16, command->sequence);
    }
}

extern "C" __global__ void __launch_bounds__(WF_COMMAND_THREADS, 1)
    wf_command_kernel(wf_command command)
{
    uint64_t value = 0;
    weft_status status = wf_execute(weft_block(), &command, &value);
    wf_respond(weft_block(), &command, status, value);
}

/* Apart, since it needs more registers. */
extern "C" __global__ void __launch_bounds__(WF_COMMAND_THREADS, WF_MULTICAST_BLOCKS)
    wf_multicast_kernel(wf_command command)
{
    wf_respond(weft_block(), &command, wf_execute_multicast(weft_block(), &command), 0);
}

/* The whole grid as one group. */
extern "C" __global__ void __launch_bounds__(WF_BULK_THREADS)
    wf_bulk_kernel(uint64_t to, uint64_t from, uint64_t bytes)
{
#if WF_SIDE
    wf_copy_any(blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x, to, from, bytes);
#endif
}

/* The trial of a switch, by one thread, while the first of the pinned `words` holds `serial`. Adds
 * `add` at a multicast address; or, if that is 0, sums the copies into the second word. */
extern "C" __global__ void wf_trial_kernel(uint64_t words, uint64_t serial, uint64_t at,
                                           uint64_t add)
{
    if (!WF_MULTIMEM || wf_acquire(words) != serial)
        return;
    wf_fence_alias();
    if (add)
        wf_multimem_raise(at, true, add);
    else
        wf_store(words + 8, wf_multimem_load(at, 8, WEFT_U64, WEFT_SUM).low);
    wf_fence_alias();
    /* Pairs with the host's wait for the stream, after which other ranks look. */
    wf_fence_full();
}

/* Answers each new question in the first of the pinned `words` with the time, in the second, until
 * the question is 0. `answered` is the one that was there at the launch. */
extern "C" __global__ void wf_clock_kernel(uint64_t words, uint64_t answered)
{
    uint64_t start = wf_now(WF_NULL), question;
    while ((question = wf_acquire(words)) && wf_now(WF_NULL) - start < WF_CLOCK_NANOSECONDS) {
        if (question != answered)
            wf_store(words + 8, wf_now(WF_NULL));
        answered = question;
        wf_idle(WF_NULL, 0);
    }
}

/* The trial of a NIC, by one thread. */
extern "C" __global__ void wf_bell_kernel(wf_nic_queue queue, uint64_t from, uint64_t bytes,
                                          uint64_t blocks, uint64_t head)
{
    wf_post_encoded(&queue, from, bytes, (uint32_t)blocks, head);
}
