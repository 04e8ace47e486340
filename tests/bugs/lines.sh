#!/bin/bash
# A report names the program's line however it was linked, and fails the job however a rank ends.
source "$(dirname "$0")/../cli/harness.bash"
export WEFT_CHECK=1
shared=("-L$build/lib" "-Wl,-rpath,$build/lib" -lweft)
static=("$build/lib/libweft.a" -pthread -ldl)

# The ranks disagree on line 7, in a function of the header's; and on line 8, in the library's.
run_built_with() {
    cat >user.c <<'END'
#include <unistd.h>
#include <weft/weft.h>
int main(void)
{
    weft_team *team; weft_channels *channels; weft_window *window;
    weft_team_join(NULL, &team);
    weft_channels_create(team, &(weft_channels_options){.signals = 1 + weft_team_rank(team)}, &channels);
    weft_window_alloc(team, 1 + weft_team_rank(team), NULL, &window);
    _exit(0);
}
END
    cc "-I$here/../../include" user.c -o user "$@" || fail "cannot build with $*"
    weft run -n 2 ./user
    expect_status 86
    expect_match err '^weft: the checker has reported a bug'
    sed -n 's/^  called at //p' err | sort -u >places
}

expect_both_lines() {
    command -v addr2line >/dev/null || skip "there is no addr2line"
    run_built_with -g "$@"
    expect_lines places user.c:7 user.c:8
}

test_shared() { expect_both_lines -O0 "${shared[@]}"; }
test_shared_at_a_fixed_address() { expect_both_lines -O2 -no-pie "${shared[@]}"; }
test_static() { expect_both_lines -O2 "${static[@]}"; }
test_static_at_a_fixed_address() { expect_both_lines -O0 -no-pie "${static[@]}"; }

test_stripped() {
    run_built_with -O2 -s "${shared[@]}"
    expect_equal "$(grep -c '^/.*/user+0x[0-9a-f]*$' places)" 2
}

run_tests
