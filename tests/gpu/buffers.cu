/* Buffers and the host's signals, with real kernels: through GDRCopy on a host that has it. */
#include "bed.cuh"
#include "inside.h"

#include <string.h>
#include <string>
#include <vector>
#include <weft/kernel.h>

extern "C" weft_status wf_sync_copies(uint64_t address, bool is_virtual);

#define MOST_POLLS 20000000U
#define PATIENCE 20.0
#define ROUNDS 2000U
#define WORDS 100U

static void on_one_rank(void (*body)(const test_rank *))
{
    test_ranks(1, 1, body, nullptr);
}

#define ALONE(name)                                     \
    static void name##_alone();                         \
    static void name()                                  \
    {                                                   \
        on_one_rank([](const test_rank *) {             \
            CHECK_CUDA(cudaSetDevice(test_gpus() - 1)); \
            CHECK_CUDA(cudaFree(nullptr));              \
            name##_alone();                             \
        });                                             \
    }                                                   \
    static void name##_alone()

/* Why not, or "". */
static std::string no_gdrcopy()
{
    weft_gdrcopy_info info = {};
    if (weft_gdrcopy_query(&info) == WEFT_OK)
        return "";
    return strchr(weft_last_error(), ' ') + 1;
}

static weft_buffer_info info_of(const weft_buffer *buffer)
{
    weft_buffer_info info = {};
    CHECK_OK(weft_buffer_query(buffer, &info));
    return info;
}

static weft_buffer *make_buffer(size_t bytes, weft_need gdrcopy = WEFT_NEED_DEFAULT)
{
    weft_buffer_options options = {};
    options.gdrcopy = gdrcopy;
    weft_buffer *buffer;
    CHECK_OK(weft_buffer_alloc(bytes, &options, &buffer));
    return buffer;
}

/* The words are: the host's round, the kernel's round, a sum, and WORDS to add up. */
__global__ static void add_up(volatile uint64_t *words, uint64_t rounds)
{
    for (uint64_t round = 1; round <= rounds; round++) {
        for (uint32_t polls = 0; words[0] != round; polls++)
            if (polls == MOST_POLLS)
                return;
        __threadfence_system();
        uint64_t sum = 0;
        for (uint32_t i = 0; i < WORDS; i++)
            sum += words[3 + i];
        words[2] = sum;
        __threadfence_system();
        words[1] = round;
    }
}

#define CONVERSATION_BYTES ((3 + WORDS) * sizeof(uint64_t))

static void ask(weft_buffer *buffer, uint64_t round)
{
    uint64_t data[WORDS], sum = 0, answered = 0, got;
    for (uint32_t i = 0; i < WORDS; i++)
        sum += data[i] = round * 1000003 + i;
    CHECK_OK(weft_buffer_write(buffer, 24, data, sizeof data));
    CHECK_OK(weft_buffer_write(buffer, 0, &round, 8));
    for (double start = test_now(); answered != round;) {
        CHECK(test_now() - start < PATIENCE);
        CHECK_OK(weft_buffer_read(buffer, 8, &answered, 8));
    }
    CHECK_OK(weft_buffer_read(buffer, 16, &got, 8));
    CHECK_EQ(got, sum);
}

static void converse(weft_buffer *buffer)
{
    add_up<<<1, 1>>>((uint64_t *)info_of(buffer).gpu, ROUNDS);
    for (uint64_t round = 1; round <= ROUNDS; round++)
        ask(buffer, round);
    CHECK_CUDA(cudaDeviceSynchronize());
    weft_buffer_free(buffer);
}

ALONE(a_buffer_uses_gdrcopy_or_says_why_not)
{
    std::string reason = no_gdrcopy();
    weft_buffer *buffer = make_buffer(CONVERSATION_BYTES);
    weft_buffer_info info = info_of(buffer);
    cudaPointerAttributes attributes;
    CHECK_CUDA(cudaPointerGetAttributes(&attributes, info.gpu));
    CHECK(reason == info.no_gdrcopy);
    CHECK_EQ(info.mapping == WEFT_MAPPING_PINNED, !reason.empty());
    CHECK_EQ(attributes.type, reason.empty() ? cudaMemoryTypeDevice : cudaMemoryTypeHost);
    if (!reason.empty()) {
        weft_buffer_options required = {};
        weft_buffer *refused;
        required.gdrcopy = WEFT_NEED_REQUIRED;
        CHECK_FAILS(weft_buffer_alloc(8, &required, &refused), WEFT_UNSUPPORTED, reason.c_str());
    }
    weft_buffer_free(buffer);
}

ALONE(a_running_kernel_sees_data_before_its_flag)
{
    converse(make_buffer(CONVERSATION_BYTES));
    converse(make_buffer(CONVERSATION_BYTES, WEFT_NEED_DECLINED));
    converse(make_buffer(3 << 20));
}

ALONE(small_buffers_come_and_go_while_a_kernel_waits)
{
    weft_buffer *buffer = make_buffer(CONVERSATION_BYTES);
    add_up<<<1, 1>>>((uint64_t *)info_of(buffer).gpu, 2);
    ask(buffer, 1);
    /* Enough for new chunks of both kinds. */
    std::vector<weft_buffer *> others(40);
    for (size_t i = 0; i < others.size(); i++)
        others[i] = make_buffer(200 << 10, i % 2 ? WEFT_NEED_DECLINED : WEFT_NEED_DEFAULT);
    for (weft_buffer *other : others)
        weft_buffer_free(other);
    ask(buffer, 2);
    weft_buffer_free(buffer);
}

/* The CPU's bytes are the driver's, and the reverse. */
static void check_same_memory(weft_buffer *buffer, char *memory, size_t bytes)
{
    std::vector<char> sent(bytes), seen(bytes);
    for (size_t i = 0; i < bytes; i++)
        sent[i] = (char)(i * 7 + bytes);
    CHECK_OK(weft_buffer_write(buffer, 0, sent.data(), bytes));
    CHECK_CUDA(cudaMemcpy(seen.data(), memory, bytes, cudaMemcpyDefault));
    CHECK(seen == sent);
    for (char &byte : sent)
        byte = (char)~byte;
    CHECK_CUDA(cudaMemcpy(memory, sent.data(), bytes, cudaMemcpyDefault));
    CHECK_OK(weft_buffer_read(buffer, 0, seen.data(), bytes));
    CHECK(seen == sent);
}

static void check_map(char *memory, size_t bytes, const std::string &refusal)
{
    weft_buffer *buffer;
    weft_status status = weft_buffer_map(memory, bytes, nullptr, &buffer);
    CHECK_FAILS(status, refusal.empty() ? WEFT_OK : WEFT_UNSUPPORTED, refusal.c_str());
    if (status == WEFT_OK)
        check_same_memory(buffer, memory, bytes);
    weft_buffer_free(buffer);
}

ALONE(gpu_memory_maps_at_any_alignment_or_says_why_not)
{
    std::string reason = no_gdrcopy();
    char *small[2], *large, *managed;
    weft_buffer *buffer;
    CHECK_CUDA(cudaMalloc(&small[0], 100));
    CHECK_CUDA(cudaMalloc(&small[1], 100));
    CHECK_CUDA(cudaMalloc(&large, 1 << 20));
    CHECK_CUDA(cudaMallocManaged(&managed, 4096));
    weft_status held = weft_buffer_map(small[0], 100, nullptr, &buffer);
    check_map(small[1] + 3, 97, reason);
    if (held == WEFT_OK)
        check_same_memory(buffer, small[0], 100);
    weft_buffer_free(buffer);
    check_map(large + 65533, 200001, reason);
    check_map(managed, 8, "managed memory");
    CHECK_FAILS(weft_buffer_map(large + 1, 1 << 20, nullptr, &buffer), WEFT_OUT_OF_BOUNDS,
                "its allocation ends");
}

ALONE(pinned_memory_maps_as_it_is)
{
    static char plain[3 << 16];
    char *allocated;
    weft_buffer *buffer;
    CHECK_CUDA(cudaMallocHost(&allocated, 1 << 16));
    check_map(allocated + 5, 60000, "");
    CHECK_FAILS(weft_buffer_map(plain, 8, nullptr, &buffer), WEFT_INVALID, "neither GPU memory");
    CHECK_CUDA(cudaHostRegister(plain, 1 << 16, cudaHostRegisterDefault));
    check_map(plain + 1, 9999, "");
    CHECK_FAILS(weft_buffer_map(plain, sizeof plain, nullptr, &buffer), WEFT_OUT_OF_BOUNDS,
                "is not pinned");
}

/* The driver's share of mapping GPU memory, which a host without GDRCopy never reaches. */
static void copies_can_be_made_synchronous()
{
    on_one_rank([](const test_rank *me) {
        bed b = make_bed(test_join_gpu(me, 0));
        char *window = (char *)weft_window_pointer(make_window(b, 1 << 20), 0);
        char *allocated, *pooled;
        CHECK_CUDA(cudaMalloc(&allocated, 4096));
        CHECK_CUDA(cudaMallocAsync(&pooled, 4096, nullptr));
        CHECK_CUDA(cudaDeviceSynchronize());
        unsigned before, after;
        CHECK_OK(wf_sync_copies((uint64_t)allocated + 9, false));
        CHECK_CUDA(cudaGetDeviceFlags(&before));
        CHECK_OK(wf_sync_copies((uint64_t)window, true));
        CHECK_CUDA(cudaGetDeviceFlags(&after));
        CHECK_EQ(after ^ before, cudaDeviceSyncMemops);
        CHECK_OK(wf_sync_copies((uint64_t)pooled, false));
        check_map(window + 11, 70000, no_gdrcopy());
        weft_team_leave(b.team);
    });
}

/* Every block reports in, then waits for the slot and for the pad's second word. */
__global__ static void __launch_bounds__(1024, 2) fill_and_wait(weft_channel ch, weft_view pad)
{
    weft_group g = weft_block();
    int me = weft_rank(ch);
    weft_notify(g, ch, me, weft_signal_add(0, 1));
    if (!weft_wait(g, ch, me, 1, WEFT_EQ, 77, nullptr) &&
        !weft_wait_word(g, ch, me, weft_at(pad, 8), WEFT_EQ, 78, nullptr))
        weft_notify(g, ch, me, weft_signal_add(2, 1));
}

static uint64_t slot_of(const bed &b, uint32_t slot)
{
    uint64_t value;
    CHECK_OK(weft_channels_read_signal(b.channels, 0, slot, &value));
    return value;
}

static void free_a_full_gpu(weft_team *team, weft_memory memory)
{
    bed b = make_bed(team, memory);
    weft_window *window = make_window(b, 64, memory);
    weft_view pad;
    weft_team_peer self = {};
    int each = 0;
    CHECK_OK(weft_window_pad_view(window, WEFT_SIDE_GPU, &pad));
    CHECK_OK(weft_team_query_peer(team, 0, &self));
    CHECK_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, fill_and_wait, 1024, 0));
    uint64_t blocks = (uint64_t)each * self.multiprocessors, word;
    /* The first use of a signal comes while the GPU is full, too. */
    fill_and_wait<<<blocks, 1024>>>(b.ch, pad);
    test_sleep(0.05);
    for (double start = test_now(); slot_of(b, 0) != blocks;)
        CHECK(test_now() - start < PATIENCE);
    CHECK_OK(weft_channels_write_signal(b.channels, 0, 1, 77));
    CHECK_EQ(slot_of(b, 1), 77);
    CHECK_EQ(slot_of(b, 2), 0);
    CHECK_OK(weft_window_write_signal(window, 8, 78));
    CHECK_OK(weft_window_read_signal(window, 8, &word));
    CHECK_EQ(word, 78);
    CHECK_CUDA(cudaDeviceSynchronize());
    CHECK_OK(weft_team_status(team, nullptr));
    CHECK_EQ(slot_of(b, 2), blocks);
}

static void signals_work_while_waiting_kernels_fill_the_gpu()
{
    on_one_rank([](const test_rank *me) {
        weft_team *team = test_join_gpu(me, PATIENCE);
        free_a_full_gpu(team, WEFT_MEMORY_GPU);
        free_a_full_gpu(team, WEFT_MEMORY_PINNED);
        weft_team_leave(team);
    });
}

static void sum_of_planes(const test_rank *me)
{
    weft_team *team = test_join_gpu(me, 0);
    inside_pretend_pcie(team);
    bed b = make_bed(team);
    uint64_t seen;
    for (int rank = 0; rank < me->size; rank++)
        CHECK_OK(weft_host_notify(weft_now(), b.ch, rank, weft_signal_add(3, 10 + b.me), 0));
    CHECK_OK(weft_team_meet(team));
    CHECK_EQ(slot_of(b, 3), 33);
    CHECK_OK(weft_channels_write_signal(b.channels, 0, 3, 5));
    CHECK_OK(weft_host_wait(weft_now(), b.ch, b.me, 3, WEFT_EQ, 5, &seen, 0));
    CHECK_OK(weft_team_meet(team));
    weft_team_leave(team);
}

static void a_signal_is_the_sum_of_its_planes()
{
    test_ranks(1, 3, sum_of_planes, nullptr);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(a_buffer_uses_gdrcopy_or_says_why_not),
                                      CASE(a_running_kernel_sees_data_before_its_flag),
                                      CASE(small_buffers_come_and_go_while_a_kernel_waits),
                                      CASE(gpu_memory_maps_at_any_alignment_or_says_why_not),
                                      CASE(pinned_memory_maps_as_it_is),
                                      CASE(copies_can_be_made_synchronous),
                                      CASE(signals_work_while_waiting_kernels_fill_the_gpu),
                                      CASE(a_signal_is_the_sum_of_its_planes)};
    return test_gpu_main(argc, argv, cases, COUNT(cases));
}
