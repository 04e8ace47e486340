/* The software NIC and GPU memory, on the fake driver, whose GPU memory the CPU can also touch. */
#include "../../fake/user.h"
#include "common.h"

#include <string.h>
#include <unistd.h>

#define WRITE MLX5_OPCODE_RDMA_WRITE
#define PAGE ((size_t)getpagesize())

static void start(fake_machine machine, softnic_settings settings)
{
    fake_start(&machine);
    user_enter(0);
    start_nic(settings);
}

static void finish(void)
{
    user_leave(0);
    CHECK(!fake_alive(fake_process_census()) && !nic->counts().alive);
}

static uint64_t *allocate(size_t bytes, bool managed)
{
    uint64_t address;
    CHECK_CU(managed ? cuMemAllocManaged(&address, bytes, CU_ATTACH_GLOBAL)
                     : cuMemAlloc(&address, bytes));
    return memset((void *)address, 0, bytes);
}

static struct ibv_mr *enroll_dmabuf(const host *owner, const void *memory, size_t bytes,
                                    uint64_t slip)
{
    int fd;
    uint64_t at = (uintptr_t)memory, lead = at % PAGE;
    CHECK_CU(cuMemGetHandleForAddressRange(&fd, at - lead, (lead + bytes + PAGE - 1) / PAGE * PAGE,
                                           CU_RANGE_DMA_BUF, 0));
    struct ibv_mr *made =
        verbs.ibv_reg_dmabuf_mr(owner->pd, lead, bytes, at + slip, fd, EVERY_ACCESS);
    int error = errno;
    close(fd);
    errno = error;
    return made;
}

typedef enum way {
    BY_PEER_MEMORY,
    BY_DMABUF,
    MANAGED
} way;

/* A copy of the host, with GPU memory for its own. */
static host on_gpu(host owner, way how)
{
    owner.words = allocate(HOST_BYTES, how == MANAGED);
    owner.mr = how == BY_DMABUF
                   ? enroll_dmabuf(&owner, owner.words, HOST_BYTES, 0)
                   : enroll(&owner, owner.words, HOST_BYTES,
                            EVERY_ACCESS | (how == MANAGED ? IBV_ACCESS_ON_DEMAND : 0));
    CHECK(owner.mr);
    owner.card.memory = (uintptr_t)owner.words;
    owner.card.rkey = owner.mr->rkey;
    return owner;
}

static void off_gpu(host copy)
{
    CHECK_EQ(verbs.ibv_dereg_mr(copy.mr), 0);
    CHECK_CU(cuMemFree((uintptr_t)copy.words));
}

static void operations_reach_each_kind_of_gpu_memory(void)
{
    start((fake_machine){0}, (softnic_settings){0});
    for (way how = BY_PEER_MEMORY; how <= MANAGED; how++) {
        pair two;
        open_pair(&two, true, 4);
        host near = on_gpu(two.near, how), far = on_gpu(two.far, how);
        two.out.host = &near;
        aim(&two.out, far.card);
        uint64_t copies = fake_calls("cuMemcpyHtoDAsync"), pins = fake_calls("cuMemHostRegister");
        check_operations(&two.out);
        CHECK(far.words[0] == 9 && fake_calls("cuMemcpyHtoDAsync") > copies);
        CHECK_EQ(fake_calls("cuMemHostRegister"), pins);
        off_gpu(near);
        off_gpu(far);
        close_pair(&two);
    }
    CHECK_EQ(nic->counts().dmabuf_regions, 2);
    finish();
}

static void *give(struct ibv_pd *pd, void *dirty, size_t bytes, size_t alignment, uint64_t type)
{
    void *memory;
    CHECK(pd && bytes % alignment == 0);
    if (type == MLX5DV_RES_TYPE_QP)
        return memset(allocate(bytes, false), 0xee, bytes);
    CHECK_CU(cuMemHostAlloc(&memory, bytes, 0));
    return memset(memory, dirty ? 0xee : 0, bytes);
}

static void take_back(struct ibv_pd *pd, void *dirty, void *memory, uint64_t type)
{
    (void)pd;
    (void)dirty;
    CHECK_CU(type == MLX5DV_RES_TYPE_QP ? cuMemFree((uintptr_t)memory) : cuMemFreeHost(memory));
}

static struct ibv_pd *make_parent(host *owner, bool dirty)
{
    struct ibv_parent_domain_init_attr attributes = {.pd = owner->pd,
                                                     .comp_mask =
                                                         IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                                                         IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                                     .alloc = give,
                                                     .free = take_back,
                                                     .pd_context = dirty ? owner : NULL};
    struct ibv_pd *made = ibv_alloc_parent_domain(owner->context, &attributes);
    CHECK(made);
    return made;
}

static void use_a_dirty_record(int unused)
{
    static host self;
    static lane out;
    start((fake_machine){0}, (softnic_settings){0});
    open_host(&self, unused, 0);
    make_lane(&out, &self, false, 4, make_parent(&self, true));
    connect_lane(&out, card_of(&out));
}

static void a_ring_on_the_gpu_is_fetched_in_batches(void)
{
    pair two;
    lane out;
    check_aborts(use_a_dirty_record, 0, "record is not zero");
    start((fake_machine){0}, (softnic_settings){.in_order = true});
    open_pair(&two, true, 4);
    host far = on_gpu(two.far, BY_PEER_MEMORY);
    struct ibv_pd *parent = make_parent(&two.near, false);
    make_lane(&out, &two.near, true, 16, parent);
    CHECK(*(uint8_t *)out.sq.sq.buf == 0xee && !peek_cqe(&out));
    connect_lane(&out, far.card);
    uint64_t reads = fake_calls("cuMemcpyDtoHAsync"), waits = fake_calls("cuStreamSynchronize");
    for (uint64_t i = 1; i < 20; i++)
        post(&out, (work){WRITE, 0, 8 * i, 8, .inlined = &i, .silent = true});
    CHECK_EQ(perform(&out, (work){.opcode = MLX5_OPCODE_NOP}), 0);
    CHECK(far.words[1] == 1 && far.words[19] == 19);
    CHECK_EQ(fake_calls("cuMemcpyDtoHAsync"), reads + 1);
    CHECK_EQ(fake_calls("cuStreamSynchronize"), waits + 2);
    check_many(&out, 500);
    CHECK_EQ(verbs.ibv_dealloc_pd(parent), EBUSY);
    end_lane(&out);
    CHECK_EQ(verbs.ibv_dealloc_pd(parent), 0);
    off_gpu(far);
    close_pair(&two);
    finish();
}

static void slip_a_page(int unused)
{
    static host self;
    start((fake_machine){0}, (softnic_settings){0});
    open_host(&self, unused, 0);
    enroll_dmabuf(&self, allocate(HOST_BYTES, false), 8, PAGE);
}

static void gpu_memory_needs_a_way_to_be_registered(void)
{
    host self;
    lane out;
    check_aborts(slip_a_page, 0, "not at the iova");
    start((fake_machine){0}, (softnic_settings){0});
    open_host(&self, 0, 0);
    make_lane(&out, &self, false, 4, NULL);
    uint64_t *plain = allocate(64, false), *managed = allocate(64, true);
    REFUSES(enroll(&self, managed, 64, 0), EFAULT);
    REFUSES(enroll(&self, plain, 64, IBV_ACCESS_ON_DEMAND), EFAULT);
    REFUSES(enroll_dmabuf(&self, plain, 8, 8), EINVAL);
    nic->configure(&(softnic_settings){.no_peer_memory = true, .no_dmabuf = true});
    REFUSES(enroll(&self, plain, 64, 0), EFAULT);
    REFUSES(enroll_dmabuf(&self, plain, 64, 0), EOPNOTSUPP);
    struct ibv_qp_init_attr_ex attributes = {.send_cq = out.qp->send_cq,
                                             .recv_cq = out.qp->send_cq,
                                             .cap.max_send_wr = 4,
                                             .qp_type = IBV_QPT_RC,
                                             .comp_mask = IBV_QP_INIT_ATTR_PD,
                                             .pd = make_parent(&self, false)};
    REFUSES(verbs.mlx5dv_create_qp(self.context, &attributes, NULL), EFAULT);
    CHECK_EQ(verbs.ibv_dealloc_pd(attributes.pd), 0);
    CHECK(cuMemFree((uintptr_t)plain) == 0 && cuMemFree((uintptr_t)managed) == 0);
    end_lane(&out);
    close_host(&self);
    finish();
}

static void doorbells_are_pinned_on_request(void)
{
    start((fake_machine){.no_io_memory = true, .no_dmabuf = true}, (softnic_settings){0});
    for (int pinned = 0; pinned < 2; pinned++) {
        pair two;
        uint64_t mapped;
        nic->configure(&(softnic_settings){.pinned_doorbells = pinned});
        open_pair(&two, false, 4);
        char *page = (char *)two.out.sq.bf.reg - (uintptr_t)two.out.sq.bf.reg % PAGE;
        CHECK_EQ(cuMemHostGetDevicePointer(&mapped, page, 0) == 0, pinned);
        CHECK_EQ(cuMemHostRegister(page, PAGE, CU_REGISTER_IO), CU_NOT_PERMITTED);
        close_pair(&two);
    }
    int fd;
    CHECK_EQ(cuMemGetHandleForAddressRange(&fd, PAGE, PAGE, CU_RANGE_DMA_BUF, 0), CU_NOT_SUPPORTED);
    finish();
}

static uint64_t word_at(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void a_flag_in_host_memory_follows_data_on_the_gpu(void)
{
    pair two;
    uint64_t one = 1;
    start((fake_machine){0}, (softnic_settings){.in_order = true});
    open_pair(&two, true, 4);
    host far = on_gpu(two.far, BY_PEER_MEMORY);
    fake_lag(100);
    aim(&two.out, far.card);
    post(&two.out, (work){WRITE, 0, 0, 8, .inlined = &one, .silent = true});
    aim(&two.out, two.far.card);
    post(&two.out, (work){WRITE, 0, 0, 8, .inlined = &one});
    ring(&two.out);
    for (double begun = test_now(); !word_at(two.far.words); test_sleep(1e-4))
        CHECK(test_now() - begun < 10);
    CHECK_EQ(word_at(far.words), 1);
    CHECK_EQ(await_cqe(&two.out, 2), 0);
    off_gpu(far);
    close_pair(&two);
    finish();
}

static void a_weak_gpu_shows_writes_late_until_it_is_read(void)
{
    pair two;
    bool signal_came_first = false;
    start((fake_machine){0}, (softnic_settings){.weak_gpu = true});
    open_pair(&two, true, 4);
    host far = on_gpu(two.far, BY_PEER_MEMORY);
    aim(&two.out, far.card);
    for (uint64_t round = 1; round < 50 || !signal_came_first; round++) {
        CHECK(round < 2000);
        post(&two.out, (work){WRITE, 0, 0, 8, .inlined = &(uint64_t){0}, .silent = true});
        post(&two.out, (work){WRITE, 0, 0, 8, .inlined = &round, .silent = true});
        post(&two.out, (work){MLX5_OPCODE_ATOMIC_FA, 0, 8, 8, .value = 1, .silent = true});
        CHECK_EQ(perform(&two.out, (work){MLX5_OPCODE_ATOMIC_FA, 0, 8, 8, .value = 1}), 0);
        CHECK_EQ(two.near.words[0], 2 * round - 1);
        if (round % 2) {
            CHECK_EQ(perform(&two.out, (work){MLX5_OPCODE_RDMA_READ, 0, 64, 8}), 0);
            CHECK(word_at(far.words) == round && word_at(far.words + 1) == 2 * round);
        }
        for (double begun = test_now(); word_at(far.words + 1) != 2 * round; test_sleep(1e-5))
            CHECK(test_now() - begun < 10);
        signal_came_first |= word_at(far.words) != round;
    }
    off_gpu(far);
    close_pair(&two);
    finish();
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(operations_reach_each_kind_of_gpu_memory),
                                      CASE(a_ring_on_the_gpu_is_fetched_in_batches),
                                      CASE(gpu_memory_needs_a_way_to_be_registered),
                                      CASE(doorbells_are_pinned_on_request),
                                      CASE(a_flag_in_host_memory_follows_data_on_the_gpu),
                                      CASE(a_weak_gpu_shows_writes_late_until_it_is_read)};
    return test_main(argc, argv, cases, COUNT(cases));
}
