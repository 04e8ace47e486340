#!/bin/bash
# Open MPI's mpirun, through PMIx and through <weft/mpi.h>.
source "$(dirname "$0")/start.bash"
isolate
root=$here/../..

mpirun_here() { spawn mpirun mpirun --bind-to none "$@"; }

# Open MPI may add warnings of its own.
expect_said() {
    grep '^[0-9]' mpirun.out >said
    expect_lines said "$@"
}

# Makes ./with_mpi, against libweft.so.
compile() {
    need mpicc
    ! grep -q '^WEFT_SANITIZE:STRING=.' "$build/CMakeCache.txt" || skip "MPI has no sanitizer"
    OMPI_CC=cc mpicc -std=c11 -Wall -Wextra -Wconversion -Werror "-I$root/include" \
        "$here/with_mpi.c" -o with_mpi "-L$build/lib" -lweft "-Wl,-rpath,$build/lib" || fail "mpicc"
}

test_the_declarations_match_pmix() {
    need pkg-config
    pkg-config --exists pmix || skip "there is no pmix.h; run make deps"
    # shellcheck disable=SC2046
    cc -fsyntax-only -D_GNU_SOURCE "-I$root/include" "-I$root/src" $(pkg-config --cflags pmix) \
        "$here/pmix_layout.c" || fail "they differ"
}

test_threads_join_twice_and_listen_nowhere() {
    need_mpi
    THREADS=2 mpirun_here -n 2 "$MEMBER" join leave join listeners
    expect_end mpirun 0
    expect_said {0,1,2,3,0,1,2,3}'/4 on 0' {0,0,0,0}' listeners'
}

# As under srun, which sets no OMPI_ variable.
test_pmix_alone_is_enough() {
    need_mpi
    mpirun_here -n 2 env -u OMPI_COMM_WORLD_SIZE SLURM_STEP_NUM_TASKS=2 "$MEMBER" join
    expect_end mpirun 0
    expect_said {0,1}'/2 on 0'
}

test_a_server_that_has_gone() {
    need_mpi
    mpirun_here -n 1 sh -c 'env | grep ^PMIX_ >variables'
    expect_end mpirun 0
    mapfile -t variables <variables
    spawn late env "${variables[@]}" WEFT_TIMEOUT=3 "$MEMBER" join
    expect_end late 3 'team_join: .*PMIx'
}

# Host 0 has a first interface that leads nowhere, and both have one address in common.
test_several_hosts_and_interfaces() {
    need_mpi
    make_hosts 2
    network own 10.9.0. 0
    on 1 ip address add 10.9.0.1/24 dev lo
    network lan 10.1.0. 0 1
    network fast fd01:: 0 1
    hosts=2
    mpirun_across -n 4 "$MEMBER" join leave join address
    expect_end mpirun 0
    expect_said {0,1,0,1}'/4 on 0' {2,3,2,3}'/4 on 2' {0,1}' at 10.1.0.1' {2,3}' at 10.1.0.2'
    mpirun_across -n 3 -x WEFT_ADDRESS=fd01::1 "$MEMBER" join address
    expect_end mpirun 0 '2 at \[fd01::2\]'
    mpirun_across -n 3 -x WEFT_ADDRESS=10.7.0.1 "$MEMBER" join
    expect_end mpirun 3 'rank 0: this host cannot listen at .10.7.0.1'
}

# mpirun itself ends a job for some of these, unless it is told not to.
test_a_rank_exits_at_each_phase() {
    need_mpi
    lan 2
    export OMPI_MCA_orte_allowed_exit_without_sync=1
    for phase in start exchange muster meeting vote; do
        mpirun_across -n 1 env WEFT_TIMEOUT=2 "$MEMBER" join : \
            -n 1 env WEFT_TIMEOUT=2 "$MEMBER" join : -n 1 env "QUIT=$phase" "$MEMBER" join
        expect_end mpirun 3 'team_join: .*ranks? [01, ]*2'
    done
}

test_before_and_after_mpi_init() {
    need_mpi
    compile
    for order in before after; do
        mpirun_here -n 3 ./with_mpi "$order"
        expect_end mpirun 0
        expect_said {0,1,2}'/3 is right'
    done
}

test_with_mpi_on_several_hosts() {
    need_mpi
    compile
    lan 2
    for order in before after; do
        mpirun_across -n 4 --mca btl tcp,self "$PWD/with_mpi" "$order"
        expect_end mpirun 0
        expect_said {0,1,2,3}'/4 is right'
    done
}

test_the_header_is_cxx_too() {
    need mpicxx
    OMPI_CXX=c++ mpicxx -fsyntax-only -DOMPI_SKIP_MPICXX -Wall -Wextra -Werror "-I$root/include" \
        -x c++ - <<<'#include <weft/mpi.h>' || fail "mpicxx"
}

run_tests
