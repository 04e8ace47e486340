#!/bin/bash
# Installs the package in each way that users do. The wheel's stays, for pytest: tests/run has that.
source "$(dirname "$0")/../package/package.bash"
environment=$root/build/tools/environment
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1

pip_of() { "$1/bin/python" -m pip -q "${@:2}" >log 2>&1 || fail "pip $2 failed: $(tail -n 30 log)"; }

heat_from() {
    local prefix
    must "$1/bin/python" -c 'import weft; print(weft.get_prefix())'
    prefix=$(<log)
    heat_by_pkg_config "$prefix" lib weft
    heat_by_cmake "$prefix" lib shared
}

test_a_wheel_from_the_checkout() {
    [[ -e $environment/complete ]] || skip "PyTorch and pytest are missing; run make deps"
    pip_of "$environment" uninstall -y weft
    pip_of "$environment" wheel --no-deps -w . "-Cbuild-dir=$build" -Ccmake.define.WEFT_WERROR=ON "$root"
    pip_of "$environment" install --no-deps weft-*-cp310-abi3-*.whl
    heat_from "$environment"
}

# With nothing else installed, and no optional part of the library.
test_from_a_git_url() {
    need_git
    python3 -m venv bare || skip "python3 has no venv; run make deps"
    CMAKE_ARGS="-DWEFT_CUDA=OFF -DWEFT_HIP=OFF -DWEFT_NETWORK=OFF -DWEFT_VERBS=OFF -DWEFT_CLANG=OFF" \
        pip_of bare install "git+file://$root"
    bare/bin/weft run -n 2 bare/bin/python -c \
        'import weft; print(*weft.join().all_reduce(bytearray([1, 2])))' >out || fail "it does not run"
    expect_match out '2 4'
    heat_from bare
}

run_tests
