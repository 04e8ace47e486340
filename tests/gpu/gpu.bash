# Shared by the scripts that use the host's GPUs, which the harness would hide.
visible=${CUDA_VISIBLE_DEVICES-unset}
source "$(dirname "${BASH_SOURCE[0]}")/../examples/examples.bash"
patience=120
if [[ $visible == unset ]]; then unset CUDA_VISIBLE_DEVICES; else CUDA_VISIBLE_DEVICES=$visible; fi

need_gpu() { nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip "this host has no NVIDIA GPU"; }
