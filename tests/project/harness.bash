# Shared by the tests of the project as a whole: its headers, its library and its installation.
# shellcheck shell=bash disable=SC2034
source "$(dirname "$0")/../cli/harness.bash"
root=$(realpath "$here/../..")
strict=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Werror "-I$root/include")
unset DESTDIR MAKEFLAGS MAKELEVEL
# Where `make deps` puts what the CUDA toolkit lacks.
PATH=$PATH:$root/build/tools/bin

need() {
    local tool
    for tool; do
        command -v "$tool" >/dev/null || skip "there is no $tool"
    done
}

# Sets $cuda and $cuda_lib to the toolkit's folders.
need_cuda() {
    need nvcc
    cuda=$(dirname "$(realpath "$(command -v nvcc)")")/..
    cuda_lib=$cuda/lib64
    [[ -d $cuda_lib ]] || cuda_lib=$cuda/lib
}

# Runs a command that has to succeed. Leaves its output in `log`.
must() {
    "$@" >log 2>&1 || fail "$1: $(grep -i -m 3 -A 1 error log || tail -n 5 log)"
}

# expect_none WHAT LINES
expect_none() { [[ -z $2 ]] || fail "$1: $(head -n 5 <<<"$2")"; }
