#!/bin/bash
# <shmemx.h> in kernels.
source "$(dirname "$0")/gpu.bash"
oshrun=$build/libexec/weft/bin/oshrun
kernels=$build/tests/shmem/shmem-kernels-gpu

# under_mps PES [MISTAKE]
under_mps() {
    need_gpu
    command -v nvidia-cuda-mps-control >/dev/null || skip "this host has no MPS"
    run "$oshrun" -np "$1" --mps "$kernels" "${@:2}"
}

expect_passed() {
    expect_status 0
    expect_lines out passed
}

test_direct() {
    under_mps 3
    expect_passed
}

test_by_proxy() {
    need_network
    WEFT_ROUTE=proxy under_mps 2
    expect_passed
}

test_under_the_checker() {
    WEFT_CHECK=1 under_mps 2
    expect_passed
}

test_mistakes_end_the_job() {
    need_gpu
    run "$oshrun" -np 2 "$kernels" address
    expect_status 1
    expect_match err '^shmemx_putmem_signal on PE 0, block ., at .*kernels.c:[0-9]+: .* of a window of 1048576'
    run "$oshrun" -np 2 "$kernels" pe
    expect_status 1
    expect_match err '^shmemx_p on PE 0, block ., at .*kernels.c:[0-9]+: PE 5 is outside a team of 2'
}

run_tests
