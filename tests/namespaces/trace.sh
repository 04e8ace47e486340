#!/bin/bash
# One trace from real launchers, on hosts that each work in a folder of their own.
source "$(dirname "$0")/namespaces.bash"
export WEFT_TRACE=trace.json
apart=(sh -c 'mkdir -p "$(hostname)" && cd "$(hostname)" && exec "$@"' sh)

# expect_trace PATTERN
expect_trace() {
    need python3
    [[ $(echo node*/*) == node0/trace.json ]] || fail "the files are $(echo node*/*)"
    python3 "$here/../trace/check.py" node0/trace.json >summary || fail "$(<summary)"
    expect_match summary "$1"
}

test_weft_run_writes_for_hosts_whose_ranks_are_all_killed() {
    local host
    need_network
    lan 3
    for host in 0 1 2; do
        spawn_on "$host" "$host" "${apart[@]}" "$build/bin/weft" run -n 1 --hosts 3 --host "$host" \
            --address 10.1.0.1:7000 "$build/cases/trace" --rank
    done
    expect_all 137
    expect_trace '^576 calls, 312 arrows; ranks: died, died, died$'
}

test_mpirun_writes_one_file() {
    need_mpi
    need_network
    lan 2
    mpirun_across -x WEFT_TRACE "${apart[@]}" "$build/examples/ring"
    expect_end mpirun 0
    expect_trace ' [1-9][0-9]* arrows; ranks: left, left, left, left$'
}

run_tests
