/* The software NIC carries out right requests, and reorders them only where a NIC may. */
#include "common.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RANKS 4

static uint64_t word_of(const host *owner, size_t index)
{
    return __atomic_load_n(&owner->words[index], __ATOMIC_ACQUIRE);
}

static void operations_work_on_each_transport_and_fabric(void)
{
    for (int i = 0; i < 4; i++) {
        pair two;
        start_nic((softnic_settings){.roce = i & 1});
        open_pair(&two, i & 2, 4);
        check_operations(&two.out);
        CHECK_EQ(two.far.words[0], 9);
        close_pair(&two);
    }
    softnic_counts counts = nic->counts();
    CHECK(counts.requests[MLX5_OPCODE_ATOMIC_CS] == 8 && counts.requests[MLX5_OPCODE_NOP] == 4);
    CHECK(counts.doorbells == 52 && counts.completions == 52 && !counts.errors && !counts.alive);
}

static void a_context_reaches_itself(void)
{
    start_nic((softnic_settings){0});
    for (int dc = 0; dc < 2; dc++) {
        host self;
        lane out;
        open_host(&self, 0, 0);
        add_dct(&self);
        make_lane(&out, &self, dc, 4, NULL);
        connect_lane(&out, dc ? self.card : card_of(&out));
        out.peer.memory += HOST_BYTES / 2;
        check_operations(&out);
        CHECK_EQ(perform(&out, (work){MLX5_OPCODE_RDMA_READ, 0, HOST_BYTES, 8}),
                 SYNDROME(REMOTE_ACCESS));
        end_lane(&out);
        close_host(&self);
    }
}

static void rings_and_indices_wrap(void)
{
    start_nic((softnic_settings){0});
    for (int dc = 0; dc < 2; dc++) {
        pair two;
        open_pair(&two, dc, 64);
        check_many(&two.out, 70000);
        CHECK(two.out.consumed > 2 * two.out.cq.cqe_cnt);
        close_pair(&two);
    }
}

static void masked_atomics_change_four_bytes(void)
{
    static const struct {
        uint8_t opcode;
        uint32_t operands[4], result;
    } steps[] = {{MLX5_OPCODE_ATOMIC_MASKED_FA, {0xffff00ff, 0}, 0xffff00ff},
                 {MLX5_OPCODE_ATOMIC_MASKED_FA, {0x00010001, 0}, 0x00000100},
                 {MLX5_OPCODE_ATOMIC_MASKED_FA, {0x00000300, ~0U}, 0x00000200},
                 {MLX5_OPCODE_ATOMIC_MASKED_CS, {7, 0x201, ~0U, ~0U}, 0x00000200},
                 {MLX5_OPCODE_ATOMIC_MASKED_CS, {0xab07, 0x201, 0xff, 0xff00}, 0x00000207}};
    pair two;
    uint32_t before = 0;
    start_nic((softnic_settings){0});
    open_pair(&two, true, 4);
    const uint32_t *far = (uint32_t *)two.far.words, *near = (uint32_t *)two.near.words;
    for (size_t i = 0; i < COUNT(steps); before = steps[i++].result) {
        work given = {.opcode = steps[i].opcode, .remote = 4, .bytes = 4};
        memcpy(given.masked, steps[i].operands, sizeof given.masked);
        CHECK_EQ(perform(&two.out, given), 0);
        CHECK_EQ(be32toh(near[0]), before);
        CHECK(far[1] == steps[i].result && !far[0] && !far[2] && !near[1]);
    }
    close_pair(&two);
}

static void requests_wait_for_their_doorbell_and_a_paused_nic(void)
{
    pair two;
    start_nic((softnic_settings){0});
    open_pair(&two, false, 4);
    post(&two.out, (work){MLX5_OPCODE_ATOMIC_FA, 0, 0, 8, .value = 1});
    uint64_t first = two.out.doorbell;
    post(&two.out, (work){MLX5_OPCODE_ATOMIC_FA, 0, 0, 8, .value = 2});
    set_record(&two.out, 2);
    ring_only(&two.out, first);
    CHECK_EQ(await_cqe(&two.out, 0), 0);
    test_sleep(0.02);
    nic->pause();
    ring(&two.out);
    test_sleep(0.02);
    CHECK(!peek_cqe(&two.out) && word_of(&two.far, 0) == 1);
    nic->resume();
    CHECK_EQ(await_cqe(&two.out, 1), 0);
    CHECK_EQ(two.far.words[0], 3);
    close_pair(&two);
}

static int late_reads(softnic_settings settings, bool fenced)
{
    pair two;
    int late = 0;
    start_nic(settings);
    open_pair(&two, false, 4);
    for (uint64_t value = 1; value <= 100; value++) {
        post(&two.out, (work){MLX5_OPCODE_RDMA_READ, 0, 0, 8, .silent = true});
        work write = {MLX5_OPCODE_RDMA_WRITE, 0, 0, 8, .inlined = &value, .fenced = fenced};
        CHECK_EQ(perform(&two.out, write), 0);
        CHECK(two.near.words[0] == value || two.near.words[0] == value - 1);
        late += two.near.words[0] == value;
    }
    close_pair(&two);
    return late;
}

static void a_write_passes_a_read_unless_it_is_fenced(void)
{
    CHECK(late_reads((softnic_settings){0}, false) > 0);
    CHECK_EQ(late_reads((softnic_settings){0}, true), 0);
    CHECK_EQ(late_reads((softnic_settings){.in_order = true}, false), 0);
}

static void pieces_land_in_any_order_but_before_the_next_write(void)
{
    pair two;
    size_t words = HOST_BYTES / 8 - 1;
    bool end_came_first = false;
    start_nic((softnic_settings){0});
    open_pair(&two, false, 4);
    for (uint64_t round = 1; round < 20 || !end_came_first; round++) {
        CHECK(round < 5000);
        two.near.words[0] = two.near.words[words - 1] = round;
        post(&two.out, (work){MLX5_OPCODE_RDMA_WRITE, 0, 0, (uint32_t)words * 8, .silent = true});
        post(&two.out, (work){MLX5_OPCODE_RDMA_WRITE, 0, words * 8, 8, .inlined = &round});
        ring(&two.out);
        for (; word_of(&two.far, words) != round; test_sleep(1e-6))
            end_came_first |=
                word_of(&two.far, words - 1) == round && word_of(&two.far, 0) != round;
        CHECK(word_of(&two.far, 0) == round && word_of(&two.far, words - 1) == round);
        CHECK_EQ(await_cqe(&two.out, (uint16_t)(two.out.index - 1)), 0);
    }
    close_pair(&two);
}

static void either_of_two_queue_pairs_can_be_first(void)
{
    pair two;
    lane other;
    int wins[2] = {0};
    start_nic((softnic_settings){0});
    open_pair(&two, true, 4);
    make_lane(&other, &two.near, true, 4, NULL);
    connect_lane(&other, two.far.card);
    lane *lanes[] = {&two.out, &other};
    for (int round = 0; round < 300; round++) {
        nic->pause();
        for (uint64_t i = 0; i < 2; i++) {
            post(lanes[i], (work){MLX5_OPCODE_ATOMIC_FA, 8 * i, 0, 8, .value = 1});
            ring(lanes[i]);
        }
        nic->resume();
        for (int i = 0; i < 2; i++)
            CHECK_EQ(await_cqe(lanes[i], (uint16_t)(2 * round)), 0);
        wins[two.near.words[1] < two.near.words[0]]++;
    }
    CHECK(wins[0] && wins[1]);
    end_lane(&other);
    close_pair(&two);
}

typedef struct board {
    pthread_barrier_t barrier;
    card dcts[RANKS], rcs[RANKS][RANKS];
} board;

static board *make_board(unsigned ranks)
{
    board *made =
        mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    CHECK(made != MAP_FAILED && pthread_barrier_init(&made->barrier, &shared, ranks) == 0);
    return made;
}

/* Opens a host with a DCI, last, and an RC lane to each rank. */
static void connect_all(const test_rank *me, host *self, lane lanes[RANKS + 1])
{
    board *shared = (board *)me->argument;
    open_host(self, me->rank % 2, nic->settings().roce ? 3 : 0);
    add_dct(self);
    shared->dcts[me->rank] = self->card;
    for (int peer = 0; peer < me->size; peer++) {
        make_lane(&lanes[peer], self, false, 16, NULL);
        shared->rcs[me->rank][peer] = card_of(&lanes[peer]);
    }
    make_lane(&lanes[me->size], self, true, 16, NULL);
    pthread_barrier_wait(&shared->barrier);
    for (int peer = 0; peer < me->size; peer++)
        connect_lane(&lanes[peer], shared->rcs[peer][me->rank]);
    connect_lane(&lanes[me->size], shared->dcts[0]);
    pthread_barrier_wait(&shared->barrier);
}

static void end_all(const test_rank *me, host *self, lane lanes[RANKS + 1])
{
    for (int i = 0; i <= me->size; i++)
        end_lane(&lanes[i]);
    close_host(self);
}

static void talk_to_all(const test_rank *me)
{
    board *shared = (board *)me->argument;
    host self;
    lane lanes[RANKS + 1], *dci = &lanes[RANKS];
    size_t counter = HOST_BYTES - 8;
    connect_all(me, &self, lanes);
    if (me->rank < RANKS / 2) {
        check_operations(&lanes[me->rank + RANKS / 2]);
        check_many(&lanes[me->rank + RANKS / 2], 1000);
    }
    for (int round = 0; round < 100; round++) {
        for (int peer = 0; peer < RANKS; peer++) {
            work add = {MLX5_OPCODE_ATOMIC_FA, counter - 8, counter, 8, .value = 1};
            CHECK_EQ(perform(&lanes[peer], add), 0);
            add.silent = true;
            aim(dci, shared->dcts[peer]);
            post(dci, add);
        }
        CHECK_EQ(perform(dci, (work){.opcode = MLX5_OPCODE_NOP}), 0);
    }
    pthread_barrier_wait(&shared->barrier);
    CHECK_EQ(word_of(&self, counter / 8), 2 * 100 * RANKS);
    end_all(me, &self, lanes);
}

static void processes_and_threads_reach_each_other(void)
{
    start_nic((softnic_settings){.devices = 2});
    test_ranks(2, 2, talk_to_all, make_board(RANKS));
    start_nic((softnic_settings){.devices = 2, .roce = true});
    test_ranks(RANKS, 1, talk_to_all, make_board(RANKS));
}

/* Rank 1 is paused with a request on its way to it, and then killed. */
static void outlive(const test_rank *me)
{
    board *shared = (board *)me->argument;
    host self;
    lane lanes[RANKS + 1], *dci = &lanes[2];
    work add = {MLX5_OPCODE_ATOMIC_FA, 0, 0, 8, .value = 1};
    if (me->rank == 1)
        test_doom();
    connect_all(me, &self, lanes);
    if (me->rank == 1) {
        nic->pause();
        pthread_barrier_wait(&shared->barrier);
        pthread_barrier_wait(&shared->barrier);
        raise(SIGKILL);
    }
    pthread_barrier_wait(&shared->barrier);
    aim(dci, shared->dcts[1]);
    post(dci, add);
    aim(dci, shared->dcts[0]);
    post(dci, add);
    ring(dci);
    test_sleep(0.05);
    CHECK(!peek_cqe(dci));
    pthread_barrier_wait(&shared->barrier);
    CHECK_EQ(await_cqe(dci, 0), SYNDROME(TRANSPORT_RETRY_EXC));
    CHECK_EQ(await_cqe(dci, 2), SYNDROME(WR_FLUSH));
    CHECK_EQ(self.words[0], 0);
    CHECK_EQ(perform(&lanes[1], add), SYNDROME(TRANSPORT_RETRY_EXC));
    CHECK_EQ(perform(&lanes[0], add), 0);
    end_all(me, &self, lanes);
}

static void a_dci_waits_for_each_target_and_a_dead_one_fails(void)
{
    start_nic((softnic_settings){.devices = 2});
    test_ranks(2, 1, outlive, make_board(2));
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(operations_work_on_each_transport_and_fabric),
                                      CASE(a_context_reaches_itself),
                                      CASE(rings_and_indices_wrap),
                                      CASE(masked_atomics_change_four_bytes),
                                      CASE(requests_wait_for_their_doorbell_and_a_paused_nic),
                                      CASE(a_write_passes_a_read_unless_it_is_fenced),
                                      CASE(pieces_land_in_any_order_but_before_the_next_write),
                                      CASE(either_of_two_queue_pairs_can_be_first),
                                      CASE(processes_and_threads_reach_each_other),
                                      CASE(a_dci_waits_for_each_target_and_a_dead_one_fails)};
    return test_main(argc, argv, cases, COUNT(cases));
}
