#!/bin/bash
# `weft run` on several hosts, which are network namespaces.
source "$(dirname "$0")/start.bash"
isolate
address=10.1.0.1:7000

# launch HOST ARGS...: its name is the host's number.
launch() { spawn_on "$1" "$1" "$WEFT" run --hosts "$hosts" --address "$address" "${@:2}"; }

launch_all() {
    local host
    for ((host = 0; host < hosts; host++)); do launch "$host" --host "$host" "$@"; done
}

# Ranks that go on meeting. Rank R's process id is in the file rankR.
start_meeting() {
    local rank
    launch_all -n 1 sh -c 'exec "$MEMBER" join "touch=rank$WEFT_RANK" meet'
    for ((rank = 0; rank < hosts; rank++)); do await "rank$rank"; done
}

# expect_addresses IP...: of one rank on each host.
expect_addresses() {
    local rank=0 ip
    launch_all -n 1 "$MEMBER" join address
    expect_all 0
    for ip; do
        grep -qxF "$rank at $ip" "$rank.out" || fail "rank $rank is not at $ip: $(<"$rank.out")"
        rank=$((rank + 1))
    done
}

test_ranks_are_numbered_across_hosts() {
    lan 3
    launch 2 --host 1 -n 3 --tag "$MEMBER" join leave join
    launch 1 --host 2 -n 1 --tag "$MEMBER" join leave join
    launch 0 --host 0 -n 2 --tag "$MEMBER" join leave join
    expect_all 0
    local lines=('[0] 0/6 on 0' '[1] 1/6 on 0' '[2] 2/6 on 2' '[3] 3/6 on 2' '[4] 4/6 on 2'
        '[5] 5/6 on 5')
    expect_output "${lines[@]}" "${lines[@]}"
    expect_lines 1.out '[5] 5/6 on 5' '[5] 5/6 on 5'
}

test_one_command_serves_every_host() {
    lan 3
    for host in 2 1 0; do THREADS=2 launch "$host" -n 1 "$MEMBER" join; done
    expect_all 0
    expect_output '0/6 on 0' '1/6 on 0' '2/6 on 2' '3/6 on 2' '4/6 on 4' '5/6 on 4'
    expect_lines 0.out '0/6 on 0' '1/6 on 0'
}

test_launchers_may_share_a_host() {
    for name in a b; do
        spawn "$name" "$WEFT" run --hosts 2 --address localhost:7000 -n 1 "$MEMBER" join listeners
    done
    expect_end a 0
    expect_end b 0
    expect_output '0/2 on 0' '1/2 on 0' '0 listeners' '0 listeners'
}

test_each_host_deals_out_its_own_gpus() {
    lan 2
    local show='echo "$WEFT_RANK/$WEFT_SIZE $CUDA_VISIBLE_DEVICES"'
    launch 0 -n 1 --gpus 7 sh -c "$show"
    launch 1 -n 2 --gpus 4,5 sh -c "$show"
    expect_all 0
    expect_output '0/3 7' '1/3 4,5' '2/3 5,4'
}

test_each_host_has_its_own_mps() {
    lan 2
    mkdir tmp
    PATH=$here/../cli/mps:$PATH TMPDIR=$PWD/tmp launch_all -n 1 --mps --gpus 3 \
        sh -c 'test -e "$CUDA_MPS_PIPE_DIRECTORY/listening" && echo "$CUDA_MPS_PIPE_DIRECTORY"'
    expect_all 0 /weft-mps-
    ! cmp -s 0.out 1.out || fail "they share one"
    expect_equal "$(ls tmp)" ''
}

test_only_rank_0_reads_input() {
    lan 2
    for host in 0 1; do
        spawn_on "$host" "$host" sh -c 'echo "$0" | "$@"' "for $host" \
            "$WEFT" run --hosts 2 --address "$address" -n 1 cat
    done
    expect_all 0
    expect_output 'for 0'
}

test_ipv6() {
    hosts=2 address='[fd01::1]:7000'
    make_hosts 2
    network lan fd01:: 0 1
    expect_addresses '[fd01::1]' '[fd01::2]'
}

test_a_name_that_is_loopback_at_home() {
    hosts=2 address=node0:7000
    make_hosts 2
    network own 10.9.0. 0
    network lan 10.1.0. 0 1
    echo 127.0.1.1 node0 >>names0
    echo 10.1.0.1 node0 >>names1
    expect_addresses 10.1.0.1 10.1.0.2
}

# One address has no route, one is silent, and one reaches only some hosts.
test_a_name_with_several_addresses() {
    hosts=3 address=node0:7000
    make_hosts 3
    network few 10.2.0. 0 1
    network lan 10.3.0. 0 1 2
    printf '%s node0\n' fd07::1 10.2.0.1 10.3.0.99 10.3.0.1 | tee -a names0 names1 >>names2
    RESOLV_MULTI=on expect_addresses 10.3.0.1 10.3.0.2 10.3.0.3
}

test_hosts_that_share_no_network() {
    hosts=3 address=node0:7000
    make_hosts 3
    network one 10.2.0. 0 1
    network two 10.3.0. 0 2
    printf '%s node0\n' 10.2.0.1 10.3.0.1 | tee -a names0 names1 >>names2
    RESOLV_MULTI=on launch_all -n 1 true
    expect_all 1 'no address of host 0 is reached by all hosts'
}

test_an_unreachable_address_is_named() {
    lan 2
    export WEFT_TIMEOUT=0.5
    for address in 10.8.0.1:7000 '[fd08::1]:7000' 10.1.0.99:7000 10.1.0.1:7000; do
        launch 1 -n 1 true
        expect_end 1 1 "reach.* ${address/[/\\[}"
    done
    expect_match 1.out 'Connection refused'
    address=nowhere.invalid:7000 launch 1 -n 1 true
    expect_end 1 1 'cannot look up .nowhere.invalid'
    launch 1 --host 0 -n 1 true
    expect_end 1 1 'cannot listen at .10.1.0.1'
}

test_a_missing_host_is_named() {
    lan 3
    launch 2 --host 2 -n 1 true
    await 2.pid
    WEFT_TIMEOUT=3 launch 0 --host 0 -n 1 true
    expect_end 0 1 'host 1 did not come in time'
    expect_end 2 1 'host 1 did not come in time'
}

test_hosts_that_disagree() {
    lan 3
    launch 0 -n 1 true
    launch 1 --host 1 -n 1 true
    launch 2 --host 1 -n 1 true
    expect_all 1 'two hosts have the number 1'
    hosts=2 launch 0 -n 1 true
    launch 1 -n 1 true
    hosts=2 expect_all 1 'host 0 expects 2 hosts, and another 3'
}

test_a_failure_ends_every_host() {
    lan 3
    launch_all -n 1 sh -c '[ "$WEFT_RANK" = 2 ] && exit 7; exec sleep 100'
    expect_all 7
    expect_lines 0.out 'weft: host 2: rank 2 exited with status 7'
    expect_lines 1.out 'weft: host 2: rank 2 exited with status 7'
    expect_lines 2.out 'weft: rank 2 exited with status 7'
}

test_a_host_that_is_done_learns_of_a_later_failure() {
    lan 3
    launch_all -n 1 sh -c 'echo $$ >"rank$WEFT_RANK"; [ "$WEFT_RANK" != 1 ] || { await go; exit 9; }'
    await rank0 rank2
    eventually is_dead "$(<rank0)"
    eventually is_dead "$(<rank2)"
    echo >go
    expect_all 9 'rank 1 exited with status 9'
}

test_a_missing_program_ends_every_host() {
    lan 2
    launch 0 -n 1 sleep 100
    launch 1 -n 1 ./nothing
    expect_all 127 "cannot run './nothing'"
}

test_a_killed_rank_is_blamed_and_not_its_peers() {
    lan 3
    start_meeting
    kill -KILL "$(<rank1)"
    expect_all 137 'rank 1 was killed by SIGKILL'
}

test_a_signal_ends_every_host() {
    lan 3
    start_meeting
    kill -INT "$(<2.pid)"
    expect_all 130 'aborted: .*the job was ended by SIGINT'
    expect_match 1.out '^weft: host 2: the job was ended by SIGINT'
}

test_a_signal_ends_the_wait_for_hosts() {
    lan 2
    launch 0 -n 1 true
    eventually listens 0
    kill -TERM "$(<0.pid)"
    expect_end 0 143 'ended by SIGTERM'
}

test_a_killed_launcher_ends_every_host() {
    lan 3
    for victim in 0 2; do
        rm -f rank?
        launch_all -n 1 sh -c 'echo $$ >"rank$WEFT_RANK"; exec sleep 100'
        await rank0 rank1 rank2
        kill -KILL "$(<"$victim.pid")"
        expect_end "$victim" 137
        expect_end 1 1 "host $victim: its .weft run. has died"
        expect_end $((2 - victim)) 1 "host $victim: its .weft run. has died"
    done
}

test_a_cut_cable_ends_both_sides() {
    lan 2
    WEFT_TIMEOUT=4 launch_all -n 1 sh -c 'echo $$ >"rank$WEFT_RANK"; exec sleep 100'
    await rank0 rank1
    on switch ip link set lan1 nomaster
    expect_end 0 1 'host 1: .* is cut off'
    expect_end 1 1 'host 0: .* is cut off'
}

test_bad_usage() {
    local pattern words
    while read -r pattern words; do
        # shellcheck disable=SC2086
        weft run -n 1 $words true
        expect_status 2
        expect_match err "$pattern"
    done <<END
with.--hosts --address a:1
with.--hosts --host 0
with.--address --hosts 2
needs.a.port --hosts 2 --address a
is.not.HOST --hosts 2 --address [::1:5
number.of.hosts --hosts 0
host's.number --hosts 2 --host -1
outside.a.job.of.2 --hosts 2 --host 2 --address a:1
END
}

test_a_rank_exits_at_each_phase() {
    lan 2
    for phase in start meeting vote; do
        for victim in 0 1; do
            QUIT=$phase launch "$victim" -n 1 "$MEMBER" join
            launch $((1 - victim)) -n 1 "$MEMBER" join
            expect_all 3
            expect_match $((1 - victim)).out "^peer lost: team_join: .*rank $victim"
        done
    done
}

run_tests
