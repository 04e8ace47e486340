/* Four kernels with Weft. nvshmem.cu is its twin. */
#include "measure.cuh"

#include <weft/kernel.h>
#include <weft/weft.h>

static weft_team *team;
static weft_channel channel;
static weft_view window;

template <bool as_block>
__global__ void rally(weft_channel ch, weft_view view, size_t offset, uint32_t slot)
{
    weft_group g = as_block ? weft_block() : weft_thread();
    int peer = !weft_rank(ch);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        if (peer == 0 && weft_wait(g, ch, peer, slot, WEFT_GE, round, nullptr))
            return;
        weft_put(g, ch, peer, weft_at(view, HALF + offset), weft_at(view, offset), 8,
                 weft_signal_set(slot, round));
        if (peer == 1 && weft_wait(g, ch, peer, slot, WEFT_GE, round, nullptr))
            return;
    }
}

__global__ void put(weft_channel ch, weft_view view)
{
    size_t each = HALF / gridDim.x, offset = blockIdx.x * each;
    weft_put(weft_block(), ch, 1, weft_at(view, HALF + offset), weft_at(view, offset), each,
             weft_no_signal());
    weft_quiet(weft_block(), ch);
}

__global__ void barriers(weft_channel ch)
{
    for (int round = 0; round < ROUNDS; round++)
        if (weft_barrier(weft_block(), ch, 0))
            return;
}

/* Thread i swaps packets with rank i, in two buffers by turns. */
__global__ void sums(weft_channel ch, weft_view view, uint32_t first_epoch)
{
    int self = weft_rank(ch), peer = (int)threadIdx.x;
    float *from = (float *)weft_pointer(view, self), *to = from + HALF / sizeof *from;
    for (uint32_t epoch = first_epoch; epoch < first_epoch + ROUNDS; epoch++) {
        size_t buffer = TURN_BYTES * (1 + epoch % 2);
        float part[2] = {0, 0};
        if (peer < weft_size(ch)) {
            weft_packet_put(weft_thread(), ch, peer, weft_at(view, buffer + sizeof(uint4) * self),
                            from, 8, epoch);
            weft_packet_wait(weft_thread(), ch, peer, part,
                             weft_at(view, buffer + sizeof(uint4) * peer), 8, epoch);
        }
        /* Threads that wait alone part from their warp, and shuffles are slow until it meets. */
        weft_group_sync(weft_block());
        for (int i = 0; i < 2; i++) {
            for (int distance = 16; distance; distance /= 2)
                part[i] += __shfl_xor_sync(~0U, part[i], distance);
            if (peer == 0)
                to[i] = part[i];
        }
    }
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

static void launch_rally(bool as_block, int turn, size_t offset)
{
    (as_block ? rally<true> : rally<false>)<<<1, 1>>>(channel, window, offset,
                                                      turn * (TURN_BYTES / 64));
}

static void launch_put(int blocks, int threads)
{
    put<<<blocks, threads>>>(channel, window);
}

static void launch_barriers()
{
    barriers<<<1, 32>>>(channel);
}

static void launch_sums()
{
    static uint32_t epoch = 1;
    sums<<<1, 32>>>(channel, window, epoch);
    epoch += ROUNDS;
}

int main()
{
    weft_team_options options = {};
    weft_channels_options needs = {};
    weft_channels *channels;
    weft_window *symmetric;
    options.gpu = WEFT_GPU(0);
    needs.signals = TURN_BYTES / 64 * 2 * TURNS;
    check(weft_team_join(&options, &team));
    check(weft_channels_create(team, &needs, &channels));
    check(weft_window_alloc(team, 2 * HALF, nullptr, &symmetric));
    check(weft_channels_get(channels, 0, WEFT_SIDE_GPU, &channel));
    check(weft_window_view(symmetric, WEFT_SIDE_GPU, &window));
    me = weft_team_rank(team);
    ranks = weft_team_size(team);
    memory = (char *)weft_window_pointer(symmetric, me);
    measure();
    weft_team_leave(team);
}
