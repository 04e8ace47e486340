#!/bin/sh
# demo.sh FOLDER [CMAKE_OPTIONS...]: what `make demo` runs. Builds the heat example in FOLDER, for
# this host's NVIDIA GPU or else for the CPU, and runs it with the words of $DEMO_ARGS.
# shellcheck disable=SC2086
set -eu
folder=$1 cmake=${CMAKE:-cmake} cuda=OFF
shift

build() { MAKEFLAGS=-s "$cmake" --build "$folder" --parallel "${JOBS:-1}" --target "$1"; }

if timeout 60 nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
    cuda=ON
fi
# One host needs no mlx5 route, whose code slows the build and the kernel.
"$cmake" -S "$(dirname "$0")/.." -B "$folder" --log-level=WARNING -DWEFT_CUDA=$cuda -DWEFT_HIP=OFF \
    -DWEFT_KERNEL_ARCHITECTURES=native -DWEFT_PROGRAM_ARCHITECTURES=native \
    -DWEFT_MLX5_ARCHITECTURES= -DWEFT_EXAMPLE_FLAGS= -DCMAKE_RULE_MESSAGES=OFF \
    -DCMAKE_TARGET_MESSAGES=OFF "$@" >/dev/null

# With -q, grep would close the pipe, and CMake would report that.
if "$cmake" --build "$folder" --target help | grep heat-gpu >/dev/null; then
    echo "Building Weft and the heat example for this host's GPU. The first time takes a minute or two."
    build heat-gpu
    status=0
    "$folder/examples/heat-gpu" ${DEMO_ARGS-} || status=$?
    # 77 says that CUDA found no GPU after all.
    [ $status = 77 ] || exit $status
elif [ $cuda = ON ]; then
    echo "To use this host's GPU, put nvcc from CUDA 12.1 or later on PATH."
fi
echo "Building Weft and the heat example for the CPU."
build heat
exec "$folder/examples/heat" ${DEMO_ARGS-}
