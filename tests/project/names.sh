#!/bin/bash
# The names in the sources: each is used, means one thing, and stays out of a user's way.
source "$(dirname "$0")/harness.bash"
internal='(wf|WF|sh|SH)_\w+'

sources() { (cd "$root" && find "$@" -regex '.*\.\(c\|h\|cu\|cuh\|cpp\)'); }

# Writes "NAME KIND FILE" to `tags` for each declaration at file scope, under any #if.
list_tags() {
    need ctags
    ctags --version | grep -q Universal || skip "ctags is not Universal Ctags"
    sources "$@" | (cd "$root" && ctags -x -L - --language-force=C --kinds-C=defgpstuvx \
        --extras=-'{anonymous}' --_xformat='%N %K %F') >tags
    expect_match tags '^wf_fixed function '
}

test_every_internal_name_is_used() {
    list_tags src include
    sources src include cli python |
        (cd "$root" && xargs grep -hzoP "(?s)/\*.*?\*/(*SKIP)(*F)|\b$internal") | tr '\0' '\n' >mentions
    local exceptions=(
        # Macros paste these together.
        'WF_IN_32|SH_UINT(16|32|64)'
        # For tests: lists to compare with the vendors' headers, a bound, and a count.
        'WF_(CU|HIP|HIP_SAME)_CONSTANTS|WF_KINDS|wf_finding_count'
    )
    expect_none "defined and never used" "$(
        awk 'NR == FNR { mentions[$1]++; next } { mentions[$1]--; declared[$1] }
             END { for (name in declared) if (mentions[name] <= 0) print name }' mentions tags |
            grep -xP "$internal" | grep -vxE "\w+_H|$(IFS='|' && echo "${exceptions[*]}")"
    )"
}

# Only platforms, and what stands in for a part that is absent, define a name again.
test_no_internal_name_has_two_meanings() {
    list_tags src include/weft
    expect_none "defined in two files" "$(
        grep -P "^$internal (?!prototype|externvar)" tags | grep -vE '/(platform\w*\.h|absent\.c)$' |
            awk '$2 != "struct" { print $1, $3 }' | sort -u | cut -d ' ' -f 1 | uniq -d
    )"
}

test_installed_headers_keep_to_their_prefixes() {
    list_tags include
    # NVRTC lacks these, and OpenSHMEM's standard has the rest.
    local others='u?int(8|16|32|64|ptr)_t|offsetof|__asm__|p?shmemx?_\w+|_?P?SHMEMX?_\w+'
    expect_none "without a prefix" "$(grep -vP "^((weft|WEFT|wf|WF)_\w+|$others) " tags)"
}

run_tests
