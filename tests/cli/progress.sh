#!/bin/bash
# The line of progress: on a terminal, and nowhere else.
source "$(dirname "$0")/harness.bash"
export TERM=xterm
patience=60
sweep=(bench --cpu --seconds 0.0005 latency rate --op "put,cas" --bytes "8,4K")

# Leaves all that was written in `raw`, each line of progress in `shown`, and what stays in `screen`.
on_terminal() {
    bounded python3 "$here/terminal.py" show "${columns-100}" "$@" >raw
    status=$?
    python3 "$here/terminal.py" render <raw >screen
    grep -oP '\e\[K\Kweft [a-z]+: \d[^\r]*' raw >shown
    ! grep -E 'weft [a-z]+: [0-9]+ of' screen || fail 'progress stays on the screen'
}

without_figures() { sed 's/ *[0-9.]\+//g' "$1"; }

test_a_sweep_counts_its_points() {
    on_terminal "$WEFT" "${sweep[@]}"
    expect_status 0
    expect_lines shown 'weft bench: '{'1 of 2: cpu latency','2 of 2: cpu rate'}{,', put of 8 B (1 of 3)',', put of 4 KiB (2 of 3)',', cas of 8 B (3 of 3)'}
    weft "${sweep[@]}"
    expect_empty err
    expect_equal "$(without_figures screen)" "$(without_figures out)"
}

test_a_job_shows_it_once() {
    on_terminal "$WEFT" run -n 2 "$WEFT" bench --cpu all_reduce -b 8 -e 16 -n 1 --runs 1
    expect_status 0
    expect_lines shown 'weft bench: 1 of 1: cpu all_reduce'{,', 8 B (1 of 2)',', 16 B (2 of 2)'}
    expect_equal "$(grep -c '^# cpu all_reduce\|^ .* f32 ' screen)" 3
}

test_an_error_has_its_line_to_itself() {
    on_terminal "$WEFT" bench --cpu bandwidth --op put --bytes 16T
    expect_status 1
    expect_match shown 'put of 16 TiB'
    expect_match raw $'\r\e\\[Kweft bench: bandwidth of put stops'
}

test_json_is_left_alone() {
    on_terminal sh -c '"$0" "$@" --json >json' "$WEFT" "${sweep[@]}"
    expect_match shown '2 of 2: cpu rate'
    expect_empty screen
    python3 -m json.tool json >/dev/null || fail 'the JSON is spoilt'
    on_terminal "$WEFT" "${sweep[@]}" --json
    python3 -m json.tool raw >/dev/null || fail 'the JSON on a terminal is spoilt'
}

test_none_in_a_log_on_a_dumb_terminal_or_in_the_background() {
    on_terminal sh -c '"$0" "$@" 2>log; TERM=dumb "$0" "$@"; set -m; "$0" "$@" & wait' "$WEFT" "${sweep[@]}"
    expect_equal "$(grep -c '^cpu rate' screen)" 3
    expect_empty shown
    expect_empty log
}

test_it_fits_a_narrow_terminal() {
    columns=21 on_terminal "$WEFT" "${sweep[@]}"
    expect_equal "$(sort -u shown | xargs)" 'weft bench: 1 of 2: weft bench: 2 of 2:'
}

test_the_doctor_counts_its_trials() {
    on_terminal "$WEFT" doctor --test
    expect_match screen '^variables +yes'
    expect_match shown 'of [0-9]+: host, threads$'
    awk '$3 != seen { wrong += $3 != ++seen } END { exit wrong || $3 ":" != $5 }' shown ||
        fail "it miscounts: $(<shown)"
}

test_check_counts_its_seeds_and_the_seconds() {
    on_terminal "$WEFT" check --first 7 --seeds 2 sleep 1.3
    expect_status 1
    expect_match shown '^weft check: 1 of 2: seed 7, for 1 s$'
    expect_match screen '^weft check: seed 7 checked nothing$'
}

run_tests
