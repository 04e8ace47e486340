#!/bin/bash
# Failures, signals, and how a job ends. A grace of 100 seconds must not be used up.
source "$(dirname "$0")/harness.bash"

# Rank 1 runs the command $1 once rank 0 is ready, and rank 0 does the rest as a fake rank.
pair='[ $WEFT_RANK = 1 ] || exec "$RANK" ready "$@"; await 0.pid; eval "$0"'

test_exit_status() {
    weft run -n 3 --grace 100 sh -c '[ $WEFT_RANK != 2 ] || { echo why >&2; exit 7; }; sleep 60'
    expect_status 7
    expect_equal "$(<err)" $'why\nweft: rank 2 exited with status 7'
}

test_killed_rank() {
    weft run -n 2 sh -c '[ $WEFT_RANK = 0 ] || kill -SEGV $$'
    expect_status 139
    expect_lines err 'weft: rank 1 was killed by SIGSEGV'
}

# Has rank $1 and then the other end while the launcher cannot look. Rank 1 runs the command $2.
end_unseen() {
    start run -n 2 sh -c 'echo $$ >$WEFT_RANK.pid; await go$WEFT_RANK
                          [ $WEFT_RANK = 1 ] || exit 3; eval "$0"' "$2"
    await 0.pid 1.pid
    kill -STOP "$launcher"
    eventually is_stopped "$launcher"
    local rank
    for rank in "$1" $((1 - $1)); do
        echo >"go$rank"
        eventually is_dead "$(<"$rank.pid")"
    done
    kill -CONT "$launcher"
    finish
}

test_first_failure_is_reported() {
    end_unseen 1 'exit 4'
    expect_status 4
    expect_lines err 'weft: rank 1 exited with status 4'
}

test_kill_outranks_an_exit_that_overlaps_it() {
    end_unseen 0 'kill -KILL $$'
    expect_status 137
    expect_lines err 'weft: rank 1 was killed by SIGKILL'
}

test_success_is_marked_and_aborts_nothing() {
    weft run -n 2 sh -c "$pair" true exited=1 quiet
    expect_status 0
    expect_lines out quiet
}

test_failure_aborts_and_gives_time() {
    weft run -n 2 --grace 100 sh -c "$pair" 'exit 5' abort exited=1 quiet
    expect_status 5
    expect_lines out 'abort: rank 1 exited with status 5' quiet
}

test_failure_goes_from_abort_to_term_to_kill() {
    start run -n 2 --grace 100 sh -c "$pair" 'exit 5' signal hang
    await err
    kill -INT "$launcher"
    await out
    interrupt_until_dead
    finish
    expect_lines out 'signal 15, aborted 1'
    expect_no_leftovers
}

test_rank_that_hangs_is_killed_after_the_grace() {
    weft run -n 2 --grace 0.1 sh -c "$pair" 'exit 5' hang
    expect_status 5
    expect_match err 'sending SIGKILL'
    expect_no_leftovers
}

test_signals_abort_and_give_time() {
    local name
    for name in INT TERM HUP QUIT; do
        start run -n 2 --grace 100 "$RANK" ready abort quiet
        await 0.pid 1.pid
        kill -"$name" "$launcher"
        finish
        expect_status $((128 + $(kill -l "$name")))
        expect_lines out "abort: the job was ended by SIG$name"{,} quiet quiet
        expect_lines err "weft: the job was ended by SIG$name"
        rm ./*.pid
    done
}

test_signal_is_passed_on() {
    local name
    for name in INT TERM HUP QUIT; do
        start run -n 1 --grace 100 bash -c 'trap "echo got; exit" $0
                                            echo $$ >0.pid; while :; do sleep 0.01; done' "$name"
        await 0.pid
        kill -"$name" "$launcher"
        finish
        expect_lines out got
        rm 0.pid
    done
}

test_second_interrupt_hurries() {
    start run -n 2 --grace 100 "$RANK" ready hang
    await 0.pid 1.pid
    interrupt_until_dead
    finish
    expect_status 130
    expect_no_leftovers
}

test_user_signals_are_only_passed_on() {
    start run -n 2 "$RANK" ready signal signal
    await 0.pid 1.pid
    kill -USR1 "$launcher"
    kill -USR2 "$launcher"
    finish
    expect_status 0
    expect_lines out "signal $(kill -l USR1), aborted 0"{,} "signal $(kill -l USR2), aborted 0"{,}
}

test_nohup_is_honoured() {
    start_plain nohup "$WEFT" run -n 1 "$RANK" ready signal >out 2>err
    await 0.pid
    kill -HUP "$launcher"
    kill -USR1 "$launcher"
    finish
    expect_status 0
    expect_lines out "signal $(kill -l USR1), aborted 0"
}

test_ignored_sigchld_hides_no_failure() {
    bounded bash -c 'trap "" CHLD; exec "$WEFT" run -n 2 false' 2>err
    expect_equal $? 1
}

test_stop_and_continue() {
    local pid
    start run -n 2 "$RANK" ready signal
    await 0.pid 1.pid
    kill -TSTP "$launcher"
    for pid in "$launcher" "$(<0.pid)" "$(<1.pid)"; do eventually is_stopped "$pid"; done
    kill -CONT "$launcher"
    for pid in "$(<0.pid)" "$(<1.pid)"; do eventually is_awake "$pid"; done
    kill -USR1 "$launcher"
    finish
    expect_status 0
}

test_stopped_rank_gets_the_signal() {
    start run -n 1 --grace 100 sh -c 'echo $$ >0.pid; kill -STOP $$'
    await 0.pid
    eventually is_stopped "$(<0.pid)"
    kill -TERM "$launcher"
    finish
    expect_status 143
}

# A child, a grandchild in a new session, and an orphan in one that ignores SIGTERM.
family='sleep 60 & echo $! >child$WEFT_RANK.pid
        setsid sh -c "sleep 60 & echo \$! >far$WEFT_RANK.pid; wait" &
        (setsid sh -c "trap \"\" TERM; echo \$\$ >deaf$WEFT_RANK.pid; exec sleep 60" &)
        await child0.pid child1.pid far0.pid far1.pid deaf0.pid deaf1.pid; eval "$0"'

need_orphans() {
    weft run -n 1 "$RANK" adopt
    ! grep -q "cannot do 'adopt'" err || skip 'there is no PR_SET_CHILD_SUBREAPER, as in qemu-user'
}

test_no_leftovers_after_success() {
    need_orphans
    weft run -n 2 --grace 0.1 sh -c "$family" true
    expect_status 0
    expect_empty err
    expect_no_leftovers
}

test_no_leftovers_after_failure() {
    need_orphans
    weft run -n 2 --grace 0.1 sh -c "$family" '[ $WEFT_RANK = 0 ] || exit 3; wait'
    expect_status 3
    expect_no_leftovers
}

test_leftover_that_joined_is_aborted_first() {
    need_orphans
    weft run -n 1 --grace 100 sh -c '"$RANK" ready abort quiet & await 0.pid'
    expect_status 0
    expect_lines out 'abort: all ranks have ended' quiet
}

test_bystanders_are_left_alone() {
    need_orphans
    bounded sh -c 'sleep 60 & echo $! >older; exec "$WEFT" run -n 2 --grace 0.1 sh -c "$0" false' \
        "$family" 2>err
    expect_equal $? 1
    expect_no_leftovers
    is_awake "$(<older)" || fail 'a process from before the job was ended'
    kill "$(<older)"
}

test_ranks_die_with_the_launcher() {
    start run -n 2 "$RANK" ready hang
    await 0.pid 1.pid
    kill -KILL "$launcher"
    finish
    eventually is_dead "$(<0.pid)"
    eventually is_dead "$(<1.pid)"
}

run_tests
