#!/usr/bin/env bash
# Times Weft's collectives beside their peers, and compares the medians with the targets.
# Rows and runs are functions that are called by a computed name.
# shellcheck disable=SC2317
set -uo pipefail
export LC_ALL=C
# PyTorch comes after the other GPU rows, since a run of it that fails can fault the MPS server.
all_rows=(kernel norm experts tcp torch cpu)
gpu_rows="kernel|norm|experts|tcp|torch"
all_peers=(weft_sum nvshmem_sum nccl mpi_sum shmem_sum)
repeats=3
# shellcheck source=common.bash
source "$(dirname "$(realpath "$0")")/common.bash"
# shellcheck source=sides.bash
source "$here/sides.bash"

on_one_host=(--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl "self,vader"
    --mca oob_tcp_if_include lo)

# NVSHMEM needs the SMs divided among the ranks, so both get that share.
with_an_eighth() { CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=12 LD_LIBRARY_PATH=$library_path timeout 300 "$@"; }

row_kernel() {
    local each bytes target ours theirs threads our_threads blocks=(32 64 128 256 512)
    begin "${no_gpu:-$(lack_of weft_sum)}"
    if sample_turns Weft with_an_eighth "$weft" run -n 8 --gpus 0 "$peers/weft_sum"; then
        note=$(lack_of nvshmem_sum)
        sample_turns NVSHMEM with_an_eighth \
            env NVSHMEM_BOOTSTRAP=MPI NVSHMEM_REMOTE_TRANSPORT=none NVSHMEM_DISABLE_NCCL=1 \
            mpirun "${on_one_host[@]}" -n 8 "$peers/nvshmem_sum"
    fi
    for each in 8:3 16384:8; do
        bytes=${each%:*} target=${each#*:}
        read -r ours our_threads < <(best Weft "$bytes" "${blocks[@]}")
        read -r theirs threads < <(best NVSHMEM "$bytes" "${blocks[@]}")
        judge "in-kernel sum, 8 ranks, $(size_name "$bytes")" "$ours" "$theirs" ">=" "$target" \
            "by $our_threads threads and $threads, $(peer_name NVSHMEM)"
    done
}

row_norm() {
    local ranks tokens bytes title fused sizes=()
    for tokens in 1 2 4 8 32 128 512 2048; do sizes+=($((tokens * 16384))); done
    for ranks in 2 4 8; do
        begin "$no_gpu"
        sample_turns Weft bench "$ranks" direct --gpu norm --bytes "$(commas "${sizes[@]}")"
        for bytes in "${sizes[@]}"; do
            tokens=$((bytes / 16384))
            title="fused RMSNorm, $ranks ranks, $tokens x 8192" fused=$(figure Weft "$bytes/fused")
            if ((tokens <= 8)); then
                judge "$title" "$fused" "$(figure Weft "$bytes/alone")" "<=" 1.2 "with the all-reduce alone"
            else
                judge "$title" "$fused" "$(figure Weft "$bytes/apart")" "<" 1 "with the two kernels apart"
            fi
        done
    done
}

row_experts() {
    local each type bytes
    # What a rank sends and gets back: 1024 rows each way, and for FP8 56 scales with each.
    for each in bf16:$((1024 * 7168 * 4)) e4m3:$((1024 * (7168 * 3 + 56 * 4))); do
        type=${each%:*} bytes=${each#*:}
        begin "$no_gpu"
        sample_turns Weft bench 8 direct --gpu experts -d "$type"
        judge "dispatch + combine, 8 ranks, $type" "$(figure Weft "$bytes/together")" \
            "$(figure Weft "$bytes/copy")" "<=" 1.5 "with copies of the same bytes"
    done
}

row_tcp() {
    local i bytes sizes=(8 128 2048 16384 65536 262144 1048576 4194304 16777216)
    begin "${no_gpu:-$(lack_of nccl)}"
    for ((i = 0; i < repeats && !${#no_gpu}; i++)); do
        must_sample Weft bench 2 proxy --gpu all_reduce --runs 15 --bytes "$(commas "${sizes[@]}")" || break
        [[ $note ]] || must_sample NCCL env LD_LIBRARY_PATH="$library_path" timeout 300 "$peers/nccl" "${sizes[@]}"
    done
    for bytes in "${sizes[@]}"; do
        judge "all-reduce over TCP, 2 ranks, $(size_name "$bytes")" "$(figure Weft "$bytes/out_of_place")" \
            "$(figure NCCL "$bytes")" ">=" $((bytes == 8 ? 2 : 1)) "$(peer_name NCCL)"
    done
}

# torch RANKS SIZE...
torch() {
    rm -f "$work/meeting"
    TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES=1 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 timeout 400 \
        "$weft" run -n "$1" --gpus 0 python3 "$here/torch_all_reduce.py" "$work/meeting" "${@:2}"
}

row_torch() {
    local ranks bytes theirs algorithm place title sizes=()
    for ((bytes = 256; bytes <= 1 << 26; bytes *= 4)); do sizes+=("$bytes"); done
    for ranks in 2 4 8; do
        begin "$no_gpu"
        if sample_turns Weft bench "$ranks" direct --gpu all_reduce -d bf16 -G 10 --copy \
            --bytes "$(commas "${sizes[@]}")"; then
            python3 -c 'import importlib.util as u; assert u.find_spec("torch")' 2>/dev/null ||
                note="the peer needs PyTorch"
            sample_turns PyTorch torch "$ranks" "${sizes[@]}"
        fi
        for bytes in "${sizes[@]}"; do
            read -r theirs algorithm < <(best PyTorch "$bytes" one-shot two-shot)
            # PyTorch's one-shot is out of place, and its two-shot in place. Weft does as the winner.
            place=out_of_place
            [[ $algorithm != two-shot ]] || place=in_place
            [[ $(figure PyTorch "$bytes/two-shot") ]] || algorithm+=" (two-shot may hang)"
            title="bf16 all-reduce, $ranks ranks, $(size_name "$bytes")"
            judge "$title" "$(figure Weft "$bytes/$place")" "$theirs" ">=" $((bytes <= 16384 ? 2 : 1)) \
                "$(peer_name PyTorch) $algorithm"
        done
        judge "$title" "$(figure Weft "$bytes/out_of_place")" "$(figure Weft "$bytes/copy")" ">=" 0.8 \
            "with a copy on each rank"
    done
}

peer_mpi_sum() { timeout 300 mpirun "${on_one_host[@]}" --mca mpi_yield_when_idle 0 -n 2 "$peers/mpi_sum" "$@"; }

peer_shmem_sum() {
    UCX_TLS=sm,self with_retries timeout 300 oshrun "${on_one_host[@]}" --mca mpi_yield_when_idle 0 \
        --mca memory ^patcher -x UCX_TLS -n 2 "$peers/shmem_sum" "$@"
}

row_cpu() {
    local i name bytes theirs sizes=(65536 16777216)
    begin "$(lack_of mpi_sum)"
    note=${note:-$(lack_of shmem_sum)}
    for ((i = 0; i < repeats; i++)); do
        must_sample Weft on_two_cores bench 2 direct --cpu all_reduce --runs 15 \
            --bytes "$(commas "${sizes[@]}")" || break
        for name in mpi_sum shmem_sum; do
            [[ $note ]] || must_sample "$name" on_two_cores "peer_$name" "${sizes[@]}"
        done
    done
    for bytes in "${sizes[@]}"; do
        # The faster of the two is only known if both have run.
        read -r theirs name < <([[ $note ]] ||
            for name in mpi_sum shmem_sum; do echo "$(figure "$name" "$bytes") $name"; done | sort -g)
        judge "CPU sum, 2 ranks, $(size_name "$bytes")" "$(figure Weft "$bytes/out_of_place")" "$theirs" \
            ">=" 1.5 "$(peer_name "$name")"
    done
}

# shellcheck disable=SC2059
printf "$line" "medians, in microseconds" Weft peer ratio target verdict
for row in "${rows[@]}"; do "row_$row"; done
exit "$failed"
