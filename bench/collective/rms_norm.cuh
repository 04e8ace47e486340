/* The residual and RMSNorm as a kernel of their own: what the fused all-reduce has to beat. A block
 * takes a row, and keeps it in registers between the sum of squares and the scaling. */
#ifndef BENCH_COLLECTIVE_RMS_NORM_CUH
#define BENCH_COLLECTIVE_RMS_NORM_CUH

#include <weft/collective/types.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

static const unsigned NORM_THREADS = 512, WARP = 32;

template <class T> struct alignas(16) piece {
    static const unsigned LENGTH = 16 / sizeof(T);
    T at[LENGTH];
};

template <class T> __device__ static piece<T> load_piece(const void *array, size_t index)
{
    piece<T> value;
    uint4 bits = static_cast<const uint4 *>(array)[index];
    memcpy(static_cast<void *>(&value), &bits, sizeof bits);
    return value;
}

template <class T> __device__ static void store_piece(void *array, size_t index, piece<T> value)
{
    uint4 bits;
    memcpy(&bits, &value, sizeof bits);
    static_cast<uint4 *>(array)[index] = bits;
}

__device__ static float warp_sum(float x)
{
    for (int distance = WARP / 2; distance; distance /= 2)
        x += __shfl_xor_sync(~0U, x, distance);
    return x;
}

__device__ static float block_sum(float x)
{
    __shared__ float of_warp[NORM_THREADS / WARP];
    unsigned lane = threadIdx.x % WARP;
    x = warp_sum(x);
    if (lane == 0)
        of_warp[threadIdx.x / WARP] = x;
    __syncthreads();
    return warp_sum(lane < blockDim.x / WARP ? of_warp[lane] : 0);
}

/* Each thread has up to `PIECES` of the row. */
template <class T, unsigned PIECES>
__global__ static void __launch_bounds__(NORM_THREADS) rms_norm(weft_norm norm)
{
    const unsigned width = norm.hidden / piece<T>::LENGTH;
    const size_t row = (size_t)blockIdx.x * width;
    piece<T> z[PIECES], residual[PIECES], weight[PIECES];
    /* All loads go before any store, which the compiler must assume to alias them. */
#pragma unroll
    for (unsigned p = 0; p < PIECES; p++) {
        unsigned place = min(p * blockDim.x + threadIdx.x, width - 1);
        z[p] = load_piece<T>(norm.from, row + place);
        residual[p] = load_piece<T>(norm.residual, row + place);
        weight[p] = load_piece<T>(norm.weight, place);
    }
    float squares = 0;
#pragma unroll
    for (unsigned p = 0; p < PIECES; p++) {
        unsigned place = p * blockDim.x + threadIdx.x;
        if (place >= width)
            continue;
#pragma unroll
        for (unsigned i = 0; i < piece<T>::LENGTH; i++) {
            z[p].at[i] = T(float(z[p].at[i]) + float(residual[p].at[i]));
            squares += float(z[p].at[i]) * float(z[p].at[i]);
        }
        store_piece(norm.new_residual, row + place, z[p]);
    }
    float scale = rsqrtf(block_sum(squares) / (float)norm.hidden + norm.epsilon);
#pragma unroll
    for (unsigned p = 0; p < PIECES; p++) {
        unsigned place = p * blockDim.x + threadIdx.x;
#pragma unroll
        for (unsigned i = 0; i < piece<T>::LENGTH; i++)
            z[p].at[i] = T(float(z[p].at[i]) * scale * float(weight[p].at[i]));
        if (place < width)
            store_piece(norm.to, row + place, z[p]);
    }
}

/* For f16, bf16 and f32, with 1, 2, 4 and 8 pieces. */
#define NORMS_OF(T) rms_norm<T, 1>, rms_norm<T, 2>, rms_norm<T, 4>, rms_norm<T, 8>
static void (*const norm_kernels[])(weft_norm) = {NORMS_OF(__half), NORMS_OF(__nv_bfloat16),
                                                  NORMS_OF(float)};

static void launch_rms_norm(const weft_norm &norm, cudaStream_t stream)
{
    unsigned width = norm.hidden / (norm.type == WEFT_F32 ? 4 : 8), doublings = 0;
    while (NORM_THREADS << doublings < width)
        doublings++;
    unsigned warps = (width + (WARP << doublings) - 1) / (WARP << doublings);
    auto kernel = norm_kernels[4 * (norm.type - WEFT_F16) + doublings];
    kernel<<<(unsigned)norm.rows, warps * WARP, 0, stream>>>(norm);
}

#endif
