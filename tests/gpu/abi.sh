#!/bin/bash
# Kernels that were built against the headers of 1.0 run with today's library.
source "$(dirname "$0")/gpu.bash"

need_program() {
    need_gpu
    [[ -x $build/tests/gpu/release-1.0 ]] || skip "only make test-gpu builds it"
}

# expect_right ROUTE
expect_right() {
    need_program
    command -v nvidia-cuda-mps-control >/dev/null || skip "this host has no MPS"
    weft run -n 2 --gpus 0 --mps "$build/tests/gpu/release-1.0"
    expect_status 0
    expect_lines out "rank "{0,1}" is right, by $1"
}

test_directly() { expect_right direct; }

test_by_proxy() {
    need_network
    WEFT_ROUTE=proxy expect_right proxy
}

test_under_the_checker() { WEFT_CHECK=1 expect_right direct; }

test_under_compute_sanitizer() {
    need_program
    command -v compute-sanitizer >/dev/null || skip "this host has no compute-sanitizer"
    weft run -n 2 --gpus 0 compute-sanitizer --report-api-errors no "$build/tests/gpu/release-1.0"
    expect_status 0
    expect_equal "$(cat out err | grep -c 'ERROR SUMMARY: 0 errors')" 2
}

run_tests
