#!/bin/bash
# The examples and `weft bench`, on the CPU.
source "$(dirname "$0")/examples.bash"
patience=120

test_ring() {
    weft run -n 3 "$build/examples/ring"
    expect_ring
}

test_ring_alone() {
    run "$build/examples/ring"
    expect_lines out "rank 0 got 100"
}

test_stream_overlap_and_survive() {
    expect_patterns ''
    expect_survival ''
}

test_stream_overlap_and_survive_by_proxy() {
    need_network
    WEFT_ROUTE=proxy test_stream_overlap_and_survive
}

test_steer() {
    run "$build/examples/steer"
    expect_steer "plain host memory: there is no GPU"
}

test_heat_on_threads_and_processes() {
    run "$build/examples/heat" 61 41 5 threads.png
    expect_heat CPU 5
    weft run -n 2 "$build/examples/heat" 61 41 2 both.png
    expect_heat CPU 4
    cmp threads.png both.png || fail "the pictures differ"
}

test_heat_with_one_row_a_rank() {
    run "$build/examples/heat" 4 7
    expect_heat CPU 4
}

# Against a solver that shares no code with the example, through a PNG reader that shares none.
test_heat_solves_the_equation() {
    run "$build/examples/heat" 32 9
    python3 - <<'END' || fail "the picture is wrong"
import struct, zlib
data, n, at, stream = open("heat.png", "rb").read(), 32, 8, b""
assert data[:8] == b"\x89PNG\r\n\x1a\n"
while at < len(data):
    (size,) = struct.unpack_from(">I", data, at)
    chunk = data[at + 4 : at + 8 + size]
    assert struct.unpack_from(">I", data, at + 8 + size) == (zlib.crc32(chunk),)
    stream += chunk[4:] if chunk[:4] == b"IDAT" else b""
    at += size + 12
pixels = zlib.decompress(stream)

def start(x, y):
    u, v = x // 2, y // 2
    warp, weft = u % 4 in (1, 2), v % 4 in (1, 2)
    return 1 if weft and (not warp or (u // 4 + v // 4) % 2) else 0.5 if warp else 0.125

cells = {(x, y): start(x, y) for x in range(1, n - 1) for y in range(n)}
for _ in range(9):
    near = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
    cells = {(x, y): sum(cells.get((x + i, y + j), 0.125) for i, j in near) / 5 for x, y in cells}
assert all(abs(pixels[y * (n + 1) + 1 + x] - heat * 254) < 1.01 for (x, y), heat in cells.items())
END
}

test_heat_names_bad_arguments() {
    run "$build/examples/heat" 12x
    expect_status 2
    expect_match err "GRID is from"
    run "$build/examples/heat" 3 1 4
    expect_status 1
    expect_match err "fewer rows than there are ranks"
    run "$build/examples/heat" 8 1 2 missing/heat.png
    expect_status 1
    expect_match err "missing/heat.png: No such file"
}

test_bench_json() {
    weft bench --cpu --json put start
    expect_rows cpu put start
}

test_bench_buffer() {
    weft bench --cpu --json buffer
    expect_rows cpu buffer
}

test_bench_table() {
    (($(nproc) > 1)) || skip "the bare flag needs a core for each rank"
    weft bench --cpu packet
    expect_status 0
    expect_match out "median us +p99 us"
    expect_match out "^cpu +packet +4 B packet, one way( +[0-9.]+){3}$"
}

test_bench_on_one_core_leaves_out_what_spins() {
    run taskset -c "$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)" \
        "$WEFT" bench --cpu signal
    expect_status 0
    expect_match err "leaving out signal"
}

test_bench_names_a_bad_benchmark() {
    weft bench putt
    expect_status 2
    expect_match err 'no benchmark or option `putt`'
}

run_tests
