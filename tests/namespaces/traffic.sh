#!/bin/bash
# Data between network namespaces: direct inside each, and by proxy between them.
source "$(dirname "$0")/namespaces.bash"

# exchange RANKS ROUNDS: that many ranks on each host.
exchange() {
    launch "$1" "$ALL_TO_ALL" "$2" "$hosts"
    expect_all 0
    expect_equal "$(cat ./[0-9]*.out | grep -c '^ok')" $(($1 * hosts))
}

# Puts a lossy cable between host 1 and the bridge. Whole bursts would be lost without the limit.
lose_packets() {
    local host
    for ((host = 0; host < hosts; host++)); do on "$host" ip link set lan gso_max_segs 1; done
    on switch ip link set lan1 nomaster
    on switch ip link add name near up master lan type veth peer name far
    on switch ip link set far up
    eventually is_up switch near
    spawn_on switch cable "$build/tests/namespaces/lossy-cable" lan1 far "$1"
    await cable.out
    [[ $(<cable.out) == ready* ]] || skip "there are no packet sockets: $(<cable.out)"
    background=$(<cable.pid)
}

expect_losses() {
    (($(grep -c '^dropped [0-9]\{4\}' cable.out) >= 3)) || fail "the cable dropped next to no data"
}

test_two_ranks() {
    need_network
    lay_out 2 10.1.0.
    exchange 1 20
}

test_routes_mix() {
    need_network
    lay_out 3 10.1.0.
    exchange 3 9
}

test_routes_mix_over_ipv6() {
    need_network
    lay_out 2 fd01::
    exchange 2 8
}

test_64_ranks_on_8_hosts() {
    need_network
    lay_out 8 10.1.0.
    exchange 8 2
}

test_lost_packets() {
    need_network
    lay_out 3 10.1.0.
    lose_packets 2
    exchange 2 2
    expect_losses
}

test_lost_packets_over_ipv6() {
    need_network
    lay_out 2 fd01::
    lose_packets 2
    exchange 1 3
    expect_losses
}

test_heat_draws_the_same_picture() {
    need_network
    local heat=$build/examples/heat
    "$WEFT" run -n 6 --gpus none "$heat" 96 100 1 one-host.png >log 2>&1 || fail "$(<log)"
    lay_out 3 10.1.0.
    launch 2 "$heat" 96 100 1 three-hosts.png
    expect_all 0
    expect_match 0.out '^6 ranks .* route proxy'
    expect_match 0.out 'the same, bit for bit'
    cmp one-host.png three-hosts.png
}

test_conformance() {
    need_network
    lay_out 2 10.1.0.
    launch 2 "$build/cases/conformance" --job
    expect_all 0 '^ok conformance/job'
}

run_tests
