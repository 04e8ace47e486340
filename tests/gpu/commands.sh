#!/bin/bash
# The examples, `weft run`, `weft doctor` and `weft bench`, on the host's GPUs.
source "$(dirname "$0")/gpu.bash"
source "$(dirname "$0")/../cli/doctor.bash"

need_mps() {
    need_gpu
    command -v nvidia-cuda-mps-control >/dev/null || skip "this host has no MPS"
}

test_heat_on_threads_matches_the_cpu() {
    need_gpu
    run "$build/examples/heat-gpu" 301 200 4 gpu.png
    expect_heat GPU 4
    run "$build/examples/heat" 301 200 2 cpu.png
    cmp cpu.png gpu.png || fail "the GPU's picture differs from the CPU's"
}

test_heat_on_processes_under_mps() {
    need_mps
    weft run -n 4 --mps "$build/examples/heat-gpu" 512 1000
    expect_heat GPU 4
    expect_empty err
}

test_stream_and_overlap_under_mps() {
    need_mps
    expect_patterns -gpu --mps
    need_network
    WEFT_ROUTE=proxy expect_patterns -gpu --mps
}

test_heat_by_proxy_under_mps() {
    need_mps
    need_network
    WEFT_ROUTE=proxy weft run -n 4 --mps "$build/examples/heat-gpu" 512 1000
    expect_heat GPU 4 proxy
}

test_processes_that_take_turns_are_right_and_told_why_they_are_slow() {
    need_gpu
    weft run -n 3 --gpus 0 "$build/examples/ring-gpu"
    expect_ring
    expect_match err "MPS"
}

test_a_kernel_returns_when_another_rank_exits() {
    need_gpu
    weft run -n 2 "$build/tests/gpu/stranded"
    expect_status 7
    expect_match out "the kernel returned cudaSuccess: .*(the job was aborted: rank 1|rank 1 has died)"
}

test_steer() {
    need_gpu
    run "$build/examples/steer-gpu"
    expect_steer "(pinned host memory: .|(write-combined|cached|device) memory$)"
}

test_bench_buffer() {
    need_gpu
    weft bench --gpu --json buffer
    expect_rows gpu buffer
}

# Whatever the doctor finds that the host has must carry data.
test_doctor() {
    local name
    need_gpu
    patience=400 weft doctor --json --test
    read_report
    expect_named tests no
    expect_status 0
    for name in driver gpus kernels virtual_memory descriptors; do expect_check "$name" yes; done
    for name in pinned gpu_{threads,descriptors,ipc} buffer_pinned; do expect_test "$name" yes; done
}

test_bench() {
    need_gpu
    weft bench --gpu --json packet put multicast
    expect_rows gpu packet put multicast
}

test_bench_sweeps() {
    local group quick=(--gpu --json --seconds 0.001 --blocks 3 --threads 64)
    need_gpu
    for group in thread warp block; do
        weft bench "${quick[@]}" latency rate --group "$group" --bytes 8,4K --channels 2
        expect_points gpu direct "latency rate" "$operations" "8 4096"
    done
    weft bench "${quick[@]}" bandwidth --bytes 1M --from host --scatter
    expect_points gpu direct bandwidth "put get signal" 1048576
}

test_bench_over_the_network() {
    need_gpu
    need_network
    weft bench --gpu --json --seconds 0.001 --route proxy latency rate --bytes 8,64K --threads 32
    expect_points gpu proxy "latency rate" "$operations" "8 65536"
}

run_tests
