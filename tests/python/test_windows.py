import contextlib
import copy
import gc
import itertools
import mmap
import os
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from ranks import in_team

import weft


def is_mapped(address):
    ranges = (
        line.split()[0].split("-") for line in Path("/proc/self/maps").read_text().splitlines()
    )
    return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


def shared_array(count):
    """Memory that other processes can map."""
    file = os.memfd_create("array")
    os.ftruncate(file, 8 * count)
    return np.frombuffer(mmap.mmap(file, 8 * count))


def test_every_library_sees_the_same_memory():
    @in_team(2)
    def _(team):
        import jax.numpy as jnp

        window = team.window((2, 16), np.float32)
        assert (window.shape, window.dtype, window.nbytes) == ((2, 16), "float32", 128)
        assert (window.memory, window.gpu, window.route(1)) == ("host", None, "direct")
        np.from_dlpack(window)[0] = team.rank + 1
        torch.from_dlpack(window[1])[:] = 7
        assert np.asarray(window)[:, 3].tolist() == [team.rank + 1, 7]
        assert jnp.from_dlpack(window).unsafe_buffer_pointer() == window.address
        assert not np.shares_memory(np.array(window), np.asarray(window))
        team.meet()
        assert np.asarray(window.on(1 - team.rank))[0, 0] == 2 - team.rank
        for dtype in torch.bfloat16, torch.float8_e4m3fn, torch.bool, torch.complex64, torch.uint16:
            assert torch.from_dlpack(window.view(dtype)).dtype == dtype
        place = team.locate(np.asarray(window)[1, 4:])
        assert (place.offset, place.shape) == (80, (12,))
        with pytest.raises(ValueError, match="none of the team's windows"):
            team.locate(np.ones(3))


def test_uneven_windows_and_those_by_proxy():
    @in_team(2)
    def _(team):
        window, ch = (
            team.window(4 * team.rank, "int16", uneven=True, network_only=True),
            team.channel(),
        )
        source = team.register(np.arange(4, dtype="int16"))
        assert window.route(1 - team.rank) == "proxy" and "network_only" in window.paths.no_direct
        if team.rank == 0:
            assert window.on(1).shape == (4,) and np.asarray(window).size == 0
            with pytest.raises(BufferError, match="rank 1's copy is not mapped here"):
                np.from_dlpack(window.on(1))
            ch.put(1, window.on(1), source)
        ch.barrier()
        assert np.asarray(window).tolist() == [0, 1, 2, 3][: 4 * team.rank]


@pytest.mark.parametrize(
    "call, kind, words",
    [
        (lambda t: t.window(-1), ValueError, "negative size"),
        (lambda t: t.window(1.5), TypeError, "integer"),
        (lambda t: t.window((2**40, 2**40)), weft.InvalidError, "2\\^56 bytes"),
        (lambda t: t.window(2**50), weft.NoMemoryError, "cannot allocate"),
        (lambda t: t.window(4, "float128"), TypeError, "no elements of type float128"),
        (lambda t: t.window(4, memory="disk"), ValueError, "'disk' is no kind of memory"),
        (lambda t: t.window(4, memory="gpu"), weft.Error, "GPU"),
        (lambda t: t.window(4, pad_bytes=-1), ValueError, "`pad_bytes` cannot be -1"),
        (lambda t: t.window(4 + t.rank), weft.MismatchError, "rank 1 asked for 5 bytes"),
        (lambda t: t.register(np.ones(8)[::2]), ValueError, "strided"),
        (lambda t: t.window(4)[4], IndexError, "no row 4 among 4"),
        (lambda t: t.window(4)[::2], ValueError, "step"),
        (lambda t: t.window((2, 2))[0, 1], TypeError, "only the first axis"),
        (lambda t: t.window(6).view("int32"), ValueError, "6 bytes at offset 0 are not"),
        (lambda t: t.window(4).on(2), weft.InvalidError, "rank 2"),
        (lambda t: t.window(4).on_gpu(), ValueError, "no GPU"),
        (lambda t: copy.copy(t.window(4)), TypeError, "cannot be copied or pickled"),
        (lambda t: copy.deepcopy(t.window(4)[1:]), TypeError, "cannot be copied or pickled"),
        (lambda t: copy.copy(t), TypeError, "cannot be copied or pickled"),
    ],
)
def test_a_bad_call_is_refused_and_harms_nothing(call, kind, words):
    @in_team(2)
    def _(team):
        with pytest.raises(kind, match=words):
            call(team)
        assert team.window(4).nbytes == 4


@pytest.mark.parametrize("take", [np.asarray, np.from_dlpack, torch.from_dlpack])
def test_an_array_keeps_its_window_alive(take):
    with weft.join() as team:
        window = team.window(1 << 24)
        array, alive, address = take(window[10:]), weakref.ref(window), window.address
        del window
        team.window(1)
        assert alive().route(0) == "direct"
        array[:] = 1
        del array
        assert alive() is None and is_mapped(address)
        team.window(1)
        assert not is_mapped(address)


def test_memory_goes_with_the_last_array_in_any_order():
    @in_team(2)
    def _(world):
        for order in itertools.permutations(range(4)):
            team = world.split(0)
            window = team.window(1 << 16, "int32")
            np.asarray(window)[:] = team.rank + 1
            team.meet()
            arrays = [torch.from_dlpack(window), np.asarray(window.on(1 - team.rank))]
            addresses = [window.address, arrays[1].ctypes.data]
            window.__dlpack__()
            for step in order:
                if step < 2:
                    arrays[step] = None
                else:
                    (window if step == 2 else team).close()
                assert arrays[0] is None or arrays[0][-1] == team.rank + 1
                assert arrays[1] is None or arrays[1][-1] == 2 - team.rank
            assert not any(map(is_mapped, addresses)), order


def test_the_collector_drops_a_window_on_one_rank_only(route):
    @in_team(2)
    def _(team):
        ch, source = team.channel(), team.window(4, "int64")
        cycle = [team.window(4, "int64")]
        cycle.append(cycle)
        if team.rank == 0:
            del cycle
            gc.collect()
        for _ in range(3):
            team.window(8)
        assert team.all_reduce(np.ones(1)) == 2
        if team.rank == 1:
            np.asarray(source)[:] = 5
            ch.put(0, cycle[0], source)
            ch.quiet()
            assert ch.get_value(0, cycle[0][3]) == 5
        ch.barrier()


def test_dropped_windows_are_freed():
    with weft.join() as team:
        # More than a team can have at once.
        for _ in range(4200):
            last = team.window(1)
        assert np.asarray(last) == 0


@pytest.mark.parametrize("make", [np.zeros, shared_array])
def test_a_registered_array_lasts_while_a_peer_can_write(make):
    @in_team(2)
    def _(team):
        array, ch = make(512), team.channel()
        window, alive = team.register(array), weakref.ref(array)
        assert window.route(1 - team.rank) == ("proxy" if make is np.zeros else "direct")
        del array
        if team.rank == 0:
            window.close()
            with pytest.raises(weft.DeadlineError, match="rank 1 still holds"):
                window.reclaim(0.05)
        team.meet()
        if team.rank == 1:
            ch.put_value(0, window.view("int64")[1], 1)
        ch.barrier()
        assert alive().view("int64")[1] == 1 - team.rank
        window.reclaim()
        assert alive() is None


@pytest.mark.parametrize("lag", [0, 2])
def test_leaving_gives_a_registered_array_back_only_if_no_peer_maps_it(lag):
    @in_team(2)
    def _(team):
        array = shared_array(512)
        window, alive = team.register(array), weakref.ref(array)
        del array
        time.sleep(lag * team.rank)
        team.close()
        assert (alive() is None) == (team.rank == 1 or not lag), window


def test_suspension_and_a_move():
    @in_team(2)
    def _(team):
        window, ch = team.window(4, "int64"), team.channel()
        mine = np.asarray(window)
        mine[:] = team.rank + 1
        with team.suspended():
            assert mine[3] == team.rank + 1
        assert ch.get_value(1, window[0]) == 2
        other = team.split(0, order=-team.rank)
        window.move(other)
        team.close()
        assert other.channel().get_value(0, window[0]) == 2
        assert mine[0] == 2 - other.rank
        other.meet()
        other.close()


@pytest.mark.parametrize("call", ["put", "all_reduce"])
def test_closing_a_window_spares_another_threads_call(call):
    @in_team(2)
    def _(team):
        window, ch = team.window(1 << 22, "int32"), team.channel()
        team.all_reduce(window)
        halves = window[: 1 << 21], window[1 << 21 :]

        def work():
            with contextlib.suppress(weft.ClosedError):
                while call == "put":
                    ch.put(1, *halves)
                team.all_reduce(window)

        if call == "all_reduce":
            del halves
        if team.rank == 0:
            (other := threading.Thread(target=work)).start()
            while not (ch._held.gate.inside if call == "put" else team.waits(0)):
                pass
            window.close()
            with contextlib.suppress(weft.Error):
                window.reclaim(0.1)
        elif call == "put":
            window.close()
        team.meet()
        if team.rank == 0:
            other.join()
        elif call == "all_reduce":
            assert not np.asarray(team.all_reduce(window)).any()


def test_a_finalizer_in_a_cycle_can_read_an_array():
    @in_team(1)
    def _(team):
        sums = []

        class Reader:
            def __del__(self):
                sums.append(np.asarray(self.array).sum())

        array = team.window(4096)[:]
        np.asarray(array)[:] = 1
        reader = Reader()
        reader.array, reader.cycle = array, reader
        team.close()
        del array, reader
        gc.collect()
        assert sums == [4096]


def test_a_registered_tensor_stays_where_it_is_and_its_finalizer_may_call_weft():
    @in_team(1)
    def _(team):
        x = torch.ones(4, dtype=torch.bfloat16)
        window = team.register(x)
        with pytest.raises(RuntimeError, match="not resizable"):
            x.resize_(1 << 20)
        weakref.finalize(x, team.close)
        del x
        window.reclaim()
        assert team.closed
