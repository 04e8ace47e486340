#!/bin/bash
# `make demo`, and what the Makefile says on a system that cannot build Weft.
source "$(dirname "$0")/package.bash"
sentence='Weft runs on Linux only'

test_demo_without_a_gpu_runs_no_nvcc() {
    with_gpus
    must make -C "$root" demo "BUILD=$PWD/a build" "ARGS=64 20 4 $PWD/heat.png" CMAKE_FLAGS=-DCMAKE_BUILD_TYPE=None
    expect_heat_in log
    [[ -s heat.png ]] || fail "there is no picture"
    expect_equal "$(architectures_of "a build" route.fatbin)" ""
    must make -C "$root" clean "BUILD=$PWD/a build"
    [[ ! -e "a build" ]] || fail "make clean left $(ls "a build")"
}

# The compilers are left to `make test-release`.
test_demo_is_for_this_gpu_only() {
    need nvcc
    with_gpus 8.9
    printf '#!/bin/sh\ncase "$*" in *"--target heat"*) echo "$*"; exit 1 ;; esac\nexec cmake "$@"\n' >lazy
    chmod +x lazy
    make -C "$root" demo "BUILD=$PWD/build" "CMAKE=$PWD/lazy" >log 2>&1
    expect_match log '--target heat-gpu'
    expect_none "it complains" "$(grep 'CMake Error' log)"
    expect_equal "$(architectures_of build collective.fatbin)" sm_89
    expect_equal "$(architectures_of build heat-gpu-heat.cu.o)" sm_89
    expect_none "it has the mlx5 route" "$(command_for build heat-gpu-heat.cu.o | grep WEFT_MLX5)"
}

# expect_advice ID VERSION_ID COMMAND: from `make demo`, with just the tools in ./tools.
expect_advice() {
    local tool
    mkdir -p tools
    for tool in make uname nproc mktemp rm sed sort head; do ln -sf "$(command -v "$tool")" tools; done
    printf '#!/bin/sh\necho 1000\n' >tools/id
    chmod +x tools/id
    printf 'ID=%s\nVERSION_ID="%s"\n' "$1" "$2" >os-release
    PATH=$PWD/tools OS_RELEASE=$PWD/os-release make -s -C "$root" demo "BUILD=$PWD/b" >log 2>&1 && fail "it went on"
    expect_equal "$(sed -n 's/^    //p' log)" "$3"
}

test_missing_tools_are_named_in_one_command() {
    local apt='sudo apt-get update && sudo apt-get install -y' pip="python3 -m pip install --target '$PWD/b/cmake' cmake" tool
    expect_advice debian 12 "$apt gcc libc6-dev cmake"
    expect_advice fedora 40 'sudo dnf install -y gcc cmake'
    expect_advice ubuntu 20.04 "$apt gcc libc6-dev python3-pip && $pip"
    expect_advice other 1 ''
    expect_match log "this system's packages for gcc cmake"
    for tool in cc as ld; do ln -s "$(command -v "$tool")" tools; done
    expect_advice debian 12 "$apt cmake"
    printf '#!/bin/sh\necho cmake version 3.9.6\n' >tools/cmake
    chmod +x tools/cmake
    expect_advice debian 12 "$apt python3-pip && $pip"
    expect_match log 'CMake 3.21 or later, and this is 3.9.6'
    CC=false expect_advice debian 12 ''
    expect_match log "CC is 'false'"
}

test_cmake_stops_on_other_systems() {
    cmake -S "$root" -B build -DCMAKE_SYSTEM_NAME=FreeBSD >log 2>&1 && fail "it went on"
    expect_match log "$sentence"
}

test_make_stops_on_other_systems() {
    printf '#!/bin/sh\necho Darwin\n' >./uname
    chmod +x uname
    PATH=$PWD:$PATH make -s -C "$root" "BUILD=$PWD/build" >log 2>&1 && fail "it went on"
    expect_match log "$sentence"
    expect_equal "$(wc -l <log)" 1
}

run_tests
