#!/bin/bash
# Networks that fail. Every rank must get an error by itself, and none may hang.
source "$(dirname "$0")/namespaces.bash"
patience=60

# launch_apart RANKS ARGS...: no launcher sees a rank fail, or gives up as early as the ranks do.
launch_apart() { launch "$1" sh -c 'WEFT_TIMEOUT=8 "$@"; echo ended' sh "$ALL_TO_ALL" "${@:2}"; }

have_ended() { (($(cat ./[0-9].out | grep -c '^ended') == $1)); }

# expect_errors COUNT PATTERN
expect_errors() {
    eventually have_ended "$1"
    cat ./[0-9].out >all
    (($(grep -cE "^not ok .*, got $2" all) == $1)) || fail "$(head -c 1500 all)"
}

# cut_off HOST COMMAND...: in the middle of a job that would go on for days.
cut_off() {
    need_network
    lay_out 3 10.1.0.
    launch_apart 2 1000000000 3 running
    await running
    on "$@"
    expect_errors 6 '(timeout|peer lost) '
    kill -KILL "$(<0.pid)" "$(<1.pid)" "$(<2.pid)" 2>/dev/null
    wait
}

test_a_link_goes_down() { cut_off 2 ip link set lan down; }

test_the_link_of_rank_0_goes_silent() {
    WEFT_SILENCE=3 cut_off switch ip link set lan0 nomaster
    # A wait on any rank names none, so a cut that finds a rank in one leaves it to its deadline.
    expect_errors 6 '(peer lost |timeout [^(]*timeout while waiting for any rank)'
    expect_match 0.out 'rank [2-5] has fallen silent'
}

# The team forms on lan, and its data has a network of its own.
lay_out_two_networks() {
    need_network
    lay_out 2 10.1.0.
    network data 10.2.0. 0 1
    export WEFT_NETWORK=tcp:data
}

expect_the_address() {
    launch_apart 1 1 2
    expect_errors 2 '.*10\.2\.0\.[12]:[0-9]+'
    wait
}

test_data_takes_the_network_that_is_named() {
    lay_out_two_networks
    launch 1 "$ALL_TO_ALL" 2 2
    expect_all 0
    local received
    received=$(on 1 awk '$1 == "data:" { print $2 }' /proc/net/dev)
    ((received > 1000000)) || fail "only $received bytes came that way"
}

test_a_firewall_that_drops_is_named() {
    lay_out_two_networks
    on switch ip link set data1 nomaster
    expect_the_address
}

test_a_firewall_that_rejects_is_named() {
    lay_out_two_networks
    on 0 ip route add prohibit 10.2.0.2
    on 1 ip route add prohibit 10.2.0.1
    expect_the_address
}

# They sleep until their deadlines.
at_once=3 run_tests
