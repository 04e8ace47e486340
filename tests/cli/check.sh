#!/bin/bash
# `weft check`, around a stand-in for the checker. tests/bugs has it around the real one.
source "$(dirname "$0")/harness.bash"
export CHECKED=$build/tests/cli/fake-finder
unset WEFT_CHECK WEFT_TIMEOUT

test_tries_each_seed_quietly() {
    weft check sh -c '"$CHECKED"; echo $WEFT_CHECK $WEFT_TIMEOUT | tee -a seen; cat' <<<input
    expect_status 0
    expect_lines out 'weft check: seeds 1 to 20 passed'
    expect_empty err
    expect_equal "$(<seen)" "$(seq -f '%g 10' 20)"
}

test_first_seed_and_timeout_can_be_set() {
    local note='"$CHECKED"; echo $WEFT_CHECK $WEFT_TIMEOUT >>seen'
    WEFT_CHECK=5 WEFT_TIMEOUT=77 weft check --seeds 2 sh -c "$note"
    WEFT_CHECK=5 weft check --first 0 --seeds 1 sh -c "$note"
    expect_lines out 'weft check: seed 0 passed'
    expect_equal "$(<seen)" $'5 77\n6 77\n0 10'
}

test_stops_at_a_failure_and_shows_only_that_run() {
    weft check sh -c '"$CHECKED"; echo out $WEFT_CHECK | tee last; printf "err $WEFT_CHECK" >&2
                      [ $WEFT_CHECK != 3 ] || exit 7'
    expect_status 7
    expect_lines out 'out 3'
    expect_lines last 'out 3'
    expect_equal "$(head -n 2 err)" $'err 3\nweft check: seed 3 failed: the program exited with status 7'
    weft check sh -c 'kill -SEGV $$'
    expect_status 139
    expect_match err 'seed 1 failed: the program was killed by SIGSEGV'
}

test_the_printed_command_repeats_the_run() {
    local script='printf "<%s>" "$WEFT_CHECK$WEFT_SIZE$WEFT_ROUTE" "$@" >seen$WEFT_RANK; "$CHECKED" 2'
    WEFT_ROUTE=direct WEFT_SECRET=hidden weft check -n 1 sh -c "$script" sh \
        '' 'a b' "it's" '$(touch x)' '*' '~' $'two\nlines' 'a=b' "\\"
    expect_status 86
    expect_match seen0 '^<21direct><><a b>'
    mv seen0 first
    ! grep -q hidden err || fail "it shows the secret"
    bounded sh -c "$(sed '1,/^To repeat it:$/d' err)" 2>again
    expect_equal $? 86
    expect_match again '^weft check: deadlock: made up'
    cmp first seen0 || fail "the arguments differ"
}

test_a_report_fails_though_status_and_output_are_swallowed() {
    weft check sh -c 'setsid -w "$CHECKED" 4 2>/dev/null; true'
    expect_status 86
    expect_match err 'seed 4 failed: the checker has reported a bug'
}

test_a_report_in_the_output_is_enough() {
    weft check echo '[1] weft check: signal race: from afar'
    expect_status 86
    weft check --seeds 1 sh -c '"$CHECKED"; echo weft check: possible cause: deadlock: no'
    expect_status 0
}

test_a_program_without_the_checker_does_not_pass() {
    weft check true
    expect_status 1
    expect_match err 'never ran under the checker'
    weft check -n 2 env -u WEFT_CHECK "$CHECKED"
    expect_status 1
    expect_match err 'seed 1 checked nothing'
}

test_a_run_is_bounded() {
    weft check --limit 1 -n 2 sh -c 'echo $$ >$WEFT_RANK.pid; exec sleep 60'
    expect_status 124
    expect_match err 'ran for over 1 s'
    expect_no_leftovers
}

test_leftovers_are_ended() {
    [[ ! -e $WEFT.arm64 ]] || skip "qemu-user cannot adopt orphans"
    weft check --seeds 2 sh -c 'setsid sleep 60 & echo $! >$WEFT_CHECK.pid; "$CHECKED"'
    expect_status 0
    expect_no_leftovers
}

test_ctrl_c_ends_the_run_and_names_it() {
    start check -n 2 sh -c 'echo $$ >$WEFT_RANK.pid; exec sleep 60'
    await 0.pid 1.pid
    kill -INT "$launcher"
    finish
    expect_status 130
    expect_match err 'seed 1 was ended by SIGINT'
    expect_match err '^    WEFT_CHECK=1 '
    expect_no_leftovers
}

test_a_second_ctrl_c_kills() {
    start check sh -c 'trap "" INT TERM; echo $$ >0.pid; exec sleep 60'
    await 0.pid
    interrupt_until_dead
    finish
    expect_status 130
    expect_no_leftovers
}

test_long_output_keeps_its_ends() {
    weft check sh -c 'echo first; head -c 9000000 /dev/zero; echo last; exit 3'
    expect_status 3
    expect_equal "$(tr -d '\0' <out)" $'first\n\n[6291456 bytes are left out]\nlast'
}

test_bad_arguments() {
    local arguments
    for arguments in '' '-n 0 true' '--seeds 0 true' '--seeds -1 true' '--first x true' \
        '--limit' '--what true' '--first 999999999999999999 true'; do
        # shellcheck disable=SC2086
        weft check $arguments
        expect_status 2
        expect_match err 'see `weft check --help`'
    done
    weft check ./missing
    expect_status 127
    expect_match err "cannot run './missing'"
    weft check --help
    expect_status 0
    expect_match out '^Usage: weft check'
}

run_tests
