/* The software NIC's devices and objects: what they report, refuse and leave behind. */
#include "common.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void devices_ports_and_gids_follow_the_variable(void)
{
    int count;
    struct ibv_port_attr port;
    struct ibv_device_attr device;
    struct ibv_gid_entry gids[5];
    setenv("SOFTNIC", "roce,devices=2,ports=2,not_mlx5=1,down=4,max_msg_sz=0x1000,no_atomics", 1);
    nic = softnic_load();
    load_verbs("libmlx5.so.1");
    CHECK(nic->find("ibv_alloc_pd") == *(void **)&verbs.ibv_alloc_pd);
    struct ibv_device **list = verbs.ibv_get_device_list(&count);
    CHECK(count == 2 && !list[2] && !verbs.mlx5dv_is_supported(list[0]));
    CHECK(strcmp(verbs.ibv_get_device_name(list[1]), "mlx5_1") == 0);
    struct ibv_context *context = verbs.ibv_open_device(list[1]);
    verbs.ibv_free_device_list(list);
    CHECK(verbs.ibv_query_device(context, &device) == 0 && device.atomic_cap == IBV_ATOMIC_NONE);
    CHECK(verbs.ibv_query_port(context, 1, (void *)&port) == 0 && port.state == IBV_PORT_DOWN);
    CHECK(verbs.ibv_query_port(context, 2, (void *)&port) == 0 && port.state == IBV_PORT_ACTIVE);
    CHECK(port.link_layer == IBV_LINK_LAYER_ETHERNET && port.max_msg_sz == 4096 && !port.lid);
    CHECK_EQ(verbs.ibv_query_port(context, 3, (void *)&port), EINVAL);
    for (uint32_t i = 0; i < COUNT(gids); i++)
        CHECK_EQ(verbs._ibv_query_gid_ex(context, 2, i, &gids[i], 0, sizeof *gids),
                 i < 4 ? 0 : ENODATA);
    CHECK(gids[0].gid_type == IBV_GID_TYPE_ROCE_V1 && gids[1].gid_type == IBV_GID_TYPE_ROCE_V2);
    CHECK(gids[1].gid.raw[0] == 0xfe && !gids[3].gid.raw[0] && gids[3].gid.raw[11] == 0xff);
    verbs.ibv_close_device(context);
    nic->configure(&(softnic_settings){.no_devices = true});
    list = verbs.ibv_get_device_list(&count);
    CHECK(!count && !list[0]);
    verbs.ibv_free_device_list(list);
}

static void rings_have_the_sizes_of_libmlx5(void)
{
    pair two;
    start_nic((softnic_settings){0});
    open_pair(&two, false, 5);
    CHECK(two.out.sq.sq.wqe_cnt == 32 && two.out.cq.cqe_cnt == 32 && !peek_cqe(&two.out));
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = two.out.qp->send_cq,
        .recv_cq = two.out.qp->send_cq,
        .cap = {.max_send_wr = 5, .max_send_sge = 1},
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = two.near.pd,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD};
    struct ibv_qp *narrow = verbs.mlx5dv_create_qp(two.near.context, &attributes, NULL);
    CHECK(narrow && attributes.cap.max_send_wr == 8 && attributes.cap.max_inline_data == 12);
    verbs.ibv_destroy_qp(narrow);
    attributes.cap.max_send_wr = 32769;
    REFUSES(verbs.mlx5dv_create_qp(two.near.context, &attributes, NULL), EINVAL);
    close_pair(&two);
}

static void each_step_takes_just_its_attributes(void)
{
    pair two;
    start_nic((softnic_settings){.roce = true});
    open_pair(&two, true, 4);
    make_lane(&two.back, &two.far, false, 4, NULL);
    struct ibv_qp *rc = two.back.qp, *dci = two.out.qp;
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    int place = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT, all = place | IBV_QP_ACCESS_FLAGS;
    CHECK_EQ(move_to(two.far.dct, IBV_QPS_ERR), EINVAL);
    CHECK_EQ(move_to(rc, IBV_QPS_ERR), EINVAL);
    CHECK_EQ(verbs.ibv_modify_qp(dci, &init, place), EINVAL);
    CHECK_EQ(move_to(dci, IBV_QPS_RESET), 0);
    CHECK_EQ(verbs.ibv_modify_qp(dci, &init, all), EINVAL);
    CHECK_EQ(verbs.ibv_modify_qp(rc, &init, place), EINVAL);
    CHECK(verbs.ibv_modify_qp(rc, &init, all) == 0 && verbs.ibv_modify_qp(dci, &init, place) == 0);
    struct ibv_qp_attr ready = {.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024};
    int path = IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_AV;
    ready.ah_attr.port_num = 1;
    CHECK_EQ(verbs.ibv_modify_qp(dci, &ready, path), EINVAL);
    ready.ah_attr.is_global = 1;
    CHECK_EQ(verbs.ibv_modify_qp(rc, &ready, path), EINVAL);
    CHECK_EQ(verbs.ibv_modify_qp(dci, &ready, path), 0);
    end_lane(&two.back);
    close_pair(&two);
}

static void close_too_soon(int unused)
{
    static host self;
    open_host(&self, unused, 0);
    verbs.ibv_close_device(self.context);
}

static void what_is_in_use_cannot_go(void)
{
    pair two;
    start_nic((softnic_settings){0});
    check_aborts(close_too_soon, 0, "2 of the context's objects");
    open_pair(&two, true, 4);
    CHECK_EQ(verbs.ibv_destroy_cq(two.out.qp->send_cq), EBUSY);
    CHECK_EQ(verbs.ibv_destroy_srq(two.far.srq), EBUSY);
    CHECK_EQ(verbs.ibv_dealloc_pd(two.near.pd), EBUSY);
    softnic_counts counts = nic->counts();
    CHECK(counts.live[SOFTNIC_DCIS] == 1 && counts.live[SOFTNIC_CQS] == 2 && counts.alive == 11);
    close_pair(&two);
    CHECK_EQ(nic->counts().alive, 0);
}

static void registration_and_missing_features_are_refused(void)
{
    host self;
    start_nic((softnic_settings){0});
    open_host(&self, 0, 0);
    void *hole = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(hole, 1);
    REFUSES(enroll(&self, hole, 8, 0), EFAULT);
    REFUSES(enroll(&self, self.words, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    struct ibv_mr *paged = enroll(&self, hole, 8, IBV_ACCESS_ON_DEMAND);
    CHECK(paged && verbs.ibv_dereg_mr(paged) == 0 && nic->counts().odp_regions == 1);
    add_dct(&self);
    nic->configure(&(softnic_settings){.no_odp = true, .no_dc = true});
    REFUSES(enroll(&self, self.words, 8, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
    struct ibv_qp_init_attr_ex dct = {.recv_cq = self.cq,
                                      .srq = self.srq,
                                      .qp_type = IBV_QPT_DRIVER,
                                      .comp_mask = IBV_QP_INIT_ATTR_PD,
                                      .pd = self.pd};
    struct mlx5dv_qp_init_attr direct = {MLX5DV_QP_INIT_ATTR_MASK_DC,
                                         .dc_init_attr.dc_type = MLX5DV_DCTYPE_DCT};
    REFUSES(verbs.mlx5dv_create_qp(self.context, &dct, &direct), EOPNOTSUPP);
    close_host(&self);
}

static void the_nth_call_fails(void)
{
    host self;
    start_nic((softnic_settings){0});
    open_host(&self, 0, 0);
    uint64_t calls = nic->counts().calls;
    nic->fail(2);
    CHECK(verbs.ibv_dealloc_pd(verbs.ibv_alloc_pd(self.context)) == 0 && !nic->failed());
    REFUSES(enroll(&self, self.words, 8, 0), ENOMEM);
    CHECK(strcmp(nic->failed(), "ibv_reg_mr_iova2") == 0 && nic->counts().calls == calls + 2);
    CHECK_EQ(verbs.ibv_dealloc_pd(verbs.ibv_alloc_pd(self.context)), 0);
    close_host(&self);
}

static int entries_of(const char *folder)
{
    int count = 0;
    DIR *listing = opendir(folder);
    CHECK(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static void threads_and_sockets_end_with_the_last_context(void)
{
    host first, second;
    int status;
    start_nic((softnic_settings){0});
    int files = entries_of("/proc/self/fd");
    open_host(&first, 0, 0);
    open_host(&second, 0, 0);
    close_host(&first);
    int threads = entries_of("/proc/self/task");
    CHECK_EQ(entries_of("/proc/self/fd"), files + 1);
    pid_t child = fork();
    if (child == 0)
        _exit(entries_of("/proc/self/fd") != files);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    close_host(&second);
    CHECK_EQ(entries_of("/proc/self/fd"), files);
    /* A joined thread is listed a moment longer. */
    for (double start = test_now(); entries_of("/proc/self/task") != threads - 1; test_sleep(1e-3))
        CHECK(test_now() - start < 10);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(devices_ports_and_gids_follow_the_variable),    CASE(rings_have_the_sizes_of_libmlx5),
        CASE(each_step_takes_just_its_attributes),           CASE(what_is_in_use_cannot_go),
        CASE(registration_and_missing_features_are_refused), CASE(the_nth_call_fails),
        CASE(threads_and_sockets_end_with_the_last_context)};
    return test_main(argc, argv, cases, COUNT(cases));
}
