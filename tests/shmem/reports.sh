#!/bin/bash
# The checker and the timeline, in OpenSHMEM's words.
source "$(dirname "$0")/shmem.bash"
patience=60

# finds NAME PATTERN...: a seed exposes the bug, and none its twin. LINE is the line that names it.
finds() {
    local line pattern
    line=buggy.c:$(grep -n "/\* $1 \*/" "$here/buggy.c" | cut -d: -f1)
    weft check -n 2 --seeds 10 "$pe" "$1"
    ((status != 0)) || fail "no seed exposes it"
    cat out err >all
    for pattern in "${@:2}"; do expect_match all "${pattern//LINE/$line}"; done
    expect_equal "$(grep -E '^( |weft check: [a-z ]+:)' all | grep -v 'weft run' | grep -E '\brank|weft_|\bwindow|channel')" ""
    weft check -n 2 --seeds 10 "$pe" "$1" fixed
    expect_status 0
}

test_source_reused() {
    finds source_reused "source changed: PE 0's shmem_long_put_nbi at LINE had not been completed" \
        "fix: call shmem_quiet before its source is reused"
}

test_no_fence() {
    finds no_fence "PE 0's shmem_long_put at LINE was still carrying 128 bytes at offset 0 of the symmetric heap on PE 1" \
        "fix: puts and atomics order nothing; use shmem_put_signal, or call shmem_fence"
}

test_sync_for_barrier() {
    finds sync_for_barrier "went on after PE .'s shmem_sync_all" "shmem_long_p at LINE .* of the global variables" \
        "fix: other contexts, syncs and collectives complete nothing; call shmem_quiet"
}

test_get_not_completed() { finds get_not_completed "not so: .*copy == 1"; }

test_two_writers() { finds two_writers "unordered writes: PE .'s shmem_long_p at LINE"; }

test_nobody_sends() {
    finds nobody_sends "deadlock" "PE 1's shmem_short_wait_until at LINE waits for any PE, on 2 bytes .*: wanted 5, saw 0"
}

test_the_timeline() {
    WEFT_TRACE=trace.json passes 2 a_fence_orders
    python3 "$here/../trace/check.py" trace.json >checked || fail "$(<checked)"
    python3 - <<'END' || fail "the trace is not as it should be"
import collections, json, re
events = json.load(open("trace.json"))["traceEvents"]
calls = collections.Counter(e["name"] for e in events if e["ph"] == "X" and "args" in e)
assert all(name.startswith("shmem_") for name in calls), calls
assert calls["shmem_long_put"] == calls["shmem_int_wait_until"] == calls["shmem_long_atomic_inc"] == 40, calls
names = [e["args"]["name"] for e in events if e["name"] in ("process_name", "thread_name")]
assert all(re.match(r"team 0 PE [01] |context \d |status", name) for name in names), names
assert any(e["ph"] == "s" for e in events)
END
}

test_everything_runs_under_the_timeline() { WEFT_TRACE=trace.json patience=200 passes 3 right; }

run_tests
