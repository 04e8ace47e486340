#!/bin/bash
# OpenSHMEM's waits have no deadline, but a deadlock ends. These take a minute, side by side.
source "$(dirname "$0")/../shmem/shmem.bash"
at_once=2

test_a_deadlock_ends_the_job() {
    oshrun -np 3 "$pe" deadlock
    expect_status 1
    expect_match err '^OpenSHMEM on PE .: deadlock: every PE has been in the same wait for 60 s'
    expect_match err '^PE 0 waits for any PE .*: wanted 12, saw 0, in shmem_long_wait_until'
    expect_match err '^PE 1 waits for PE 0 .* in shmem_barrier_all'
}

test_a_slow_pe_does_not() { passes 3 one_is_slow; }

run_tests
