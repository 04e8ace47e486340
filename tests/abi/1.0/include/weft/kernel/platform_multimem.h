/* Platform layer: the instructions of an NVLink switch. Each takes a multicast address, and 4, 8 or
 * 16 aligned bytes, in a form that wf_switch_has allows. Integers and f64 go one at a time. */
#ifndef WEFT_KERNEL_PLATFORM_MULTIMEM_H
#define WEFT_KERNEL_PLATFORM_MULTIMEM_H

#define WF_MULTIMEM 1

#if defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM101_ALL) || \
    defined(__CUDA_ARCH_FEAT_SM120_ALL) ||                                        \
    (defined(__CUDA_ARCH_SPECIFIC__) && __CUDA_ARCH__ >= 1000) ||                 \
    (defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200)
#define WF_MULTIMEM_F8 1
#else
#define WF_MULTIMEM_F8 0
#endif

WF_FN void wf_fence_alias(void)
{
    __asm__ volatile("fence.proxy.alias;" ::: "memory");
}

#define WF_ST "multimem.st.relaxed.sys.global"
#define WF_RED "multimem.red.relaxed.sys.global"
#define WF_LD "multimem.ld_reduce.relaxed.sys.global"

/* These move `value` out to `at`, or in from it: 4 or 8 bytes, or a vector of 32-bit words. */
#define WF_OUT(text) __asm__ volatile(text : : "l"(value.low), "l"(value.high), "l"(at) : "memory")
#define WF_IN(text) __asm__ volatile(text : "+l"(value.low), "+l"(value.high) : "l"(at) : "memory")
#define WF_SPLIT "{ .reg .b32 a, b, c, d; mov.b64 {a, b}, %0; mov.b64 {c, d}, %1;"
#define WF_JOIN "mov.b64 %0, {a, b}; mov.b64 %1, {c, d}; }"
#define WF_OUT_WORDS(form, words) WF_OUT(WF_SPLIT form " [%2], " words "; }")
#define WF_IN_WORDS(form, words) WF_IN(WF_SPLIT form " " words ", [%2];" WF_JOIN)
#define WF_OUT_32(form) WF_OUT_WORDS(form, "a")
#define WF_IN_32(form) WF_IN_WORDS(form, "a")
#define WF_OUT_64(form) WF_OUT(form " [%2], %0;")
#define WF_IN_64(form) WF_IN(form " %0, [%2];")

/* `way` is WF_OUT or WF_IN. */
#define WF_VECTOR(way, form, element)                        \
    do {                                                     \
        if (bytes == 16)                                     \
            way##_WORDS(form ".v4" element, "{a, b, c, d}"); \
        else if (bytes == 8)                                 \
            way##_WORDS(form ".v2" element, "{a, b}");       \
        else                                                 \
            way##_32(form element);                          \
    } while (0)

/* A signed sum has the bits of an unsigned one. */
#define WF_INTEGER(way, form, bits, is_signed)  \
    do {                                        \
        if (op == WEFT_SUM)                     \
            way##_##bits(form ".add.u" #bits);  \
        else if (op == WEFT_MIN && (is_signed)) \
            way##_##bits(form ".min.s" #bits);  \
        else if (op == WEFT_MIN)                \
            way##_##bits(form ".min.u" #bits);  \
        else if (op == WEFT_MAX && (is_signed)) \
            way##_##bits(form ".max.s" #bits);  \
        else if (op == WEFT_MAX)                \
            way##_##bits(form ".max.u" #bits);  \
        else if (op == WEFT_BIT_AND)            \
            way##_##bits(form ".and.b" #bits);  \
        else if (op == WEFT_BIT_OR)             \
            way##_##bits(form ".or.b" #bits);   \
        else                                    \
            way##_##bits(form ".xor.b" #bits);  \
    } while (0)

#define WF_IN_NARROW(element, accumulator)                             \
    do {                                                               \
        if (op == WEFT_SUM)                                            \
            WF_VECTOR(WF_IN, WF_LD ".add.acc::" accumulator, element); \
        else if (op == WEFT_MIN)                                       \
            WF_VECTOR(WF_IN, WF_LD ".min", element);                   \
        else                                                           \
            WF_VECTOR(WF_IN, WF_LD ".max", element);                   \
    } while (0)

/* Only floats have vectors, and a store leaves their bits alone. */
WF_FN void wf_multimem_store(uint64_t at, uint32_t bytes, wf_wide value)
{
    if (bytes == 16)
        WF_OUT_WORDS(WF_ST ".v4.f32", "{a, b, c, d}");
    else if (bytes == 8)
        WF_OUT_64(WF_ST ".b64");
    else
        WF_OUT_32(WF_ST ".b32");
}

/* Adds to or sets a signal's or a barrier's word. */
WF_FN void wf_multimem_raise(uint64_t at, bool add, uint64_t value)
{
    if (add)
        WF_PTX_STORE(WF_RED ".add.u64", wf_unshared(at), value);
    else
        WF_PTX_STORE(WF_ST ".b64", at, value);
}

WF_FN void wf_multimem_reduce(uint64_t at, uint32_t bytes, uint32_t type, uint32_t op,
                              wf_wide value)
{
    if (type == WEFT_F32)
        WF_VECTOR(WF_OUT, WF_RED ".add", ".f32");
    else if (type == WEFT_BF16)
        WF_VECTOR(WF_OUT, WF_RED ".add", ".bf16x2");
    else if (type == WEFT_F16)
        WF_VECTOR(WF_OUT, WF_RED ".add", ".f16x2");
    else if (type == WEFT_F64)
        WF_OUT_64(WF_RED ".add.f64");
    else if (type == WEFT_U32 || type == WEFT_I32)
        WF_INTEGER(WF_OUT, WF_RED, 32, type == WEFT_I32);
    else
        WF_INTEGER(WF_OUT, WF_RED, 64, type == WEFT_I64);
}

WF_FN wf_wide wf_multimem_load(uint64_t at, uint32_t bytes, uint32_t type, uint32_t op)
{
    wf_wide value = {0, 0};
    if (type == WEFT_F32)
        WF_VECTOR(WF_IN, WF_LD ".add", ".f32");
    else if (type == WEFT_BF16)
        WF_IN_NARROW(".bf16x2", "f32");
    else if (type == WEFT_F16)
        WF_IN_NARROW(".f16x2", "f32");
    else if (type == WEFT_F64)
        WF_IN_64(WF_LD ".add.f64");
#if WF_MULTIMEM_F8
    else if (type == WEFT_F8_E4M3)
        WF_IN_NARROW(".e4m3x4", "f16");
    else if (type == WEFT_F8_E5M2)
        WF_IN_NARROW(".e5m2x4", "f16");
#endif
    else if (type == WEFT_U32 || type == WEFT_I32)
        WF_INTEGER(WF_IN, WF_LD, 32, type == WEFT_I32);
    else
        WF_INTEGER(WF_IN, WF_LD, 64, type == WEFT_I64);
    return value;
}

#endif
