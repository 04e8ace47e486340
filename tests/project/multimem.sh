#!/bin/bash
# The switch's instructions reach the PTX and the machine code, on the GPUs that have them.
source "$(dirname "$0")/harness.bash"

# A store and a reduce through the switch are the usual machine instructions, on another address.
# Only a load-reduce has one of its own.
load=LDGMC.E

# forms INSTRUCTION: prints what the PTX ISA has of it, but for 8-bit floats.
forms() {
    local each=("add.u"{32,64} {min,max}.{s,u}{32,64} {and,or,xor}.b{32,64})
    each+=(add.f64 add{.v4,.v2,}.f32)
    case $1 in
    st) each=(b32 b64 v4.f32) ;;
    red) each+=(add{.v4,.v2,}.{f16,bf16}x2) ;;
    ld_reduce) each+=({add.acc::f32,min,max}{.v4,.v2,}.{f16,bf16}x2) ;;
    esac
    printf "multimem.$1.relaxed.sys.global.%s\n" "${each[@]}"
}

# to_ptx ARCHITECTURE: leaves multimem.ptx, and its multimem instructions in `found`.
to_ptx() {
    need nvcc
    [[ $(nvcc --list-gpu-arch) == *"compute_${1%a}"* ]] || skip "this nvcc has no sm_$1"
    must nvcc "-arch=compute_$1" -Werror all-warnings "-I$root/include" -ptx "$here/multimem.cu"
    grep -oE 'multimem\.[^ ]*' multimem.ptx | sort -u >found
}

# disassemble FILE OPTIONS...: into `code`.
disassemble() {
    need cuobjdump nvdisasm
    cuobjdump -sass "${@:2}" "$1" >code 2>log || fail "cuobjdump: $(head -n 3 log)"
    expect_match code 'EXIT'
}

expect_loads() {
    local form
    for form in {ADD,MIN,MAX,AND,OR,XOR}.{32,64} {MIN,MAX}.S{32,64} ADD.F{32,32x2,32x4,64}.RN \
        {'(HP|F32)ADD',MIN,MAX}.{F16,BF16}x{2,4,8}.RN "$@"; do
        grep -qE "$load.$form.STRONG.SYS" code || fail "there is no $load.$form"
    done
    for form in F32x4.FTZ F16x8 BF16x8; do
        expect_match code "REDG?\.E\.ADD\.$form\.RN\.STRONG\.SYS"
    done
    expect_match code 'STG\.E\.128\.STRONG\.SYS'
}

# expect_forms MORE...: the PTX has these, all others that sm_90 has, and nothing else.
expect_forms() {
    { forms st && forms red && forms ld_reduce && printf '%s\n' "$@"; } | grep . | sort >wanted
    expect_none "missing or surplus" "$(comm -3 wanted found)"
}

# body KERNEL: prints its PTX.
body() { sed -n "/\.entry $1(/,/^}\$/p" multimem.ptx; }

# steps KERNEL: prints its fences and multimem instructions in a line, in the order of the text.
steps() { body "$1" | grep -oE 'fence\.(proxy\.alias|acq_rel)|multimem\.[a-z_]+' | uniq | xargs; }

test_sm_90() {
    to_ptx 90
    expect_forms
    local kernel wanted alias=fence.proxy.alias
    while read -r kernel wanted; do
        [[ $(steps "$kernel") == "$wanted" ]] || fail "$kernel has: $(steps "$kernel")"
    done <<END
fenced $alias multimem.ld_reduce $alias
unfenced multimem.ld_reduce
notify $alias fence.acq_rel multimem.red $alias
END
    # The way by the ring keeps a copy there. These are the blocks that load and use the variable.
    body unfenced | awk -v RS= '/multimem\.ld|mul\.f32/' >blocks
    expect_match blocks 'mul\.f32'
    expect_none "a variable went to memory" "$(grep '\.local' blocks)"
    must ptxas -arch=sm_90 multimem.ptx -o out.cubin
    disassemble out.cubin
    expect_loads
}

test_sm_100a_has_8_bit_floats() {
    to_ptx 100a
    expect_forms multimem.ld_reduce.relaxed.sys.global.{add.acc::f16,min,max}{.v4,.v2,}.{e4m3,e5m2}x4
    must ptxas -arch=sm_100a multimem.ptx -o out.cubin
    disassemble out.cubin
    expect_loads {HPADD,MIN,MAX}.{E4M3,E5M2}x{4,8,16}.RN
}

test_sm_80_has_none() {
    to_ptx 80
    expect_none "it has" "$(cat found && grep -o 'fence\.proxy.*' multimem.ptx)"
}

# library ARCHITECTURE KERNEL: disassembles what the build has embedded.
library() {
    local image=$build/src/route.fatbin
    [[ -e $image ]] || skip "the build has no kernels"
    need cuobjdump
    [[ $(cuobjdump --list-elf "$image") == *"sm_$1."* ]] || skip "the build has none for sm_$1"
    disassemble "$image" -arch "sm_$1" -fun "$2"
}

expect_in_library() {
    library "$1" wf_trial_kernel
    expect_match code "$load\.ADD\.64\.STRONG\.SYS"
    library "$1" wf_multicast_kernel
    expect_loads
}

test_library_for_sm_90() { expect_in_library 90; }
test_library_for_sm_100() { expect_in_library 100; }

test_library_for_sm_80_has_none() {
    library 80 wf_multicast_kernel,wf_trial_kernel
    expect_none "it has" "$(grep -F "$load" code)"
}

at_once=${JOBS:-2} run_tests
