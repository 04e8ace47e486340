#!/bin/bash
# Programs that are built against the headers of 1.0 run with today's libraries, on every route.
source "$(dirname "$0")/../project/harness.bash"
source "$here/../mlx5/nic.bash"
patience=100
flags=(-std=c11 -O1 "-I$here/1.0/include" "-L$build/lib" "-Wl,-rpath,$build/lib")

# expect_right ROUTE
expect_right() {
    [[ -x ../program ]] || must cc "${flags[@]}" "$here/1.0/program.c" -o ../program -lweft
    weft run -n 3 ../program
    expect_status 0
    expect_equal "$(sort out)" "$(printf "rank %d is right, by $1\n" 0 1 2)"
}

test_directly() { expect_right direct; }

test_by_proxy() {
    need_network
    WEFT_ROUTE=proxy expect_right proxy
}

test_by_mlx5() {
    use_nic rc && expect_right mlx5
    use_nic dc && expect_right mlx5
}

test_under_the_checker() {
    WEFT_CHECK=1 expect_right direct
    expect_empty err
}

test_with_a_timeline() {
    WEFT_TRACE=trace.json expect_right direct
    must python3 "$here/../trace/check.py" trace.json
    expect_match trace.json 'kernels\.h:[0-9]+'
}

test_openshmem() {
    must cc "${flags[@]}" "$here/1.0/shmem.c" -o program -lweft-shmem -lweft
    weft run -n 3 ./program
    expect_status 0
    expect_lines out "PE "{0,1,2}" is right"
}

run_tests
