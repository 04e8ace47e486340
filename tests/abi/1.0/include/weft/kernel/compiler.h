/* Platform layer: which compiler this is, and how it spells things. */
#ifndef WEFT_KERNEL_COMPILER_H
#define WEFT_KERNEL_COMPILER_H

#if defined(__CUDACC_RTC__)
/* NVRTC has no standard headers. */
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned long uintptr_t;
#ifndef offsetof
#define offsetof(type, field) ((uint64_t) & ((type *)0)->field)
#endif
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif

#if defined(__CUDA_ARCH__) || defined(__NVPTX__)
#define WF_PTX 1
#elif defined(__HIP_DEVICE_COMPILE__)
#define WF_HIP 1
#endif

/* Put it before a function of your own to build that, static and inline, for both GPUs and CPUs.
 * For NVIDIA's GPUs it forces the inlining: left to itself, nvcc up to 13.0 can miscompile a
 * function that takes over 128 bytes by value, such as a weft_strand. */
#if defined(__CUDACC_RTC__)
#define WEFT_FN static __device__ __forceinline__
#define WF_FN WEFT_FN
#define WF_COLD static __device__ __noinline__
#elif defined(__CUDACC__) || defined(__HIP__)
#if defined(WF_PTX)
#define WEFT_FN static __host__ __device__ inline __attribute__((always_inline))
#else
#define WEFT_FN static __host__ __device__ inline
#endif
#define WF_FN static __host__ __device__ inline __attribute__((always_inline, unused))
#define WF_COLD static __host__ __device__ __attribute__((noinline, unused))
#elif defined(__GNUC__)
#define WEFT_FN static inline
#if defined(__OPTIMIZE__)
#define WF_FN static inline __attribute__((always_inline, unused))
#else
#define WF_FN static inline __attribute__((unused))
#endif
#define WF_COLD static __attribute__((noinline, unused))
#else
#define WEFT_FN static inline
#define WF_FN static inline
#endif

/* As bitcode, for Triton. Its LLVM crashes on a cold function that takes a struct by value; and
 * branches around a conditional read, which the next read then waits for. */
#if defined(__NVPTX__) && !defined(__cplusplus)
#define WF_COLD_BY_VALUE WF_FN
#define WF_BRANCHES_AROUND_READS 1
#else
#define WF_COLD_BY_VALUE WF_COLD
#define WF_BRANCHES_AROUND_READS 0
#endif

/* A large step of a collective. A GPU needs it inline: what it takes would be in local memory,
 * which each acquire drops from the cache. Elsewhere all calls share one copy. */
#if defined(WF_PTX) || defined(WF_HIP)
#define WF_LARGE WF_FN
#else
#define WF_LARGE WF_COLD
#endif

#if defined(WF_PTX) || defined(WF_HIP)
#define WF_SIDE 1
#define WF_UNROLL _Pragma("unroll")
#define WF_NO_UNROLL _Pragma("unroll 1")
#else
/* WF_PLATFORM names another platform layer, for a device that a C compiler builds for. */
#if defined(WF_PLATFORM)
#define WF_SIDE 1
#else
#define WF_SIDE 0
#endif
/* gcc otherwise leaves short loops whole, and so their arrays in memory. */
#if defined(__GNUC__) && __GNUC__ >= 8 && defined(__OPTIMIZE__) && !defined(__CUDACC__)
#define WF_UNROLL _Pragma("GCC unroll 8")
#else
#define WF_UNROLL
#endif
#define WF_NO_UNROLL
#endif

/* Compile with -DWEFT_MLX5=1 to give kernels the mlx5 route's code, without which they refuse a
 * channel that takes that route. A CPU calls the library's. */
#if !defined(WEFT_MLX5)
#define WEFT_MLX5 0
#endif
#define WF_DRIVES (!WF_SIDE || WEFT_MLX5)

#if defined(__CUDACC__) && !defined(__clang__)
#define WF_MEMCPY memcpy
#if !defined(__CUDACC_RTC__)
#include <string.h>
#endif
#else
#define WF_MEMCPY __builtin_memcpy
#endif

#define WF_LIKELY(x) __builtin_expect(!!(x), 1)
#define WF_UNLIKELY(x) __builtin_expect(!!(x), 0)

#if defined(__cplusplus)
#define WF_NULL nullptr
#else
#define WF_NULL ((void *)0)
#endif

/* Marks a function that the library exports. */
#if defined(__GNUC__) && !defined(_WIN32)
#define WEFT_API __attribute__((visibility("default")))
#else
#define WEFT_API
#endif

#endif
