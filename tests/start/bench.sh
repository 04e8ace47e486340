#!/bin/bash
# `weft bench` in jobs that span hosts, or that mpirun starts.
source "$(dirname "$0")/../examples/examples.bash"
source "$(dirname "$0")/start.bash"
isolate
bench=("$WEFT" bench --cpu --json --seconds 0.0005 --bytes 64 --op "put,get,signal,fetch")

test_on_two_hosts() {
    need_network
    make_hosts 2
    network lan 10.1.0. 0 1
    for host in 0 1; do
        spawn_on "$host" "$host" "$WEFT" run --hosts 2 --host "$host" --address 10.1.0.1:7000 -n 2 \
            "${bench[@]}" rate
    done
    expect_end 0 0 '"network": "tcp:lan"'
    expect_end 1 0
    expect_empty 1.out
    cp 0.out out
    expect_points cpu proxy rate "put get signal fetch" 64
}

test_under_mpirun() {
    need_mpi
    run mpirun --bind-to none -n 2 "${bench[@]}"
    expect_points cpu direct "latency bandwidth rate" "put get signal fetch" 64
}

run_tests
