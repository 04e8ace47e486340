#!/bin/bash
# The programs of tests/bugs as kernels, under the checker. Ranks are threads.
visible=${CUDA_VISIBLE_DEVICES-unset}
source "$(dirname "$0")/../bugs/bugs.bash"
if [[ $visible == unset ]]; then unset CUDA_VISIBLE_DEVICES; else CUDA_VISIBLE_DEVICES=$visible; fi
program+=-gpu
# A kernel could always end a wait, so a deadlock is reported only at the timeout.
export WEFT_TIMEOUT=5

check_program() {
    expect_exposed "$1"
    seeds=2 expect_clean "$1"
}

if ! nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
    echo "skip bugs: this host has no NVIDIA GPU"
elif [[ ! -x $program ]]; then
    echo "skip bugs: the target bugs-gpu has not been built; make test-gpu builds it"
else
    for_each_program check_program
    run_tests
fi
