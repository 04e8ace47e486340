"""Times sums in place from Python, under `weft run`. Rank 0 prints a key and microseconds for each.

call BYTES...                   a team's own call, on f32 in a window
weft|gloo MEETING_FILE BYTES... torch.distributed with that back end, on f32 CPU tensors
graph MEETING_FILE BYTES...     the operator from a CUDA graph, by torch_all_reduce.py's method
"""

import gc
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import distributed
from torch_all_reduce import RANK, RANKS, measure

import weft
import weft.torch

RUNS = 9


def report(key: object, microseconds: float) -> None:
    if RANK == 0:
        print(f"{key} {microseconds:.4f}", flush=True)


def time_calls(call: Callable[[Any], object], array: Any, seen: Any, calls: int) -> float:
    """`seen` is a tensor of the array's memory. No rank runs ahead, so rank 0's clock will do."""
    pattern = torch.arange(len(seen)) % 31
    seen.copy_(pattern + RANK)
    call(array)
    if not seen.equal((RANKS * pattern + sum(range(RANKS))).float()):
        sys.exit(f"rank {RANK}: a sum is wrong")
    seen.zero_()
    runs = []
    for _ in range(RUNS):
        call(array)
        start = time.perf_counter()
        for _ in range(calls):
            call(array)
        runs.append((time.perf_counter() - start) * 1e6 / calls)
    return statistics.median(runs)


def time_team(sizes: list[int]) -> None:
    with weft.join() as team:
        for size in sizes:
            window = team.window(size // 4, "float32")
            seen = torch.from_dlpack(window)
            for kind, array in {
                "window": window,
                "NumPy": numpy.asarray(window),
                "PyTorch": seen,
            }.items():
                report(f"{size}/{kind}", time_calls(team.all_reduce, array, seen, 10000))


def time_backend(sizes: list[int]) -> None:
    for size in sizes:
        tensor = torch.empty(size // 4)
        report(
            size, time_calls(distributed.all_reduce, tensor, tensor, min(200, (64 << 20) // size))
        )


def time_operator(sizes: list[int]) -> None:
    torch.cuda.set_device(0)
    with weft.join() as team:
        ops = weft.torch.Operators(team)
        gc.freeze()
        for size in sizes:
            data = weft.torch.zeros(team, size // 2, torch.bfloat16)
            report(size, measure(lambda tensor, *_: ops.all_reduce_(tensor), data))


def main(way: str, *words: str) -> None:
    if way == "call":
        return time_team(list(map(int, words)))
    backend = "gloo" if way == "graph" else way
    distributed.init_process_group(backend, f"file://{words[0]}", rank=RANK, world_size=RANKS)
    (time_operator if way == "graph" else time_backend)(list(map(int, words[1:])))
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
