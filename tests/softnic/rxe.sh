#!/bin/bash
# The mlx5 route over real RC queue pairs, through the bridge. Run it under tests/net/in-rxe.
source "$(dirname "$0")/../examples/examples.bash"
patience=${TEST_CASE_SECONDS:-600}
export LD_LIBRARY_PATH=$build/tests/softnic/bridge WEFT_ROUTE=mlx5

packets() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts; }

test_heat() {
    local before
    before=$(packets) || fail "there is no rxe0"
    weft run -n 2 "$build/examples/heat" 32 500 1
    expect_heat CPU 2 mlx5
    # Far more than the trial at start-up sends.
    (($(packets) - before > 1000)) || fail "rxe0 got only $(($(packets) - before)) packets"
}

test_dc_is_refused() {
    WEFT_NIC=dc weft run -n 2 "$build/examples/ring"
    expect_status 1
    expect_match err "DC target.*not supported"
}

run_tests
