#!/bin/bash
# OpenSHMEM as it is installed: its wrappers, its headers, and the ways that programs are linked.
source "$(dirname "$0")/harness.bash"
sources=$here/shmem
patience=100
unset "${!SHMEM_@}" "${!SMA_@}"
# One installation for all cases, which then run side by side.
prefix=$(mktemp -d)/'a prefix'
make -C "$root" install "RELEASE=$build" "PREFIX=$prefix" >"$prefix.log" 2>&1 || tail "$prefix.log"
PATH=$prefix/libexec/weft/bin:$PATH
at_once=${JOBS:-2}

run() {
    bounded "$@" >out 2>err
    status=$?
}

expect_old() {
    expect_status 0
    expect_lines out "0 got 2, 3 and 1, directly" "1 got 1, 3 and 1, directly"
}

# old COMPILER FLAGS...
old() {
    must "$@" -Wall -Wextra -Wpedantic -Werror "$sources/old.c" -o old
    run oshrun -np 2 ./old
    expect_old
}

test_old_c() { old oshcc -std=c89; }
test_old_cpp() { old oshc++ -x c++ -std=c++98; }
test_new_cpp() { old oshc++ -x c++ -std=c++20; }

test_clang() {
    need clang clang++
    SHMEM_CC=clang old oshcc -std=c11
    SHMEM_CXX=clang++ old oshc++ -x c++ -std=c++17
}

test_ways_to_link() {
    old oshcc -no-pie -fno-pie
    old oshcc -Wl,-z,norelro
    old oshcc -Wl,-z,now -fuse-ld=gold
    [[ $(uname -m) != x86_64 ]] || old oshcc -mcmodel=medium
}

test_a_program_with_a_sanitizer() {
    need clang
    SHMEM_CC=clang old oshcc -fsanitize=address
    SHMEM_CC=clang old oshcc -fsanitize=thread
}

test_compiling_and_linking_apart() {
    export SHMEM_CC='env cc'
    must oshcc -c "$sources/old.c" -o 'an object.o'
    expect_empty log
    must oshcc 'an object.o' -o old
    must oshcc -v
    must oshcc --showme -c x.c
    expect_equal "$(<log)" "env cc -I$prefix/include -c x.c"
    run oshrun --oversubscribe --mca a b -x NAME=1 -n 2 --tag --grace 1 -- ./old
    expect_match out '^\[1\] 1 got 1'
}

test_oshrun() {
    # shellcheck disable=SC2016
    run oshrun -x 'NAME=a b' -x HOME sh -c 'echo "$WEFT_SIZE $NAME $*"' sh -np '' 3
    expect_lines out "1 a b -np  3"
    count=9 run oshrun -np 2 -x left=0 printenv count left
    expect_lines out 9 0 9 0
    run oshrun -np 2
    expect_status 2
    expect_match err "name a program"
    run oshrun -np
    expect_match err "np needs a value"
    run oshrun -np many true
    expect_status 2
    [[ ! -e $prefix/bin/oshrun && ! -e $prefix/bin/oshcc ]] || fail "the wrappers would shadow others"
}

test_pkg_config_and_cmake() {
    need pkg-config
    ln -s "$prefix" prefix
    local flags
    PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig must pkg-config --cflags --libs weft-shmem
    read -ra flags <log
    must cc "$sources/old.c" -o old "${flags[@]}" "-Wl,-rpath,$PWD/prefix/lib"
    run "$prefix/bin/weft" run -n 2 ./old
    expect_old
    printf '%s\n' 'cmake_minimum_required(VERSION 3.21)' 'project(old C)' 'find_package(weft REQUIRED)' \
        "add_executable(old \"$sources/old.c\")" 'target_link_libraries(old weft::shmem)' >CMakeLists.txt
    must cmake -S . -B made "-DCMAKE_PREFIX_PATH=$prefix"
    must cmake --build made
    run oshrun -np 2 made/old
    expect_old
}

test_mpirun() {
    need mpirun
    local mpirun=(mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo)
    must oshcc "$sources/old.c" -o old
    TMPDIR=$PWD run "${mpirun[@]}" -n 2 ./old
    expect_old
    STATUS=13 TMPDIR=$PWD run "${mpirun[@]}" -n 4 -x STATUS "$build/tests/shmem/shmem-pe" global_exit
    expect_status 13
    STATUS=0 TMPDIR=$PWD run "${mpirun[@]}" -n 4 -x STATUS "$build/tests/shmem/shmem-pe" global_exit
    expect_status 0
    expect_equal "$(grep -c goodbye out)" 4
}

test_a_profiler_sees_only_the_program_s_calls() {
    must oshcc -std=c11 "$sources/profiled.c" -o profiled
    run oshrun -np 2 ./profiled
    expect_status 0
    expect_lines out "5 after 1 and 1" "5 after 1 and 1"
}

test_before_and_after() {
    must oshcc "$sources/edges.c" -o edges
    run oshrun -np 2 ./edges early
    expect_status 1
    expect_match err '^shmem_barrier_all on PE .: called before shmem_init'
    run oshrun -np 2 ./edges again
    expect_status 0
    expect_lines out "4 directly"{,,,}
}

build_stores() {
    must oshcc -shared -fPIC "$sources/visit.c" -o libvisit.so
    must oshcc -pthread "$sources"/{stores,visit}.c -o linked -ldl
    must cc -pthread "$sources/stores.c" -o loading -ldl
}

# keeps_stores PROGRAM WHAT ROUTE
keeps_stores() {
    run oshrun -np 2 "./$1" "$2"
    expect_status 0
    expect_lines out "7 in the heap"{,} "4 $3"{,}
}

test_no_store_is_lost() {
    build_stores
    keeps_stores linked thread directly
    keeps_stores linked 'closed timer' directly
    keeps_stores loading timer directly
    keeps_stores loading 'ended' directly
}

test_variables_do_not_move_under_a_thread() {
    need_network
    build_stores
    keeps_stores linked 'closed thread' 'by proxy'
    keeps_stores loading thread 'by proxy'
}

test_the_heap_works_with_the_variables_out_of_reach() {
    build_stores
    WEFT_ROUTE=direct run oshrun -np 2 ./loading thread
    expect_status 1
    expect_lines out "7 in the heap"{,}
    expect_match err "^shmem_long_g on PE .: .* cannot reach each other's variables .*WEFT_ROUTE is direct"
}

test_another_library_s_thread_before_main() {
    must cc -shared -fPIC -pthread "$sources/ticker.c" -o libticker.so
    must oshcc -pthread -DTICKER "$sources"/{stores,visit}.c -o after -ldl ./libticker.so
    keeps_stores after '' directly
    need_network
    must oshcc -pthread -DTICKER "$sources"/{stores,visit}.c -o before -ldl \
        "-L$prefix/lib" -lweft-shmem ./libticker.so
    SHMEM_DEBUG=1 keeps_stores before '' 'by proxy'
    expect_match err 'another thread runs; link libweft-shmem after'
}

test_destructors() {
    must oshc++ "$sources/late.cpp" -o late
    run oshrun -np 2 ./late
    expect_status 0
    expect_lines out "0 finalizes" "1 finalizes"
    run oshrun -np 2 ./late exit
    expect_status 0
}

test_an_old_program_s_status_cuts_no_output_short() {
    must oshcc "$sources/old.c" -o old
    run oshrun -np 2 ./old 12
    expect_status 12
    expect_match out '^0 got 2'
}

test_different_programs_share_only_the_heap() {
    must oshcc "$sources/edges.c" -o 0
    must oshcc "$sources/edges.c" "$sources/old.c" -Wl,-z,muldefs -o 1
    # shellcheck disable=SC2016
    run oshrun -np 2 sh -c 'exec "./$WEFT_RANK"'
    expect_status 1
    expect_match err '^shmem_long_g on PE .: .* since the PEs run different programs'
}

test_every_function_has_both_names() {
    need nm
    must oshcc -E -P -x c - <<<'#include <shmem.h>'
    grep -oP '\(\K(shmem_|sh[a-z]+|start_pes|_[a-z]+_pe)\w*(?=\) ?\()' log |
        cat - <(printf '%s\n' my_pe num_pes) | sort >declared
    nm -D --defined-only --without-symbol-versions "$prefix/lib/libweft-shmem.so" | grep -v ' A ' >symbols
    (($(wc -l <declared) > 1500)) || fail "only $(wc -l <declared) are declared"
    expect_equal "$(awk '$2 == "W" { print $3 }' symbols | sort | diff - declared)" ""
    expect_equal "$(awk '$2 != "W" && $3 !~ /^shmemx_/ { print substr($3, 2) }' symbols | sort | diff - declared)" ""
}

test_it_stands_on_the_public_api() {
    expect_none "src/shmem reaches inside" "$(grep -rnE '^#include ".*/|\bwf_|\bWF_[^S]' "$root/src/shmem")"
}

test_the_kernels_calls_compile_with_nvrtc() {
    need_cuda
    must cc -std=c11 -isystem "$cuda/include" "$here/nvrtc.c" -o nvrtc "-L$cuda_lib" \
        "-Wl,--disable-new-dtags,-rpath,$cuda_lib" -lnvrtc
    must ./nvrtc "-I$root/include" "-I$sources" -arch=sm_90 "-DSOURCE=<device.c>"
    expect_match log 'entry hand_over'
    expect_none "it needs -rdc" "$(grep -E '^\s*\.extern' log)"
}

test_the_kernels_calls_compile_with_hipcc() {
    need hipcc
    HIP_PLATFORM=amd must hipcc -x hip --offload-arch=gfx90a -O2 "${strict[@]}" -c "$sources/device.c" -o out.o
}

test_nvcc_is_a_compiler_for_the_wrappers() {
    need nvcc
    SHMEM_CXX=nvcc must "$build/libexec/weft/bin/oshc++" -x cu "$sources/old.c" "$sources/device.c" -o old
    run oshrun -np 2 ./old
    expect_old
}

(run_tests)
status=$?
rm -rf "${prefix%/*}"
exit "$status"
