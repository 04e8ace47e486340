#!/bin/bash
# Checks every Promela model of this folder with spin. A model lists its runs in lines such as
#   * holds: -DRANKS=3     no assertion may fail, no process may be stuck, and the search must end
#   * fails: -DNO_FENCE    a seeded fault, which spin must find
# Words that begin with -D go to spin, and any others to the verifier.
source "$(dirname "$0")/../project/harness.bash"

# verify MODEL holds|fails WORD...
verify() {
    local word defines=() options=() level=-O0
    need spin gcc
    for word in "${@:3}"; do
        if [[ $word == -D* ]]; then defines+=("$word"); else options+=("$word"); fi
    done
    [[ $2 == fails ]] || level=-O1
    must spin "${defines[@]}" -a "$1"
    must gcc "$level" -w -DSAFETY -DNOFAIR -DMEMLIM=2048 -o pan pan.c
    ./pan -n -m100000 -w22 "${options[@]}" >out 2>&1
    if [[ $2 == fails ]]; then
        expect_match out '^pan:1: (assertion violated|invalid end state)'
    else
        expect_none "spin" "$(grep -E '^pan:1:|too small|not completed|out of memory' out)"
        expect_match out 'errors: 0$'
    fi
}

for model in "$here"/*.pml; do
    runs=$(sed -nE 's/^ \* +(holds|fails):/\1/p' "$model")
    [[ $runs == *holds* && $runs == *fails* ]] ||
        echo "not ok ${model##*/}: it must list a run that holds, and one that fails"
    while read -r outcome words; do
        name=$(basename "$model" .pml)_$outcome${words:+ $words}
        name=${name//-D/}
        [[ -z $outcome ]] ||
            eval "test_${name//[^[:alnum:]]/_}() { verify ${model@Q} $outcome $words; }"
    done <<<"$runs"
done
at_once=${JOBS:-2}
run_tests
