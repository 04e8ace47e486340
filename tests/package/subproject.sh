#!/bin/bash
# Weft as a part of another CMake project, from what git has committed.
source "$(dirname "$0")/package.bash"
export CMAKE_GENERATOR='Unix Makefiles'

fetch() {
    need_git
    must cmake -S "$here/parent" -B with "-DURL=file://$root" "-DTAG=$(git -C "$root" rev-parse HEAD)" "$@"
}

# All that the parent in that folder can see of its own build.
describe() {
    cat "$1/CMakeFiles/own.dir/flags.make" "$1/CMakeFiles/own.dir/link.txt"
    grep '^CMAKE_\|^BUILD_' "$1/CMakeCache.txt" | grep -v '_CACHEFILE_DIR\|_REDIRECTS_DIR\|_NUMBER_OF_MAKEFILES'
    ctest --test-dir "$1" -N | grep -i 'test *#'
    ls "$1/compile_commands.json" "$1"/CPack* 2>/dev/null
    cmake --build "$1" --target own >/dev/null && cmake --install "$1" --prefix "$1/prefix" >/dev/null
    (cd "$1/prefix" && find . -type f)
}

test_the_parent_gets_only_libraries() {
    fetch -DWEFT_CUDA=OFF
    must cmake -S "$here/parent" -B without
    describe without >before
    expect_match before 'Test +#1: own'
    expect_match before '^./bin/own$'
    expect_none "the parent has changed" "$(describe with | diff before -)"
    expect_equal "$(grep -v '_LIBRARY weft' with/targets | paste -sd ' ')" \
        'EXECUTABLE shared EXECUTABLE static EXECUTABLE own'
    # What links Weft gets its headers, and no flag.
    expect_equal "$(grep '^C_' with/CMakeFiles/static.dir/flags.make | paste -sd ' ')" \
        "C_DEFINES =  C_INCLUDES = -I$PWD/with/_deps/weft-src/include C_FLAGS = "

    must cmake --build with --parallel "${JOBS:-2}"
    expect_none "it built what nothing links" "$(find with -name 'libweft-shmem*')"
    expect_heat with/shared
    expect_library with/shared with/_deps/weft-build/lib
    expect_heat with/static
    expect_library with/static ""

    fetch -DWEFT_PROGRAMS=ON -DWEFT_INSTALL=ON
    expect_match with/targets '^EXECUTABLE weft-cli$'
    expect_match with/_deps/weft-build/cmake_install.cmake 'weft\.pc'
}

test_kernels_are_for_the_parents_gpus() {
    need nvcc
    with_gpus
    fetch
    expect_equal "$(architectures_of with collective.fatbin)" compute_75
    with_gpus 8.9 8.9
    fetch
    expect_equal "$(architectures_of with collective.fatbin)" sm_89
    # nvcc does not know the second.
    with_gpus 8.9 99.9
    fetch
    expect_equal "$(architectures_of with collective.fatbin)" "compute_75 sm_89"
    fetch '-UWEFT_*_ARCHITECTURES' '-DCMAKE_CUDA_ARCHITECTURES=86-real;90a'
    expect_equal "$(architectures_of with collective.fatbin)" "compute_75 sm_86 sm_90"
    expect_equal "$(architectures_of with collective-mlx5.fatbin)" compute_75
    expect_none "it would run hipcc" "$(grep -rl --include=build.make hipfb with)"
    cmake with -DWEFT_KERNEL_ARCHITECTURES=sm_90 >log 2>&1 && fail "it took sm_90"
    expect_match log "WEFT_KERNEL_ARCHITECTURES is 'sm_90'"
}

run_tests
