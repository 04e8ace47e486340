/* Each rank passes a number to the next. Build it with cc, nvcc or hipcc, for `weft run`. */
#include <assert.h>
#include <stdio.h>
#include <weft/kernel.h>
#include <weft/weft.h>

#ifdef __HIP__
#define cudaDeviceSynchronize (void)hipDeviceSynchronize
#endif
#if defined(__CUDACC__) || defined(__HIP__)
#define KERNEL __global__
#define RUN(kernel, ...) (kernel<<<1, 32>>>(__VA_ARGS__), cudaDeviceSynchronize())
#define GPU WEFT_GPU(0)
#else
#define KERNEL
#define RUN(kernel, ...) kernel(__VA_ARGS__)
#define GPU WEFT_GPU_NONE
#endif

KERNEL static void pass_on(weft_channel ch, weft_view box)
{
    weft_group g = weft_block();
    int me = weft_rank(ch), n = weft_size(ch), next = (me + 1) % n, prev = (me + n - 1) % n;
    int *mine = (int *)weft_local(box);
    if (weft_group_rank(g) == 0)
        mine[0] = 100 + me;
    weft_put(g, ch, next, weft_at(box, 4), weft_at(box, 0), 4, weft_signal_add(0, 1));
    if (weft_wait_more(g, ch, prev, 0, 1) == WEFT_OK && weft_group_rank(g) == 0) {
        assert(mine[1] == 100 + prev);
        printf("rank %d got %d\n", me, mine[1]);
    }
}

int main(void)
{
    weft_team_options options = {.gpu = GPU};
    weft_team *team;
    weft_window *window;
    weft_channels *channels;
    weft_view box;
    weft_channel ch;
    weft_status status = weft_team_join(&options, &team);
    if (status || (status = weft_window_alloc(team, 8, NULL, &window)) ||
        (status = weft_channels_create(team, NULL, &channels)) ||
        (status = weft_window_view(window, WEFT_SIDE_DEFAULT, &box)) ||
        (status = weft_channels_get(channels, 0, WEFT_SIDE_DEFAULT, &ch)) ||
        (RUN(pass_on, ch, box), status = weft_team_status(team, NULL)))
        fprintf(stderr, "%s\n", weft_last_error());
    weft_team_leave(team);
    return status != WEFT_OK;
}
