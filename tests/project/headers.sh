#!/bin/bash
# The public headers compile everywhere that they promise to, and to the PTX that they promise.
source "$(dirname "$0")/harness.bash"
every=$here/operations.c
collectives=$here/collectives.c
nvptx=(--target=nvptx64-nvidia-cuda -march=sm_80 -Xclang -target-feature -Xclang +ptx70 -O2)

# compiles COMPILER LANGUAGE STANDARD
compiles() {
    need "$1"
    local level file
    for level in -O0 -O2; do
        for file in "$every" "$collectives"; do
            must "$1" -x "$2" "-std=$3" "$level" "${strict[@]}" -c "$file" -o out.o
            expect_none "it needs the library" "$(nm -u out.o | grep -E 'weft_|wf_')"
        done
    done
}

# PTX has no way to mark a string as constant, so call sites' names are the globals allowed.
expect_self_contained() {
    expect_none "it needs -rdc" "$(grep -E '^\s*\.extern' "$1")"
    expect_none "it uses shared memory" "$(grep -E '\.shared\b' "$1")"
    expect_none "it has global state" \
        "$(grep -E '^\s*(\.[a-z]+\s+)*\.(global|const)\s' "$1" | grep -vE '\.b8 _?[$]_?str')"
}

# A narrower scope would pass every test on one GPU, and be wrong on two. The compare-swap that
# claims a record is the exception, since only one GPU contends.
expect_system_scope() {
    local kind
    tr -s '[:space:];{}' '\n' <"$1" | sort -u >words
    for kind in atom red fence ld.acquire ld.relaxed st.release st.relaxed; do
        expect_match words "^$kind\."
    done
    expect_none "not at system scope" "$(
        grep -E '^(atom|red|fence|membar|multimem)\.|^(ld|st)\..*(acquire|release|relaxed|volatile)' words |
            grep -vE '\.sys\b|^fence\.proxy\.alias$|^atom\.acquire\.gpu\.cas\.b64$'
    )"
}

# expect_no_spills PTX ARCHITECTURE
expect_no_spills() {
    must ptxas -v "-arch=$2" "$1" -o out.cubin
    expect_match log 'spill stores'
    expect_none "spills on $2" "$(grep -B 1 -E '[1-9][0-9]* bytes spill' log)"
}

# See WEFT_FN. Such a kernel faults at its first read of the parameter.
expect_parameters_in_their_space() {
    expect_none "a parameter is read as local memory" "$(awk -F '[ \t,;]+' '
        /\.(entry|func) / { delete parameters }
        $2 == "cvta.param.u64" { parameters[$3] }
        $2 == "cvta.to.local.u64" && $4 in parameters' "$1")"
}

expect_sound_ptx() {
    expect_self_contained "$1"
    expect_system_scope "$1"
    expect_parameters_in_their_space "$1"
}

test_only_a_record_is_claimed_at_gpu_scope() {
    local uses
    uses=$(grep -rh --exclude={'platform*',cache.h} --exclude-dir=mlx5 wf_near_ "$root/include")
    expect_equal "$(grep -o 'wf_near_[^,]*' <<<"$uses")" 'wf_near_compare_swap(vigil->shown'
}

test_a_function_may_take_a_strand_by_value() {
    need nvcc
    must nvcc -O2 -arch=compute_90 "-I$root/include" -ptx "$here/helper.cu"
    expect_sound_ptx helper.ptx
}

test_every_operation_is_used() {
    local name
    grep -rhoP --exclude={host.h,filled.h} '^(#define|WF_FN) [^(]*\b\Kweft_\w+(?=\()' "$root/include/weft" >names
    expect_match names '^weft_put$'
    while read -r name; do
        grep -qF "$name(" "$every" "$collectives" || fail "nothing here uses $name"
    done <names
}

test_a_surplus_argument_is_an_error() {
    local more
    for more in '' ', WEFT_TRY' ', WEFT_TRY, WEFT_WEAK' ', WEFT_TRY, WEFT_WEAK, 0'; do
        cc -fsyntax-only "${strict[@]}" -include weft/kernel.h -x c - 2>log <<<"weft_status f(weft_channel ch) {
            return weft_wait_more(weft_thread(), ch, 0, 0, 1$more); }"
        expect_equal "$?$more" "$([[ $more == *WEAK* ]] && echo 1 || echo 0)$more"
    done
    expect_match log WF_LAST_ARGUMENT_AND_FLAGS
}

test_gcc_c11() { compiles gcc c c11; }
test_gcc_cpp11() { compiles g++ c++ c++11; }
test_gcc_cpp20() { compiles g++ c++ c++20; }
test_clang_c11() { compiles clang c c11; }
test_clang_cpp11() { compiles clang++ c++ c++11; }
test_clang_cpp20() { compiles clang++ c++ c++20; }

test_nvcc() {
    need nvcc ptxas
    must nvcc -x cu -arch=compute_90 -Werror all-warnings -Xcompiler=-Wall,-Wextra,-Werror \
        "-I$root/include" --keep -c "$every" -o out.o
    expect_sound_ptx operations.ptx
    expect_no_spills operations.ptx sm_90
}

test_library_kernels() {
    need nvcc ptxas
    must nvcc -arch=compute_90 "-I$root/include" "-I$root/src" -ptx "$root/src/route/kernels.cu"
    expect_sound_ptx kernels.ptx
    expect_no_spills kernels.ptx sm_90
    # Beyond its default of 1 KiB, the driver grows the stacks at a launch, and waits for kernels.
    expect_match log 'bytes cumulative stack'
    expect_none "over 1 KiB of stack" "$(grep -E '[0-9]{4} bytes cumulative stack' log)"
}

# These spill, but a larger stack than 1 KiB would make a launch wait for running kernels.
test_collective_kernels() {
    need cuobjdump
    need_cuda
    local image=$build/src/collective.fatbin
    must cuobjdump -ptx "$image"
    mv log out.ptx
    expect_sound_ptx out.ptx
    must cuobjdump -res-usage "$image"
    expect_match log 'STACK:'
    expect_none "over 1 KiB of stack" "$(grep -E 'STACK:[0-9]{4}' log)"
}

test_mlx5_code_is_there_only_on_request() {
    need nvcc
    must nvcc -arch=compute_90 "-I$root/include" -ptx "$root/tests/mlx5/registers.cu" -o plain.ptx
    must nvcc -arch=compute_90 "-I$root/include" -ptx "$root/tests/mlx5/registers.cu" -DWEFT_MLX5=1 \
        -Werror all-warnings -o mlx5.ptx
    expect_match mlx5.ptx wf_nic_post
    expect_match mlx5.ptx 'st\.mmio\.relaxed\.sys'
    expect_none "it has the code unasked" "$(grep wf_nic plain.ptx)"
    expect_self_contained mlx5.ptx
}

# with_nvrtc FILE [OPTION]
with_nvrtc() {
    need_cuda
    [[ -e $cuda/include/nvrtc.h ]] || skip "the CUDA toolkit has no NVRTC"
    must cc -std=c11 "${strict[@]}" -isystem "$cuda/include" "$here/nvrtc.c" -o nvrtc \
        "-L$cuda_lib" "-Wl,--disable-new-dtags,-rpath,$cuda_lib" -lnvrtc
    must ./nvrtc "-I$root/include" "-I$here" -arch=sm_90 "-DSOURCE=<$1>" "${@:2}"
    mv log out.ptx
    expect_sound_ptx out.ptx
}

test_nvrtc() { with_nvrtc operations.c; }
test_nvrtc_collectives() { with_nvrtc collectives.c; }

# Its queues' state is the one thing that is not at system scope.
test_nvrtc_mlx5() {
    expect_system_scope() { expect_match "$1" wf_nic_post; }
    with_nvrtc operations.c -DWEFT_MLX5=1
}

test_hipcc() {
    need hipcc
    export HIP_PLATFORM=amd
    must hipcc -x hip --offload-arch=gfx90a -O2 "${strict[@]}" -c "$every" -o out.o
}

test_hipcc_collectives() {
    need hipcc
    export HIP_PLATFORM=amd
    must hipcc -x hip --offload-arch=gfx90a -O2 "${strict[@]}" -c "$collectives" -o out.o
}

test_nvptx_mlx5() {
    need clang
    must clang "${nvptx[@]}" -x c -std=c11 -ffreestanding -nostdlibinc "${strict[@]}" -DWEFT_MLX5=1 \
        -S "$every" -o out.ptx
    expect_match out.ptx wf_nic_post
}

test_nvptx_collectives() {
    need clang
    must clang "${nvptx[@]}" -x c -std=c11 -ffreestanding -nostdlibinc "${strict[@]}" -S \
        "$collectives" -o out.ptx
    expect_sound_ptx out.ptx
}

# As Triton gets it. Only clang's own freestanding headers are in reach.
bitcode_to_ptx() {
    need clang
    must clang "${nvptx[@]}" -x c -std=c11 -ffreestanding -nostdlibinc "${strict[@]}" -emit-llvm \
        -c "$every" -o out.bc
    must clang "${nvptx[@]}" -S out.bc -o out.ptx
}

test_nvptx_bitcode() {
    bitcode_to_ptx
    expect_sound_ptx out.ptx
}

# ptxas drops the functions that no kernel calls, and C has no kernels, hence -c.
test_nvptx_bitcode_assembles() {
    need ptxas
    bitcode_to_ptx
    must ptxas -c -arch=sm_80 out.ptx -o out.cubin
}

test_host_header_stands_alone() {
    need gcc g++
    echo '#include <weft/weft.h>' >alone
    must gcc -x c -std=c11 "${strict[@]}" -fsyntax-only alone
    must g++ -x c++ -std=c++11 "${strict[@]}" -fsyntax-only alone
    must gcc -x c "${strict[@]}" -M alone
    expect_none "it includes a GPU header" "$(grep -oE '/(cuda|hip)[a-z_]*\.h' log)"
}

test_host_header_compiles_on_other_systems() {
    need clang
    local target
    for target in x86_64-pc-windows-msvc arm64-apple-macos11; do
        must clang "--target=$target" -x c -std=c11 -ffreestanding -nostdlibinc "${strict[@]}" \
            -fsyntax-only - <<<'#include <weft/weft.h>'
    done
}

at_once=${JOBS:-2} run_tests
