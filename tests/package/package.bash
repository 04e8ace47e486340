# Shared by the tests of Weft's packages. Each package has to build and run the heat example.
# shellcheck shell=bash disable=SC2034
# shellcheck source=../cli/harness.bash
source "$(dirname "${BASH_SOURCE[0]}")/../cli/harness.bash"
tests=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
root=${tests%/*}
patience=120
unset DESTDIR MAKEFLAGS MAKELEVEL LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
# Where `make deps` puts what the CUDA toolkit lacks.
PATH=$PATH:$root/build/tools/bin

need() {
    local tool
    for tool; do
        command -v "$tool" >/dev/null || skip "there is no $tool"
    done
}

need_git() { git -C "$root" rev-parse HEAD >/dev/null 2>&1 || skip "this is no git checkout"; }

# Runs a command that has to succeed. Leaves its output in `log`.
must() { "$@" >log 2>&1 || fail "$1: $(grep -i -m 3 -A 2 error log || tail -n 5 log)"; }

# expect_none WHAT LINES
expect_none() { [[ -z $2 ]] || fail "$1: $(head -n 5 <<<"$2")"; }

# The example compares its ranks' result with one rank's.
expect_heat_in() {
    expect_match "$1" '^4 ranks of 1 block on the CPU'
    expect_match "$1" 'the same, bit for bit'
}

# expect_heat PROGRAM [PREFIX]: on threads, and on processes that the prefix's command starts.
expect_heat() {
    must bounded "$1" 64 20
    expect_heat_in log
    (($# == 1)) && return
    must bounded "$2/bin/weft" run -n 4 "$1" 64 20
    expect_heat_in log
}

# expect_library PROGRAM FOLDER: it loads Weft from there, or with "" not at all.
expect_library() {
    local found
    found=$(ldd "$1" | sed -n 's/.*libweft\.so\.1 => \(.*\)\/libweft.*/\1/p')
    expect_equal "${found:+$(realpath "$found")}" "${2:+$(realpath "$2")}"
}

# heat_by_pkg_config PREFIX LIBDIR NAME
heat_by_pkg_config() {
    local flags
    need pkg-config
    PKG_CONFIG_PATH=$1/$2/pkgconfig must pkg-config --cflags --libs "$3"
    # shellcheck disable=SC2162 # pkg-config puts a backslash before a space.
    read -a flags <log
    must cc "$1/share/doc/weft/examples/heat.c" -o "$3" "${flags[@]}" "-Wl,-rpath,$1/$2"
    expect_heat "./$3" "$1"
    expect_library "$3" "$([[ $3 == weft-static ]] || echo "$1/$2")"
}

# heat_by_cmake PREFIX LIBDIR TARGET...: the targets are those of user/CMakeLists.txt.
heat_by_cmake() {
    local target
    must cmake -S "$tests/package/user" -B user "-DCMAKE_PREFIX_PATH=$1" \
        "-DHEAT=$1/share/doc/weft/examples/heat.c"
    for target in "${@:3}"; do
        must cmake --build user --target "$target"
        expect_heat "user/$target" "$1"
        expect_library "user/$target" "$([[ $target == static ]] || echo "$1/$2")"
    done
}

# heat_in_every_way PREFIX LIBDIR
heat_in_every_way() {
    heat_by_pkg_config "$1" "$2" weft
    heat_by_pkg_config "$1" "$2" weft-static
    heat_by_cmake "$1" "$2" shared static
}

# with_gpus CAPABILITY...: nvidia-smi then lists these.
with_gpus() {
    mkdir -p gpus
    printf '%s\n' "$@" >gpus/list
    cat >gpus/nvidia-smi <<'END'
#!/bin/sh
[ -n "$(cat "${0%/*}/list")" ] || { echo "No devices were found" && exit 6; }
if [ "$1" = -L ]; then sed 's/^/GPU /' "${0%/*}/list"; else cat "${0%/*}/list"; fi
END
    chmod +x gpus/nvidia-smi
    PATH=$PWD/gpus:$PATH
}

# Prints what the build in that folder would compile the file for, as "compute_75 sm_90".
architectures_of() { command_for "$@" | grep -oP 'code=\K\w+' | paste -sd ' '; }

command_for() { grep -rhE --include=build.make --include=build.ninja -- "nvcc .* -o [^ ]*/$2 " "$1"; }
