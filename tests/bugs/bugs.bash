# Checks that the CPU's and the GPU's builds of the programs share. The caller sets $program.
# shellcheck source=../cli/harness.bash
source "$(dirname "${BASH_SOURCE[0]}")/../cli/harness.bash"
sources=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
program=$build/tests/bugs/bugs
patience=120
seeds=10
unset WEFT_CHECK WEFT_TIMEOUT WEFT_ROUTE

# By the program's name: its row of reports.txt, with tabs between the columns; and whether it has a *.
declare -A rows hidden
while IFS=$'\t' read -r name row; do
    rows[${name%\*}]=$row
    [[ $name != *\* ]] || hidden[${name%\*}]=1
done < <(grep -v '^#' "$sources/reports.txt" | sed -Ez 's/\n +\|/ |/g; s/ +\| /\t/g' | grep .)

ranks_of() { "$program" | sed -n "s/^$1 //p"; }

# line_of PROGRAM OP[.N]
line_of() {
    awk -v head="^[A-Za-z].* $1[(]" -v call="weft_${2%.*}[(]" -v nth="${2#*.}" '
        /^[A-Za-z}]/ { inside = $0 ~ head }
        inside && $0 ~ call && ++seen >= nth + 0 { sub(/.*\//, "", FILENAME); print FILENAME ":" FNR; exit }
    ' "$sources"/*.[ch]
}

# Sets `patterns`, for a report that is on one line.
read_patterns() {
    local row=${rows[$1]//@box/window 1} place
    while [[ $row =~ @([a-z_0-9]+(\.[0-9])?) ]]; do
        place=$(line_of "$1" "${BASH_REMATCH[1]}")
        [[ $place ]] || fail "it has no call ${BASH_REMATCH[0]}"
        row=${row/"${BASH_REMATCH[0]}"/$place\\b}
    done
    IFS=$'\t' read -ra patterns <<<"$row"
}

# The reports in `err`, each on a line, without the block or the source's folder.
reports() {
    sed -Ez 's/\n +/ /g; s/ in block 0//g; s, at [^ ]*/, at ,g' err | grep '^weft check: .* seed: '
}

is_expected() {
    local kind=${patterns[0]} found pattern
    [[ $kind != wrong && $kind != \?* ]] || grep -q '^bugs: wrong data' err || return
    [[ $kind != wrong ]] || return 0
    found=$(reports | grep -E "^weft check: ${kind/#\? /possible cause: }: .* fix: [a-z]")
    for pattern in "${patterns[@]:1}"; do
        found=$(grep -E -- "$pattern" <<<"$found")
    done
    [[ $found ]]
}

# expect_exposed NAME [LAUNCHER...]: leaves that run's seed in $seed, and its output in `err`.
expect_exposed() {
    read_patterns "$1"
    for ((seed = 1; seed <= seeds; seed++)); do
        weft check --first "$seed" --seeds $((seeds + 1 - seed)) "${@:2}" "$program" "$1"
        ((status != 0)) || break
        seed=$(sed -n 's/^weft check: seed \([0-9]*\) failed.*/\1/p' err)
        [[ $seed ]] || fail "$(head -c 600 err)"
        is_expected && return
        cp err unexpected
    done
    [[ -e unexpected ]] || fail "${2:+as processes, }no seed exposes it"
    fail "${2:+as processes, }no seed gives /${patterns[*]}/; the last: $(head -c 900 unexpected)"
}

# expect_clean NAME [LAUNCHER...]
expect_clean() {
    weft check --seeds "$seeds" "${@:2}" "$program" "$1" fixed
    ((status == 0)) || fail "the twin fails${2:+ as processes}: $(head -c 900 err)"
}

expect_direct_route_passes() {
    bounded "$program" "$1" fixed 2>err || fail "the twin fails directly: $(head -c 300 err)"
    [[ ! -v hidden[$1] ]] || bounded "$program" "$1" 2>err ||
        fail "the direct route notices: $(head -c 300 err)"
}

# Makes a case of each program, which calls this function with its name.
for_each_program() {
    local name
    for name in "${!rows[@]}"; do
        eval "test_$name() { $1 $name; }"
    done
}
