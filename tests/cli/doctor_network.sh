#!/bin/bash
# The lines of `weft doctor` for libfabric, RDMA, mlx5 and PMIx.
source "$(dirname "$0")/harness.bash"
source "$(dirname "$0")/doctor.bash"
patience=200
unset "${!WEFT_@}" "${!FI_@}" FAKE_MACHINE SHIM
# Whatever NICs the host has stay out of it. The shim's are not subject to this.
export FI_PROVIDER=tcp,net,ofi_rxm

examine() {
    weft doctor --json "${@:2}"
    expect_status "$1"
    read_report
}

need_shim() {
    [[ -e $build/tests/net/lib/libfabric.so.1 ]] || skip "this build has no libfabric"
}

use_shim() {
    need_shim
    export LD_LIBRARY_PATH=$build/tests/net/lib:${LD_LIBRARY_PATH-}
}

test_tcp_alone() {
    need_shim
    hide libcuda.so.1
    examine 0 --test
    expect_empty err
    expect_test network_host yes '2 processes: put.signal, barrier'
    expect_check libfabric yes '^$|[12]\.[0-9]+; carried data over tcp:lo; it has tcp:.*lo'
    expect_check rdma no 'no NIC for verbs, efa or cxi' 'over tcp' 'fi_info'
}

test_nothing_is_installed() {
    hide libcuda.so.1 libfabric.so.1 libpmix.so.2
    examine 0
    expect_check libfabric no 'libfabric.so.1|no network' 'one host' 'install|build it again'
    expect_check rdma - 'see libfabric'
    expect_check pmix no 'libpmix.so.2 is missing' 'weft run' 'install'
}

test_pmix_is_found() {
    hide libcuda.so.1 libfabric.so.1
    examine 0
    if /sbin/ldconfig -p | grep -q 'libpmix\.so\.2 ' && [[ ! -e $WEFT.arm64 ]]; then
        expect_check pmix yes mpirun
    else
        skip "there is no PMIx"
    fi
}

test_a_bad_choice() {
    use_shim
    hide libcuda.so.1
    WEFT_NETWORK=efa:eth9 examine 0
    expect_check libfabric no 'no network .efa:eth9' '' 'choose from cxi:cxi0,cxi1 efa:rdmap0s6'
}

test_each_gpu_has_a_nic() {
    use_shim
    unset CUDA_VISIBLE_DEVICES
    export LD_LIBRARY_PATH=$build/tests/fake/lib:$LD_LIBRARY_PATH
    export FAKE_MACHINE="gpu_bytes=$(((4 << 30) + BASHPID)) gpus=2"
    SHIM=hmem WEFT=$build/tests/cli/fake-doctor weft --json --test
    expect_status 0
    read_report
    expect_test network_gpu yes '2 processes, a GPU each: put.signal, barrier, .*suspend'
    expect_check libfabric yes 'over tcp:lo; it has cxi:cxi0,cxi1 efa:rdmap0s6,rdmap0s7 tcp:'
    expect_check rdma yes 'NIC: cxi:cxi0 cxi1; GPU memory is offered to the NIC'
    WEFT_NETWORK=efa:rdmap0s7 examine 0
    expect_check rdma yes 'efa:rdmap0s7 rdmap0s7; .*pinned buffers, as .*does not take GPU memory'
}

test_a_nic_that_loses_writes() {
    use_shim
    hide libcuda.so.1
    SHIM=fail=write:1 examine 1 --test
    expect_check libfabric yes
    expect_check rdma no 'a write failed: No route to host .cxi:cxi0' '' 'WEFT_NETWORK=tcp'
    expect_test checks no 'see RDMA'
}

use_softnic() {
    [[ -e $build/tests/softnic/lib/libmlx5.so.1 ]] || skip "this build has no mlx5 route"
    export LD_LIBRARY_PATH=$build/tests/softnic/lib:${LD_LIBRARY_PATH-}
    # Meetings order what a peer does to a window, by way of a process that the sanitizer misses.
    echo race:sn_links_receive >races
    export TSAN_OPTIONS=suppressions=$PWD/races:${TSAN_OPTIONS-}
    hide libfabric.so.1
}

test_mlx5_is_missing() {
    hide libcuda.so.1 libfabric.so.1 libmlx5.so.1
    examine 0 --test
    expect_check mlx5 no 'rdma-core' 'take the proxy' 'ibverbs-providers|ConnectX'
    expect_test mlx5_host - 'see mlx5'
    WEFT_ROUTE=direct examine 0
    expect_check mlx5 - 'WEFT_ROUTE chooses direct'
}

test_mlx5_works_or_says_why_not() {
    use_softnic
    hide libcuda.so.1
    SOFTNIC=roce WEFT_NIC=dc examine 0 --test
    expect_check mlx5 yes 'carried data over mlx5_0:1:3, RoCE, DC'
    expect_test mlx5_host yes '2 processes: put.signal, barrier, software multicast'
    SOFTNIC=down examine 0
    expect_check mlx5 no 'no port of mlx5_0 is active' 'take the proxy' 'see ibstat'
    SOFTNIC=corrupt examine 1 --test
    expect_check mlx5 no 'what was read differs'
    expect_test checks no 'see mlx5'
}

test_mlx5_from_each_gpu() {
    use_softnic
    unset CUDA_VISIBLE_DEVICES
    export LD_LIBRARY_PATH=$build/tests/fake/lib:$LD_LIBRARY_PATH
    export FAKE_MACHINE="gpu_bytes=$(((4 << 30) + BASHPID)) gpus=2"
    WEFT=$build/tests/cli/fake-doctor weft --json --test
    expect_status 0
    read_report
    expect_check mlx5 yes "RC, queues in GPU memory, .* rings; and over each other GPU's NIC"
    expect_test mlx5_gpu yes '2 processes, a GPU each: put.signal, barrier, .*suspend'
}

run_tests
