#!/bin/bash
# Kernels on hosts that are network namespaces. They share the GPUs, and take turns on them.
# The harness hides the GPUs, and then starts this script again.
export VISIBLE=${VISIBLE-${CUDA_VISIBLE_DEVICES-unset}}
source "$(dirname "$0")/../namespaces/namespaces.bash"
if [[ $VISIBLE == unset ]]; then unset CUDA_VISIBLE_DEVICES; else export CUDA_VISIBLE_DEVICES=$VISIBLE; fi

test_heat_across_hosts_matches_the_cpu() {
    local host
    nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip "this host has no NVIDIA GPU"
    need_network
    "$WEFT" run -n 2 --gpus none "$build/examples/heat" 96 100 1 cpu.png >log 2>&1 || fail "$(<log)"
    lay_out 2 10.1.0.
    for host in 0 1; do
        WEFT_DISABLE=fabric spawn_on "$host" "$host" "$WEFT" run --hosts 2 --host "$host" \
            --address "$address" -n 1 "$build/examples/heat-gpu" 96 100 1 gpu.png
    done
    expect_all 0
    expect_match 0.out '^2 ranks .* on the GPU, route proxy'
    expect_match 0.out 'the same, bit for bit'
    cmp cpu.png gpu.png
}

run_tests
