/* A rank with a channel, and a proof that a window really is shared. */
#ifndef TESTS_GPU_BED_CUH
#define TESTS_GPU_BED_CUH

#include "cuda.cuh"

struct bed {
    weft_team *team;
    weft_channels *channels;
    weft_channel ch;
    int me, next, prev;
};

static inline bed make_bed(weft_team *team, weft_memory memory = WEFT_MEMORY_DEFAULT)
{
    int me = weft_team_rank(team), size = weft_team_size(team);
    bed b = {team, nullptr, {}, me, (me + 1) % size, (me + size - 1) % size};
    weft_channels_options needs = {};
    needs.memory = memory;
    CHECK_OK(weft_channels_create(team, &needs, &b.channels));
    CHECK_OK(weft_channels_get(b.channels, 0, WEFT_SIDE_GPU, &b.ch));
    return b;
}

static inline weft_view view_of(const weft_window *window, weft_side side = WEFT_SIDE_GPU)
{
    weft_view view;
    CHECK_OK(weft_window_view(window, side, &view));
    return view;
}

static inline weft_window *make_window(const bed &b, size_t bytes,
                                       weft_memory memory = WEFT_MEMORY_DEFAULT)
{
    weft_window_options options = {};
    options.memory = memory;
    weft_window *window;
    CHECK_OK(weft_window_alloc(b.team, bytes, &options, &window));
    return window;
}

/* Reads through the caller's own pointer, with no help from Weft. */
static inline uint64_t peek(const void *pointer)
{
    uint64_t value = 0;
    CHECK_CUDA(cudaMemcpyAsync(&value, pointer, 8, cudaMemcpyDefault, cudaStreamPerThread));
    CHECK_CUDA(cudaStreamSynchronize(cudaStreamPerThread));
    return value;
}

/* A kernel of each rank writes the first and the last word of the next rank's `bytes` at `base`. */
static inline void prove_shared(const bed &b, const weft_window *window, const char *base,
                                size_t bytes)
{
    static thread_local uint64_t round;
    round += 1000;
    for (size_t offset : {(size_t)0, bytes - 8}) {
        CHECK_OK(weft_host_put_value(weft_now(), b.ch, b.next, weft_at(view_of(window), offset),
                                     round + offset + b.me, 8, weft_signal_add(0, 1), 0));
        CHECK_OK(weft_host_wait(weft_now(), b.ch, b.prev, 0, WEFT_MORE, 1, nullptr, 0));
        CHECK_OK(weft_team_meet(b.team));
        CHECK_EQ(peek(base + offset), round + offset + b.prev);
        CHECK_OK(weft_team_meet(b.team));
    }
}

#endif
