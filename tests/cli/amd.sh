#!/bin/bash
# `weft run` and `weft doctor` on the fake HIP, which they find as they would the real one.
source "$(dirname "$0")/harness.bash"
source "$(dirname "$0")/doctor.bash"
patience=200
unset "${!WEFT_@}" FAKE_MACHINE FAKE_HIP SPOIL CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES
export HIP_PLATFORM=amd LD_LIBRARY_PATH=$build/tests/hip/lib
show='echo $WEFT_RANK:${CUDA_VISIBLE_DEVICES-unset}:${HIP_VISIBLE_DEVICES-unset}'

# examine STATUS FAKE_HIP FAKE_MACHINE OPTION...
examine() {
    hide libfabric.so.1
    FAKE_HIP=$2 FAKE_MACHINE="gpu_bytes=$(((4 << 30) + BASHPID)) gpus=2 $3" \
        WEFT=$build/tests/cli/fake-doctor weft --json "${@:4}"
    expect_status "$1"
    read_report
}

test_counted_gpus_rotate() {
    (($(compgen -G '/dev/nvidia[0-9]*' | wc -l) != 1)) || skip 'one GPU here, so none are counted'
    FAKE_MACHINE=gpus=3 weft run -n 2 sh -c "$show"
    expect_lines out 0:0,1,2:unset 1:1,2,0:unset
}

test_hip_s_own_list_rotates() {
    HIP_VISIBLE_DEVICES=5,2 weft run -n 3 sh -c "$show"
    expect_lines out 0:unset:5,2 1:unset:2,5 2:unset:5,2
}

# HIP takes an empty list for all of them.
test_gpus_option_overrides_it() {
    export HIP_VISIBLE_DEVICES=5,2
    weft run -n 2 --gpus 6,4 sh -c "$show"
    expect_lines out 0:6,4:unset 1:4,6:unset
    weft run -n 1 --gpus none sh -c "$show"
    expect_lines out 0::-1
}

test_doctor_on_a_healthy_machine() {
    examine 0 '' '' --test
    expect_check driver yes 'HIP 6\.2'
    expect_check gpus yes '2 x Fake Instinct \(gfx908, 4 GiB, needs HDP flushes\)'
    expect_check virtual_memory yes 'fine grain'
    expect_check peer_access yes 'are atomic'
    expect_check multicast - 'software'
    expect_match facts "'architecture': 'gfx908'"
    expect_named tests yes host_threads host_processes pinned gpu_threads gpu_descriptors gpu_ipc \
        gpu_peers buffer_pinned checks
    expect_named tests no
}

test_doctor_names_what_is_missing() {
    examine 0 'pcie no_register' fail=hipModuleLoadData:209
    expect_check gpus yes 'no HDP register'
    expect_check kernels no 'no kernels for gfx908' 'your own kernels' 'WEFT_HIP_ARCHITECTURES=gfx908'
    expect_check peer_access no 'host data path' 'pinned' 'XGMI'
    examine 0 no_fine_grain ''
    expect_check gpus no 'hipExtMallocWithFlags' 'CPU' 'HSA_FORCE_FINE_GRAIN_PCIE=1'
    examine 0 '' fail=hipInit:100
    expect_check driver no 'hipErrorNoDevice' 'CPU' '/dev/kfd'
}

run_tests
