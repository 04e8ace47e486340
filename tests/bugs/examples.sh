#!/bin/bash
# The checker says nothing of the examples, and notices when one of their fences or waits is gone.
source "$(dirname "$0")/../cli/harness.bash"
patience=120
at_once=2
seeds=10
unset WEFT_CHECK WEFT_TIMEOUT
examples=$(realpath "$here/../../examples")

# The calls that can go, and why. The checker must say nothing without them.
declare -A needless=(
    [heat_kernel.h:swap_halos:flush]="a row is rewritten two steps after its put, and the neighbour's
        signal in between shows that the put has arrived"
    [heat.c:simulate:team_meet]="the barrier has covered the picture; the meeting only keeps rank 0
        from going on when another rank has failed"
    [recover.c:run_leg:team_meet]="it matters only if a rank dies in the middle of a barrier"
    [survive.c:work:team_meet]="it matters only if a rank dies in the last step"
)

# check_example NAME FOLDER
check_example() {
    case $1 in
    heat) weft check --seeds "$seeds" "$2/heat" 16 6 4 ;;
    recover) weft check --seeds "$seeds" "$WEFT" run -n 4 --keep-going "$2/recover" 16 42 ;;
    survive) weft check --seeds "$seeds" "$WEFT" run -n 3 --keep-going "$2/survive" ;;
    *) weft check --seeds "$seeds" -n 3 "$2/$1" ;;
    esac
}

test_nothing_is_reported() {
    local source name
    for source in "$examples"/*.c; do
        name=$(basename "$source" .c)
        if grep -q weft_team_join "$source"; then
            check_example "$name" "$build/examples"
        else
            WEFT_CHECK=1 weft run -n 1 "$build/examples/$name"
        fi
        ((status == 0)) || fail "$name: $(head -c 600 err)"
    done
    weft check --seeds "$seeds" -n 2 "$build/examples/heat" 17 5 2
    expect_status 0
}

# Copies the examples. The call named FILE:FUNCTION:OPERATION does nothing if MUTANT says so, and
# `sites` lists those names. Lines keep their numbers.
mutate() {
    cat >mutant.h <<'END'
#include <stdlib.h>
#include <string.h>
#define UNLESS(site, call) (strcmp(getenv("MUTANT"), site) ? call : WEFT_OK)
END
    awk '
        FNR == 1 { file = FILENAME; sub(/.*\//, "", file) }
        /^[A-Za-z].*\(/ { function_name = $0; sub(/\(.*/, "", function_name); sub(/.*[ *]/, "", function_name) }
        {
            while (match($0, /weft_(host_)?(flush|quiet|fence|sync|barrier|team_meet|packet_wait|wait[a-z_]*)\(/)) {
                call = substr($0, RSTART, RLENGTH - 1)
                site = file ":" function_name ":" substr(call, 6)
                if (seen[site]++)
                    site = site ":" seen[site]
                print site >"sites"
                printf "#define CALL_%d(...) UNLESS(\"<%s>\", %s(__VA_ARGS__))\n", ++calls, site, call >>"mutant.h"
                $0 = substr($0, 1, RSTART - 1) "CALL_" calls substr($0, RSTART + RLENGTH - 1)
            }
            print >file
        }' "$examples"/*.[ch]
}

test_each_needed_call_is_missed() {
    local source site name caught names=()
    mutate
    for source in *.c; do
        names+=("${source%.c}")
        cc -D_GNU_SOURCE -include mutant.h "-I$examples/../include" "$source" -o "${source%.c}" \
            "-L$build/lib" "-Wl,-rpath,$build/lib" -lweft -pthread || fail "cannot build $source"
        grep -q weft_team_join "$source" || continue
        MUTANT=none seeds=1 check_example "${source%.c}" .
        ((status == 0)) || fail "the unchanged copy of $source fails: $(head -c 600 err)"
    done
    (($(wc -l <sites) >= 6)) || fail "only these calls were found: $(<sites)"
    for site in $(<sites); do
        caught='' seeds=10
        [[ ! -v needless[$site] ]] || seeds=3
        for name in "${names[@]}"; do
            grep -qF "<$site>" "$name" || continue
            MUTANT="<$site>" check_example "$name" .
            ((status != 0)) || continue
            [[ ! -v needless[$site] ]] || fail "$name fails without $site: $(head -c 600 err)"
            grep -q '^weft check: seed [0-9]* failed' err || fail "$site: $(head -c 600 err)"
            caught=1
            break
        done
        [[ $caught || -v needless[$site] ]] || fail "nothing notices the loss of $site"
    done
}

run_tests
