#!/bin/bash
# One trace from real launchers, on hosts that each work in a folder of their own.
source "$(dirname "$0")/namespaces.bash"
export WEFT_TRACE=trace.json
apart=(sh -c 'mkdir -p "$(hostname)" && cd "$(hostname)" && exec "$@"' sh)

# expect_trace FILE PATTERN
expect_trace() {
    need python3
    python3 "$here/../trace/check.py" "$1" >summary || fail "$(<summary)"
    expect_match summary "$2"
}

expect_files() { [[ $(echo node*/*) == "$*" ]] || fail "the files are $(echo node*/*)"; }

# launch_apart COMMAND...: a rank on each of three hosts.
launch_apart() {
    local host
    need_network
    lay_out 3 10.1.0.
    for host in 0 1 2; do
        spawn_on "$host" "$host" "${apart[@]}" "$WEFT" run --hosts 3 --host "$host" \
            --address "$address" --gpus none -n 1 "$@"
    done
}

test_weft_run_writes_for_hosts_whose_ranks_are_all_killed() {
    launch_apart "$build/cases/trace" --rank
    expect_all 137
    expect_files node0/trace.json
    expect_trace node0/trace.json '^576 calls, 312 arrows; ranks: died, died, died$'
}

has_heard_from_all() { grep -qs 'rank 2 (' node0/trace.json; }

test_a_host_that_is_cut_off_writes_its_own_part() {
    launch_apart env WEFT_TIMEOUT=30 "$ALL_TO_ALL" 1000000000 3
    eventually has_heard_from_all
    on 2 ip link set lan down
    eventually test -s node2/trace.json.2
    kill -TERM "$(<0.pid)" "$(<1.pid)" "$(<2.pid)" 2>/dev/null
    wait
    expect_trace node0/trace.json 'ranks: [a-z ]+, [a-z ]+, still running$'
    expect_trace node2/trace.json.2 'ranks: [a-z ]+$'
}

test_mpirun_writes_one_file() {
    need_mpi
    need_network
    lan 2
    mpirun_across -x WEFT_TRACE "${apart[@]}" "$build/examples/ring"
    expect_end mpirun 0
    expect_files node0/trace.json
    expect_trace node0/trace.json ' [1-9][0-9]* arrows; ranks: left, left, left, left$'
}

run_tests
