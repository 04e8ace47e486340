#!/bin/bash
# A PE as a process: its children, its memory, its variables and its end.
source "$(dirname "$0")/shmem.bash"
patience=40

expect_own_memory() {
    ! is_sanitized thread || skip "under the thread sanitizer, the child of a process with threads cannot exit"
    ASAN_OPTIONS=detect_leaks=0 oshrun -np 2 "$pe" a_child_has_its_own_memory
    expect_status 0
    expect_lines err "shmem_long_p on PE "{0,1}": called in a forked child, which is no PE"
}

test_a_child_has_its_own_memory() { expect_own_memory; }

test_a_child_by_proxy() {
    by_proxy
    expect_own_memory
}

test_a_signal_to_a_new_child() {
    ! is_sanitized thread || skip "under the thread sanitizer, the child of a process with threads cannot exit"
    ASAN_OPTIONS=detect_leaks=0 passes 1 a_signal_to_a_new_child
}

test_memory_is_used_as_it_is_touched() {
    ! is_sanitized thread || skip "the thread sanitizer has too few addresses"
    passes 2 memory_is_used_as_it_is_touched
    by_proxy
    passes 2 memory_is_used_as_it_is_touched
}

test_few_addresses_make_a_smaller_heap() {
    ! is_sanitized || skip "sanitizers need many addresses"
    (ulimit -v 2000000 && passes 3 blocks_never_overlap) || exit
    (ulimit -f 100000 && passes 3 blocks_never_overlap) || exit
}

test_sizes() {
    local each
    for each in 20m=20971520 3.1M=3250586 .5m=524288 20kk=20480 1G=1073741824 2e6=2000000 0=1; do
        SHMEM_SYMMETRIC_SIZE=${each%=*} SMA_SYMMETRIC_SIZE=1T FITS=${each#*=} passes 2 the_heap_has_its_size
    done
    SMA_SYMMETRIC_SIZE=1M FITS=1048576 passes 2 the_heap_has_its_size
}

test_what_the_variables_print() {
    SHMEM_VERSION='' oshrun -np 2 "$pe" pointers
    expect_equal "$(grep -c '^Weft [0-9.]*, OpenSHMEM 1.5$' out) $(wc -l <out)" "1 2"
    SMA_INFO=1 oshrun -np 2 "$pe" pointers
    expect_equal "$(grep -oE '^SHMEM_[A-Z_]+' out | xargs)" "SHMEM_VERSION SHMEM_INFO SHMEM_SYMMETRIC_SIZE SHMEM_DEBUG"
    SHMEM_DEBUG=1 oshrun -np 2 "$pe" running_out_gives_null
    expect_status 0
    expect_match err '^SHMEM_DEBUG on PE 1: the symmetric heap of [0-9]+ bytes has no room'
}

expect_global_exits() {
    local code
    for code in 0 13; do
        STATUS=$code oshrun -np 4 --grace 30 "$pe" global_exit
        expect_status "$code"
        expect_lines out "buffered by "{0,1,2,3} "goodbye from "{0,1,2,3}
        expect_equal "$(grep -v '^weft: ' err)" ""
    done
}

test_global_exit() { expect_global_exits; }

test_global_exit_by_proxy() {
    by_proxy
    expect_global_exits
}

test_the_last_thread_exits() {
    ! is_sanitized thread || skip "the thread sanitizer has a thread of its own"
    oshrun -np 2 "$pe" the_last_thread_exits
    expect_status 0
}

test_a_program_is_named_like_the_library_s_threads() {
    ln -s "$pe" weft-solver
    pe=$PWD/weft-solver passes 2 outlasts_a_count
}

test_all_leave_without_finalizing() {
    WEFT_CHECK=1 WEFT_TRACE=trace.json oshrun -np 3 "$pe" all_leave_without_finalizing
    expect_status 0
    oshrun -np 3 "$pe" all_leave_without_finalizing
    expect_status 0
    by_proxy
    oshrun -np 3 "$pe" all_leave_without_finalizing
    expect_status 0
    expect_empty err
}

run_tests
