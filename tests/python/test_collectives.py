import array
import threading

import numpy as np
import pytest
from ranks import in_team

import weft

REDUCTIONS = {
    "sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip


def drawn(size, count, dtype="float32"):
    """Every rank's array."""
    return np.random.default_rng(count).integers(-4, 5, (size, count)).astype(dtype)


def test_every_collective(route):
    @in_team(3)
    def _(team):
        for count in 0, 6, 3 * 40001:
            everyones = drawn(3, count)
            mine, total, share = everyones[team.rank], everyones.sum(0), count // 3
            part = slice(team.rank * share, (team.rank + 1) * share)
            assert (team.all_reduce(mine.copy()) == total).all()
            assert (team.all_reduce(mine, out=np.empty_like(mine)) == total).all()
            assert (team.reduce(mine.copy(), 1) == (total if team.rank == 1 else mine)).all()
            assert (team.broadcast(mine.copy(), 2) == everyones[2]).all()
            assert (team.reduce_scatter(np.empty(share, "f"), mine) == total[part]).all()
            assert (team.all_gather(np.empty_like(everyones), mine) == everyones).all()
            assert (team.all_to_all(np.empty((3, share), "f"), mine) == everyones[:, part]).all()


def test_every_type_and_reduction():
    @in_team(3)
    def _(team):
        for dtype in "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8":
            everyones = drawn(3, 50, dtype)
            for op, function in REDUCTIONS.items():
                if (dtype, op) == ("?", "sum") or (dtype[0] == "f" and op in ("and", "or", "xor")):
                    with pytest.raises((TypeError, weft.Error)):
                        team.all_reduce(everyones[0].copy(), op)
                else:
                    wanted = function.reduce(everyones, dtype=dtype)
                    assert (team.all_reduce(everyones[team.rank].copy(), op) == wanted).all()
        numbers = np.array([team.rank + 2j * team.rank] * 5)
        assert (team.all_reduce(numbers, "average") == 1 + 2j).all()
        with pytest.raises(TypeError, match="complex128 has no 'product'"):
            team.all_reduce(numbers, "product")


def test_arrays_of_every_kind():
    class OnlyDLPack:
        def __init__(self, inner):
            self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__

        __dlpack__ = None

    @in_team(2)
    def _(team):
        import jax.numpy as jnp

        assert team.all_reduce(array.array("i", [1, 2])).tolist() == [2, 4]
        assert team.broadcast(bytearray([team.rank] * 3), 1) == b"\1\1\1"
        assert team.all_gather(bytearray(4), b"ab") == b"abab"
        assert team.all_reduce(np.array(3.0)) == 6
        inner = np.ones((2, 4))
        team.all_reduce(OnlyDLPack(inner[1]))
        assert inner.tolist() == [[1] * 4, [2] * 4]
        with pytest.raises(ValueError, match="strided"):
            team.all_reduce(OnlyDLPack(inner.T))
        assert team.all_reduce(jnp.arange(3.0), out=np.empty(3, "f")).tolist() == [0, 2, 4]
        with pytest.raises(ValueError, match="read-only"):
            team.all_reduce(jnp.arange(3.0))
        halves = np.full(4, 1.5, jnp.bfloat16)
        assert team.all_reduce(halves).astype("f").tolist() == [3] * 4
        window = team.window(10000, "int64")
        np.asarray(window)[:] = team.rank + 1
        team.all_reduce(window[2:])
        assert np.asarray(window).tolist() == [team.rank + 1] * 2 + [3] * 9998


def test_shares_of_any_size(route):
    @in_team(3)
    def _(team):
        counts = [team.rank + to for to in range(3)]
        source = np.repeat(10 * team.rank + np.arange(3), counts)
        out, received = np.full(20, -1), np.zeros(3, "int64")
        team.all_to_all_v(out, source, counts, received=received)
        assert received.tolist() == counts
        assert out[: sum(counts) + 1].tolist() == [
            *np.repeat(10 * np.arange(3) + team.rank, counts),
            -1,
        ]
        team.all_to_all_v(out, np.arange(5), np.ones(3, "uint64"), starts=[4, 2, 0])
        assert out[:3].tolist() == [4 - 2 * team.rank] * 3
        with pytest.raises(ValueError, match="rank 2's share ends at 6, and `array` at 5"):
            team.all_to_all_v(out, np.arange(5), [2, 2, 2])


def test_the_fused_norm():
    @in_team(2)
    def _(team):
        x, residual, weight = drawn(2, 3 * 64).reshape(2, 3, 64), drawn(3, 64), drawn(1, 64)[0]
        total = x.sum(0) + residual
        normed = team.all_reduce_norm(x[team.rank].copy(), weight, residual, 0.5)
        assert (residual == total).all()
        assert np.allclose(
            normed, total / np.sqrt((total**2).mean(-1, keepdims=True) + 0.5) * weight
        )


@pytest.mark.parametrize("capacity", [{}, {"expert_rows": 30}])
def test_experts(route, capacity):
    @in_team(3)
    def _(team):
        floats = {"dtype": "float32", "combine_dtype": np.float32, "choice_dtype": "int64"}
        moe = team.experts(5, 2, 8, 16, scales=1, **floats, **capacity)
        assert list(moe.local) == [[0, 1], [2, 3], [4]][team.rank]
        random = np.random.default_rng(team.rank)
        x, choices = drawn(3, 7 * 16)[team.rank].reshape(7, 16), random.integers(-1, 5, (7, 2))
        weights = random.integers(1, 4, (7, 2)).astype("f")
        rows, scales = np.zeros((moe.rows, 16), "f"), np.zeros(moe.rows, "f")
        counts, starts = np.zeros((2, len(moe.local)), "int32")
        moe.dispatch_send(x, choices, np.full(7, 2, "f"))
        with pytest.raises(ValueError, match="`rows` has 16 elements"):
            moe.dispatch_receive(rows[0])
        moe.dispatch_receive(rows, counts, starts, scales)
        for expert, count, start in zip(moe.local, counts, starts, strict=True):
            rows[start : start + count] *= (expert + 1) * scales[start : start + count, None]
        moe.combine_send(rows)
        out = np.empty_like(x)
        moe.combine_receive(out, weights)
        assert (out == 2 * x * ((choices + 1) * weights).sum(1, keepdims=True)).all()


def test_a_set_with_options():
    @in_team(2)
    def _(team):
        with team.collectives(statistics=True) as own:
            assert own.plan("all_reduce", 1, "float32").algorithm == "packets"
            assert (
                own.plan("all_reduce", 1, "float32", algorithm="two_shot").algorithm == "two_shot"
            )
            assert own.all_reduce(np.ones(1000), algorithm="one_shot", timeout=30).sum() == 2000
            assert own.channel.statistics().bytes >= 8000
        with pytest.raises(weft.ClosedError, match="the set of collectives is closed"):
            own.all_reduce(np.ones(1))


def frozen():
    numbers = np.ones(4)
    numbers.flags.writeable = False
    return numbers


@pytest.mark.parametrize(
    "call, kind, words",
    [
        (lambda t: t.all_reduce([1.0]), TypeError, "`array` must be an array, not list"),
        (lambda t: t.all_reduce(np.array(["a"])), TypeError, "no elements of type <U1"),
        (lambda t: t.all_reduce(np.array([None])), TypeError, "no elements of type object"),
        (lambda t: t.all_reduce(np.ones(2, ">f4")), TypeError, "no elements of type >f4"),
        (lambda t: t.all_reduce(np.ones(8)[::2]), ValueError, "`array` is strided"),
        (lambda t: t.all_reduce(np.ones((2, 3)).T), ValueError, "`array` is strided"),
        (lambda t: t.all_reduce(memoryview(bytearray(8))[::2]), ValueError, "`array` is strided"),
        (lambda t: t.all_reduce(frozen()), ValueError, "`array` is read-only"),
        (lambda t: t.all_reduce(np.ones(4), out=frozen()), ValueError, "`out` is read-only"),
        (lambda t: t.all_reduce(b"ab"), ValueError, "`array` is read-only"),
        (lambda t: t.all_reduce(np.ones(4), "mean"), ValueError, "'mean' is no reduction; choose"),
        (lambda t: t.all_reduce(np.ones(4), out=np.ones(4, "f")), TypeError, "float32, but must"),
        (lambda t: t.all_reduce(np.ones(4), stream=0), ValueError, "takes no stream"),
        (lambda t: t.all_reduce(np.ones(4), timeout=-1), ValueError, "positive number"),
        (lambda t: t.all_reduce(np.ones(4), blokcs=1), TypeError, "`blokcs` is none of"),
        (lambda t: t.all_gather(np.ones(4), np.ones(4)), ValueError, "4 elements, but must have 8"),
        (lambda t: t.all_gather(x := np.ones(4), x), ValueError, "4 elements, but must have 8"),
        (lambda t: t.all_to_all(np.ones(3), np.ones(3)), ValueError, "2 ranks cannot share"),
        (lambda t: t.broadcast(np.ones(3), 2), weft.InvalidError, "rank 2"),
        (lambda t: t.all_reduce((x := np.ones(9))[1:], out=x[:8]), weft.InvalidError, "overlap"),
        (lambda t: t.all_reduce_norm(np.ones(4)), TypeError, "not float64"),
        (
            lambda t: t.all_reduce_norm(np.ones(4, "f"), np.ones(3, "f")),
            ValueError,
            "`weight` has 3",
        ),
        (lambda t: t.collectives(side="gpu"), ValueError, "this rank has no GPU"),
        (lambda t: t.experts(2, 1, 1, 8, dtype="uint32"), TypeError, "`dtype` cannot be uint32"),
    ],
)
def test_a_bad_call_is_refused_and_harms_nothing(call, kind, words):
    @in_team(2)
    def _(team):
        with pytest.raises(kind, match=words):
            call(team)
        assert team.all_reduce(np.ones(1)) == 2


@pytest.mark.parametrize("odd", [np.ones(5), np.ones(4, "int64")])
def test_ranks_that_disagree_are_all_told(odd):
    @in_team(3)
    def _(team):
        with pytest.raises(weft.MismatchError, match="rank 2"):
            team.all_reduce(odd if team.rank == 2 else np.ones(4))


def test_a_set_makes_one_call_at_a_time():
    @in_team(2)
    def _(team):
        x = team.all_reduce(np.ones(1))
        if team.rank == 0:
            other = threading.Thread(target=team.all_reduce, args=[x])
            other.start()
            while not team.waits(0):
                pass
            with pytest.raises(RuntimeError, match="another thread is in a call"):
                team.all_reduce(np.ones(1))
        team.meet()
        other.join() if team.rank == 0 else team.all_reduce(x)
        assert x == 4
