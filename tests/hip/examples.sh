#!/bin/bash
# The examples on a real AMD GPU, for `tests/run hardware`.
source "$(dirname "$0")/../examples/examples.bash"
unset CUDA_VISIBLE_DEVICES
export PATH=$here/../cli/bin:$PATH
patience=120

need_gpu() { [[ -e /dev/kfd ]] || skip "this host has no AMD GPU"; }

test_ring() {
    need_gpu
    weft run -n 3 "$build/examples/ring-hip"
    expect_ring
}

test_steer() {
    need_gpu
    run "$build/examples/steer-hip"
    expect_steer "pinned host memory"
}

test_heat() {
    need_gpu
    run "$build/examples/heat-hip" 256 200 2
    expect_heat GPU 2
    weft run -n 2 "$build/examples/heat-hip" 256 200 1
    expect_heat GPU 2
}

test_heat_by_proxy() {
    need_gpu
    WEFT_ROUTE=proxy weft run -n 2 "$build/examples/heat-hip" 128 50 1
    expect_heat GPU 2 proxy
}

test_recover() {
    need_gpu
    weft run -n 3 --keep-going "$build/examples/recover-hip" 96 90 1
    expect_recovery 1 2 40
}

run_tests
