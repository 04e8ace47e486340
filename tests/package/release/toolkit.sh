#!/bin/bash
# The GPU code builds with the CUDA toolkit in the folder $TEST_CUDA too, and `make demo` with a GPU.
# shellcheck source-path=SCRIPTDIR/.. source=package.bash
source "$(dirname "$0")/../package.bash"

test_another_toolkit() {
    [[ ${TEST_CUDA-} ]] || skip "set TEST_CUDA to the folder of a second CUDA toolkit"
    [[ -x $TEST_CUDA/bin/nvcc ]] || fail "TEST_CUDA is '$TEST_CUDA', which has no bin/nvcc"
    with_gpus 9.0
    PATH=$TEST_CUDA/bin:$PATH
    must "$TEST_CUDA/bin/nvcc" -x cu -std=c++17 -arch=compute_80 -ptx "-I$root/include" "$tests/project/operations.c"
    # CUDA sees no GPU here, so the demo goes on to the CPU.
    must make -C "$root" demo "BUILD=$PWD/build" "ARGS=64 20 4 $PWD/heat.png" \
        "CMAKE_FLAGS=-DWEFT_WERROR=ON -DCUDAToolkit_ROOT=$TEST_CUDA"
    expect_match log 'heat: found no GPU'
    expect_heat_in log
    grep -q "^CUDAToolkit_NVCC_EXECUTABLE:.*=$TEST_CUDA/" build/demo/CMakeCache.txt ||
        fail "it took another nvcc"
    must cmake --build build/demo --parallel "${JOBS:-2}" --target all weft-examples
}

run_tests
