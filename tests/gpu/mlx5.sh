#!/bin/bash
# The heat example on the mlx5 route, from kernels: on the software NIC, or with TEST_NIC on a real one.
source "$(dirname "$0")/gpu.bash"
source "$(dirname "$0")/../mlx5/nic.bash"

test_heat_with_rc_and_dc() {
    need_gpu
    run "$build/examples/heat" 301 200 2 cpu.png
    for transport in rc dc; do
        use_nic "$transport"
        run "$build/examples/heat-gpu" 301 200 4 gpu.png
        expect_heat GPU 4 mlx5
        cmp cpu.png gpu.png || fail "the GPU's picture differs from the CPU's"
    done
}

run_tests
