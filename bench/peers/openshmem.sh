#!/usr/bin/env bash
# Times one OpenSHMEM program with Weft and with Open MPI, by turns, on two cores.
# Runs are functions that are called by a computed name.
# shellcheck disable=SC2317
set -uo pipefail
export LC_ALL=C
all_rows=(shared tcp)
gpu_rows=none
all_peers=(weft_shmem shmem_suite)
repeats=5
# shellcheck source=common.bash
source "$(dirname "$(realpath "$0")")/common.bash"
# shellcheck source=sides.bash
source "$here/sides.bash"

with_Weft() {
    local route=direct
    [[ $ROUTE == shared ]] || route=proxy
    LD_LIBRARY_PATH=$build/lib WEFT_ROUTE=$route WEFT_NETWORK=tcp:lo \
        timeout 300 "$weft" run -n 2 --gpus none "$peers/weft_shmem" "$@"
}

with_peer() {
    local layers=sm,self below=vader,self
    [[ $ROUTE == shared ]] || layers=tcp,self below=tcp,self
    UCX_TLS=$layers UCX_NET_DEVICES=lo timeout 300 oshrun --allow-run-as-root --oversubscribe -n 2 \
        --mca memory ^patcher --mca mpi_yield_when_idle 0 --mca btl "$below" --mca btl_tcp_if_include lo \
        --mca oob_tcp_if_include lo -x UCX_TLS -x UCX_NET_DEVICES -x ROUTE "$peers/shmem_suite" "$@"
}

# turn SIDE: the suite, and then a job that only starts and stops.
turn() {
    local start
    "with_$1" || return
    start=${EPOCHREALTIME/./}
    "with_$1" nothing && echo "start $((${EPOCHREALTIME/./} - start))"
}

# row KEY TITLE SHARED_TARGET TCP_TARGET
row() {
    local ours theirs target=$3 with
    [[ $ROUTE == shared ]] || target=$4
    with=$(peer_name peer)
    ours=$(figure Weft "$1") theirs=$(figure peer "$1")
    if [[ $1 == rate ]]; then
        read -r ours _ < <(best Weft rate blocking nbi)
        read -r theirs _ < <(best peer rate blocking nbi)
    fi
    judge "$ROUTE: $2" "$ours" "$theirs" ">=" "$target" "$with"
}

# shellcheck disable=SC2059
printf "$line" "medians, in microseconds" Weft peer ratio target verdict
for ROUTE in "${rows[@]}"; do
    export ROUTE
    begin "$(lack_of shmem_suite)"
    make_peer weft_shmem
    for ((i = 0; i < repeats; i++)); do
        must_sample Weft on_two_cores turn Weft || break
        [[ $note ]] || must_sample peer on_two_cores with_retries turn peer
    done
    row put "8 B put, one way" 1 1
    row fence "put, fence and flag, one way" 1 1
    row quiet "put and quiet" 1 1
    row get "8 B get" 1 1
    row fetch_add "fetch-add" 1 1
    row barrier "barrier" 1 1
    row rate "8 B put, in a stream" 2 25
    row large "1 MiB put and quiet" 1 1
    row small_sum "sum of 64 KiB" 1.5 1
    row large_sum "sum of 16 MiB" 1.5 1
    row start "start and stop" 10 2
done
exit "$failed"
