"""GPU memory and streams, through PyTorch, CuPy and JAX."""

import os
import signal
import threading

import numpy as np
import pytest
import torch
from ranks import in_team

import weft
import weft.torch

pytestmark = pytest.mark.gpu

RING = """
#include <weft/kernel.h>

extern "C" __global__ void pass_on(weft_channel ch, weft_view box, unsigned long long bytes)
{
    int n = weft_size(ch), me = weft_rank(ch);
    weft_ref to = weft_at(box, bytes), from = weft_at(box, 0);
    weft_put(weft_block(), ch, (me + 1) % n, to, from, bytes, weft_signal_add(0, 1));
    weft_wait_more(weft_block(), ch, (me + n - 1) % n, 0, 1);
}
"""


def test_cupy_and_its_kernels():
    @in_team(2, "cuda")
    def _(team):
        import cupy

        window, ch = team.window((2, 256), "float32"), team.channel()
        rows = cupy.from_dlpack(window)
        kernel = cupy.RawKernel(RING, "pass_on", ("-std=c++17", f"-I{weft.get_include()}"))
        with cupy.cuda.Stream(non_blocking=True):
            rows[0] = team.rank + 1
            kernel((1,), (64,), (ch.handle.argument, window.handle.argument, np.uint64(1024)))
            assert rows[1].tolist() == [2 - team.rank] * 256
            assert team.all_reduce(rows[1] * 2).tolist() == [6] * 256
        assert rows.data.ptr == window.address
        with pytest.raises(ValueError, match="strided"):
            team.all_reduce(rows.T)


def test_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    @in_team(1, "cuda")
    def _(team):
        import jax.numpy as jnp

        window = team.window(64, "float32")
        team.all_reduce(jnp.arange(64.0), out=window)
        team.synchronize()
        seen = jnp.from_dlpack(window)
        assert seen.unsafe_buffer_pointer() == window.address and seen.sum() == 2016


def test_calls_follow_the_current_stream():
    @in_team(2, "cuda")
    def _(team):
        x, side, ops = (
            torch.zeros(1000, device="cuda"),
            torch.cuda.Stream(),
            weft.torch.Operators(team),
        )
        ops.all_reduce_(x).fill_(0)
        team.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(100_000_000)
            assert ops.all_reduce_(x.fill_(1)).sum() == 2000
            torch.cuda._sleep(100_000_000)
            x.fill_(2)
        team.all_reduce(x, stream=side)
        team.synchronize(side)
        assert x.sum() == 4000
        assert team.all_reduce(x, stream=weft.NOW).sum() == 8000


def test_channels_in_a_stream(route):
    @in_team(2, "cuda")
    def _(team):
        window, ch, other = team.window(8, "int64"), team.channel(), 1 - team.rank
        words = torch.from_dlpack(window)
        words[:2] = team.rank + 5
        ch.put(other, window[2:4], window[:2], signal=0)
        assert ch.wait(other, 0) is None
        team.synchronize()
        assert words[3] == other + 5
        ch.barrier()
        assert ch.fetch(other, window[4], "add", 3) == 0
        ch.get_value(other, window[4], into=words[7])
        team.synchronize()
        assert words[7] == 3 and not ch.test(other, 0)
        ch.barrier()


def test_the_wrong_device_is_refused():
    @in_team(2, "cuda")
    def _(team):
        x = torch.ones(4, device="cuda")
        with pytest.raises(ValueError, match="`out` is on the CPU, and the call on GPU"):
            team.all_reduce(x, out=np.ones(4, "f"))
        with pytest.raises(TypeError, match="NumPy cannot reach"):
            np.asarray(team.window(4))
        with weft.join_all_gather(team.exchange, team.rank, 2, gpu=None) as plain:
            with pytest.raises(ValueError, match="this rank joined with no GPU"):
                plain.all_reduce(x)
        assert team.all_reduce(np.ones(1)) == 2 == team.all_reduce(x)[0]


def test_pinned_windows_and_buffers():
    @in_team(1, "cuda")
    def _(team):
        import cupy

        window = team.window(4, "int32", memory="pinned")
        np.asarray(window)[:] = 3
        assert cupy.from_dlpack(window.on_gpu()).sum() == 12
        with weft.buffer(4, "int32") as buffer:
            buffer.write(np.arange(4, dtype="int32"))
            cupy.from_dlpack(buffer)[:] *= 2
            team.synchronize()
            buffer.read(out := np.empty(4, "int32"))
            assert out.tolist() == [0, 2, 4, 6]


def test_memory_outlives_its_kernels_and_is_then_given_back():
    @in_team(1, "cuda")
    def _(team):
        def free():
            return torch.cuda.mem_get_info()[0] >> 20

        x = weft.torch.zeros(team, 1 << 28)
        torch.cuda._sleep(1)
        x.fill_(1).sum()
        before = free()
        with team.suspended():
            assert free() - before > 900
        assert x[-1] == 1
        torch.cuda._sleep(200_000_000)
        total = x.sum()
        del x
        kept = weft.torch.zeros(team, 4)
        assert total == 1 << 28 and free() - before > 900
        team.close()
        assert kept.add_(1).sum() == 4


def test_a_failure_in_a_stream_is_raised_by_the_next_call():
    @in_team(2, "cuda")
    def _(team):
        x = team.all_reduce(torch.ones(4, device="cuda"))
        team.synchronize()
        team.meet()
        with pytest.raises(KeyError if team.rank else weft.AbortedError) as caught, team:
            team.all_reduce({}[x] if team.rank else x)
            torch.cuda.synchronize()
            team.all_reduce(x)
        assert team.rank or (caught.value.rank, caught.value.reason[:8]) == (1, "KeyError")


def test_ctrl_c_ends_a_kernels_wait():
    @in_team(1, "cuda")
    def _(team):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        team.channel().wait(None, 0, timeout=20)
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            team.synchronize()
        with pytest.raises(weft.AbortedError, match="KeyboardInterrupt"):
            team.check()
