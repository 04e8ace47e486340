#!/usr/bin/env bash
# Times the installed Python package beside C, gloo, CUDA C and PyTorch's symmetric memory.
# BUILD_DIR is the package's folder, which has the C benchmarks too.
# Rows are functions that are called by a computed name.
# shellcheck disable=SC2317
set -uo pipefail
export LC_ALL=C OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo PYTHONDONTWRITEBYTECODE=1
all_rows=(call backend graph triton tokens)
gpu_rows="graph|triton|tokens"
all_peers=()
repeats=3
# shellcheck source=common.bash
source "$(dirname "$(realpath "$0")")/common.bash"
# shellcheck source=sides.bash
source "$here/sides.bash"

# in_python RANKS GPUS PROGRAM ARGS...
in_python() {
    rm -f "$work/meeting"
    timeout 300 "$weft" run -n "$1" --gpus "$2" python3 "$here/$3.py" "${@:4}"
}

row_call() {
    local bytes kind sizes=(8 4096)
    begin ""
    for ((i = 0; i < repeats; i++)); do
        must_sample C bench 2 direct --cpu all_reduce -d f32 -n 10000 --bytes "$(commas "${sizes[@]}")"
        must_sample Python in_python 2 none python_all_reduce call "${sizes[@]}"
    done
    for bytes in "${sizes[@]}"; do
        for kind in window NumPy PyTorch; do
            judge "$bytes B, $kind, beside C" "$(figure Python "$bytes/$kind")" \
                "$(figure C "$bytes/in_place")" + 3
        done
    done
}

row_backend() {
    local ranks bytes name
    for ranks in 2 4; do
        begin ""
        for ((i = 0; i < repeats; i++)); do
            for name in weft gloo; do
                must_sample "$name" in_python "$ranks" none python_all_reduce "$name" "$work/meeting" 4096 16777216
            done
        done
        for bytes in 4096:5 16777216:2; do
            judge "dist.all_reduce, $ranks ranks, $(size_name "${bytes%:*}")" "$(figure weft "${bytes%:*}")" \
                "$(figure gloo "${bytes%:*}")" ">=" "${bytes#*:}" gloo
        done
    done
}

row_graph() {
    local ranks bytes sizes=(256 16384 1048576 16777216)
    for ranks in 2 4; do
        begin "$no_gpu"
        for ((i = 0; i < repeats; i++)); do
            # A job for each size: under MPS, a process's other kernels slow all of its later graphs.
            for bytes in "${sizes[@]}"; do
                [[ $note ]] || must_sample C bench "$ranks" direct --gpu all_reduce -d bf16 -G 10 --bytes "$bytes"
                [[ $note ]] || must_sample Python in_python "$ranks" 0 python_all_reduce graph "$work/meeting" "$bytes"
            done
        done
        for bytes in "${sizes[@]}"; do
            judge "operator, $ranks ranks, $(size_name "$bytes")" "$(figure Python "$bytes")" \
                "$(figure C "$bytes/in_place")" "<=" 1.05 C
        done
    done
}

row_triton() {
    local bytes sizes=(8 4096 65536)
    begin "$no_gpu"
    sample_turns both in_python 2 0 triton_put "${sizes[@]}"
    for bytes in "${sizes[@]}"; do
        judge "Triton put + signal, $(size_name "$bytes")" "$(figure both "$bytes/Triton")" \
            "$(figure both "$bytes/CUDA")" "<=" 1.15 "CUDA C"
    done
}

row_tokens() {
    local ranks
    for ranks in 2 4; do
        begin "$no_gpu"
        TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES=1 sample_turns both in_python "$ranks" 0 gpt2_tokens "$work/meeting"
        judge "GPT-2, a token, $ranks ranks" "$(figure both Weft)" "$(figure both PyTorch)" ">=" 1 "symmetric memory"
    done
}

# shellcheck disable=SC2059
printf "$line" "medians, in microseconds" Weft peer ratio target verdict
for row in "${rows[@]}"; do "row_$row"; done
exit "$failed"
