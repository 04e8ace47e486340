#!/bin/bash
# `weft run --keep-going`, on one host and on several, which are network namespaces.
source "$(dirname "$0")/start.bash"
isolate
at_once=2

# Rank R's process id is in the file rankR. It then does what the arguments say.
program=(sh -c 'exec "$MEMBER" join "touch=rank$WEFT_RANK" "$@"' sh)

alone() {
    spawn job "$WEFT" run --keep-going --grace 0.1 -n 3 "${program[@]}" "$@"
    await rank0 rank1 rank2
}

across() {
    local host
    lan 3
    for host in 0 1 2; do
        spawn_on "$host" "$host" "$WEFT" run --hosts 3 --address 10.1.0.1:7000 --host "$host" \
            --keep-going --grace 0.1 -n 1 "${program[@]}" "$@"
    done
    await rank0 rank1 rank2
}

test_a_rank_that_is_left_out_does_not_count() {
    alone outlive
    kill -KILL "$(<rank0)"
    expect_end job 0 '^weft: rank 0 was killed by SIGKILL; the job goes on$'
    expect_match job.out '^1/2$'
}

test_one_that_is_not_does() {
    alone await=go
    kill -KILL "$(<rank1)"
    eventually grep -q 'goes on' job.out
    touch go
    expect_end job 137 '^weft: rank 1 was killed by SIGKILL$'
}

test_a_survivor_that_fails_counts() {
    alone outlive nonsense
    kill -KILL "$(<rank2)"
    expect_end job 3 'exited with status 3$'
}

test_a_stopped_rank_is_ended_with_the_job() {
    PATIENCE=2 alone await=go outlive
    kill -STOP "$(<rank1)"
    kill -KILL "$(<rank2)"
    eventually is_stopped "$(<rank1)"
    touch go
    expect_end job 0 'ending the ranks that were voted out'
    is_dead "$(<rank1)" || fail "rank 1 is left"
}

test_a_signal_still_ends_the_job() {
    alone meet
    kill -TERM "$(<job.pid)"
    expect_end job 143 'ended by SIGTERM'
}

test_every_host_learns_that_a_rank_was_left_out() {
    across outlive
    kill -KILL "$(<rank0)"
    expect_all 0
    expect_match 2.out '^1/2$'
}

test_every_host_learns_of_a_failure_that_counts() {
    across await=go
    kill -KILL "$(<rank1)"
    eventually grep -q 'goes on' 1.out
    touch go
    expect_all 137 'rank 1 was killed by SIGKILL$'
}

outlive_launcher() {
    across outlive
    kill -KILL "$(<"$1.pid")"
    expect_end 1 0 '/2$'
    expect_end $((2 - $1)) 0 "host $1: its .weft run. has died.*the job goes on"
}

test_the_job_outlives_host_0() { outlive_launcher 0; }
test_the_job_outlives_another_host() { outlive_launcher 2; }

test_a_lost_host_counts_unless_it_is_left_out() {
    across await=go
    kill -KILL "$(<2.pid)"
    eventually grep -q 'goes on' 0.out
    touch go
    expect_end 0 1 'no shrink left out'
    expect_end 1 1 'no shrink left out'
}

run_tests
