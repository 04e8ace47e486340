#!/bin/bash
# OpenSHMEM between hosts, with two PEs on each: both routes in one job.
source "$(dirname "$0")/start.bash"
isolate
pe=$build/tests/shmem/shmem-pe
patience=200

# across ARGS...
across() {
    local host
    lan 2
    for host in 0 1; do
        spawn_on "$host" "$host" "$build/libexec/weft/bin/oshrun" -np 2 --hosts 2 --host "$host" \
            --address 10.1.0.1:7000 "$pe" "$@"
    done
}

test_right_programs() {
    across right
    expect_all 0
    expect_match 0.out '^passed running_out_gives_null'
}

test_global_exit() {
    STATUS=0 across global_exit
    expect_all 0
    expect_output "buffered by "{0,1,2,3} "goodbye from "{0,1,2,3}
}

test_mpirun() {
    need_mpi
    lan 2
    mpirun_across -n 4 "$pe" splits_of_splits
    expect_end mpirun 0 '^passed splits_of_splits'
}

run_tests
