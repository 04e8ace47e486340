# What the scripts here share: their options, building and packing peers, and MPS.
# A script sets all_rows, gpu_rows, all_peers and repeats, and then sources this with its arguments.
# shellcheck disable=SC2034,SC2154
self=$(realpath "$0")
here=$(dirname "$self")
usage="usage: $0 [--repeats N] [--pack DIR] BUILD_DIR [ROW...]
The rows are: ${all_rows[*]}.
--pack puts the programs and this script in DIR, for a host that cannot build them. There, run
DIR/${self##*/} DIR [ROW...]"

refuse() {
    printf '%s: %s\n%s\n' "${self##*/}" "$1" "$usage" >&2
    exit 2
}

pack=
while [[ ${1-} == -* ]]; do
    case $1 in
    --repeats) repeats=${2-} ;;
    --pack) pack=${2-} ;;
    -h | --help) echo "$usage" && exit ;;
    *) refuse "there is no option $1" ;;
    esac
    shift 2 || refuse "$1 needs a value"
done
[[ $repeats =~ ^[1-9][0-9]{0,2}$ ]] || refuse "--repeats takes a number from 1 to 999"
[[ -x ${1-}/libexec/weft/weft-bench && -x $1/bin/weft ]] || refuse "name a folder with a build of Weft"
build=$(realpath "$1")
shift
rows=("$@")
(($#)) || rows=("${all_rows[@]}")
for row in "${rows[@]}"; do
    [[ $row != *' '* && " ${all_rows[*]} " == *" $row "* ]] || refuse "there is no row $row"
done
weft=$build/bin/weft
peers=$build/peers

# NVIDIA's libraries are the Python packages', or else the toolkit's or the system's.
find_package() {
    python3 -c "import nvidia.$1 as n; print(n.__path__[0])" 2>/dev/null ||
        echo "$(dirname "$(realpath "$(command -v nvcc || echo /usr/bin/nvcc)")")/.."
}
nccl=$(find_package nccl)
nvshmem=$(find_package nvshmem)
library_path=$build/lib:$nccl/lib:$nccl/lib64:$nvshmem/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# This host's GPU, or for packing without one CUDAARCHS or Hopper.
architecture() {
    nvidia-smi -i 0 --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . |
        grep -xE '[0-9]+' || echo "${CUDAARCHS:-90}"
}

# Builds a peer if its source is here. If it cannot, $peers/NAME.log says why.
make_peer() {
    local name=$1 source=$here/$1.c input stale=
    [[ $name != weft_shmem ]] || source=$here/shmem_suite.c
    [[ -f $source ]] || source+=u
    [[ -f $source ]] || return 0
    local flags=(-O2 -D_GNU_SOURCE -o "$peers/$name" "$source") inputs=("$source" "$here"/*.{h,cuh})
    [[ $name != weft_* ]] || inputs+=("$build/lib/libweft.so")
    for input in "${inputs[@]}"; do
        [[ ! $input -nt $peers/$name ]] || stale=yes
    done
    [[ $stale ]] || return 0
    mkdir -p "$peers" && rm -f "$peers/$name"
    case $name in
    fabric) "${CC:-cc}" "${flags[@]}" -lfabric ;;
    weft_shmem) "$build/libexec/weft/bin/oshcc" "${flags[@]}" ;;
    shmem*) OSHMEM_CC=${CC:-cc} oshcc "${flags[@]}" ;;
    mpi*) OMPI_CC=${CC:-cc} mpicc "${flags[@]}" ;;
    nccl) nvcc "${flags[@]}" -I"$nccl/include" -L"$nccl/lib" -l:libnccl.so.2 ;;
    weft_*) nvcc "${flags[@]}" -arch="sm_$(architecture)" -I"$here/../../include" -L"$build/lib" -lweft ;;
    nvshmem_*)
        nvcc "${flags[@]}" -arch="sm_$(architecture)" -rdc=true -I"$nvshmem/include" -L"$nvshmem/lib" \
            -l:libnvshmem_host.so.3 -lnvshmem_device
        ;;
    esac >"$peers/$name.log" 2>&1
}

# Prints why a peer cannot run, if it cannot.
lack_of() {
    local launcher=
    [[ $1 != shmem* ]] || launcher=oshrun
    [[ $1 != mpi* && $1 != nvshmem* ]] || launcher=mpirun
    make_peer "$1"
    if [[ ! -x $peers/$1 ]]; then
        echo "the peer is not built: see $peers/$1.log"
    elif [[ $launcher ]] && ! command -v "$launcher" >/dev/null; then
        echo "the peer needs $launcher"
    else
        LD_LIBRARY_PATH=$library_path ldd "$peers/$1" |
            awk '/not found/ { print "the peer needs " $1; exit }'
    fi
}

if [[ $pack ]]; then
    mkdir -p "$pack"/{bin,lib,libexec/weft,peers} || exit
    for name in "${all_peers[@]}"; do
        make_peer "$name" && cp "$peers/$name" "$pack/peers" || echo "without $name: see $peers/$name.log"
    done
    cp "$weft" "$pack/bin" && cp -P "$build"/lib/libweft*.so* "$pack/lib" &&
        cp "$build/libexec/weft/weft-bench" "$pack/libexec/weft" &&
        cp "$self" "$here"/{*.bash,*.py} "$pack"
    exit
fi

# Ranks are processes, whose kernels run at once only under MPS.
no_gpu=
if ! nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
    no_gpu="there is no GPU"
elif [[ ! ${CUDA_MPS_PIPE_DIRECTORY-} && " ${rows[*]} " =~ \ ($gpu_rows)\  ]]; then
    command -v nvidia-cuda-mps-control >/dev/null &&
        exec "$weft" run -n 1 --mps -- env -u WEFT_JOB -u WEFT_RANK -u WEFT_SIZE \
            "$self" --repeats "$repeats" "$build" "${rows[@]}"
    no_gpu="there is no MPS"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failed=0
