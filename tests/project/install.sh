#!/bin/bash
# Building and installing, as a user does it.
source "$(dirname "$0")/harness.bash"
sentence='Weft runs on Linux only'

# From the finished build, which saves making another.
install_here() { must make -C "$root" install "RELEASE=$build" "PREFIX=$PWD/prefix"; }

expect_runs() {
    WEFT=prefix/bin/weft weft run -n 2 "$1"
    expect_status 0
    expect_lines out '0 of 2 got 101' '1 of 2 got 100'
}

run_through_pkg_config() {
    local flags
    PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig must pkg-config --cflags --libs weft
    read -ra flags <log
    must cc -std=c11 "$here/user/user.c" -o user "${flags[@]}" "-Wl,-rpath,$PWD/prefix/lib"
    expect_runs ./user
}

test_pkg_config() {
    need pkg-config
    install_here
    run_through_pkg_config
}

test_find_package() {
    install_here
    must cmake -S "$here/user" -B user "-DCMAKE_PREFIX_PATH=$PWD/prefix"
    must cmake --build user
    expect_runs user/shared
    expect_runs user/static
}

test_installed_bench_starts() {
    install_here
    WEFT=prefix/bin/weft weft bench --help
    expect_status 0
}

test_installed_doctor_needs_libc_alone() {
    need readelf
    install_here
    WEFT=prefix/bin/weft patience=120 weft doctor --test
    expect_status 0
    expect_match out '^host, processes +ok'
    must readelf -d prefix/libexec/weft/weft-doctor
    expect_none "it needs more" "$(grep NEEDED log | grep -vE 'libc\.so|ld-linux')"
}

# As a packager does it: the files end up somewhere else than where they were installed.
test_fresh_build_without_cuda_into_destdir() {
    need pkg-config
    must make -C "$root" install "BUILD=$PWD/build" CMAKE_FLAGS=-DWEFT_CUDA=OFF \
        "DESTDIR=$PWD/stage" "PREFIX=$PWD/final"
    [[ ! -e final ]] || fail "DESTDIR was ignored"
    must mv "stage$PWD/final" prefix
    must make -C "$root" clean "BUILD=$PWD/build"
    [[ ! -e build ]] || fail "make clean left $(ls build)"
    run_through_pkg_config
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
