#!/bin/bash
# The scripts of bench/peers, from a packed folder. It checks what is printed, and no speed.
source "$(dirname "$0")/../examples/examples.bash"
script=$here/../../bench/peers/network.sh
patience=200

pack() {
    need_network
    run "$script" --pack packed "$build"
    expect_status 0
}

test_a_row_has_its_peer_and_ratio() {
    pack
    [[ -x packed/peers/fabric ]] || fail "libfabric's peer does not build: $(<"$build/peers/fabric.log")"
    run packed/network.sh --repeats 1 packed latency
    expect_status 0
    expect_match out "^CPU put \+ signal, one way .* <= 1.1x  (met|MISSED), with libfabric"
    awk 'NR == 2 { error = $8 / $12 / $13 - 1; fine = error * error < 1e-5 && ($13 <= 1.1) == ($16 == "met,") }
         END { exit !(fine && NR == 2) }' out || fail "the row does not add up: $(<out)"
}

test_rows_say_what_is_missing() {
    pack
    rm -f packed/peers/shmem
    printf '#!/bin/sh\nexit 1\n' >nvidia-smi
    chmod +x nvidia-smi
    PATH=$PWD:$PATH run packed/network.sh --repeats 1 packed rate kernel
    expect_status 0
    expect_match out "^CPU 8 B puts +M/s +[0-9.]+ .* - +- +>= 25x  the peer is not built"
    expect_match out "^kernel-to-kernel .* there is no GPU$"
}

# Without nvcc, packing skips the slow builds of the GPU's peers.
pack_without_a_gpu() {
    local name
    for name in nvidia-smi nvcc; do
        printf '#!/bin/sh\nexit 1\n' >"$name"
        chmod +x "$name"
    done
    PATH=$PWD:$PATH
    run "${script%/*}/collectives.sh" --pack packed "$build"
    expect_status 0
}

test_the_cpu_sum_has_its_peer_and_ratio() {
    command -v oshcc >/dev/null || skip "there is no Open MPI with OpenSHMEM"
    pack_without_a_gpu
    run packed/collectives.sh --repeats 1 packed cpu
    expect_status 0
    expect_match out "^CPU sum, 2 ranks, 16 MiB .* >= 1.5x as fast  (met|MISSED), with Open MPI"
    awk 'NR > 1 { error = $8 / $7 / $9 - 1; fine += error * error < 1e-5 && ($9 >= 1.5) == ($14 == "met,") }
         END { exit !(fine == 2 && NR == 3) }' out || fail "the rows do not add up: $(<out)"
}

test_openshmem_has_its_peer_and_ratios() {
    command -v oshcc >/dev/null || skip "there is no Open MPI with OpenSHMEM"
    run "${script%/*}/openshmem.sh" --repeats 2 "$build" shared
    expect_status 0
    expect_match out '^shared: start and stop .*; \+-[0-9]+% and \+-[0-9]+%$'
    expect_equal "$(grep -cE '^shared: .* [0-9.e+-]+ +>= [0-9.]+x as fast  (met|MISSED), with Open MPI' out)" 11
}

test_the_collectives_gpu_rows_say_what_is_missing() {
    pack_without_a_gpu
    run packed/collectives.sh packed kernel norm experts tcp torch
    expect_status 0
    expect_empty err
    expect_equal "$(grep -cv ' - .* there is no GPU$' out)" 1
    expect_equal "$(cut -c1-8 out | uniq | tr '\n' ';')" "medians,;in-kerne;fused RM;dispatch;all-redu;bf16 all;"
}

test_bad_usage() {
    run "$script" "$build" latancy
    expect_status 2
    expect_match err "there is no row latancy"
    run "$script" --repeats 0 "$build"
    expect_match err "repeats takes a number"
    run "$script" .
    expect_match err "name a folder with a build"
}

run_tests
