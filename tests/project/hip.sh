#!/bin/bash
# The library against the installed HIP, and the code that hipcc has made for the build.
source "$(dirname "$0")/harness.bash"

# Sets $hip to HIP's library, if the build has found it.
need_hip() {
    hip=$(sed -n 's/^WEFT_HIP_LIBRARY:FILEPATH=//p' "$build/CMakeCache.txt")
    [[ -e $hip && -e $build/src/route.hipfb ]] || skip "the build has no hipcc"
}

test_declarations_match_the_headers() {
    need g++ nm
    need_hip
    must g++ -std=c++14 -D__HIP_PLATFORM_AMD__ "-I$root/include" "-I$root/src" \
        -idirafter "$(dirname "$hip")/../include" "$here/hip_api.cpp" -o api
    must ./api
    expect_match log '^hipInit$'
    nm -D --defined-only "$hip" | awk '{ sub(/@.*/, "", $3); print $3 }' | sort >exported
    expect_none "not in $hip" "$(sort log | comm -23 - exported)"
}

test_the_real_library_loads() {
    need_hip
    [[ ! -e /dev/kfd ]] || skip "this host may have an AMD GPU"
    HIP_PLATFORM=amd LD_LIBRARY_PATH=$(dirname "$hip") weft doctor
    tr -s ' \n' ' ' <out >unwrapped
    expect_match unwrapped 'HIP has no GPU to offer: hipInit failed: hipError'
    "$build/examples/ring-hip" >log 2>&1 && fail "ring-hip ran without a GPU"
    expect_match log 'HIP has no GPU to offer'
}

# Each of the four images names its kernels' descriptors.
test_the_library_has_its_kernels() {
    need_hip
    local name
    for name in command bulk trial multicast clock collective experts; do
        cat "$build"/src/*.hipfb | grep -aoF "wf_${name}_kernel.kd" >in_images
        grep -aoF "wf_${name}_kernel.kd" "$build/lib/libweft.so" >embedded
        (($(wc -l <in_images) >= 2)) || fail "wf_${name}_kernel is missing"
        expect_equal "$(wc -l <embedded)" "$(wc -l <in_images)"
    done
}

test_the_examples_have_gpu_code() {
    need_hip
    local name
    for name in ring heat recover steer; do
        grep -aq 'amdgcn-amd-amdhsa--gfx' "$build/examples/$name-hip" || fail "$name-hip has none"
    done
}

run_tests
