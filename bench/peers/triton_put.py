"""Two ranks pass a put with a signal to and fro: in Triton, and in the same kernel in CUDA C.

    weft run -n 2 --mps python3 triton_put.py BYTES...

Rank 0 prints BYTES/LANGUAGE and the microseconds one way, for each run.
"""

import sys
import time

import cupy
import numpy
import torch
import triton.language as tl

import weft
import weft.triton as wt

TRIPS, RUNS = 5000, 7
SOURCE = """
#include <weft/kernel.h>

extern "C" __global__ void bounce(weft_channel ch, weft_view box, int bytes, int trips)
{
    const weft_group g = weft_block();
    const int me = weft_rank(ch), peer = 1 - me;
    const weft_ref to = weft_at(box, bytes), from = weft_at(box, 0);
    if (me == 1)
        weft_wait_more(g, ch, peer, 0, 1);
    for (int trip = me; trip < trips; trip++) {
        weft_put(g, ch, peer, to, from, bytes, weft_signal_add(0, 1));
        weft_wait_more(g, ch, peer, 0, 1);
    }
    if (me == 1)
        weft_put(g, ch, peer, to, from, bytes, weft_signal_add(0, 1));
}
"""


@wt.jit(do_not_specialize=["nbytes", "trips"])  # type: ignore[untyped-decorator]
def bounce(ch: tl.tuple, box: tl.tuple, nbytes: tl.tensor, trips: tl.tensor) -> None:
    me = wt.rank(ch)
    peer, to = 1 - me, wt.at(box, nbytes)
    if me == 1:
        wt.wait(ch, peer, 0)
    for _ in range(me, trips):
        wt.put(ch, peer, to, box, nbytes, signal=0)
        wt.wait(ch, peer, 0)
    if me == 1:
        wt.put(ch, peer, to, box, nbytes, signal=0)


def time_size(team: weft.Team, size: int) -> None:
    in_c = cupy.RawKernel(SOURCE, "bounce", ("-std=c++17", f"-I{weft.get_include()}"))
    window, channel = team.window((2, size)), team.channel()
    ch, box, rows = channel.handle, window.handle, torch.from_dlpack(window)
    warps = min(max(size // 1024, 1), 16)
    arguments = ch.argument, box.argument, numpy.int32(size), numpy.int32(TRIPS)
    launches = {
        "Triton": lambda: bounce[(1,)](ch, box, size, TRIPS, num_warps=warps),
        "CUDA": lambda: in_c((1,), (32 * warps,), arguments),
    }
    for run in range(1 + RUNS):
        for language, launch in launches.items():
            rows[0], rows[1] = 1 + run + team.rank, 0
            team.synchronize()
            team.meet()
            start = time.perf_counter()
            launch()  # type: ignore[no-untyped-call]
            team.synchronize()
            seconds = time.perf_counter() - start
            if not (rows[1] == 2 + run - team.rank).all():
                sys.exit(f"rank {team.rank}: {language}'s data is wrong")
            # The first run compiles.
            if run and team.rank == 0:
                print(f"{size}/{language} {seconds * 1e6 / (2 * TRIPS):.4f}", flush=True)


if __name__ == "__main__":
    with weft.join(gpu=0) as job:
        for word in sys.argv[1:]:
            time_size(job, int(word))
