"""Times PyTorch's symmetric-memory sums of bf16 by the method of `weft bench all_reduce -G 10`.

    weft run -n RANKS --mps python3 torch_all_reduce.py MEETING_FILE BYTES...

Rank 0 prints a line for each size and algorithm: BYTES/ALGORITHM, and the microseconds of a call.
"""

import contextlib
import gc
import os
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch import distributed
from torch.distributed import _symmetric_memory as symmetric_memory

RANK = int(os.environ["WEFT_RANK"])
RANKS = int(os.environ["WEFT_SIZE"])
WARMUPS, REPLAYS, RUNS = 5, 10, 5
MOST_BLOCKS = 24  # of either of PyTorch's kernels


def is_sure_to_finish(algorithm: str, size: int) -> bool:
    """All ranks' blocks wait for each other, so they must fit on the GPU at once.

    Where they may not, only the cases that are known to finish on an H100 are run: ending a process
    whose kernel hangs faults the MPS server.
    """
    multiprocessors: int = torch.cuda.get_device_properties(0).multi_processor_count
    if RANKS * MOST_BLOCKS <= multiprocessors:
        return True
    return RANKS <= 8 and multiprocessors >= 132 and (algorithm == "one-shot" or size <= 1 << 20)


def terms(rank: int, count: int) -> torch.Tensor:
    """Whole numbers so small that their sums are exact."""
    index = torch.arange(count, dtype=torch.int32, device="cuda")
    return (index + index // 31 + index // 8191 + 7 * rank) % 31 - 15


def settle() -> None:
    torch.cuda.synchronize()
    distributed.barrier()


def time_run(graph: torch.cuda.CUDAGraph) -> float:
    """The slowest rank's seconds. The first replay is not timed, and brings the ranks into step."""
    stream = torch.cuda.current_stream()
    graph.replay()
    stream.synchronize()
    start = time.perf_counter()
    for _ in range(REPLAYS):
        graph.replay()
    stream.synchronize()
    seconds = torch.tensor([time.perf_counter() - start], dtype=torch.float64)
    distributed.all_reduce(seconds, distributed.ReduceOp.MAX)
    return float(seconds[0])


def measure(operation: Callable[..., torch.Tensor], data: torch.Tensor) -> float:
    count = data.numel()
    calls = min(max((64 << 20) // (2 * count), 4), 100)
    group = distributed.group.WORLD.group_name
    data.copy_(terms(RANK, count))
    settle()
    result = operation(data, "sum", group)
    settle()
    if not bool((result == sum(terms(rank, count) for rank in range(RANKS))).all()):
        sys.exit(f"rank {RANK}: a sum is wrong")
    settle()
    for _ in range(WARMUPS):
        operation(data, "sum", group)
    settle()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            operation(data, "sum", group)
    settle()
    return statistics.median(time_run(graph) for _ in range(RUNS)) * 1e6 / (REPLAYS * calls)


def main() -> None:
    # Each capture may collect garbage, which is slow with all of PyTorch's objects to look at.
    gc.freeze()
    torch.cuda.set_device(0)
    distributed.init_process_group(
        "gloo", init_method=f"file://{sys.argv[1]}", rank=RANK, world_size=RANKS
    )
    operations = {
        "one-shot": torch.ops.symm_mem.one_shot_all_reduce,
        "two-shot": torch.ops.symm_mem.two_shot_all_reduce_,
    }
    buffers = {
        size: symmetric_memory.empty(size // 2, dtype=torch.bfloat16, device="cuda")
        for size in map(int, sys.argv[2:])
    }
    for size, data in buffers.items():
        symmetric_memory.rendezvous(data, distributed.group.WORLD.group_name)
        for algorithm, operation in operations.items():
            if is_sure_to_finish(algorithm, size):
                microseconds = measure(operation, data)
                if RANK == 0:
                    print(f"{size}/{algorithm} {microseconds:.4f}", flush=True)
    if RANK == 0:
        print(f"with PyTorch {torch.__version__}", flush=True)
    # No kernel is running, so it does no harm if a rank's exit breaks another's barrier.
    with contextlib.suppress(RuntimeError):
        settle()
    os._exit(0)


if __name__ == "__main__":
    main()
