#!/usr/bin/env bash
# Builds and times Weft and NVSHMEM side by side, as processes on one GPU under a private MPS daemon.
#
#   compare.sh WEFT_BUILD_DIR [NVSHMEM_DIR]
#
# NVSHMEM_DIR holds include/ and lib/; the default is the Python package's. Needs nvcc and mpirun.
set -euo pipefail
build=$(realpath "${1:?usage: $0 WEFT_BUILD_DIR [NVSHMEM_DIR]}")
nvshmem=${2:-$(python3 -c 'import nvidia.nvshmem as n; print(n.__path__[0])')}
here=$(dirname "$(realpath "$0")")
if [ ! -f "$nvshmem/include/nvshmem.h" ]; then
    echo "$0: there is no $nvshmem/include/nvshmem.h" >&2
    exit 2
fi

if [ -z "${CUDA_MPS_PIPE_DIRECTORY-}" ]; then
    exec "$build/bin/weft" run -n 1 --mps -- env -u WEFT_JOB "$0" "$build" "$nvshmem"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LD_LIBRARY_PATH=$build/lib:$nvshmem/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} LC_ALL=C
export NVSHMEM_BOOTSTRAP=MPI NVSHMEM_REMOTE_TRANSPORT=none NVSHMEM_DISABLE_NCCL=1

arch=sm_$(nvidia-smi -i 0 --query-gpu=compute_cap --format=csv,noheader | tr -d .)

compile() {
    local name=$1 start=$EPOCHREALTIME
    shift
    nvcc -O2 -arch="$arch" -o "$work/$name" "$here/$name.cu" "$@"
    awk -v start="$start" -v end="$EPOCHREALTIME" \
        'BEGIN { print "compile_and_link", (end - start) * 1e6 }' >"$work/$name.times"
    echo "$name:"
    cuobjdump -res-usage "$work/$name" 2>&1 | c++filt |
        awk '/Function (void )?(rally<.*>|put|barriers|sums)\(/ {
            sub(/\(.*/, ""); name = $NF; getline; print " ", name, $1, $2 }'
}

# The first run of nvcc also reads nvcc itself from disk.
echo '__global__ void k() {} int main() {}' >"$work/empty.cu"
nvcc -o "$work/empty" "$work/empty.cu"
compile weft -I"$here/../../include" -L"$build/lib" -lweft -Xptxas -warn-spills,-Werror
compile nvshmem -rdc=true -I"$nvshmem/include" -L"$nvshmem/lib" -l:libnvshmem_host.so.3 -lnvshmem_device

for ranks in 2 8 2 8 2 8; do
    # NVSHMEM needs the SMs divided among the ranks, so both get that share.
    export CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=$((100 / ranks))
    timeout 120 "$build/bin/weft" run -n "$ranks" --gpus 0 "$work/weft" >>"$work/weft.times"
    timeout 120 mpirun --allow-run-as-root --oversubscribe -n "$ranks" --mca pml ob1 \
        --mca btl self,vader --mca oob_tcp_if_include lo "$work/nvshmem" >>"$work/nvshmem.times"
done

# medians FILE: for each name, its median and half the range of its turns.
medians() {
    sort -k1,1 -k2g "$1" | awk '
        function show(m) {
            m = v[int(n / 2) + 1]
            if (m > 0) printf "%s %s +-%.0f%%\n", name, m, 50 * (v[n] - v[1]) / m
        }
        $1 != name { show(); name = $1; n = 0 }
        { v[++n] = $2 }
        END { show() }'
}

join <(medians "$work/weft.times") <(medians "$work/nvshmem.times") |
    awk 'BEGIN { printf "%-18s %14s %6s %14s %6s %14s\n", "median us", "Weft", "", "NVSHMEM", "", "times as fast" }
         { printf "%-18s %14.3f %6s %14.3f %6s %14.2f\n", $1, $2, $3, $4, $5, $4 / $2 }'
