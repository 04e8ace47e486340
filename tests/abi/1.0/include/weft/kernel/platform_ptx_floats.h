/* Platform layer: NVIDIA GPUs: arithmetic. */
#ifndef WEFT_KERNEL_PLATFORM_PTX_FLOATS_H
#define WEFT_KERNEL_PLATFORM_PTX_FLOATS_H

/* Assembly, so that fast-math cannot flush subnormals, nor fuse two of them. */
#define WF_DEFINE_ARITHMETIC(name, instruction)                        \
    WF_FN uint32_t name##_f32(uint32_t a, uint32_t b)                  \
    {                                                                  \
        __asm__(instruction ".rn.f32 %0, %0, %1;" : "+r"(a) : "r"(b)); \
        return a;                                                      \
    }                                                                  \
                                                                       \
    WF_FN uint64_t name##_f64(uint64_t a, uint64_t b)                  \
    {                                                                  \
        __asm__(instruction ".rn.f64 %0, %0, %1;" : "+l"(a) : "l"(b)); \
        return a;                                                      \
    }

WF_DEFINE_ARITHMETIC(wf_sum, "add")
WF_DEFINE_ARITHMETIC(wf_product, "mul")
WF_DEFINE_ARITHMETIC(wf_quotient, "div")

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define WF_ROUNDS_HALVES 1
WF_FN uint32_t wf_halves(uint32_t low, uint32_t high, uint32_t type)
{
    if (type == WEFT_BF16)
        __asm__("cvt.rn.bf16x2.f32 %0, %1, %0;" : "+r"(low) : "r"(high));
    else
        __asm__("cvt.rn.f16x2.f32 %0, %1, %0;" : "+r"(low) : "r"(high));
    return low;
}
#endif

WF_FN uint32_t wf_f32_of_f16(uint32_t half)
{
    uint32_t bits;
    __asm__("cvt.f32.f16 %0, %1;" : "=r"(bits) : "h"((uint16_t)half));
    return bits;
}

#endif
