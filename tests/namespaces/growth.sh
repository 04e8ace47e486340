#!/bin/bash
# A rank's memory and descriptors grow no faster than its peers.
source "$(dirname "$0")/namespaces.bash"

# expect_growth STEP COLUMN MOST: for each peer, from 8 ranks to 64.
expect_growth() {
    local few many pick='$1 == step { print $column }'
    few=$(awk -v step="$1" -v column="$2" "$pick" few)
    many=$(awk -v step="$1" -v column="$2" "$pick" many)
    ((few > 0 && many > few && many - few <= 56 * $3)) ||
        fail "column $2 of $1 went from $few to $many; a peer may add $3"
}

# measure RANKS ARGS...: runs the benchmark, with that many on each host. Leaves its table in 0.out.
measure() {
    launch "$1" "$SCALE" "${@:2}"
    expect_all 0
}

measure_both() {
    ! grep -qs '^WEFT_SANITIZE:.*=.' "$build/CMakeCache.txt" || skip "a sanitizer has its own memory"
    lay_out 8 10.1.0.
    measure 1 "$@"
    expect_match 0.out '^8 ranks on 8 hosts'
    mv 0.out few
    measure 8 "$@"
    expect_match 0.out '^64 ranks on 8 hosts'
    mv 0.out many
}

test_of_a_team() {
    measure_both --join-only
    expect_growth join 4 16
    expect_growth join 6 1
}

test_of_a_team_that_has_talked_to_all() {
    need_network
    measure_both
    expect_growth window 4 24
    expect_growth all-to-all 4 128
    expect_growth all-to-all 6 3
}

run_tests
