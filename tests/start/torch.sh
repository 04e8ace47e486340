#!/bin/bash
# torchrun's variables, and launchers that cannot be used.
source "$(dirname "$0")/start.bash"
isolate

test_one_host_needs_no_secret_and_no_port() {
    unset WEFT_SECRET
    make_hosts 1
    each=3 master=node0
    for rank in 0 1 2; do THREADS=2 HOME=$PWD torch 0 "$rank" "$MEMBER" join leave join; done
    expect_all 0
    expect_lines 1.out {2,3,2,3}'/6 on 0'
}

test_scripts_that_set_less() {
    unset WEFT_SECRET
    lan 1
    for master in localhost 10.1.0.1; do
        each=2
        for rank in 0 1; do
            HOME=$PWD torch 0 "$rank" env -u LOCAL_WORLD_SIZE -u TORCHELASTIC_RUN_ID "$MEMBER" join
        done
        expect_all 0 '^./2 on 0$'
    done
}

test_two_jobs_on_a_host_stay_apart() {
    make_hosts 1
    each=2
    torch 0 0 "$MEMBER" join
    torch 0 1 MASTER_PORT=29501 WEFT_TIMEOUT=0.3 "$MEMBER" join
    expect_end 1 3 'rank 0 did not join'
    torch 0 1 "$MEMBER" join
    expect_all 0
}

# The agents' counts of restarts can differ. `weft run` holds the port of torch's store.
test_several_hosts_beside_the_store() {
    make_hosts 2
    network own 10.9.0. 0
    network lan 10.1.0. 0 1
    echo 127.0.1.1 node0 >>names0
    echo 10.1.0.1 node0 >>names1
    hosts=2 each=2 master=node0
    spawn_on 0 store env WEFT_TIMEOUT=60 "$WEFT" run -n 1 --hosts 2 --address node0:29500 true
    eventually listens 0
    for attempt in 1 2; do
        for rank in 3 2 1 0; do
            torch $((rank / 2)) "$rank" "TORCHELASTIC_RESTART_COUNT=$((attempt * (rank / 2)))" \
                "$MEMBER" join leave join address
        done
        expect_all 0
        expect_lines 1.out '1/4 on 0' '1/4 on 0' '1 at 10.1.0.1'
        expect_lines 3.out '3/4 on 2' '3/4 on 2' '3 at 10.1.0.2'
    done
    kill "$(<store.pid)"
}

test_threads_on_several_hosts() {
    lan 2
    for rank in 0 1; do THREADS=3 torch "$rank" "$rank" "$MEMBER" join leave join; done
    expect_all 0
    expect_lines 1.out {3,4,5,3,4,5}'/6 on 3'
}

test_a_taken_port_and_its_remedy() {
    lan 2
    network other fd01:: 0 1
    spawn_on 0 squatter "$WEFT" run -n 1 --hosts 2 --address 10.1.0.1:22500 true
    eventually listens 0
    torch 0 0 "$MEMBER" join
    expect_end 0 3 '10.1.0.1:22500: the port is taken; .*WEFT_ADDRESS'
    for rank in 0 1; do torch "$rank" "$rank" 'WEFT_ADDRESS=[fd01::1]:7000' "$MEMBER" join address; done
    expect_all 0 'at \[fd01::'
    kill "$(<squatter.pid)"
}

test_a_rank_exits_at_each_phase() {
    lan 2
    for phase in start muster meeting vote; do
        for victim in 0 1; do
            torch "$victim" "$victim" "QUIT=$phase" "$MEMBER" join
            await "$victim.pid"
            [[ $phase == vote ]] && limit=20 || limit=1.5
            torch $((1 - victim)) $((1 - victim)) "WEFT_TIMEOUT=$limit" "$MEMBER" join
            expect_end "$victim" 0
            expect_end $((1 - victim)) 3 "team_join: .*rank $victim"
        done
    done
}

# refused PATTERN VARIABLE...
refused() {
    bounded env "${@:2}" "$MEMBER" join >out
    status=$?
    expect_status 3
    expect_match out "$1"
}

test_bad_variables() {
    local job=(RANK=0 WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=1)
    refused 'RANK=2 is not a number from 0 to 1' "${job[@]}" RANK=2
    refused 'WORLD_SIZE=two is not' "${job[@]}" WORLD_SIZE=two
    refused 'LOCAL_WORLD_SIZE=3 is not' "${job[@]}" LOCAL_WORLD_SIZE=3
    refused 'MASTER_PORT=65536 is not' "${job[@]}" MASTER_PORT=65536
    refused 'but MASTER_ADDR is not' "${job[@]}" MASTER_ADDR=
    refused 'is not HOST' "${job[@]}" 'WEFT_ADDRESS=['
    refused 'reaching 10.8.0.1:20001' "${job[@]}" RANK=1 MASTER_ADDR=10.8.0.1
}

test_launchers_without_pmix() {
    refused 'srun .* without PMIx; use .srun --mpi=pmix' SLURM_STEP_NUM_TASKS=4
    refused 'PMI_SIZE=2.*<weft/mpi.h>' PMI_SIZE=2 SLURM_STEP_NUM_TASKS=1
    refused 'mpirun .* without PMIx' OMPI_COMM_WORLD_SIZE=2
    mkdir lib
    echo >lib/libpmix.so.2
    refused 'PMIx, which cannot be loaded' PMIX_RANK=0 "LD_LIBRARY_PATH=$PWD/lib"
}

test_jobs_of_one() {
    local variables
    for variables in 'SLURM_NTASKS=4 SLURM_PROCID=0' 'SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0' \
        'RANK=0 WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=4' RANK=3; do
        # shellcheck disable=SC2086
        expect_equal "$(bounded env $variables "$MEMBER" join)" '0/1 on 0'
    done
}

test_weft_run_comes_first() {
    RANK=5 WORLD_SIZE=8 PMIX_RANK=3 SLURM_STEP_NUM_TASKS=4 weft run -n 2 "$MEMBER" join
    expect_lines out '0/2 on 0' '1/2 on 0'
}

run_tests
