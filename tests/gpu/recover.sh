#!/bin/bash
# A process is killed while its peers' kernels wait for it, and they use the GPU again. There is no
# MPS here, under which the survivors may fault too, so the processes take turns on the GPU.
source "$(dirname "$0")/gpu.bash"
# A wait that lasts until its deadline fails the case.
export WEFT_TIMEOUT=600

test_heat_recovers_from_a_neighbours_copy() {
    local victim
    need_gpu
    for victim in 1 0; do
        weft run -n 3 --gpus 0 --keep-going "$build/examples/recover-gpu" 96 90 "$victim"
        expect_recovery "$victim" 2 40
    done
}

test_survive() {
    need_gpu
    expect_survival -gpu --gpus 0
}

run_tests
