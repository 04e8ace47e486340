#!/usr/bin/env bash
# Times Weft over loopback TCP beside its peers, by turns, and compares the medians with the targets.
# Rows and peers are functions that are called by a computed name.
# shellcheck disable=SC2317
set -uo pipefail
export LC_ALL=C
all_rows=(latency rate bandwidth descriptors scatter kernel idle)
gpu_rows="descriptors|scatter|kernel|idle"
all_peers=(fabric shmem nccl)
repeats=5
# shellcheck source=common.bash
source "$(dirname "$(realpath "$0")")/common.bash"
# shellcheck source=sides.bash
source "$here/sides.bash"

# ours KEY ROUTE ARGS...: one figure of `weft bench`.
ours() {
    bench_json 2 "$2" --seconds 0.25 "${@:3}" | sed -n "s/.*\"$1\": \([0-9.e+-]*\).*/figure \1/p"
}

peer_fabric() { "$peers/fabric" "$1"; }

peer_shmem() {
    UCX_TLS=tcp,self UCX_NET_DEVICES=lo with_retries timeout 120 oshrun --allow-run-as-root \
        --oversubscribe -n 2 --mca memory ^patcher --mca btl self,tcp --mca btl_tcp_if_include lo \
        --mca oob_tcp_if_include lo -x UCX_TLS -x UCX_NET_DEVICES "$peers/shmem"
}

peer_nccl() { LD_LIBRARY_PATH=$library_path timeout 120 "$peers/nccl"; }

# one_figure COMMAND...: a run that prints none has failed.
one_figure() { "$@" >"$work/run" && cat "$work/run" && grep -q '^figure ' "$work/run"; }

line='%-44s %-5s %9s %17s %9s %7s %10s  %s\n'

# compare TITLE UNIT RELATION TARGET PEER OURS...: with a peer, the target is for the ratio.
compare() {
    local title=$1 unit=$2 relation=$3 target=$4 peer i
    read -ra peer <<<"$5"
    shift 5
    begin ""
    [[ " $* " != *" --gpu "* ]] || note=$no_gpu
    if [[ ! $note ]]; then
        ((${#peer[@]} == 0)) || note=$(lack_of "${peer[0]}")
        for ((i = 0; i < repeats; i++)); do
            sample Weft one_figure ours "$@" || give_up Weft "Weft's run failed" || break
            ((${#peer[@]} == 0)) || [[ $note ]] || sample peer one_figure "peer_${peer[0]}" "${peer[@]:1}" ||
                give_up peer "the peer's run failed" || break
        done
    fi
    awk -v line="$line" -v title="$title" -v unit="$unit" -v relation="$relation" -v target="$target" \
        -v ours="$(spread Weft figure)" -v theirs="$(spread peer figure)" -v paired="${#peer[@]}" \
        -v note="$note" -v with="$(peer_name peer)" '
        function shown(x) { return x == "" ? "-" : sprintf("%.4g", x) }
        BEGIN {
            split(ours, a); split(theirs, b)
            if (ours != "" && theirs != "") ratio = a[1] / b[1]
            x = paired ? ratio : a[1]
            met = relation == "<" ? x < target : relation == "<=" ? x <= target : x >= target
            printf line, title, unit, shown(a[1]), ours == "" ? "-" : shown(a[2]) " to " shown(a[3]),
                shown(b[1]), shown(ratio), relation " " target (paired ? "x" : ""),
                (note != "" ? note : met ? "met" : "MISSED") (with != "" ? ", " with : "")
        }'
}

row_latency() {
    compare "CPU put + signal, one way" us "<=" 1.1 "fabric latency" \
        median_us proxy --cpu latency --op signal --bytes 8
}

row_rate() {
    compare "CPU 8 B puts" M/s ">=" 25 shmem million_per_s proxy --cpu rate --op put --bytes 8
}

row_bandwidth() {
    compare "CPU 1 MiB put" GB/s ">=" 0.95 "fabric bandwidth" \
        gb_per_s proxy --cpu bandwidth --op put --bytes 1M --seconds 1
}

warps=(--gpu rate --op value --group thread --blocks 64 --threads 32)

row_descriptors() {
    compare "descriptors of 64 warps, one channel" M/s ">=" 100 "" \
        million_per_s ring "${warps[@]}" --channels 1 --depth 65536
    compare "descriptors of 64 warps, a channel each" M/s ">=" 100 "" \
        million_per_s ring "${warps[@]}" --depth 1024
}

row_scatter() {
    compare "8 B puts to random offsets of GPU memory" M/s ">=" 5 "" \
        million_per_s proxy "${warps[@]}" --depth 1024 --scatter
}

row_kernel() {
    compare "kernel-to-kernel put + signal, one way" us "<" 0.5 nccl \
        median_us proxy --gpu latency --op signal --bytes 8 --group thread
}

row_idle() {
    local repeats=$((repeats < 3 ? repeats : 3))
    compare "idle job, of a core a rank" % "<" 1 "" percent_of_core proxy --cpu idle --seconds 2
    compare "idle job with a GPU, of a core a rank" % "<" 1 "" percent_of_core proxy --gpu idle --seconds 2
}

# shellcheck disable=SC2059
printf "$line" "over loopback TCP, medians" unit Weft "its range" peer ratio target verdict
for row in "${rows[@]}"; do "row_$row"; done
exit "$failed"
