#!/bin/bash
# Installs the package in each way that users do. The wheel's stays, for pytest: tests/run has that.
source "$(dirname "$0")/../cli/harness.bash"
root=$(realpath "$(dirname "$0")/../..")
environment=$root/build/tools/environment
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1

pip_of() { "$1/bin/python" -m pip -q "${@:2}" >log 2>&1 || fail "pip $2 failed: $(tail -n 30 log)"; }

test_a_wheel_from_the_checkout() {
    [[ -e $environment/complete ]] || skip "PyTorch and pytest are missing; run make deps"
    pip_of "$environment" uninstall -y weft
    pip_of "$environment" wheel --no-deps -w . "-Cbuild-dir=$build" -Ccmake.define.WEFT_WERROR=ON "$root"
    pip_of "$environment" install --no-deps weft-*-cp310-abi3-*.whl
}

# With nothing else installed, and no optional part of the library.
test_from_a_git_url() {
    git -C "$root" rev-parse HEAD >/dev/null 2>&1 || skip "this is no git checkout"
    python3 -m venv bare || skip "python3 has no venv; run make deps"
    CMAKE_ARGS="-DWEFT_CUDA=OFF -DWEFT_HIP=OFF -DWEFT_NETWORK=OFF -DWEFT_VERBS=OFF -DWEFT_CLANG=OFF" \
        pip_of bare install "git+file://$root"
    bare/bin/weft run -n 2 bare/bin/python -c \
        'import weft; print(*weft.join().all_reduce(bytearray([1, 2])))' >out || fail "it does not run"
    expect_match out '2 4'
}

run_tests
