# Checks that the CPU's and the GPU's examples share. It follows the harness of tests/cli.
# shellcheck source=../cli/harness.bash
source "$(dirname "${BASH_SOURCE[0]}")/../cli/harness.bash"

# expect_heat WHERE RANKS [ROUTE]
expect_heat() {
    expect_status 0
    expect_match out "^$2 ranks of [0-9]+ blocks? on the $1, route ${3-direct}: [0-9.]+ us a step"
    expect_match out "^1 rank of .* on the $1"
    expect_match out "the same, bit for bit"
}

# expect_recovery VICTIM SURVIVORS STEP: of a job that lost one rank.
expect_recovery() {
    expect_status 0
    expect_match out "^rank [0-9]+: .*rank $1\b"
    expect_match out "^$2 of $(($2 + 1)) ranks go on from step $3$"
    expect_match out "the result is one rank's, bit for bit"
}

expect_ring() {
    expect_status 0
    expect_lines out "rank 0 got 102" "rank 1 got 100" "rank 2 got 101"
}

# expect_patterns SUFFIX WORD...: runs stream and overlap, with these words for `weft run`.
expect_patterns() {
    weft run -n 3 "${@:2}" "$build/examples/stream$1"
    expect_status 0
    expect_lines out "rank "{0,1,2}": the messages are right"
    weft run -n 3 "${@:2}" "$build/examples/overlap$1"
    expect_status 0
    expect_lines out "rank "{0,1,2}": the sums are right"
}

# expect_survival SUFFIX WORD...: the same for survive.
expect_survival() {
    weft run -n 3 --keep-going "${@:2}" "$build/examples/survive$1"
    expect_status 0
    expect_lines out "rank "{0,1}" of 2: the sum is right"
}

expect_steer() {
    expect_status 0
    expect_match out "^orders go through $1"
    expect_equal "$(tail -n +2 out | tr '\n' ';')" \
        "at (30, 40) after 40 steps;at (-20, 40) after 90 steps;at (-20, -60) after 190 steps;at (0, 0) after 250 steps;"
}

run() {
    bounded "$@" >out 2>err
    status=$?
}

# expect_rows WHERE NAME...: the JSON in `out` has sound rows for just these.
expect_rows() {
    expect_status 0
    python3 - "$@" <<'END' || fail "bad rows: $(head -c 300 out)"
import json, sys
rows = json.load(open("out"))
assert {(r["on"], r["name"]) for r in rows} == {(sys.argv[1], name) for name in sys.argv[2:]}
assert all(0 < r["median_us"] <= r["p99_us"] for r in rows)
medians = {(r["name"], r["what"]): r["median_us"] for r in rows}
peers = [r for r in rows if "peer" in r]
assert peers and all(abs(r["time_over_peer"] * medians[r["name"], r["peer"]] / r["median_us"] - 1) < 0.01 for r in peers)
END
}

# shellcheck disable=SC2034
operations="put get signal value notify atomic fetch cas"

# expect_points WHERE ROUTE NAMES OPERATIONS SIZES [NAMES OPERATIONS]: the JSON in `out` has just
# these points of sweeps, once each, and their figures agree with each other.
expect_points() {
    expect_status 0
    python3 - "$@" <<'END' || fail "bad points: $(head -c 300 out)"
import json, math, sys
on, route, names, operations, sizes, *more = sys.argv[1:]
sizes_of = lambda op: map(int, sizes.split()) if op in ("put", "get", "signal") else [8 * (op != "notify")]
wanted = [(name, op, size) for some, ops in [(names, operations), more or ("", "")]
          for name in some.split() for op in ops.split() for size in sizes_of(op)]
rows = json.load(open("out"))
assert sorted((r["name"], r["what"], r["bytes"]) for r in rows) == sorted(wanted)
for r in rows:
    assert (r["on"], r["route"]) == (on, route) and bool(r["network"]) == (route == "proxy")
    assert 0 < r["median_us"] <= r["p99_us"] and r["samples"] > 0
    assert math.isclose(r["million_per_s"] * r["median_us"], 1, rel_tol=1e-4)
    assert math.isclose(r["gb_per_s"] * 1e3, r["million_per_s"] * r["bytes"], rel_tol=1e-4)
END
}

# Reads lines of ARGUMENTS|PATTERN: `weft bench` refuses each, with that message.
expect_bench_refuses() {
    local words message arguments
    while IFS='|' read -r words message; do
        read -ra arguments <<<"$words"
        weft bench "${arguments[@]}" </dev/null
        expect_status 2
        expect_match err "$message"
        expect_empty out
    done
}
