#!/bin/bash
# A process is killed while its peers' kernels wait for it. Scripts run without MPS.
set -u
programs=${1:?usage: $0 BUILD_DIR}/gpu-cases
# A daemon of the host's is not found there.
CUDA_MPS_PIPE_DIRECTORY=$(mktemp -d)
export CUDA_MPS_PIPE_DIRECTORY
trap 'rm -rf "$CUDA_MPS_PIPE_DIRECTORY"' EXIT
status=0
for program in gpu-network gpu-shrink; do
    "$programs/$program" --without-mps || status=1
done
exit "$status"
