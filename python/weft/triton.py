"""Weft's operations for Triton kernels, which call the code of <weft/kernel.h>.

    import weft.triton as wt

    @wt.jit
    def pass_on(ch, box, nbytes):
        me, n = wt.rank(ch), wt.size(ch)
        wt.put(ch, (me + 1) % n, wt.at(box, nbytes), box, nbytes, signal=0)
        wt.wait(ch, (me + n - 1) % n, 0)

    pass_on[(1,)](channel.handle, window.handle, 4096)

A whole program makes each call, and every argument is a scalar. A place is `at(view, offset)`, in
bytes, or a view for its start. An operation returns a status, `OK` or another, and the host raises
its failure too. Each takes these keywords, as constants: `timeout`, `counter`, `weak`,
`single_writer`, `unfenced`, and `block=False` to get `AGAIN` in place of waiting.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import triton
import triton.language as tl

from ._elements import ELEMENTS
from ._library import lib
from ._words import ATOMICS, COMPARISONS, REDUCTIONS, Atomic, Compare, Reduction
from .channel import flags_of
from .errors import UnsupportedError

Arguments = ParamSpec("Arguments")
Value = Any
"""A scalar of Triton's, a constant, or a tuple of them."""

OK = tl.constexpr(lib.WEFT_OK)
"""The status of an operation that has succeeded."""
AGAIN = tl.constexpr(lib.WEFT_AGAIN)
"""The status, with `block=False`, of a wait that is not over."""
TIMEOUT = tl.constexpr(lib.WEFT_TIMEOUT)
"""The status of a wait whose deadline has passed."""
PEER_LOST = tl.constexpr(lib.WEFT_PEER_LOST)
"""The status of a wait whose peer has left, died or fallen silent."""
ABORTED = tl.constexpr(lib.WEFT_ABORTED)
"""The status of a wait in a team that has been aborted."""
ANY = tl.constexpr(lib.WEFT_ANY)
"""As a wait's `peer`, like None: it depends on no rank in particular."""

_FLOATS = {
    "fp8e4nv": "float8_e4m3fn",
    "fp8e5": "float8_e5m2",
    "bf16": "bfloat16",
    "fp16": "float16",
    "fp32": "float32",
    "fp64": "float64",
}


@functools.cache
def _bitcode(backend: str, architecture: int) -> str:
    if backend != "cuda":
        raise UnsupportedError(f"Triton kernels can use Weft on NVIDIA GPUs, and not on {backend}")
    path = Path(__file__).parent / "lib" / f"triton-{900 if architecture >= 90 else 800}.bc"
    if not path.exists():
        raise UnsupportedError("Weft was built without clang; install that, and then Weft again")
    return str(path)


def libraries(target: Any = None) -> dict[str, str]:
    """The `extern_libs` of a kernel that calls Weft, by default for the current GPU."""
    target = target or triton.runtime.driver.active.get_current_target()
    return {"weft": _bitcode(target.backend, target.arch)}


class _Kernel(triton.JITFunction):  # type: ignore[misc]
    _libraries = functools.cached_property(lambda self: tuple(libraries().items()))

    def run(self, *arguments: Any, extern_libs: Any = (), **keywords: Any) -> Any:
        linked = tuple(dict(self._libraries, **dict(extern_libs or ())).items())
        return super().run(*arguments, extern_libs=linked, **keywords)


def jit(function: Any = None, **options: Any) -> Any:
    """`triton.jit`, for a kernel whose launches link `libraries()` by themselves."""
    return _Kernel(function, **options) if function else functools.partial(jit, **options)


class _Call:
    """Turns the arguments of one call into the integers that native/triton.c takes."""

    def __init__(self, semantic: Any, generator: Any, keywords: dict[str, Any]) -> None:
        self._semantic = semantic
        self._generator = generator
        self._keywords = keywords

    def cast(self, value: Value, dtype: Any) -> Value:
        return tl.core.cast(self._semantic.to_tensor(value), dtype, _semantic=self._semantic)

    def _integer(self, value: Value) -> Value:
        value = self._semantic.to_tensor(0 if value is None else value)
        if value.type.is_block() or value.dtype.is_floating():
            raise TypeError(f"Weft takes one integer or pointer here, not {value.type}")
        return self.cast(value, tl.int64)

    def function(self, name: str, *arguments: Value, pure: bool = True) -> Value:
        integers = [self._integer(value) for value in arguments]
        symbols = {(tl.int64,) * len(integers): (f"weft_triton_{name}", tl.int64)}
        return tl.core.extern_elementwise("", "", integers, symbols, pure, _semantic=self._semantic)

    def _site(self) -> Value:
        """The caller's line, as a string in the GPU's memory, for reports and the checker."""
        caller = self._generator
        site = f"{Path(caller.file_name).name}:{caller.begin_line + caller.cur_node.lineno}\0"
        letters = ",".join(map(str, site.encode()))
        code = f"{{ .global .b8 site[] = {{{letters}}}; cvta.global.u64 $0, site; }}"
        return tl.inline_asm_elementwise(
            code, "=l", [], tl.int64, True, 1, _semantic=self._semantic
        )

    def operation(self, name: str, ch: Value, *arguments: Value) -> Value:
        how = dict(self._keywords)
        for keyword, value in how.items():
            if isinstance(value, tl.tensor) or keyword == "stream":
                raise TypeError(f"`{keyword}` must be a constant that a kernel's operation takes")
        flags = 0 if how.pop("block", True) else lib.WEFT_TRY
        head = self._site(), flags | flags_of(how), *_handle(ch)
        return self.cast(self.function(name, *head, *arguments, pure=False), tl.int32)


def _constant(value: Value) -> Value:
    return value.value if isinstance(value, tl.constexpr) else value


def _builtin(function: Callable[Concatenate[_Call, Arguments], Value]) -> Callable[..., Value]:
    own = list(inspect.signature(function).parameters.values())[1:]
    names = {parameter.name for parameter in own}

    def called(*given: Any, _semantic: Any = None, _generator: Any = None, **named: Any) -> Value:
        named = {name: _constant(value) for name, value in named.items()}
        call = _Call(_semantic, _generator, {k: v for k, v in named.items() if k not in names})
        body: Any = function
        return body(call, *map(_constant, given), **{k: v for k, v in named.items() if k in names})

    # Not functools.wraps: Triton reads the signature, to see that it must pass the last two.
    called.__name__ = called.__qualname__ = function.__name__
    called.__doc__ = f"{function.__name__}({', '.join(p.name for p in own)})\n\n{function.__doc__}"
    made: Callable[..., Value] = tl.core.builtin(called)
    return made


def _parts(value: Value) -> list[Value]:
    return list(value) if isinstance(value, tuple | tl.tuple) else [value]


def _handle(handle: Value) -> list[Value]:
    parts = _parts(handle)
    if len(parts) != 2:
        raise TypeError("this must be the `handle` of a channel or of a window")
    return parts


def _place(place: Value) -> list[Value]:
    parts = _parts(place)
    return parts if len(parts) == 3 else [*_handle(place), 0]


def _signal_of(how: int, at: Value, value: Value) -> list[Value]:
    if len(_parts(at)) == 1:
        return [how, 0, 0, at, value]
    return [how | lib.WF_SIGNAL_WORD, *_place(at), value]


def _signal(signal: Value) -> list[Value]:
    if signal is None:
        return [0] * 5
    return _parts(signal) if len(_parts(signal)) == 5 else _signal_of(lib.WF_SIGNAL_ADD, signal, 1)


def _tuple(call: _Call, parts: list[Value]) -> Value:
    return tl.tuple([call._integer(part) for part in parts])


def _element(pointer: Value, name: str) -> Any:
    if not isinstance(pointer, tl.tensor) or not pointer.dtype.is_ptr():
        raise TypeError(f"`{name}` must be a pointer")
    kind = pointer.dtype.element_ty.name
    return ELEMENTS[_FLOATS.get(kind, "bool" if kind == "int1" else kind)]


def _into(pointer: Value, bits: int = 64) -> Value:
    if pointer is not None and _element(pointer, "into").size * 8 != bits:
        raise TypeError(f"`into` must point at {bits} bits")
    return pointer


def _bits(bits: int) -> int:
    if bits not in (32, 64):
        raise ValueError(f"`bits` is 32 or 64, not {bits}")
    return bits


@_builtin
def rank(call: _Call, ch: Value) -> Value:
    """This rank's number."""
    return call.cast(call.function("rank", *_handle(ch)), tl.int32)


@_builtin
def size(call: _Call, ch: Value) -> Value:
    """The number of ranks."""
    return call.cast(call.function("size", *_handle(ch)), tl.int32)


@_builtin
def channel_at(call: _Call, ch: Value, index: Value) -> Value:
    """Another channel of the same set."""
    return tl.tuple(
        [call.function(f"channel_{part}", *_handle(ch), index) for part in ("table", "id")]
    )


@_builtin
def pad(call: _Call, view: Value) -> Value:
    """The view of a window's signal pad."""
    return tl.tuple([call.function(f"pad_{part}", *_handle(view)) for part in ("table", "id")])


@_builtin
def at(call: _Call, view: Value, offset: Value) -> Value:
    """The place at so many bytes into a window."""
    return _tuple(call, [*_handle(view), offset])


@_builtin
def pointer(call: _Call, view: Value, peer: Value, dtype: Any) -> Value:
    """A rank's copy of the window, or null unless its route is direct."""
    return call.cast(call.function("pointer", *_handle(view), peer), tl.pointer_type(dtype))


@_builtin
def multicast_pointer(call: _Call, view: Value, dtype: Any) -> Value:
    """The window's address on the switch, for multimem instructions alone, or null."""
    return call.cast(call.function("multicast_pointer", *_handle(view)), tl.pointer_type(dtype))


@_builtin
def signal_add(call: _Call, at: Value, value: Value = 1) -> Value:
    """Describes a signal that adds to a slot or a place. As a signal, either alone adds one."""
    return _tuple(call, _signal_of(lib.WF_SIGNAL_ADD, at, value))


@_builtin
def signal_set(call: _Call, at: Value, value: Value) -> Value:
    """Describes a signal that stores the value. It must not race another update."""
    return _tuple(call, _signal_of(lib.WF_SIGNAL_SET, at, value))


@_builtin
def put(
    call: _Call,
    ch: Value,
    peer: Value,
    to: Value,
    source: Value,
    nbytes: Value,
    signal: Value = None,
) -> Value:
    """Copies from `source` here to `to` on the peer, and then applies `signal` there."""
    return call.operation("put", ch, peer, *_place(to), *_place(source), nbytes, *_signal(signal))


@_builtin
def get(call: _Call, ch: Value, peer: Value, to: Value, source: Value, nbytes: Value) -> Value:
    """Copies from `source` on the peer to `to` here. It has landed after a `flush`."""
    return call.operation("get", ch, peer, *_place(to), *_place(source), nbytes)


@_builtin
def put_value(
    call: _Call,
    ch: Value,
    peer: Value,
    to: Value,
    value: Value,
    nbytes: Value,
    signal: Value = None,
) -> Value:
    """Writes the low 1 to 8 bytes of an integer."""
    return call.operation("put_value", ch, peer, *_place(to), value, nbytes, *_signal(signal))


@_builtin
def get_value(
    call: _Call, ch: Value, peer: Value, source: Value, nbytes: Value, into: Value
) -> Value:
    """Reads 1 to 8 bytes into the 64 bits that `into` points at."""
    return call.operation("get_value", ch, peer, *_place(source), nbytes, _into(into))


@_builtin
def notify(call: _Call, ch: Value, peer: Value, signal: Value) -> Value:
    """Sends a signal alone."""
    return call.operation("notify", ch, peer, *_signal(signal))


@_builtin
def wait(
    call: _Call,
    ch: Value,
    peer: Value,
    at: Value,
    value: Value = 1,
    compare: Compare = "more",
    into: Value = None,
) -> Value:
    """Waits for a slot or a place, by default for one more than earlier waits have consumed.

    `peer` only names the rank whose loss ends the wait, or is None. `into` gets the value seen.
    """
    name, where = ("wait", [at]) if len(_parts(at)) == 1 else ("wait_word", _place(at))
    peer = ANY if peer is None else peer
    return call.operation(name, ch, peer, *where, COMPARISONS[compare], value, _into(into))


@_builtin
def wait_counter(
    call: _Call,
    ch: Value,
    index: Value,
    value: Value = 1,
    compare: Compare = "more",
    into: Value = None,
) -> Value:
    """Waits as `wait` does for a counter, which operations with `counter=index` raise."""
    return call.operation("wait_counter", ch, index, COMPARISONS[compare], value, _into(into))


@_builtin
def reset_signal(call: _Call, ch: Value, slot: Value, value: Value = 0) -> Value:
    """Sets this rank's own slot, while nothing updates it."""
    return call.operation("reset_signal", ch, slot, value)


@_builtin
def reset_counter(call: _Call, ch: Value, index: Value, value: Value = 0) -> Value:
    """Sets a counter, while nothing updates it."""
    return call.operation("reset_counter", ch, index, value)


@_builtin
def atomic(
    call: _Call,
    ch: Value,
    peer: Value,
    word: Value,
    op: Atomic,
    value: Value,
    into: Value = None,
    bits: int = 64,
) -> Value:
    """Applies `op` with `value` to the peer's word, once. `into` gets the old value."""
    arguments = peer, *_place(word), ATOMICS[op], value, _into(into, bits)
    return call.operation(f"atomic{_bits(bits)}", ch, *arguments)


@_builtin
def compare_swap(
    call: _Call,
    ch: Value,
    peer: Value,
    word: Value,
    expected: Value,
    value: Value,
    into: Value = None,
    bits: int = 64,
) -> Value:
    """Sets the peer's word to `value` if it holds `expected`, once. `into` gets the old value."""
    arguments = peer, *_place(word), expected, value, _into(into, bits)
    return call.operation(f"compare_swap{_bits(bits)}", ch, *arguments)


@_builtin
def packet_put(
    call: _Call, ch: Value, peer: Value, to: Value, data: Value, nbytes: Value, epoch: Value
) -> Value:
    """Sends the bytes at a pointer as packets, which take twice as many at `to`."""
    return call.operation("packet_put", ch, peer, *_place(to), data, nbytes, epoch)


@_builtin
def packet_wait(
    call: _Call, ch: Value, peer: Value, at: Value, data: Value, nbytes: Value, epoch: Value
) -> Value:
    """Waits for the packets of this `epoch` at `at`, and unpacks them to a pointer."""
    peer = ANY if peer is None else peer
    return call.operation("packet_wait", ch, peer, *_place(at), data, nbytes, epoch)


@_builtin
def multicast_store(
    call: _Call, ch: Value, to: Value, data: Value, nbytes: Value, signal: Value = None
) -> Value:
    """Copies the bytes at a pointer to every rank, this one too, and applies `signal` on each."""
    return call.operation("multicast_store", ch, *_place(to), data, nbytes, *_signal(signal))


@_builtin
def multicast_reduce(
    call: _Call,
    ch: Value,
    to: Value,
    data: Value,
    count: Value,
    op: Reduction = "sum",
    signal: Value = None,
) -> Value:
    """Combines the elements at a pointer into every rank's copy."""
    arguments = data, count, _element(data, "data").type, REDUCTIONS[op]
    return call.operation("multicast_reduce", ch, *_place(to), *arguments, *_signal(signal))


@_builtin
def multicast_load_reduce(
    call: _Call, ch: Value, data: Value, source: Value, count: Value, op: Reduction = "sum"
) -> Value:
    """Combines all ranks' copies into the elements at a pointer."""
    arguments = data, count, _element(data, "data").type, REDUCTIONS[op]
    return call.operation("multicast_load_reduce", ch, *_place(source), *arguments)


@_builtin
def multicast_notify(call: _Call, ch: Value, signal: Value) -> Value:
    """Sends a signal to every rank."""
    return call.operation("multicast_notify", ch, *_signal(signal))


@_builtin
def flush(call: _Call, ch: Value) -> Value:
    """Waits until the sources of earlier puts may be reused, and earlier gets have landed."""
    return call.operation("flush", ch)


@_builtin
def quiet(call: _Call, ch: Value) -> Value:
    """Waits as `flush` does, and until everything earlier is visible at its target."""
    return call.operation("quiet", ch)


@_builtin
def fence(call: _Call, ch: Value, peer: Value) -> Value:
    """Orders earlier operations to the peer before later ones."""
    return call.operation("fence", ch, peer)


@_builtin
def sync(call: _Call, ch: Value, index: Value = 0) -> Value:
    """Meets the one program of each rank that uses the same channel and index."""
    return call.operation("sync", ch, index)


@_builtin
def barrier(call: _Call, ch: Value, index: Value = 0) -> Value:
    """`quiet`, then `sync`."""
    return call.operation("barrier", ch, index)
