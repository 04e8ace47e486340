#!/bin/bash
# The pages of docs/reference are fresh and complete, and the macros' prototypes are true.
source "$(dirname "$0")/harness.bash"
tree=$root

reference() { PYTHONPATH=$tree python3 -B -m tools.reference "$@"; }

# Goes on in a copy, which a case may spoil.
use_a_copy() {
    mkdir -p copy/docs
    cp -r "$root"/{include,python,tools} copy
    cp -r "$root/docs/reference" copy/docs
    tree=$PWD/copy
}

# With -Wconversion, an integer that is too wide or has the wrong sign is an error too.
compile_calls() {
    reference --calls >calls.c &&
        "$1" -std=c11 -fsyntax-only "-I$tree/include" "${strict[@]}" calls.c
}

test_pages_are_fresh_and_describe_every_name() {
    need python3
    must reference --check
}

# The compiler's list, so that a declaration which the generator cannot read is not missed.
test_every_name_that_a_compiler_sees_has_an_anchor() {
    need cc
    printf '#include <%s>\n' shmemx.h weft/collectives.h >all.c
    must cc -E -P -dN -DWEFT_MLX5=1 "-I$root/include" all.c
    grep -oP '"(\\.|[^"\\])*"(*SKIP)(*F)|\b(weft|WEFT|shmemx|SHMEMX)_\w+' log |
        grep -vE '_H$|_create_for$' | sed -E 's/^[A-Z0-9_]+$/\L&-constant/' | sort -u >seen
    grep -oP '<a id="\K[^"]+|^#+ .\K[a-z0-9_]+(?=.$)' "$root/docs/reference/c.md" >anchors
    expect_match seen '^weft_block$'
    expect_none "no anchor" "$(comm -23 seen <(sort -u anchors))"
}

test_macros_take_what_their_prototypes_say() {
    need python3 cc
    must compile_calls cc
    expect_match calls.c 'call_weft_put_in_full'
}

test_a_prototype_that_has_drifted_is_found() {
    need python3 cc
    use_a_copy
    sed -i -e 's/weft_fence(weft_group g, weft_channel ch,/weft_fence(weft_group g,/' \
        -e 's/\(weft_sync(weft_group g, weft_channel ch,\) uint32_t/\1 uint64_t/' \
        copy/include/weft/kernel.h
    ! compile_calls cc 2>log || fail "it compiles"
    expect_match log call_weft_fence
    expect_match log call_weft_sync
}

test_what_is_stale_or_undescribed_is_found() {
    need python3
    use_a_copy
    cat >>copy/include/weft/kernel.h <<END
WEFT_API void weft_bare(void);
/* It lacks a prototype. */
#define weft_untyped(g) g
/* Its members lack comments. */
typedef struct weft_pair {
    int left;
} weft_pair;
/* So do these. */
typedef enum weft_colour {
    WEFT_RED
} weft_colour;
END
    echo 'WF_FN void weft_stray(void);' >>copy/include/weft/kernel/ring.h
    printf '%s\n' 'class Bare:' '    width: int' '    def grow(self) -> None: ...' \
        >>copy/python/weft/triton.py
    ! reference --check 2>log || fail "it passes"
    local fault
    for fault in 'weft_bare has no desc' 'weft_untyped must begin' 'left of weft_pair has no desc' \
        'WEFT_RED of weft_colour has no desc' 'weft_stray of .* has no entry' 'Bare has no desc' \
        'width of .*Bare has no desc' 'Bare.grow has no desc' 'c.md is stale' 'python.md is stale'; do
        expect_match log "$fault"
    done
}

run_tests
