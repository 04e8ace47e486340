#!/bin/bash
# The shape of the library: what it needs, what it exports, its size and its layers.
source "$(dirname "$0")/harness.bash"
library=$build/lib/libweft.so
layers=(base trace gpu net memory team engine mlx5 check window route collective shmem)

exports() { nm -D --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort; }

# The dynamic loader is part of libc.
test_needs_libc_alone() {
    need readelf
    must readelf -d "$library"
    expect_equal "$(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' log | grep -v '^ld-linux')" libc.so.6
}

test_exports_what_the_header_declares() {
    need nm
    grep -hzoP '\nWEFT_API [^(;]*\b\Kweft_\w+(?=\()' "$root"/include/weft/{host,collective}/*.h |
        tr '\0' '\n' | sort >declared
    exports "$library" >exported
    expect_match declared '^weft_version$'
    expect_none "not exported" "$(comm -23 declared exported)"
    expect_none "not declared" "$(comm -13 declared exported)"
}

# Removing the section from the middle of a segment would leave a hole, so it is subtracted.
test_is_under_800_kb() {
    need strip size
    must strip -o stripped "$library"
    local kernels bytes
    kernels=$(size -A stripped | awk '$1 == ".weft_kernels" { print $2 }')
    bytes=$(($(stat -c %s stripped) - ${kernels:-0}))
    ((bytes < 800000)) || fail "it has $bytes bytes"
}

test_folders_include_only_those_above() {
    local allowed='' folder
    for folder in "$root"/src/*/; do
        folder=$(basename "$folder")
        [[ " ${layers[*]} " == *" $folder "* ]] || fail "src/$folder has no place among the layers"
    done
    for folder in "${layers[@]}"; do
        allowed+="|$folder"
        expect_none "src/$folder reaches down" "$(
            cd "$root/src" &&
                grep -rnE "^\s*#\s*include\s*[<\"](\.\.|$(IFS='|' && echo "${layers[*]}"))/" "$folder" |
                grep -vE "include\s*([<\"](${allowed#|})/[^./]|<net/if\.h>)"
        )"
    done
}

# symbols FOLDER NM-OPTION: those of its objects. An old build may have objects without a source.
symbols() {
    (cd "$build/src" && find . -path "*/$1/*.c.o") | while read -r object; do
        [[ ! -e $root/src/$1/$(basename "$object" .o) ]] || echo "$build/src/$object"
    done | xargs -r nm -g "$2" | awk 'NF > 1 { print $NF }' | sort -u
}

test_folders_call_only_those_above() {
    need nm
    local folder
    : >wanted
    for folder in "${layers[@]}"; do
        symbols "$folder" --defined-only >defined
        [[ -s defined ]] || fail "src/$folder has no objects"
        expect_none "a folder above src/$folder uses" "$(comm -12 defined <(sort -u wanted))"
        symbols "$folder" --undefined-only | comm -23 - defined >>wanted
    done
}

# The algorithms are in the public headers, and their host side makes its windows and channels as a
# program would.
test_collectives_stand_on_the_public_api() {
    need nm
    local exceptions=(
        # Its calls are public ones, so they read options and fail as the others do.
        wf_check_need wf_check_version wf_struct_in wf_struct_out wf_finish wf_say wf_say_rule
        # route/grid.h: no public call launches the library's kernels.
        wf_check_channels wf_check_pointers wf_explain_failure wf_launch_grid
    )
    symbols collective --undefined-only | comm -23 - <(symbols collective --defined-only) >wanted
    expect_match wanted '^weft_window_alloc$'
    expect_none "src/collective calls" "$(grep '^wf_' wanted | grep -vxFf <(printf '%s\n' "${exceptions[@]}"))"
    expect_none "src/collective includes" "$(
        grep -rnE '^#include "' "$root/src/collective" |
            grep -vE '"(collective/.*|base/(platform|rules|settings|sized)|route/grid)\.h"'
    )"
}

# It is linked to libweft.so, so it can call nothing else. That leaves what the headers have inline.
test_openshmem_stands_on_the_public_api() {
    expect_none "src/shmem reaches inside" "$(
        grep -rnP '^#include ("\w*/|<weft/(kernel|mlx5|collective)/)|\b(wf_|WF_(?!SH_))' "$root/src/shmem"
    )"
}

test_driver_matches_the_toolkit() {
    need g++ nm
    need_cuda
    [[ -e $cuda_lib/stubs/libcuda.so ]] || skip "the CUDA toolkit has no stub libcuda.so"
    must g++ -std=c++14 "-I$root/include" "-I$root/src" -isystem "$cuda/include" \
        "$here/driver.cpp" -o driver
    must ./driver
    expect_match log '^cuInit$'
    expect_none "not in libcuda.so" "$(comm -23 <(sort log) <(exports "$cuda_lib/stubs/libcuda.so"))"
}

run_tests
