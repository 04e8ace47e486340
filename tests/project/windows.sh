#!/bin/bash
# On Windows the host header compiles, and the build says why it stops.
source "$(dirname "$0")/harness.bash"
mingw=x86_64-w64-mingw32

# compiles COMPILER LANGUAGE STANDARD: alone, and on either side of the system's macros.
compiles() {
    need "$1"
    local list headers
    for list in weft/weft.h 'windows.h weft/weft.h' 'weft/weft.h windows.h'; do
        read -ra headers <<<"$list"
        printf '#include <%s>\n' "${headers[@]}" >user
        echo 'weft_status make(weft_team *t, weft_channels **c)
              { return weft_channels_create(t, 0, c); }' >>user
        must "$1" -x "$2" "-std=$3" "${strict[@]}" -c user -o user.o
        must "$mingw-nm" -u user.o
        expect_match log ' weft_channels_create_for$'
    done
}

test_host_header_as_c() { compiles "$mingw-gcc" c c11; }
test_host_header_as_cpp() { compiles "$mingw-g++" c++ c++11; }

test_cmake_stops() {
    need "$mingw-gcc"
    cmake -S "$root" -B build -DCMAKE_SYSTEM_NAME=Windows "-DCMAKE_C_COMPILER=$mingw-gcc" \
        >log 2>&1 && fail "it went on"
    expect_match log 'Weft runs on Linux only'
    expect_equal "$(grep -c 'CMake Error' log)" 1
}

at_once=${JOBS:-2} run_tests
