#!/bin/bash
# `make install`, from the finished build.
source "$(dirname "$0")/package.bash"

# One installation, as a packager makes it. No case uses it where it was meant to be.
stage=$(mktemp -d)
make -C "$root" install "RELEASE=$build" "DESTDIR=$stage" "PREFIX=$stage/never here" >"$stage/log" 2>&1 ||
    tail "$stage/log"
installed="$stage$stage/never here"

move_here() {
    prefix="$PWD/a prefix"
    must cp -a "$installed" "$prefix"
}

test_destdir_is_honoured() {
    [[ -x $installed/bin/weft && ! -e "$stage/never here" ]] || fail "it was not"
    expect_none "these name the prefix or the checkout" \
        "$(grep -rlIF -e 'never here' -e "$root/" "$installed")"
}

test_heat_in_every_way_after_a_move() {
    move_here
    heat_in_every_way "$prefix" lib
}

test_versions() {
    need pkg-config readelf
    move_here
    local version
    version=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --modversion weft)
    must "$prefix/bin/weft" --version
    expect_match log "\b$version\b"
    must readelf -d "$prefix/lib/libweft.so.$version"
    expect_match log 'SONAME.*\[libweft\.so\.1\]'
    printf '%s\n' 'cmake_minimum_required(VERSION 3.21)' 'project(later C)' 'find_package(Weft 2 REQUIRED)' >CMakeLists.txt
    cmake -S . -B later "-DCMAKE_PREFIX_PATH=$prefix" >log 2>&1 && fail "it passes for version 2"
    expect_match log "version: $version"
}

test_the_examples_build_where_they_are() {
    move_here
    must cmake -S "$prefix/share/doc/weft/examples" -B examples
    must cmake --build examples --target heat ring
    expect_heat examples/heat "$prefix"
    expect_library examples/heat "$prefix/lib"
    expect_equal "$(cd "$prefix/share/doc/weft/examples" && echo ./*.[ch] python/*.py)" \
        "$(cd "$root/examples" && echo ./*.[ch] python/*.py)"
}

test_the_manual_keeps_its_links() {
    local page link count=0
    for page in "$installed"/share/doc/weft/{README.md,docs/*.md}; do
        while read -r link; do
            [[ -e ${page%/*}/$link ]] || fail "${page##*/} links to $link"
            count=$((count + 1))
        done < <(grep -oP '\]\(\K[\w./-]+(?=[#)])' "$page")
    done
    ((count > 50)) || fail "there are just $count links"
}

test_bench_starts() {
    move_here
    must bounded "$prefix/bin/weft" bench --help
}

test_doctor_needs_libc_alone() {
    need readelf
    move_here
    must bounded "$prefix/bin/weft" doctor --test
    expect_match log '^host, processes +ok'
    must readelf -d "$prefix/libexec/weft/weft-doctor"
    expect_none "it needs more" "$(grep NEEDED log | grep -vE 'libc\.so|ld-linux')"
}

# The library's own way to its kernels, and the doctor's, lead to what the compilers wrote.
test_the_doctor_shares_the_kernels() {
    need readelf
    local image program name compared=0
    move_here
    must readelf -SW "$prefix/libexec/weft/weft-doctor"
    compgen -G "$build/src/route.[fh]*" >/dev/null || skip "this build has no kernels"
    expect_none "the doctor has a copy" "$(grep weft_kernels log)"
    local compile=(cc -D_GNU_SOURCE "-I$root/src" "-I$root/include" "$here/images.c")
    must "${compile[@]}" "$prefix/lib/libweft.a" -o own
    must "${compile[@]}" "$root/cli/doctor/kernels.c" "$prefix/lib/libweft.a" -o "$prefix/libexec/weft/images"
    for image in "$build"/src/*.{fatbin,hipfb}; do
        [[ -e $image ]] || continue
        name=${image##*/}
        for program in ./own "$prefix/libexec/weft/images"; do
            "$program" "$(grep -c hipfb <<<"$name")" "$(grep -c mlx5 <<<"$name")" \
                "$(grep -c collective <<<"$name")" "$(stat -c %s "$image")" | cmp -s - "$image" ||
                fail "${program##*/} has other bytes than $name"
        done
        compared=$((compared + 1))
    done
    ((compared >= 4)) || fail "there are just $compared images"
    truncate -s 5000 "$prefix/lib/libweft.so.1"
    "$prefix/libexec/weft/images" 0 0 0 1 >out 2>err && fail "it read a damaged library"
    expect_match err 'cannot read the kernels of libweft.so: it is damaged'
    rm "$prefix/lib/libweft.so.1"
    "$prefix/libexec/weft/images" 0 0 0 1 >out 2>err && fail "it read a missing library"
    expect_match err 'No such file or directory; install all of Weft'
}

(at_once=${JOBS:-2} run_tests)
status=$?
rm -rf "$stage"
exit "$status"
