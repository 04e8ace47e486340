#!/bin/bash
# The heat example that loses a rank, on the CPU.
source "$(dirname "$0")/examples.bash"
patience=120
recover=$build/examples/recover

test_any_rank_may_be_lost() {
    local victim
    for victim in 0 2 3; do
        weft run -n 4 --keep-going "$recover" 37 91 "$victim"
        expect_recovery "$victim" 3 40
    done
}

test_one_rank_is_left() {
    weft run -n 2 --keep-going "$recover" 16 50 0
    expect_recovery 0 1 20
}

test_a_loss_before_the_first_leg() {
    weft run -n 3 --keep-going "$recover" 16 7
    expect_recovery 1 2 0
}

test_by_proxy() {
    need_network
    WEFT_ROUTE=proxy weft run -n 3 --keep-going "$recover" 200 90
    expect_recovery 1 2 40
}

test_without_a_loss() {
    weft run -n 3 "$recover" 16 45 -1
    expect_status 0
    expect_lines out "after 45 steps, the result is one rank's, bit for bit"
}

# At the smallest grid, a new share reaches the last row that its rank has a copy of.
test_the_copies_are_enough() {
    local victim
    for victim in 0 4; do
        weft run -n 5 --keep-going "$recover" 20 50 "$victim"
        expect_recovery "$victim" 4 20
    done
    weft run -n 5 --keep-going "$recover" 19 50
    expect_status 1
    expect_match err "so small a grid"
}

test_the_job_ends_unless_it_is_to_keep_going() {
    weft run -n 3 "$recover" 16 45
    expect_status 137
}

run_tests
