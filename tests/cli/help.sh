#!/bin/bash
# Help, versions, mistyped words, and the man page.
source "$(dirname "$0")/harness.bash"
commands=(run check doctor bench completion help)
page=$build/cli/weft.1

test_weft_alone_lists_the_commands() {
    local words
    for words in '' --help -h help; do
        # shellcheck disable=SC2086
        weft $words
        expect_status 0
        expect_empty err
        expect_equal "$(sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' out | xargs)" "${commands[*]}"
    done
}

test_each_command_has_help_with_examples() {
    local command
    for command in "${commands[@]}"; do
        weft help "$command"
        expect_status 0
        expect_empty err
        expect_match out "^Usage: weft $command "
        sed -n '/^Examples:/,/^$/p' out | grep -q "^  [^#]*weft $command" || fail "$command has no example"
        ! grep -E '.{81}' out || fail "the help of $command is too wide"
        mv out first
        weft "$command" -h
        expect_status 0
        cmp out first || fail "$command -h differs"
    done
}

test_version() {
    local words
    for words in --version -V version "${commands[@]/%/ --version}" 'run -n 2 -V'; do
        # shellcheck disable=SC2086
        weft $words
        expect_status 0
        expect_match out '^weft [0-9]+\.[0-9]+\.[0-9]+$'
    done
    WEFT=$build/libexec/weft/weft-scale weft --version
    expect_match out '^weft [0-9]'
}

test_help_that_cannot_be_written() {
    [[ -w /dev/full ]] || skip 'there is no /dev/full'
    bounded "$WEFT" run --help >/dev/full 2>err
    expect_equal $? 1
    expect_lines err 'weft run: cannot write to standard output'
}

test_mistakes_get_a_suggestion() {
    refused '^weft: there is no command or option `rnu`; did you mean `run`\? See `weft --help`$' rnu
    refused 'mean `bench`' benchmark
    refused 'mean `--version`' -version
    refused '^weft help: .* mean `doctor`' help docter
    refused '^weft run: .* mean `--keep-going`' run -n 1 --keep_going true
    refused 'mean `--grace`' run -n 1 --gra=1 true
    refused 'mean `--seeds`' check --seed 3 true
    refused 'mean `--test`' doctor test
    refused 'mean `all_reduce`' bench allreduce
    refused 'mean `proxy`' bench --route proyx
    refused 'mean `bash`' completion bahs
}

test_other_mistakes_get_none() {
    refused '^weft: there is no command or option `walk`; see `weft --help`$' walk
    refused 'no option `-x`; see' run -x true
    refused 'no command or option ``; see' ''
    refused 'no option `--x+`; see' doctor "--$(printf 'x%.0s' {1..999})"
    refused '--tag takes no value' run -n 1 --tag=yes true
    refused 'name a shell' completion
    refused 'just one shell' completion bash zsh
    refused 'needs the words' --complete
}

test_the_man_page_has_no_warnings() {
    command -v mandoc >/dev/null || skip 'there is no mandoc'
    mandoc -Tlint -Wwarning "$page" || fail 'mandoc objects'
    expect_match "$page" "^\.TH WEFT 1 .*\"Weft $("$WEFT" --version | cut -d' ' -f2)\""
}

# The page's text between a heading and the next, without fonts and escapes.
section() {
    sed -n "/^\.S[HS] $1\$/,/^\.S[HS] /p" "$page" | sed 's/\\f[BIR]//g; s/\\-/-/g; s/^\.BR\? //; s/"//g'
}

# What its paragraphs define, one to a line.
terms() { sed -n '/^\.TP/{n;p}' | tr , '\n' | awk '{ $1 = $1; print }' | sort; }

test_the_man_page_has_what_help_has() {
    local command option fact
    expect_equal "$(sed -n 's/^\.SS weft //p' "$page" | xargs)" "${commands[*]}"
    for command in "${commands[@]::5}"; do
        weft help "$command"
        { section DESCRIPTION && section "weft $command"; } >page
        sed '1,/^Examples:/d' out | sed '1,/^$/d' >rules
        diff <(terms <page) <(sed -n 's/^  \([^ ].*\)/.TP\n\1/p' rules | sed 's/  .*//' | terms) ||
            fail "the options of $command differ"
        while read -r fact; do
            grep -qF -- "$fact" page || fail "the page lacks $fact for $command"
        done < <(tr -s ' \n' ' ' <rules | grep -oE '\(default: [^)]*[0-9][^)]*\)')
        while read -r option; do
            for fact in $("$WEFT" --complete "$command" "$option" '' | tail -n +2); do
                grep -A2 -E -- "(^| )$option " page | grep -qw -- "$fact" || fail "the page lacks $option $fact"
            done
        done < <(terms <page | awk 'NF == 2 { print $1 }')
    done
}

test_the_man_page_has_every_variable() {
    diff <(section ENVIRONMENT | terms) \
        <(grep -rhoE '(wf_variable|getenv|setenv|read_time)\("WEFT_[A-Z_]+' "$here"/../../{src,cli} |
            cut -d'"' -f2 | sort -u) || fail 'the variables differ'
}

run_tests
