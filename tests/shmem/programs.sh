#!/bin/bash
# Right programs, on each route and under the checker.
source "$(dirname "$0")/shmem.bash"
source "$(dirname "$0")/../mlx5/nic.bash"

test_direct() {
    local count
    for count in 1 2 3 8; do passes "$count" right; done
}

test_by_proxy() {
    local count
    by_proxy
    for count in 2 3 6; do passes "$count" right; done
}

test_on_the_mlx5_route() {
    use_nic rc
    passes 2 right
    use_nic dc
    expect_kernels 3
}

test_the_checker_reports_nothing() {
    WEFT_CHECK=2 passes 2 right
    WEFT_CHECK=5 WEFT_ROUTE=proxy passes 3 right
}

test_threads() {
    export THREADS=yes
    passes 3 threads_at_once
    passes 3 right
    WEFT_CHECK=1 passes 2 threads_at_once
}

test_threads_by_proxy() {
    by_proxy
    THREADS=yes passes 2 threads_at_once
}

test_running_out_is_no_error() {
    passes 2 teams_run_out
    passes 2 contexts_run_out
    THREADS=yes passes 3 threads_share_the_last_teams
}

test_without_a_launcher() {
    run "$pe" every_type
    expect_status 0
    expect_lines out "passed every_type"
}

expect_kernels() {
    oshrun -np "$1" "$kernels"
    expect_status 0
    expect_empty err
    expect_lines out passed
}

test_kernels_on_cpus() {
    expect_kernels 1
    expect_kernels 3
    WEFT_CHECK=1 expect_kernels 2
}

test_kernels_by_proxy() {
    by_proxy
    expect_kernels 3
}

run_tests
