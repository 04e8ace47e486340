# Shared by the tests of OpenSHMEM.
# shellcheck disable=SC2034
source "$(dirname "${BASH_SOURCE[0]}")/../examples/examples.bash"
pe=$build/tests/shmem/shmem-pe
kernels=$build/tests/shmem/shmem-kernels
patience=200
unset "${!SHMEM_@}" "${!SMA_@}"
# qemu keeps a record for every page that is mapped.
[[ ! -e $pe.arm64 ]] || export SHMEM_SYMMETRIC_SIZE=64M

# oshrun ARGS...: as `weft`.
oshrun() { run "$build/libexec/weft/bin/oshrun" "$@"; }

by_proxy() {
    need_network
    export WEFT_ROUTE=proxy
}

is_sanitized() { grep -q "^WEFT_SANITIZE:STRING=${1-.}" "$build/CMakeCache.txt"; }

# passes PES NAME
passes() {
    oshrun -np "$1" "$pe" "$2"
    expect_status 0
    expect_empty err
    expect_match out "^passed ${2/#right/running_out_gives_null}$"
}
