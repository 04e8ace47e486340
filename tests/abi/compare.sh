#!/bin/bash
# Today's library and headers keep the ABI of each release that is frozen here.
source "$(dirname "$0")/../project/harness.bash"
source "$here/describe.bash"
releases=("$here"/[0-9]*.[0-9]*)

# Prints how abidiff's second argument breaks with its first. Additions break nothing.
breaks() { abidiff --no-added-syms --no-default-suppression --suppr "$here/growth.abignore" "$@"; }

# inlined_breaks FROZEN_INCLUDE INCLUDE: the same, for what programs compile in.
inlined_breaks() {
    local side
    type_probe "$1" >types.c
    constant_probe "$1" >constants.c
    for side in "old:$1" "new:$2"; do
        cc -g -shared -fPIC -DWEFT_MLX5=1 "-I${side#*:}" types.c -o "${side%%:*}.so" &&
            cc -DWEFT_MLX5=1 "-I${side#*:}" constants.c -o constants &&
            ./constants >"${side%%:*}.txt" || return
    done
    diff old.txt new.txt && breaks old.so new.so
}

test_sonames_and_symbol_versions() {
    need readelf nm
    local name
    for name in libweft libweft-shmem; do
        must readelf -d "$build/lib/$name.so"
        expect_match log "\(SONAME\).*\[$name\.so\.1\]"
        must nm -D --defined-only "$build/lib/$name.so"
        expect_none "$name exports without a version" "$(grep -vE ' A |@WEFT(_SHMEM)?_1\.[0-9]+$' log)"
    done
    shmem_functions "$here/1.0/include" | sort >promised
    expect_match promised '^shmem_init$'
    expect_none "gone from libweft-shmem" "$(grep -oP '\w+(?=@@?WEFT_SHMEM_1\.0$)' log | sort | comm -13 - promised)"
}

test_the_library_keeps_each_release_s_functions() {
    need abidw abidiff cmake
    local release
    must describe_library today.abi
    for release in "${releases[@]}"; do
        breaks "$release/libweft.abi" today.abi >report 2>&1 || fail "since ${release##*/}: $(head -c 900 report)"
    done
}

test_the_headers_keep_each_release_s_layouts() {
    need abidiff
    local release
    for release in "${releases[@]}"; do
        inlined_breaks "$release/include" "$root/include" >report 2>&1 ||
            fail "since ${release##*/}: $(head -c 900 report)"
    done
}

# Each line is a header, an edit, and a word of the report or else `fine`.
test_breaks_are_seen_and_additions_are_not() {
    need abidiff
    local file edit word frozen=$here/1.0/include
    while IFS='|' read -r file edit word; do
        rm -rf edited && cp -r "$frozen" edited
        sed -i "$edit" "edited/$file"
        ! cmp -s "$frozen/$file" "edited/$file" || fail "$edit changes nothing"
        if inlined_breaks "$frozen" edited >report 2>&1; then
            [[ $word == fine ]] || fail "$edit goes unseen"
        else
            expect_match report "$word"
        fi
    done <<'END'
weft/kernel/layout.h|s/^    uint64_t flushed;/uint64_t other; &/|wf_ring
weft/kernel/layout.h|s/^} wf_channel_table;/uint64_t other; &/|wf_channel_table
weft/kernel/layout.h|s/define WF_TILE 32U/define WF_TILE 16U/|WF_TILE
weft/types.h|s/^    WEFT_TIMEOUT,/WEFT_OTHER, &/|WEFT_TIMEOUT
weft/host/window.h|s/^    uint64_t offset;/double other; &/|weft_location
weft/host/team.h|s/^} weft_team_options;/double other; &/|weft_team_options
weft/host/window.h|s/^    uint64_t offset;/uint32_t offset;/;s/^} weft_location;/double other; &/|offset
weft/host/window.h|s/^} weft_location;/double other; &/|fine
weft/types.h|s/^} weft_status;/, WEFT_OTHER &/|fine
END
}

run_tests
