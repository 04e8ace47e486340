#!/bin/bash
# Whole programs on the mlx5 route, from CPUs: on the software NIC, or with TEST_NIC on a real one.
source "$(dirname "$0")/../examples/examples.bash"
source "$(dirname "$0")/../mlx5/nic.bash"
patience=200

test_heat_with_rc_and_dc() {
    run "$build/examples/heat" 61 41 2 direct.png
    for transport in rc dc; do
        use_nic "$transport"
        weft run -n 2 "$build/examples/heat" 61 41 2 mlx5.png
        expect_heat CPU 4 mlx5
        cmp direct.png mlx5.png || fail "the pictures differ"
    done
}

test_survivors_recover() {
    use_nic dc
    weft run -n 3 --keep-going "$build/examples/recover" 96 90 1
    expect_recovery 1 2 40
}

test_the_timeline_names_the_route() {
    use_nic rc
    WEFT_TRACE=trace.json weft run -n 3 "$build/examples/ring"
    expect_ring
    python3 "$here/../trace/check.py" trace.json >log 2>&1 || fail "$(head -c 300 log)"
    expect_match trace.json '"route": ?"mlx5"'
}

test_without_a_nic_it_says_what_is_missing() {
    mkdir hidden && touch hidden/libmlx5.so.1
    LD_LIBRARY_PATH=$PWD/hidden:${LD_LIBRARY_PATH-} WEFT_ROUTE=mlx5 weft run -n 2 "$build/examples/ring"
    ((status != 0)) || fail "it ran"
    expect_match err 'the mlx5 route is required, but .*rdma-core'
}

run_tests
