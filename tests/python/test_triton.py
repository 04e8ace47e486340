import re

import pytest
import torch
import triton
import triton.language as tl
from gather_matmul import kernel, largest_error
from ranks import in_team
from triton.backends.compiler import GPUTarget

import weft
import weft.triton as wt

HANDLE = ("i64", "i64")


@wt.jit
def moving(ch, view, words, out):
    me, size = wt.rank(ch), wt.size(ch)
    after, before = (me + 1) % size, (me + size - 1) % size
    span = tl.arange(0, 512)
    tl.store(words + span, span + 1000 * me)
    status = wt.put(ch, after, wt.at(view, 4096), view, 4096, signal=0, counter=1)
    status |= wt.wait(ch, before, 0, into=out + 1)
    tl.store(out + 2, tl.sum(tl.load(words + 512 + span)))
    status |= wt.wait_counter(ch, 1)
    status |= wt.barrier(ch)
    status |= wt.get(ch, after, wt.at(view, 8192), wt.at(view, 8), 8)
    status |= wt.flush(ch)
    tl.store(out + 3, tl.load(words + 1024))
    word = wt.at(wt.pad(view), 16)
    status |= wt.put_value(ch, after, wt.at(view, 8200), me + 7, 8, wt.signal_set(word, 5))
    status |= wt.wait(ch, None, word, 5, "eq")
    status |= wt.get_value(ch, me, wt.at(view, 8200), 8, out + 4)
    other = wt.channel_at(ch, 1)
    status |= wt.notify(other, after, wt.signal_add(2, 40))
    status |= wt.wait(other, before, 2, 40, into=out + 5)
    tl.store(out + 6, wt.wait(ch, before, 2, block=False) == wt.AGAIN)
    status |= wt.reset_signal(other, 2, 3)
    status |= wt.reset_counter(ch, 1)
    status |= wt.wait(other, None, 2, 3, "eq")
    status |= wt.fence(ch, after)
    status |= wt.quiet(ch)
    status |= wt.sync(ch, 1)
    tl.store(out, status)


@wt.jit
def combining(ch, view, mine, out):
    me, size = wt.rank(ch), wt.size(ch)
    floats, narrow = mine.to(tl.pointer_type(tl.float32)), out.to(tl.pointer_type(tl.int32))
    status = wt.multicast_store(ch, wt.at(view, 16 * me), mine, 16, signal=0)
    status |= wt.multicast_reduce(ch, wt.at(view, 64), floats, 4, signal=0)
    status |= wt.multicast_notify(ch, 0)
    status |= wt.wait(ch, None, 0, 3 * size)
    status |= wt.atomic(ch, 0, wt.at(view, 128), "add", me + 1)
    status |= wt.atomic(ch, 0, wt.at(view, 136), "or", 1 << me, bits=32)
    status |= wt.barrier(ch)
    status |= wt.compare_swap(ch, 0, wt.at(view, 128), -1, 0, out + 1)
    status |= wt.compare_swap(ch, 0, wt.at(view, 136), -1, 0, narrow + 4, bits=32)
    status |= wt.multicast_load_reduce(ch, floats + 4, wt.at(view, 64), 4)
    status |= wt.packet_put(ch, (me + 1) % size, wt.at(view, 256), mine, 16, 1)
    status |= wt.packet_wait(ch, (me + size - 1) % size, wt.at(view, 256), floats + 8, 16, 1)
    tl.store(out + 3, wt.pointer(view, me, tl.float32).to(tl.int64))
    tl.store(out + 4, wt.multicast_pointer(view, tl.float32).to(tl.int64))
    status |= wt.barrier(ch)
    tl.store(out, status)


@wt.jit
def stuck(ch, out):
    tl.store(out, wt.wait(ch, 1, 3, timeout=0.05))


@wt.jit
def careless(ch, view):
    if wt.rank(ch) == 0:
        wt.put(ch, 1, view, view, 64)
        wt.put(ch, 1, view, wt.at(view, 64), 64)
    wt.barrier(ch)


def line_of(function, words):
    lines = open(function.fn.__code__.co_filename).read().splitlines()
    first = function.fn.__code__.co_firstlineno
    return next(n for n, line in enumerate(lines, 1) if n >= first and words in line)


def compiled(function, architecture, *types, **constants):
    target = GPUTarget("cuda", architecture, 32)
    signature = dict(
        zip(function.arg_names, [*types, *["constexpr"] * len(constants)], strict=True)
    )
    source = triton.compiler.ASTSource(function, signature, constants)
    return triton.compile(source, target, {"extern_libs": wt.libraries(target)}).asm


@pytest.mark.parametrize("architecture", [80, 90])
def test_every_call_compiles(architecture):
    assert compiled(moving, architecture, HANDLE, HANDLE, "*i64", "*i64")["cubin"]
    code = compiled(combining, architecture, HANDLE, HANDLE, "*fp32", "*i64")
    assert code["cubin"] and not re.search(r"\.func.*weft_triton", code["ptx"])
    assert ("multimem.ld_reduce" in code["ptx"]) == (architecture >= 90)
    called = set(re.findall(r"wt\.(\w+)\(", moving.src + combining.src))
    assert called == {name for name, value in vars(wt).items() if tl.core.is_builtin(value)}


def test_the_matrix_product_compiles():
    sizes = {"ROWS": 128, "INNER": 256, "COLUMNS": 128, "TILE": 64}
    assert "mma" in compiled(kernel, 100, HANDLE, HANDLE, *["*fp16"] * 3, "i32", **sizes)["ptx"]


def test_a_launch_takes_handles_and_links_weft(monkeypatch):
    class Driver:
        """Enough of one to compile as a launch does."""

        get_current_device = get_current_stream = staticmethod(lambda *_: 0)
        get_current_target = staticmethod(lambda: GPUTarget("cuda", 90, 32))

    monkeypatch.setattr(triton.runtime.driver, "_active", Driver())
    with weft.join(gpu=None) as team:
        handles = team.channel().handle, weft.Handle(4096, 2**63 + 5)
        assert "wf_send" in wt.jit(careless.fn).warmup(*handles, grid=(1,)).asm["ptx"]
    with pytest.raises(weft.UnsupportedError, match="not on hip"):
        wt.libraries(GPUTarget("hip", "gfx90a", 64))


def test_a_call_carries_its_line():
    letters = re.search(r"site\[\] = \{(.*?)\}", compiled(stuck, 90, HANDLE, "*i64")["ptx"])[1]
    site = bytes(map(int, letters.split(","))).decode()
    assert site == f"test_triton.py:{line_of(stuck, 'wt.wait')}\0"


@wt.jit
def mistaken(ch, out, WHICH: tl.constexpr):
    if WHICH == 0:
        wt.notify(ch, tl.arange(0, 4), 0)
    elif WHICH == 1:
        wt.barrier(out)
    elif WHICH == 2:
        wt.wait(ch, 0, 0, into=out)
    elif WHICH == 3:
        wt.wait(ch, 0, 0, timeout=tl.load(out))
    else:
        wt.wait(ch, 0, 0, 1, ">=")


@pytest.mark.parametrize(
    "which, words",
    list(
        enumerate(["one integer", "the `handle` of", "at 64 bits", "a constant", "no comparison"])
    ),
)
def test_a_mistake_does_not_compile(which, words):
    with pytest.raises(triton.CompilationError, match=words):
        compiled(mistaken, 90, HANDLE, "*fp32", WHICH=which)


@pytest.mark.gpu
def test_every_call_runs(route):
    @in_team(3, "cuda")
    def _(team):
        me, after, before = team.rank, (team.rank + 1) % 3, (team.rank - 1) % 3
        window, out = team.window(2048, "int64"), torch.zeros(8, dtype=torch.int64, device="cuda")
        ch = team.channel(2)
        moving[(1,)](ch.handle, window.handle, torch.from_dlpack(window), out)
        team.synchronize()
        assert out.tolist() == [
            0,
            1,
            130816 + 512000 * before,
            1 + 1000 * after,
            before + 7,
            40,
            1,
            0,
        ]

        window, ch = team.window(128, "float32"), team.channel()
        mine = torch.full((12,), me + 1.0, device="cuda")
        combining[(1,)](ch.handle, window.handle, mine, out.zero_())
        team.synchronize()
        assert out[:5].tolist() == [0, 6, 7, window.address, 0]
        assert mine[::4].tolist() == [me + 1, 18, before + 1]
        assert torch.from_dlpack(window)[:20:4].tolist() == [1, 2, 3, 0, 6]


@pytest.mark.gpu
def test_a_deadline_ends_a_kernel_and_names_its_line():
    @in_team(2, "cuda")
    def _(team):
        ch, out = team.channel(), torch.zeros(1, dtype=torch.int64, device="cuda")
        if team.rank == 0:
            stuck[(1,)](ch.handle, out)
            with pytest.raises(
                weft.DeadlineError, match=f"test_triton.py:{line_of(stuck, 'wt.wait')}:"
            ):
                team.synchronize()
            assert out == wt.TIMEOUT.value
        team.meet()


@pytest.mark.gpu
def test_the_checker_finds_a_race_at_its_line(monkeypatch, capfd):
    monkeypatch.setenv("WEFT_CHECK", "1")

    @in_team(2, "cuda")
    def _(team):
        window, ch = team.window(128), team.channel()
        careless[(1,)](ch.handle, window.handle)
        torch.cuda.synchronize()

    report, first = capfd.readouterr().err, line_of(careless, "wt.put")
    assert "unordered writes" in report
    assert f"test_triton.py:{first}" in report and f"test_triton.py:{first + 1}" in report


@pytest.mark.gpu
def test_the_matrix_product_matches_pytorch(route):
    errors = in_team(4, "cuda")(lambda team: largest_error(team, 128, 256, 128, turns=6))
    assert max(errors) < 1e-3
