#!/bin/bash
# Falling back to TCP, and several NICs. The shim's efa and cxi run over loopback, so between
# namespaces they open, and nothing arrives.
source "$(dirname "$0")/namespaces.bash"
program=$build/tests/namespaces/two-channels shim=$build/tests/net/lib
unset SHIM

# with_shim RANKS SETTING...: that many ranks on each of two hosts. The settings are host 1's.
with_shim() {
    need_network
    [[ -e $shim/libfabric.so.1 ]] || skip "this build has no libfabric"
    lay_out 2 10.1.0.
    printf '%s\n' "${@:2}" >node1
    : >node0
    # A trial that gets no answer takes half of the timeout.
    launch "$1" env "LD_LIBRARY_PATH=$shim" WEFT_LOG=info WEFT_TIMEOUT=12 bash -c \
        'mapfile -t settings < <(grep . "$HOSTNAME"); exec env "${settings[@]}" "$0" 2 1' "$program"
}

# expect_network RANKS NAME: in all.
expect_network() {
    expect_all 0
    expect_equal "$(cat ./[0-9]*.out | grep -c '^ok')" "$1"
    expect_equal "$(cat ./[0-9]*.out | grep -cx "network $2")" "$1"
}

# expect_fallback RANKS REASON
expect_fallback() {
    expect_network "$1" tcp:lan
    expect_equal "$(cat ./[0-9]*.out | grep -cE "falling back to TCP: .*($2)")" "$1"
}

expect_refusal() {
    expect_all 1
    cat ./[0-9]*.out >all
    expect_match all "^not ok .*($1)"
    ! grep 'falling back\|^network ' all || fail
}

silence='does not answer at cxi-|lost rank . at cxi-'

# The trials inside each host succeed.
test_a_trial_that_never_arrives_falls_back() {
    with_shim 2
    expect_fallback 4 "$silence"
}

test_rdma_that_does_not_open_on_one_host_falls_back() {
    with_shim 1 'SHIM=broken=cxi broken=efa'
    expect_fallback 2 'rank 1 has the provider tcp.* rank 0 has cxi'
}

test_different_providers_fall_back() {
    with_shim 1 SHIM=broken=cxi
    expect_fallback 2 'rank 1 has the provider efa.* rank 0 has cxi'
}

test_a_named_provider_that_never_arrives_is_an_error() {
    WEFT_NETWORK=cxi with_shim 1
    expect_refusal "$silence"
}

test_a_named_provider_that_does_not_open_is_an_error() {
    with_shim 1 WEFT_NETWORK=cxi SHIM=broken=cxi
    expect_refusal 'rank 1: the network cxi:cxi0 does not open'
}

test_a_provider_named_on_one_host_only_is_an_error() {
    with_shim 1 WEFT_NETWORK=efa
    expect_refusal 'give all the same WEFT_NETWORK'
}

test_falling_back_does_not_overrule_a_rank_that_forbids_the_proxy() {
    with_shim 1 WEFT_ROUTE=direct
    expect_refusal 'rank 1: WEFT_ROUTE is direct'
}

# The MiB that host 0 has sent on an interface.
sent_on() { on 0 awk -v "nic=$1:" '$1 == nic { print int($10 / 1048576) }' /proc/net/dev; }

# rails CHANNEL BUSY IDLE: 16 puts of 2 MiB on that channel. The team meets over neither NIC.
rails() {
    need_network
    lay_out 2 10.1.0.
    network first 10.2.0. 0 1
    network second 10.3.0. 0 1
    WEFT_NETWORK=tcp:first,second launch 1 "$program" 16 "$1"
    expect_network 2 tcp:first,second
    (($(sent_on "$2") >= 32 && $(sent_on "$3") == 0 && $(sent_on lan) == 0)) ||
        fail "MiB sent: $(sent_on "$2") on $2, $(sent_on "$3") on $3, $(sent_on lan) on lan"
}

test_channel_0_takes_the_first_nic() { rails 0 first second; }
test_channel_1_takes_the_second_nic() { rails 1 second first; }

run_tests
