/* Kernels whose code multimem.sh reads. They are never run. */
#include <weft/kernel.h>

extern "C" __global__ void any_type(weft_channel ch, weft_ref at, char *data, uint64_t count,
                                    weft_type type, weft_reduction op)
{
    weft_multicast_store(weft_block(), ch, at, data, count, weft_no_signal());
    weft_multicast_reduce(weft_block(), ch, at, data, count, type, op, weft_no_signal());
    weft_multicast_load_reduce(weft_block(), ch, data, at, count, type, op);
}

WEFT_FN float one_sum(weft_channel ch, weft_ref at, weft_flags flags)
{
    float four[4] = {0};
    weft_multicast_load_reduce(weft_thread(), ch, four, at, 4, WEFT_F32, WEFT_SUM, flags);
    return four[0] * four[1] * four[2] * four[3];
}

extern "C" __global__ void fenced(weft_channel ch, weft_ref at, float *out)
{
    *out = one_sum(ch, at, 0);
}

extern "C" __global__ void unfenced(weft_channel ch, weft_ref at, float *out)
{
    *out = one_sum(ch, at, WEFT_UNFENCED);
}

extern "C" __global__ void notify(weft_channel ch)
{
    weft_multicast_notify(weft_thread(), ch, weft_signal_add(0, 1));
}
