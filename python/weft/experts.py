"""Dispatch and combine for a mixture of experts."""

from __future__ import annotations

from typing import Any, TypedDict

from ._elements import ELEMENTS
from ._gpu import Stream
from ._library import ffi, lib
from ._lifetimes import Closing, Held, Home
from ._operands import expect, optional
from ._words import Memory, Side, read_options, struct, within
from .channel import Channel
from .collectives import choose_side

_INDICES = ("int32", "uint32")
_FLOATS = ("float32",)


class ExpertsOptions(TypedDict, total=False):
    """The optional fields of `weft_experts_options`."""

    dtype: Any
    """Of the rows that are dispatched: any float, and bfloat16 by default."""
    scales: int
    combine_dtype: Any
    """Of the outputs: bfloat16, the default, float16 or float32."""
    choice_dtype: Any
    """Of the choices: int32, the default, or int64."""
    rows: int
    expert_rows: int
    parts: int
    memory: Memory | None
    side: Side | None
    network_only: bool
    statistics: bool


class Experts(Closing):
    """Takes tokens to their experts' ranks, and their outputs back. `Team.experts` makes one.

    A send never waits for a peer, and its receive comes next.
    """

    def __init__(
        self,
        home: Home,
        experts: int,
        top_k: int,
        tokens: int,
        hidden: int,
        options: ExpertsOptions,
    ) -> None:
        self._device = choose_side(home, options)
        given = read_options(ExpertsOptions, options)
        self.dtype = self._type(given, "dtype", "bfloat16", "float")
        """The type of the rows that are dispatched."""
        self.combine_dtype = self._type(given, "combine_dtype", "bfloat16", "float")
        """The type of the outputs."""
        self.choice_dtype = self._type(given, "choice_dtype", "int32", "int")
        """The type of the choices."""
        sizes = {"experts": experts, "top_k": top_k, "tokens": tokens, "hidden": hidden}
        fields = struct("weft_experts_options", **sizes, **given)
        made = home.create("weft_experts", lib.weft_experts_create, fields)
        self._held = Held(home, "the experts", made, lib.weft_experts_free, True)
        router = ffi.new("weft_router *")
        self._held.call(lib.weft_experts_get, made, router)
        self.top_k, self.tokens, self.hidden, self.scales = (
            top_k,
            tokens,
            hidden,
            int(fields.scales),
        )
        """As they were given to `Team.experts`."""
        each = -(-experts // home.size)
        self.local = range(experts)[home.rank * each : (home.rank + 1) * each]
        """This rank's experts."""
        self.rows: int = router.expert_rows * len(self.local) if router.expert_rows else router.rows
        """How many rows this rank can receive."""
        self._sent = 0

    @staticmethod
    def _type(fields: dict[str, Any], name: str, default: str, kind: str) -> str:
        element = ELEMENTS[fields.pop(name, default)]
        if not element.name.removeprefix("b").startswith(kind):
            raise TypeError(f"`{name}` cannot be {element.name}")
        fields[name.replace("dtype", "type")] = element.type
        return element.name

    @property
    def channel(self) -> Channel:
        """The first of its channels, for their statistics and paths."""
        channels = self._held.gate.call(lib.weft_experts_channels, self._held.pointer)
        return Channel(self._held, channels, 0, self._device)

    def _run(
        self, function: Any, array: Any, stream: Stream, timeout: float | None, *arguments: Any
    ) -> None:
        when = self._held.home.when(stream, self._device, array)
        self._held.call(function, when, self._held.pointer, *arguments, within(timeout))

    def _numbers(self, array: Any, name: str, writes: bool, kind: str, count: int) -> Any:
        types = _FLOATS if kind == "float" else _INDICES
        return ffi.cast(f"{kind} *", optional(array, name, writes, self._device, types, count))

    def dispatch_send(
        self,
        rows: Any,
        choices: Any,
        scales: Any = None,
        *,
        stream: Stream = None,
        timeout: float | None = None,
    ) -> None:
        """Sends a row for each token, to its `top_k` choices. A negative choice is dropped."""
        source, elements, *_ = expect(rows, "rows", False, self._device, (self.dtype,), None)
        count, rest = divmod(elements, self.hidden)
        if rest:
            raise ValueError(f"`rows` has {elements} elements, which are no rows of {self.hidden}")
        chosen = expect(
            choices, "choices", False, self._device, (self.choice_dtype,), count * self.top_k
        )
        factors = self._numbers(scales, "scales", False, "float", count * self.scales)
        self._run(
            lib.weft_host_dispatch_send, rows, stream, timeout, source, factors, chosen[0], count
        )
        self._sent = count

    def dispatch_receive(
        self,
        rows: Any,
        counts: Any = None,
        starts: Any = None,
        scales: Any = None,
        origins: Any = None,
        *,
        stream: Stream = None,
        timeout: float | None = None,
    ) -> None:
        """Fills `rows`, which has `self.rows`. Local expert e has `counts[e]` from `starts[e]` on.

        `origins` gets, for each row, its rank times `tokens` plus its token.
        """
        to = expect(rows, "rows", True, self._device, (self.dtype,), self.rows * self.hidden)
        arrivals = struct(
            "weft_arrivals",
            rows=to[0],
            counts=self._numbers(counts, "counts", True, "uint32_t", len(self.local)),
            starts=self._numbers(starts, "starts", True, "uint32_t", len(self.local)),
            scales=self._numbers(scales, "scales", True, "float", self.rows * self.scales),
            origins=self._numbers(origins, "origins", True, "uint32_t", self.rows),
        )
        self._run(lib.weft_host_dispatch_receive, rows, stream, timeout, arrivals)

    def combine_send(
        self, rows: Any, *, stream: Stream = None, timeout: float | None = None
    ) -> None:
        """Sends the experts' outputs back. Each is in the place of its input."""
        source = expect(
            rows, "rows", False, self._device, (self.combine_dtype,), self.rows * self.hidden
        )
        self._run(lib.weft_host_combine_send, rows, stream, timeout, source[0])

    def combine_receive(
        self, out: Any, weights: Any = None, *, stream: Stream = None, timeout: float | None = None
    ) -> None:
        """Gives each token the sum of its outputs, times `weights`, laid out as `choices`."""
        to = expect(out, "out", True, self._device, (self.combine_dtype,), self._sent * self.hidden)
        factors = self._numbers(weights, "weights", False, "float", self._sent * self.top_k)
        self._run(lib.weft_host_combine_receive, out, stream, timeout, to[0], factors)

    def close(self) -> None:
        """Retires it on this rank, without waiting for the others."""
        self._held.close()
