#!/bin/bash
# No kind of failure gets past tests/run or .ci/run.
source "$(dirname "$0")/harness.bash"

script() {
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

# expect_totals STATUS TOTALS COMMAND...
expect_totals() {
    "${@:3}" >out 2>&1
    status=$?
    expect_equal "$(tail -n 1 out)" "$2"
    expect_status "$1"
}

# expect_failure SCRIPT PASSED REASON
expect_failure() {
    script program "$1"
    expect_totals 1 "$2 passed, 1 failed, 0 skipped" "$root/tests/run" programs program
    expect_match out "^FAILED: program: $3"
}

test_counts_and_gives_reasons() {
    script program 'echo ok a; echo okay; echo skip b: no GPU; printf "ok c"'
    expect_totals 0 '2 passed, 0 failed, 1 skipped' "$root/tests/run" programs program
    expect_match out 'b: no GPU'
}

test_failure() { expect_failure 'echo ok a; echo not ok b: why' 1 'b: why'; }
test_bad_status() { expect_failure 'echo ok a; exit 3' 1 'exited with 3'; }
test_crash() { expect_failure "echo ok a; kill -SEGV \$\$" 1 'killed by SIGSEGV'; }
test_silence() { expect_failure true 0 'printed no result'; }
test_time_out() { TEST_SECONDS=1 expect_failure 'exec sleep 30' 0 'timed out'; }

test_stray_sanitizer_report() {
    expect_failure 'echo ok a; echo SUMMARY: ThreadSanitizer: race' 1 ThreadSanitizer
}

test_hardware_that_is_not_there() {
    [[ ! -e /dev/kfd && ! -e /dev/nvidiactl && ! -e /dev/infiniband ]] || skip "this host has some"
    expect_totals 1 '0 passed, 1 failed, 0 skipped' "$root/tests/run" hardware .
    expect_match out 'no GPU and no mlx5 NIC'
    [[ -s report.txt ]] || fail "there is no report"
}

test_ci_ends_with_the_totals() {
    PATH=$PWD:$PATH
    script make 'echo 3 passed, 2 failed, 1 skipped; echo make: Error 1 >&2; exit 2'
    expect_totals 1 '3 passed, 2 failed, 1 skipped' "$root/.ci/run"
    script make 'echo make: Error 1 >&2; exit 2'
    expect_totals 1 '0 passed, 1 failed, 0 skipped' "$root/.ci/run"
}

run_tests
