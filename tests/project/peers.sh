#!/bin/bash
# bench/peers/network.sh, from a packed folder. It checks what is printed, and no speed.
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
