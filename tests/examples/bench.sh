#!/bin/bash
# The sweeps of `weft bench` on the CPU: their options, JSON, table and picture.
source "$(dirname "$0")/examples.bash"
source "$(dirname "$0")/../mlx5/nic.bash"
patience=120
quick=(--cpu --seconds 0.0005)

test_every_operation_in_every_sweep() {
    weft bench "${quick[@]}" --json --bytes 8,4K
    expect_points cpu direct "latency rate" "$operations" "8 4096" bandwidth "put get signal"
}

test_sizes_end_at_the_last() {
    weft bench "${quick[@]}" --json bandwidth --op get --bytes 24,1K:40KiB:4,1m:3M
    expect_points cpu direct bandwidth get "24 1024 4096 16384 40960 1048576 2097152 3145728"
}

test_blocks_share_channels_and_scatter() {
    weft bench "${quick[@]}" --json latency rate --bytes 24 --blocks 3 --channels 2 --depth 4 \
        --signals weak --scatter --from host --to host
    expect_points cpu direct "latency rate" "$operations" 24
    expect_match out '"scatter": true, "blocks": 3, .*"channels": 2, "signals": "weak", "depth": 4'
}

test_over_the_network() {
    need_network
    weft bench "${quick[@]}" --json --route proxy latency rate --bytes 8,256K --blocks 2 --depth 8
    expect_points cpu proxy "latency rate" "$operations" "8 262144"
}

test_on_the_mlx5_route() {
    use_nic dc
    weft bench "${quick[@]}" --json --route mlx5 latency rate --bytes 8 --blocks 2 --depth 8
    expect_points cpu mlx5 "latency rate" "$operations" 8
}

test_through_the_ring() {
    need_network
    weft bench "${quick[@]}" --json --route ring rate --bytes 64 --signals weak
    expect_points cpu ring rate "$operations" 64
}

test_peers_that_need_pointers_are_left_out_over_the_network() {
    need_network
    weft bench --cpu --route proxy put
    expect_status 0
    expect_match out "^cpu +put +1 MiB put( +[0-9.]+){3}$"
    expect_equal "$(wc -l <out)" 2
}

test_table() {
    weft bench "${quick[@]}" rate --op put --bytes 2K --blocks 2
    expect_status 0
    expect_match out "^cpu rate: direct, host to host, 2 x 1 threads, by thread, 2 channels, strong"
    expect_match out "^what +size +median us +p99 us +GB/s +M/s$"
    expect_match out "^put +2 KiB( +[0-9.]+){4}$"
}

test_a_sweep_stops_where_memory_ends() {
    weft bench "${quick[@]}" --json bandwidth --op put,get --bytes 64,8T:16T
    expect_points cpu direct bandwidth "put get" 64
    expect_equal "$(grep -c 'stops before 8 TiB, where memory ends: .*cannot allocate' err)" 2
    weft bench "${quick[@]}" bandwidth --bytes 16T
    expect_status 1
    expect_match err "put stops before 16 TiB"
}

test_idle() {
    weft bench --cpu --json idle --seconds 0.05
    expect_status 0
    python3 - <<'END' || fail "bad row: $(head -c 300 out)"
import json
(row,) = json.load(open("out"))
assert row["name"] == "idle" and row["seconds"] == 0.05 and row["percent_of_core"] > 0
END
}

test_a_job_prints_once() {
    weft run -n 3 "$WEFT" bench "${quick[@]}" --json --bytes 16 --op put,get,signal,fetch
    expect_points cpu direct "latency bandwidth rate" "put get signal fetch" 16
}

test_a_job_lends_its_ranks_to_the_other_benchmarks() {
    weft run -n 3 "$WEFT" bench --cpu --json put buffer multicast start
    expect_rows cpu put buffer
    expect_lines err "weft bench: leaving out multicast, which needs 8 ranks" \
        "weft bench: leaving out start, which starts ranks of its own"
}

# Each point must be where the axes' own labels put its figure.
test_svg() {
    weft bench "${quick[@]}" --json --op put,get,cas --bytes 8:32K:16 --svg curves.svg
    expect_status 0
    python3 - <<'END' || fail "the picture is wrong"
import json, math, re, xml.etree.ElementTree as tree
rows, ns = json.load(open("out")), "{http://www.w3.org/2000/svg}"
panels = tree.parse("curves.svg").getroot().findall(ns + "g")
sweeps = (("latency", "median_us", "microseconds"), ("bandwidth", "gb_per_s", "GB/s"),
          ("rate", "million_per_s", "million operations a second"))
assert len(panels) == 3

def scale(ticks):
    (a, at), (b, bt) = ticks[0], ticks[-1]
    return lambda value: at + (bt - at) * math.log(value / a) / math.log(b / a)

for panel, (name, key, unit) in zip(panels, sweeps):
    texts = [(t.text, float(t.get("x")), float(t.get("y"))) for t in panel.findall(ns + "text")]
    assert {f"Weft: {name} on the CPU", unit, "put", "get", "cas"} <= {t for t, _, _ in texts}
    x = scale([(int(m[1]) * (1024 if m[2] else 1), x) for t, x, _ in texts
               if (m := re.fullmatch(r"(\d+) (Ki)?B", t))])
    y = scale([(float(t), y - 4) for t, _, y in texts if re.fullmatch(r"[\d.e+-]+", t)])
    curves = {g.get("class"): g.find(ns + "polyline").get("points") for g in panel.findall(ns + "g")}
    assert list(curves) == ["put", "get", "cas"]
    for what, points in curves.items():
        wanted = [(x(r["bytes"]), y(r[key])) for r in rows if (r["name"], r["what"]) == (name, what)]
        drawn = [tuple(map(float, point.split(","))) for point in points.split()]
        assert len(drawn) == len(wanted) > 0
        assert all(math.dist(a, b) < 0.5 for a, b in zip(drawn, wanted))
END
}

test_an_svg_that_cannot_be_written() {
    weft bench "${quick[@]}" --svg missing/curves.svg
    expect_status 1
    expect_lines err "weft bench: cannot write missing/curves.svg: No such file or directory"
    expect_empty out
    weft bench "${quick[@]}" rate --op cas --svg /dev/full
    expect_status 1
    expect_match err "cannot write /dev/full: No space"
}

test_gpu_memory_needs_a_gpu() {
    weft bench --to gpu
    expect_status 1
    expect_match err "need an NVIDIA GPU"
}

test_bad_options() {
    expect_bench_refuses <<'END'
--op put,|--op takes put, get, .* or cas, not ``
--bytes|--bytes needs a value
--bytes 0|takes sizes from 8 to 16T
--bytes -8|takes sizes from
--bytes 17T|takes sizes from
--bytes 99999999999999999999|takes sizes from
--bytes 8X|takes sizes from
--bytes 8:64:1|takes sizes from
--bytes 12|a multiple of 8
--bytes 1M:8|must rise
--bytes 8,8|must rise
--blocks 1025|--blocks takes a number from 1 to 1024, not `1025`
--depth 0|--depth takes a number
--channels 2|needs as many --blocks
--group grid|takes thread, warp or block, not `grid`
--group warp --threads 48|a multiple of 32
--signals loud|strong or weak
--route verbs|direct, proxy, mlx5 or ring
--seconds nan|--seconds takes a number
--cpu --from gpu|a CPU does not reach GPU memory
--route ring --to gpu|needs host memory
barrier --blocks 2|--blocks is for latency, bandwidth and rate
put --route ring|--route ring is for latency
idle --svg x|--svg is for latency
END
    weft bench --bytes "$(seq -s, 8 8 1032)"
    expect_status 2
    expect_match err "at most 128 sizes"
}

run_tests
