#!/bin/bash
# The checker exposes each program's bug, says the same again, and says nothing of the twin.
source "$(dirname "$0")/bugs.bash"
at_once=3

# Several ranks may report, in any order.
outcome() { { reports; grep '^bugs: wrong data' err; } | sort; }

# The others go on without a rank that a busy host has held up, so one run may differ from the next.
expect_repeated() {
    local before
    for _ in {1..6}; do
        before=$(outcome)
        weft check --first "$seed" --seeds 1 "${@:2}" "$program" "$1"
        ((status == 0)) || [[ $(outcome) != "$before" ]] || return 0
    done
    fail "seed $seed gives '$before', and then '$(outcome)'"
}

check_program() {
    local processes=("$WEFT" run -n "$(ranks_of "$1")")
    expect_direct_route_passes "$1"
    expect_exposed "$1"
    expect_repeated "$1"
    expect_exposed "$1" "${processes[@]}"
    expect_repeated "$1" "${processes[@]}"
    expect_clean "$1"
    expect_clean "$1" "${processes[@]}"
}

test_all_programs_are_listed_and_half_pass_on_the_direct_route() {
    "$program" | cut -d ' ' -f 1 >names
    expect_lines names "${!rows[@]}"
    ((2 * ${#hidden[@]} >= ${#rows[@]})) || fail "only ${#hidden[@]} of ${#rows[@]} pass there"
}

for_each_program check_program
run_tests
