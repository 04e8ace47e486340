#!/bin/bash
# The command line, and what a rank is given.
source "$(dirname "$0")/harness.bash"

test_bad_usage() {
    local value
    refused 'with -n' run true
    refused 'give a program' run -n 2
    refused '-n needs a value' run -n
    refused 'no sense' run -n 2 --mps --gpus none true
    refused 'names 1 twice' run -n 2 --gpus 1,0,1 true
    for value in 0 -1 16385 2x '' 99999999999999999999; do
        refused 'from 1 to 16384' run -n "$value" true
    done
    for value in -1 nan 1s '' 1e99; do
        refused 'number of seconds' run -n 1 --grace "$value" true
    done
    for value in '' '0,' -1 '0;1' all "$(seq -s, 200)"; do
        refused 'indices or UUIDs' run -n 1 --gpus "$value" true
    done
}

test_arguments_reach_the_program() {
    weft run -n1 printf '%s|' -n '' 'a b' --tag
    expect_lines out '-n||a b|--tag|'
    weft run -n 1 -- printf %s --help
    expect_lines out --help
}

test_rank_and_size() {
    WEFT_RANK=7 WEFT_SIZE=9 weft run -n 3 sh -c 'echo $WEFT_RANK/$WEFT_SIZE'
    expect_status 0
    expect_lines out 0/3 1/3 2/3
    expect_empty err
}

test_one_page_for_each_job() {
    local size name secret
    weft run -n 3 sh -c '"$RANK" show && "$RANK" show && env >>environment'
    expect_status 0
    read -r size name secret <out
    expect_equal "$size $(wc -l <out) $(sort -u out | wc -l)" '3 6 1'
    [[ $name != "$secret" ]] || fail 'the name is the secret'
    ! grep -q "$secret" environment || fail 'the secret is in the environment'
    weft run -n 1 "$RANK" show
    ! grep -qE "$name|$secret" out || fail 'two jobs share a name or a secret'
}

test_input_goes_to_rank_0() {
    weft run -n 3 sh -c 'echo "$WEFT_RANK:$(cat)"' <<<hello
    expect_lines out 0:hello 1: 2:
}

test_own_group_in_the_same_session() {
    local session
    read -r _ _ _ _ _ session _ </proc/self/stat
    weft run -n 2 sh -c 'read -r pid _ _ _ group session _ </proc/$$/stat
                         echo $((pid == group)) $session'
    expect_lines out "1 $session" "1 $session"
}

test_ranks_inherit_no_descriptors_or_blocked_signals() {
    weft run -n 2 ls -m /proc/self/fd
    expect_lines out "$(ls -m /proc/self/fd)" "$(ls -m /proc/self/fd)"
    weft run -n 1 grep SigBlk /proc/self/status
    expect_lines out "$(grep SigBlk /proc/self/status)"
}

test_closed_standard_descriptors() {
    bounded "$WEFT" run -n 2 sh -c 'cat && echo out && echo err >&2 && "$RANK"' <&- >&- 2>&-
    expect_equal $? 0
}

test_file_limit_is_raised_for_the_launcher_only() {
    (($(ulimit -Hn) >= 256)) || skip 'the hard limit on open files is low'
    ulimit -Sn 64
    weft run -n 80 sh -c 'ulimit -n'
    expect_status 0
    expect_equal "$(wc -l <out) $(sort -u out)" '80 64'
    ulimit -Hn 64
    weft run -n 80 echo started
    expect_status 1
    expect_match err 'ulimit -Hn'
    expect_empty out
}

test_program_that_cannot_run() {
    weft run -n 4 ./absent
    expect_status 127
    expect_lines err "weft: cannot run './absent': No such file or directory"
    : >plain
    weft run -n 4 ./plain
    expect_status 126
    expect_lines err "weft: cannot run './plain': Permission denied"
}

test_bench_runs_the_installed_program() {
    mkdir -p bin libexec/weft
    cp "$WEFT"* bin
    ln -s bin/weft link
    WEFT=./link weft bench
    expect_status 127
    expect_match err 'cannot run .*/libexec/weft/weft-bench'
    printf '#!/bin/sh\necho "$0" $# "$@"; exit 5\n' >libexec/weft/weft-bench
    chmod +x libexec/weft/weft-bench
    WEFT=./link weft bench put --json
    expect_status 5
    expect_lines out "$(pwd -P)/bin/../libexec/weft/weft-bench 2 put --json"
}

run_tests
