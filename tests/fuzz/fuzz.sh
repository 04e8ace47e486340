#!/bin/bash
# Runs each fuzzer of a build from an empty corpus: for a fixed count with a fixed seed, or for
# FUZZ_SECONDS with a new one. An input that fails is kept in BUILD/fuzz-failures.
set -u
build=$(realpath "${1:?usage: $0 BUILD_DIR [NAME...]}")
if [[ ! -d $build/fuzzers ]]; then
    echo "skip fuzzers: they need clang and the address sanitizer"
    exit 0
fi
# A slow one stops early.
bounds=(-seed=1 -runs=50000 -max_total_time=5)
[[ ! ${FUZZ_SECONDS-} ]] || bounds=("-max_total_time=$FUZZ_SECONDS")
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(ls "$build/fuzzers")
mkdir -p "$build/fuzz-failures"
failed=0

for name in "${names[@]}"; do
    if output=$("$build/fuzzers/$name" "${bounds[@]}" -timeout=60 -len_control=0 -max_len=512 \
        "-artifact_prefix=$build/fuzz-failures/$name-" 2>&1); then
        echo "ok $name"
        grep DONE <<<"$output"
    else
        echo "not ok $name: $(grep -m 1 -E 'ERROR|runtime error' <<<"$output")"
        grep -v '^#[0-9]' <<<"$output" | tail -n 60
        failed=1
    fi
done
exit "$failed"
