#!/bin/bash
# The README's chart shows the figures of docs/performance.md.
source "$(dirname "$0")/harness.bash"

test_it_is_fresh() {
    need python3
    must python3 "$root/tools/chart.py" --check
}

test_it_follows_the_page() {
    need python3
    mkdir docs tools
    cp "$root/tools/chart.py" tools
    cp "$root/docs/speed.svg" docs
    sed -E 's/^\| 16 KiB \|[^|]*\|[^|]*/| 16 KiB | 1 \/ 1 | 1,000 \/ 7,700 /' \
        "$root/docs/performance.md" >docs/performance.md
    ! python3 tools/chart.py --check 2>log || fail "it passes"
    expect_match log 'is stale'
    must python3 tools/chart.py
    expect_match docs/speed.svg '>7\.7×<'
}

run_tests
