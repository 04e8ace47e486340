#!/bin/bash
# Bad input, and PEs that go: each ends the job, with a message.
source "$(dirname "$0")/shmem.bash"
patience=40

# expect_mistakes PATTERN: for the names in mistakes.txt.
expect_mistakes() {
    local name message
    while read -r name message; do
        oshrun -np 2 "$pe" "$name" </dev/null
        expect_status 1
        expect_match err "$message"
    done < <(grep -E "^$1" "$here/mistakes.txt")
}

test_bad_arguments() {
    expect_equal "$(cut -d' ' -f1 "$here/mistakes.txt")" "$(grep -oP 'PROGRAM\(\K\w+' "$here/mistaken.c")"
    expect_mistakes .
}

test_bad_arguments_by_proxy() {
    by_proxy
    expect_mistakes 'other_(size|count|call)|pe_too|stack|past'
}

test_mistakes_among_threads() { THREADS=yes expect_mistakes 'other_(size|count|call)|lock_twice'; }

test_mistakes_in_kernels() {
    oshrun -np 2 "$kernels" address
    expect_status 1
    expect_match err '^shmemx_putmem_signal on PE 0, at .*kernels.c:[0-9]+: .* of a window of 1048576'
    oshrun -np 2 "$kernels" pe
    expect_status 1
    expect_match err '^shmemx_p on PE 0, at .*kernels.c:[0-9]+: PE 5 is outside a team of 2'
}

# goes HOW WHAT_THE_OTHERS_DO STATUS PATTERN. The launcher ends nobody, and is no help.
goes() {
    GOING=$1 STAYING=$2 oshrun -np 3 --keep-going "$pe" one_goes
    expect_status "$3"
    expect_match err "$4"
}

# expect_goings PATTERN: what the others say of a death.
expect_goings() {
    local staying death="on PE [01]: $1"
    for staying in barrier wait poll; do
        goes killed "$staying" 137 "$death"
        goes vanishes "$staying" 1 "$death"
        goes fails "$staying" 7 '^exit on PE 2: it exits with status 7, before shmem_finalize'
    done
    goes leaves barrier 1 '^shmem_barrier_all on PE 0: PE 2 has left early'
    goes leaves finalize 1 '^shmem_finalize on PE 0: PE 2 has left early'
}

test_a_pe_goes() { expect_goings 'PE 2 has died'; }

test_a_pe_goes_by_proxy() {
    by_proxy
    # A send may fail before the death is known.
    expect_goings '(PE 2 has died|the network lost PE 2)'
}

test_a_pe_leaves_those_that_wait_for_it() {
    goes leaves wait 1 'on PE 2: it exits without shmem_finalize, and every PE has been in the same wait'
    expect_match err '^PE 1 waits for any PE .* in shmem_long_wait_until'
}

test_also_if_they_have_threads() {
    ! is_sanitized thread || skip "the thread sanitizer has a thread of its own"
    THREADS=yes goes leaves wait 1 'on PE 2: it exits without shmem_finalize, and every PE'
}

test_but_not_while_a_thread_is_busy() {
    THREADS=yes oshrun -np 2 "$pe" a_thread_ends_the_wait
    expect_status 0
}

test_a_deadline_that_is_asked_for() {
    WEFT_TIMEOUT=3 oshrun -np 2 "$pe" deadlock
    expect_status 1
    expect_match err '^shmem_(long_wait_until|barrier_all) on PE .: timeout while waiting for'
    expect_match err '^PE 0 .* any PE .*: wanted 12, saw 0, in shmem_long_wait_until'
}

test_bad_sizes() {
    local size
    for size in abc -1 5x . 1e 99999T 1.2.3; do
        SHMEM_SYMMETRIC_SIZE=$size oshrun -np 2 "$pe" pointers
        expect_status 4
        expect_match err "^shmem_init_thread on PE .: SHMEM_SYMMETRIC_SIZE=$size is no size"
    done
    SMA_SYMMETRIC_SIZE=60000T run env -u SHMEM_SYMMETRIC_SIZE "$pe" pointers
    expect_status 4
    expect_match err "cannot all map heaps of [0-9]+ bytes"
}

run_tests
