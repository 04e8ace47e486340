"""The collectives as operators of PyTorch's, for eager code, CUDA graphs and `torch.compile`.

Every operator writes to a token as well as to its results. So a compiler neither drops nor reorders
it, which would leave the ranks making different calls.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .. import experts
from .._words import Reduction
from ..collectives import Calls
from ..errors import ClosedError

Tensor = Any
"""A `torch.Tensor`."""

_library = torch.library.Library("weft", "DEF")
_targets: weakref.WeakValueDictionary[str, _Target] = weakref.WeakValueDictionary()
_keys = itertools.count()


def _define(name: str, parameters: str, body: Callable[..., object]) -> Any:
    """`body` gets the target's object, and contiguous tensors."""
    written = [index for index, kind in enumerate(parameters.split(", ")) if "!" in kind]

    def run(key: str, token: Tensor, *given: Any) -> None:
        target = _targets.get(key)
        if target is None:
            raise ClosedError(f"the object whose {name} this is has been dropped")
        dense = [item.contiguous() if isinstance(item, torch.Tensor) else item for item in given]
        body(target._inner, *dense)
        for index in written:
            if dense[index] is not given[index]:
                given[index].copy_(dense[index])

    _library.define(f"{name}(str key, Tensor(t!) token, {parameters}) -> ()")
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"weft::{name}", lambda *given: None, lib=_library)


_define(
    "all_reduce",
    "Tensor(a!) out, Tensor? x, str op",
    lambda on, out, x, op: on.all_reduce(out if x is None else x, op, out=out),
)
_define("reduce", "Tensor(a!) x, int root, str op", lambda on, *given: on.reduce(*given))
_define("broadcast", "Tensor(a!) x, int root", lambda on, *given: on.broadcast(*given))
_define(
    "reduce_scatter",
    "Tensor(a!) out, Tensor x, str op",
    lambda on, *given: on.reduce_scatter(*given),
)
_define("all_gather", "Tensor(a!) out, Tensor x", lambda on, *given: on.all_gather(*given))
_define("all_to_all", "Tensor(a!) out, Tensor x", lambda on, *given: on.all_to_all(*given))
_define(
    "all_to_all_v",
    "Tensor(a!) out, Tensor(b!) received, Tensor x, Tensor counts",
    lambda on, out, received, x, counts: on.all_to_all_v(out, x, counts, received=received),
)
_define(
    "all_reduce_norm",
    "Tensor(a!) out, Tensor(b!) total, Tensor x, Tensor? weight, Tensor? residual, float epsilon",
    lambda on, out, total, *given: on.all_reduce_norm(*given, out=out, new_residual=total),
)
_define(
    "dispatch_send",
    "Tensor rows, Tensor choices, Tensor? scales",
    lambda on, *given: on.dispatch_send(*given),
)
_define(
    "dispatch_receive",
    "Tensor(a!) rows, Tensor(b!) counts, Tensor(c!) starts, Tensor(d!) scales, Tensor(e!) origins",
    lambda on, *given: on.dispatch_receive(*given),
)
_define("combine_send", "Tensor rows", lambda on, *given: on.combine_send(*given))
_define(
    "combine_receive",
    "Tensor(a!) out, Tensor weights",
    lambda on, *given: on.combine_receive(*given),
)


class _Target:
    """What an operator's key names. A compiled graph needs it to stay alive."""

    def __init__(self, inner: Any, gpu: int) -> None:
        self._inner = inner
        self._key = str(next(_keys))
        devices = ["cpu"] + ([f"cuda:{gpu}"] if gpu >= 0 else [])
        self._tokens = [torch.zeros(1, device=device) for device in devices]
        for token in self._tokens:
            # Else torch.compile would leave its graphs uncaptured, for changing an input.
            torch._dynamo.mark_static_address(token)
        _targets[self._key] = self

    def _head(self, *tensors: Tensor) -> tuple[str, Tensor]:
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad and torch.is_grad_enabled():
                raise RuntimeError("Weft's operators have no gradient; use torch.no_grad()")
        return self._key, self._tokens[-1 if tensors[0].is_cuda else 0]


class Operators(_Target):
    """The collectives of a team, or of a set, in the current stream. They have no gradient.

    Those that end in `_` work in place, and the others return a new tensor.
    """

    def __init__(self, calls: Calls) -> None:
        super().__init__(calls, calls._home.device)
        self.size = calls._home.size
        """The number of ranks."""

    def _shares(self, x: Tensor) -> Sequence[int]:
        if x.dim() == 0 or x.shape[0] % self.size:
            raise ValueError(f"{self.size} ranks cannot share the first axis of {list(x.shape)}")
        return [x.shape[0] // self.size, *x.shape[1:]]

    def all_reduce(self, x: Tensor, op: Reduction = "sum") -> Tensor:
        """The combination of all ranks' tensors."""
        out = x.new_empty(x.shape)
        torch.ops.weft.all_reduce(*self._head(x), out, x, op)
        return out

    def all_reduce_(self, x: Tensor, op: Reduction = "sum") -> Tensor:
        """Combines all ranks' tensors into `x`, and returns it."""
        torch.ops.weft.all_reduce(*self._head(x), x, None, op)
        return x

    def reduce_(self, x: Tensor, root: int, op: Reduction = "sum") -> Tensor:
        """Combines all ranks' tensors into the root's `x`. Returns `x` on every rank."""
        torch.ops.weft.reduce(*self._head(x), x, root, op)
        return x

    def broadcast_(self, x: Tensor, root: int) -> Tensor:
        """Copies the root's `x` to every other rank's, and returns it."""
        torch.ops.weft.broadcast(*self._head(x), x, root)
        return x

    def reduce_scatter(self, x: Tensor, op: Reduction = "sum") -> Tensor:
        """This rank's share, along the first axis, of the combination of all ranks' tensors."""
        out = x.new_empty(self._shares(x))
        torch.ops.weft.reduce_scatter(*self._head(x), out, x, op)
        return out

    def all_gather(self, x: Tensor) -> Tensor:
        """All ranks' tensors, joined along the first axis."""
        out = x.new_empty([self.size * (x.shape[0] if x.dim() else 1), *x.shape[1:]])
        torch.ops.weft.all_gather(*self._head(x), out, x)
        return out

    def all_to_all(self, x: Tensor) -> Tensor:
        """Exchanges equal shares of the first axis."""
        self._shares(x)
        out = x.new_empty(x.shape)
        torch.ops.weft.all_to_all(*self._head(x), out, x)
        return out

    def all_to_all_v(self, x: Tensor, counts: Tensor, capacity: int) -> tuple[Tensor, Tensor]:
        """Sends each rank its count of elements. Returns `capacity` of them, and their counts."""
        out, received = x.new_empty(capacity), counts.new_empty(counts.shape)
        torch.ops.weft.all_to_all_v(*self._head(x), out, received, x, counts)
        return out, received

    def all_reduce_norm(
        self, x: Tensor, weight: Tensor = None, residual: Tensor = None, epsilon: float = 1e-6
    ) -> tuple[Tensor, Tensor]:
        """Sums all ranks' `x` and this rank's `residual`. Returns its RMSNorm, and the sum."""
        out, total = x.new_empty(x.shape), x.new_empty(x.shape)
        head = self._head(x, weight, residual)
        torch.ops.weft.all_reduce_norm(*head, out, total, x, weight, residual, epsilon)
        return out, total


class Arrivals(NamedTuple):
    """What a dispatch brings to this rank's experts."""

    rows: Tensor
    """Local expert `e` has `counts[e]` of these from `starts[e]` on. Other rows are undefined."""
    counts: Tensor
    """For each local expert, its number of rows."""
    starts: Tensor
    """For each local expert, its first row."""
    scales: Tensor
    """The floats that came with each row."""
    origins: Tensor
    """For each row, its rank times `tokens`, plus its token."""


class Experts(_Target):
    """The calls of `Team.experts` as operators. Other work may follow a send."""

    def __init__(self, inner: experts.Experts) -> None:
        super().__init__(inner, inner._device)
        self._rows, self._hidden, self._scales = inner.rows, inner.hidden, inner.scales
        self._local = len(inner.local)
        self._dtype = getattr(torch, inner.dtype)
        self._combine_dtype = getattr(torch, inner.combine_dtype)

    def dispatch_send(self, rows: Tensor, choices: Tensor, scales: Tensor = None) -> None:
        """Sends a row for each token, to its `top_k` choices. A negative choice is dropped."""
        torch.ops.weft.dispatch_send(*self._head(rows), rows, choices, scales)

    def dispatch_receive(self) -> Arrivals:
        """Waits for the rows of this rank's experts."""
        token = self._tokens[-1]
        rows = token.new_empty([self._rows, self._hidden], dtype=self._dtype)
        counts = token.new_empty(self._local, dtype=torch.int32)
        starts = token.new_empty(self._local, dtype=torch.int32)
        scales = token.new_empty([self._rows, self._scales], dtype=torch.float32)
        origins = token.new_empty(self._rows, dtype=torch.int32)
        torch.ops.weft.dispatch_receive(self._key, token, rows, counts, starts, scales, origins)
        return Arrivals(rows, counts, starts, scales, origins)

    def combine_send(self, rows: Tensor) -> None:
        """Sends the experts' outputs back. Each is in the place of its input."""
        torch.ops.weft.combine_send(*self._head(rows), rows)

    def combine_receive(self, weights: Tensor) -> Tensor:
        """Each token's sum. `weights` is float32, with the shape of the choices."""
        out = weights.new_empty([weights.shape[0], self._hidden], dtype=self._combine_dtype)
        torch.ops.weft.combine_receive(*self._head(weights), out, weights)
        return out

    def dispatch(self, rows: Tensor, choices: Tensor, scales: Tensor = None) -> Arrivals:
        """`dispatch_send` and then `dispatch_receive`."""
        self.dispatch_send(rows, choices, scales)
        return self.dispatch_receive()

    def combine(self, rows: Tensor, weights: Tensor) -> Tensor:
        """`combine_send` and then `combine_receive`."""
        self.combine_send(rows)
        return self.combine_receive(weights)
