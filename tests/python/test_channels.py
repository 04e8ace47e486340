import numpy as np
import pytest
from ranks import in_team

import weft
from weft import Signal


def around(team):
    return (team.rank + 1) % team.size, (team.rank - 1) % team.size


def test_puts_gets_and_signals(route):
    @in_team(3)
    def _(team):
        box, ch, (after, before) = team.window((3, 100), "int32"), team.channel(), around(team)
        rows = np.asarray(box)
        rows[0] = np.arange(100) + 1000 * team.rank
        ch.put(after, box[1], box[0], signal=3, counter=1)
        assert ch.wait(before, 3) == 1
        assert (rows[1] == np.arange(100) + 1000 * before).all()
        assert ch.wait_counter(1) == 1
        ch.barrier()
        ch.get(after, box[2][10:20], box[0][:10])
        ch.flush()
        assert rows[2, 9:21].tolist() == [0, *range(1000 * after, 1000 * after + 10), 0]
        ch.notify(after, Signal(4, 7, set=True))
        assert ch.wait(None, 4, 7, "eq") == 7 == ch.read_signal(4)
        assert ch.test(before, 4, 6, "gt") and not ch.test(before, 4, 7, "gt")
        ch.put_value(after, box[2][50], -5, Signal(box.pad()[2], 9))
        assert ch.wait(before, box.pad()[2], 9, "ge") == 9 == box.read_signal(2)
        assert rows[2, 49:52].tolist() == [0, -5, 0]
        ch.barrier()
        assert ch.get_value(after, box[2][50]) == -5
        assert ch.get_value(after, box.view("uint32")[250]) == 2**32 - 5
        ch.reset_signal(4, 2)
        ch.reset_counter(1, 8)
        assert (ch.wait(None, 4, 2, "eq"), ch.wait_counter(1, 8, "eq")) == (2, 8)
        ch.barrier()


def test_atomics(route):
    @in_team(3)
    def _(team):
        wide, narrow, ch = team.window(3, "int64"), team.window(2, "int32"), team.channel()
        ticket = ch.fetch(0, wide[0], "add", -1)
        ch.atomic(1, narrow[0], "or", 1 << team.rank)
        won = ch.compare_swap(2, narrow[1], 0, -1 - team.rank) == 0
        ch.barrier()
        assert sorted(map(int, team.exchange(b"%d" % ticket))) == [-2, -1, 0]
        assert team.exchange(bytes([won])).count(b"\1") == 1
        old = np.zeros(1, "int64")
        assert ch.fetch(1, narrow[0], "xor", 0, into=old) is None and old == 7
        assert not won or ch.compare_swap(2, narrow[1], -1 - team.rank, 5) == -1 - team.rank
        ch.barrier()


def test_multicast_and_packets(route):
    @in_team(3)
    def _(team):
        box, ch, (after, before) = team.window((6, 4), "float32"), team.channel(), around(team)
        mine = np.full(4, team.rank + 1, "f")
        ch.multicast_store(box[team.rank], mine, signal=0)
        ch.multicast_reduce(box[3], mine, signal=0)
        ch.multicast_notify(0)
        ch.wait(None, 0, 9)
        assert np.asarray(box)[:4, 0].tolist() == [1, 2, 3, 6]
        ch.sync()
        ch.multicast_load_reduce(out := np.empty(4, "f"), box[1])
        assert (out == 6).all()
        ch.packet_put(after, box[4:], mine, 1)
        ch.packet_wait(before, box[4:], out, 1)
        assert (out == before + 1).all()
        ch.fence(after)
        ch.quiet()
        ch.sync()


def test_statistics():
    @in_team(2)
    def _(team):
        box, first = team.window(64), team.channel(2, statistics=True)
        second = first.at(1)
        for ch in first, second, second:
            ch.put(1 - team.rank, box[32:], box[:32])
        assert first.statistics("put")[:2] == (1, 32)
        assert second.statistics("put", "direct")[:2] == (2, 64)
        assert first.statistics(whole_set=True).calls == 3
        assert first.statistics("get", whole_set=True).calls == 0
        assert first.statistics_table().split()[-6:-2] == ["put", "direct", "6", "192"]
        first.reset_statistics()
        assert second.statistics().calls == 0


@pytest.mark.parametrize(
    "call, kind, words",
    [
        (lambda ch, w: ch.put(0, w, np.ones(4)), TypeError, "`source` must be a window"),
        (lambda ch, w: ch.put(0, weft.buffer(4, "int64"), w), TypeError, "`to` must be a window"),
        (lambda ch, w: ch.put(0, w[:1], w[1:]), ValueError, "3 elements, and its place 1"),
        (lambda ch, w: ch.put(0, w[:2].view("float64"), w[2:]), TypeError, "its place float64"),
        (lambda ch, w: ch.put(5, w[:2], w[2:]), weft.InvalidError, "rank 5"),
        (lambda ch, w: ch.notify(0, 99), weft.InvalidError, "99"),
        (lambda ch, w: ch.atomic(0, w, "add", 1), TypeError, "one integer of 32 or 64 bits"),
        (lambda ch, w: ch.wait(0, 0, 1, ">="), ValueError, "is no comparison"),
        (lambda ch, w: ch.packet_put(0, w, np.ones(3), 1), ValueError, "take 48 bytes"),
        (lambda ch, w: ch.multicast_store(w, np.ones(5, "int64")), ValueError, "5 elements"),
        (lambda ch, w: ch.at(1), weft.InvalidError, "channel 1"),
        (
            lambda ch, w: (part := w[0], w.close(), ch.get_value(0, part)),
            weft.ClosedError,
            "window",
        ),
        (lambda ch, w: (ch.close(), ch.flush()), weft.ClosedError, "the channel is closed"),
    ],
)
def test_a_bad_call_is_refused(call, kind, words):
    with weft.join() as team, pytest.raises(kind, match=words):
        call(team.channel(), team.window(4, "int64"))


def test_a_buffer():
    with weft.buffer(8, "int32") as buffer:
        assert buffer.mapping == "host" and buffer.no_gdrcopy
        seen = np.from_dlpack(buffer)
        buffer.write(np.array([1, 2], "int32"), 6)
        buffer.read(out := np.empty(3, "int32"), 5)
        assert out.tolist() == [0, 1, 2]
        with pytest.raises(IndexError, match="3 elements from 6 on"):
            buffer.read(out, 6)
        with pytest.raises(TypeError, match="must hold int32"):
            buffer.write(np.ones(1))
    with pytest.raises(weft.ClosedError):
        buffer.read(out)
    del buffer
    assert seen.tolist() == [0] * 6 + [1, 2]
