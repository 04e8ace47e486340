#!/bin/bash
# The packages with all their kernels: each is under 10 MB, serves every GPU, and works.
# shellcheck source-path=SCRIPTDIR/.. source=package.bash
source "$(dirname "$0")/../package.bash"

expect_small() {
    local bytes
    bytes=$(stat -c %s "$1")
    echo "${1##*/}: $bytes bytes" >>"$build/sizes"
    ((bytes < 10000000)) || fail "${1##*/} has $bytes bytes"
}

# Machine code runs on the GPUs of its major number, from its minor number on.
# expect_every_gpu LIBRARY BUILD
expect_every_gpu() {
    local name gpu code served
    for name in route collective; do
        python3 -c 'import sys; a, b = (open(n, "rb").read() for n in sys.argv[1:]); sys.exit(a not in b)' \
            "$2/src/$name.fatbin" "$1" || fail "the library lacks $name.fatbin"
        must cuobjdump --list-ptx "$2/src/$name.fatbin"
        expect_match log 'sm_75\.ptx'
        must cuobjdump --list-elf "$2/src/$name.fatbin"
        for gpu in 80 86 89 90 100 103 120; do
            served=
            while read -r code; do
                ((code / 10 != gpu / 10 || code > gpu)) || served=yes
            done < <(grep -oP 'sm_\K\d+(?=\.cubin)' log)
            [[ $served ]] || fail "$name.fatbin has no machine code for sm_$gpu"
        done
    done
}

test_deb() {
    need nvcc cuobjdump dpkg-shlibdeps
    local libdir
    libdir=lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
    rm -rf "$build/packages"
    must make -C "$root" package "BUILD=$build" "CMAKE_FLAGS=${CMAKE_ARGS-}"
    expect_small "$build"/packages/*.deb
    expect_small "$build"/packages/*.tar.gz
    must dpkg-deb --extract "$build"/packages/*.deb deb
    expect_every_gpu "deb/usr/$libdir/libweft.so.1" "$build/deb"
    heat_in_every_way "$PWD/deb/usr" "$libdir"
    must cmake -S deb/usr/share/doc/weft/examples -B examples -DGPU=ON
    must cmake --build examples --target heat
    must cuobjdump --list-ptx examples/heat
    expect_match log 'sm_75\.ptx'
}

test_wheel() {
    need nvcc cuobjdump
    python3 -m venv bare || skip "python3 has no venv; run make deps"
    must bare/bin/pip wheel --no-deps -w . "-Cbuild-dir=$build/wheel" "$root"
    expect_small weft-*.whl
    must bare/bin/pip install weft-*.whl
    must bare/bin/python -c 'import weft; print(weft.get_prefix())'
    local prefix
    prefix=$(<log)
    expect_every_gpu "$prefix/lib/libweft.so.1" "$build/wheel"
    heat_by_pkg_config "$prefix" lib weft
}

run_tests
