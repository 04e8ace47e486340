#!/bin/bash
# The collectives of `weft bench` on the CPU: their options, figures and checks.
source "$(dirname "$0")/examples.bash"
patience=120
quick=(--cpu -n 2 -w 0 --runs 1)
seven=(all_reduce reduce_scatter all_gather broadcast reduce all_to_all all_to_all_v)
few_experts=(--tokens 5 --hidden 136 --experts 7 --top-k 3)

# expect_json EXPRESSION: it holds of the `rows` in `out`, which have no wrong element.
expect_json() {
    expect_status 0
    python3 - "$1" <<'END' || fail "not $1: $(head -c 300 out)"
import json, sys
from math import isclose
rows = json.load(open("out"))
column = lambda key: [row[key] for row in rows]
near = lambda a, b: isclose(a, b, rel_tol=1e-4)
assert rows and not any(row[key] for row in rows for key in row if key.endswith("wrong"))
assert eval(f"({sys.argv[1]})")
END
}

test_sizes_and_bandwidths_follow_the_conventions() {
    weft bench "${quick[@]}" --json "${seven[@]}" -t 3 -b 1200 -e 1200
    expect_json '[(r["name"], r["bytes"], r["count"], round(r["out_of_place_busbw"] / r["out_of_place_algbw"], 2))
        for r in rows] == [("all_reduce", 1200, 300, 1.33), ("reduce_scatter", 1200, 100, 0.67),
        ("all_gather", 1200, 100, 0.67), ("broadcast", 1200, 300, 1), ("reduce", 1200, 300, 1),
        ("all_to_all", 1200, 100, 0.67), ("all_to_all_v", 1200, 100, 0.89)]'
    expect_json 'all(near(r[p + "_algbw"] * r[p + "_us"], 1.2) for r in rows[:6] for p in ("in_place", "out_of_place"))
        and rows[6]["in_place_us"] is None'
}

test_sizes_are_whole_elements_and_do_not_repeat() {
    weft bench "${quick[@]}" --json all_gather -d double -b 1 -e 100 -f 3
    expect_json 'column("bytes") == [16, 80] and column("type") == ["f64"] * 2'
}

test_every_type_and_reduction() {
    local type op
    for type in f16 bf16 f32 f64 i8 u16 i32 u64; do
        for op in sum prod min max avg and or xor; do
            [[ $type != *f* || ! $op =~ and|or ]] || continue
            weft bench "${quick[@]}" --json all_reduce -t 3 -d "$type" -o "$op" --bytes 4K
            expect_status 0
        done
    done
}

test_a_job_with_a_root_and_plain_buffers() {
    weft run -n 3 "$WEFT" bench "${quick[@]}" --json "${seven[@]}" -r 2 --buffers plain --bytes 24,1M
    expect_json 'len(rows) == 14 and set(column("ranks")) == {3} and set(column("root")) == {-1, 2}'
}

test_over_the_network() {
    need_network
    weft bench "${quick[@]}" --json --route proxy "${seven[@]}" norm experts "${few_experts[@]}" --bytes 64K
    expect_json 'column("route") == ["proxy"] * 9'
}

test_algorithms_are_compared_and_a_missing_one_left_out() {
    weft bench "${quick[@]}" --json all_reduce --bytes 1K --algorithm packets,two-level,one-shot,two-shot \
        --blocks 1,2 --strands 2 --chunk 512 --any-order --copy
    expect_json 'column("algorithm") == ["packets"] * 2 + ["one-shot"] * 2 + ["two-shot"] * 2
        and min(column("copy_us")) > 0'
    expect_equal "$(grep -c '^weft bench: leaving out all_reduce by two-level: ' err)" 1
    weft bench "${quick[@]}" all_reduce --bytes 1K --algorithm two-level
    expect_status 1
}

test_table() {
    weft bench "${quick[@]}" reduce all_to_all_v -b 2K -e 2K -o max -r 1
    expect_status 0
    expect_match out "^# cpu reduce: 2 ranks, direct, window buffers$"
    expect_match out "^# +out-of-place +in-place$"
    expect_match out "^# +size +count +type +redop +root( +time +algbw +busbw +#wrong){2} +algorithm +blocks$"
    expect_match out "^ +2048 +512 +f32 +max +1(( +[0-9.]+){3} +0){2} +[a-z-]+ +1$"
    expect_match out "^ +2048 +256 +f32 +none +-1( +[0-9.]+){3} +0( +N/A){4} +[a-z-]+ +1$"
}

test_norm() {
    local type
    for type in bf16 f16 f32; do
        weft bench "${quick[@]}" --json norm -t 3 -d "$type" --hidden 1000 --bytes 8,28000
        expect_json 'column("tokens") in ([1, 14], [1, 7]) and
            all(near(r["over_apart"] * r["apart_us"], r["fused_us"]) for r in rows)'
    done
}

test_experts() {
    weft bench "${quick[@]}" --json experts -t 3 "${few_experts[@]}"
    expect_json 'column("bytes") == [15 * 136 * 4] and rows[0]["combine_receive_us"] > 0 and
        near(rows[0]["over_copy"] * rows[0]["copy_us"], rows[0]["together_us"])'
    # Five ranks leave the last with no expert.
    weft bench "${quick[@]}" --json experts -t 5 "${few_experts[@]}" -d e4m3
    expect_json 'column("bytes") == [15 * (136 * 3 + 2 * 4)]'
}

# The calls are replaced by ones that do nothing.
test_wrong_elements_fail() {
    [[ ! -e $WEFT.arm64 ]] || skip "the host's compiler does not build for Arm"
    local name
    for name in "${seven[@]}" all_reduce_norm dispatch_{send,receive} combine_{send,receive}; do
        echo "int weft_host_$name(void) { return 0; }"
    done >idle.c
    "${CC:-cc}" -shared -fPIC -o idle.so idle.c 2>/dev/null || skip "there is no C compiler"
    ASAN_OPTIONS=verify_asan_link_order=0 run env LD_PRELOAD="$PWD/idle.so" \
        "$WEFT" bench "${quick[@]}" "${seven[@]}" norm experts "${few_experts[@]}" --bytes 400
    expect_status 1
    expect_match out "^ +400 +100 +f32 +sum +-1(( +[0-9.]+){3} +[1-9][0-9]*){2} "
    expect_equal "$(grep -cE '^weft bench: [a-z_]+: [0-9]+ elements are wrong$' err)" 9
}

test_a_size_that_does_not_fit() {
    weft bench "${quick[@]}" all_reduce -b 16T
    expect_status 1
    expect_match err "cannot allocate"
}

test_graphs_need_a_gpu() {
    weft bench all_reduce -G 2
    expect_status 1
    expect_match err "need an NVIDIA GPU"
}

test_a_job_has_its_ranks() {
    weft run -n 2 "$WEFT" bench all_reduce -t 4
    expect_status 2
    expect_match err "the launcher has given the ranks"
}

test_bad_options() {
    expect_bench_refuses <<'END'
-b 8|-b is for the collectives, or norm; name one of them
experts -e 8|-e is for the collectives, or norm
all_gather -o max|-o is for all_reduce, reduce_scatter and reduce
all_reduce -r 1|-r is for broadcast and reduce
all_reduce --tokens 4|--tokens is for experts
all_reduce --route ring|--route ring is for latency
rate --blocks 1,2|the sweeps take one number
all_reduce -b|-b needs a value
all_reduce -b 0|-b takes a size from 1 to 16T
all_reduce -e 17T|-e takes a size
all_reduce -b 2K -e 1K|-b must be no more than -e
all_reduce -f 1|-f takes a number from 2
all_reduce -b 8 --bytes 8|either --bytes
all_reduce -t 65|--ranks takes a number from 1 to 64, not `65`
all_reduce -n 0|-n takes a number from 1
all_reduce -w x|-w takes a number from 0
all_reduce -w 99999999999999999999|-w takes a number from 0
all_reduce -d f128|-d takes u32, .* or i16, not `f128`
all_reduce -d e4m3|cannot be reduced
all_reduce -o xor|-o xor needs integers
all_reduce --algorithm packets,ring|or two-level, not `ring`
all_reduce --blocks 4,|--blocks takes a number from 1 to 1024, not ``
all_reduce --blocks 1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1|at most 16 values
all_reduce --chunk 1000|a multiple of 512
all_reduce --buffers pinned|window or plain
all_reduce --cpu -G 1|a CPU has no graphs
broadcast -r 2|-r 2 is not one of the 2 ranks
norm -d i32|norm takes -d f16, bf16 or f32
norm --hidden 100|a multiple of 16 bytes
norm --hidden 32K -d f32|up to 64 KiB
experts -d f64|experts takes -d
experts --top-k 33|from 1 to 32
experts --experts 4|--top-k 8 needs as many --experts
END
}

run_tests
