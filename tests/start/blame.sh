#!/bin/bash
# `weft run` names the rank that failed first, though those that lost it may exit sooner.
source "$(dirname "$0")/start.bash"

# Rank 1 leaves, and exits with this status once rank 0 has failed for want of it.
outlast() {
    weft run -n 2 sh -c '[ "$WEFT_RANK" = 1 ] || { echo $$ >rank0; exec "$MEMBER" join meet; }
        "$MEMBER" join leave
        while [ -e "/proc/$(cat rank0)" ]; do sleep 0.01; done
        exit "$0"' "$1"
    expect_match out 'rank 1 has left'
}

test_a_rank_that_leaves_and_fails_later_is_blamed() {
    outlast 7
    expect_status 7
    expect_match err '^weft: rank 1 exited with status 7$'
}

test_one_that_ends_well_is_not() {
    outlast 0
    expect_status 3
}

run_tests
