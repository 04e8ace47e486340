/* A sum inside a kernel with Weft. nvshmem_sum.cu is its twin. */
#include "block_sum.cuh"

#include <weft/collectives.h>

static weft_team *team;

/* Smaller blocks may have more registers, as the peer's do. */
template <int threads>
__global__ void __launch_bounds__(threads, 1)
    sums(weft_strand strand, weft_view view, float *to, const float *from, int count, int rounds)
{
    strand = weft_strand_with(strand, view, view);
    for (int round = 0; round < rounds; round++)
        if (weft_all_reduce(weft_block(), strand, to, from, count, WEFT_F32, WEFT_SUM))
            return;
}

static void check(weft_status status)
{
    need(status == WEFT_OK, weft_last_error());
}

static void meet()
{
    check(weft_team_status(team, nullptr));
    check(weft_team_meet(team));
}

int main()
{
    weft_team_options options = {};
    weft_collectives *set;
    weft_window *symmetric;
    weft_strand strand;
    weft_view view;
    options.gpu = WEFT_GPU(0);
    need(cudaSetDevice(0) == cudaSuccess, "no GPU");
    check(weft_team_join(&options, &team));
    check(weft_collectives_create(team, nullptr, &set));
    check(weft_window_alloc(team, sizeof(float) * 2 * MOST_FLOATS, nullptr, &symmetric));
    check(weft_collectives_get(set, &strand));
    check(weft_window_view(symmetric, WEFT_SIDE_GPU, &view));
    me = weft_team_rank(team);
    ranks = weft_team_size(team);
    measure_sums((float *)weft_window_pointer(symmetric, me), most_threads(sums<MOST_THREADS>),
                 [=](int threads, float *to, const float *from, int count, int rounds) {
                     auto kernel =
                         threads <= MOST_THREADS / 2 ? sums<MOST_THREADS / 2> : sums<MOST_THREADS>;
                     kernel<<<1, threads>>>(strand, view, to, from, count, rounds);
                 });
    weft_team_leave(team);
}
