"""The `torch.distributed` back end, `init_process_group("weft")`."""

from __future__ import annotations

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

import _weft_backend

from .._library import ffi
from .._operands import operand
from .._words import Reduction
from ..errors import MismatchError, UnsupportedError
from ..joining import join_all_gather
from ..team import Team, close_all
from .dense import Tensor, bytes_of, dense, plain, write, write_bytes
from .mailbox import Mailbox, Message
from .runner import Body, Runner, Work

Tensors = Sequence[Tensor]
Options = Any

atexit.unregister(close_all)
_weft_backend.at_exit.append(close_all)

_REDUCTIONS: dict[str, Reduction] = {
    "SUM": "sum",
    "AVG": "average",
    "PRODUCT": "product",
    "MIN": "min",
    "MAX": "max",
    "BAND": "and",
    "BOR": "or",
    "BXOR": "xor",
}
_BY_TYPE = {getattr(dist.ReduceOp, name): op for name, op in _REDUCTIONS.items()}


def _reduction(options: Options, tensor: Tensor) -> Reduction:
    kind = getattr(options, "reduceOp", options or dist.ReduceOp.SUM)
    op = _BY_TYPE.get(getattr(kind, "op", kind))
    if op is None:
        raise UnsupportedError(f"the weft back end has only {', '.join(_REDUCTIONS)}")
    return "max" if op == "sum" and tensor.dtype is torch.bool else op


def _only(tensors: Any) -> Any:
    """PyTorch's own methods also take what would be the list's one item."""
    if isinstance(tensors, torch.Tensor):
        return tensors
    if len(tensors) != 1:
        raise ValueError(f"the weft back end takes one tensor for each rank, not {len(tensors)}")
    return tensors[0]


def _only_list(lists: Any) -> Any:
    return lists if lists and isinstance(lists[0], torch.Tensor) else _only(lists)


def _root(options: Options) -> int:
    return int(getattr(options, "rootRank", options or 0))


class _Transfer(dist.Work):  # type: ignore[misc]
    """A send or a receive. What is not a CPU's contiguous tensor goes through a copy."""

    def __init__(
        self, mailbox: Mailbox, peer: int | None, tag: int, tensor: Tensor, sends: bool
    ) -> None:
        super().__init__()
        self._mailbox, self._tensor = mailbox, plain(tensor)
        self._copy = dense(tensor).cpu()
        self._unpack = not sends and self._copy is not self._tensor
        pointer = ffi.cast("char *", operand(self._copy, "tensor", not sends)[0])
        data = memoryview(ffi.buffer(pointer, self._copy.nbytes))
        self._message = Message(peer, tag, data, self._copy)
        (mailbox.send if sends else mailbox.receive)(self._message)

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._mailbox.wait(self._message, timeout.total_seconds() if timeout else None)
        if self._unpack:
            self._tensor.detach().copy_(self._copy)
            self._unpack = False
        return True

    def is_completed(self) -> bool:
        return self._message.done and (self._message.error is not None or self.wait())

    def is_success(self) -> bool:
        return self._message.error is None

    def result(self) -> list[Tensor]:
        return [self._tensor]

    def _source_rank(self) -> int | None:
        return self._message.peer

    source_rank = _source_rank


class ProcessGroup(dist.ProcessGroup):  # type: ignore[misc]
    """PyTorch's calls, as those of a team."""

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._store = store
        self._name = self._description = ""
        seconds = float(os.environ.get("WEFT_TIMEOUT") or timeout.total_seconds())
        team = join_all_gather(self._through_store, rank, size, gpu=None, timeout=seconds)
        self._runner = Runner(team, seconds)
        self._mailbox = Mailbox(team, seconds)

    def _through_store(self, mine: bytes) -> list[bytes]:
        # The store may outlive a group, and be used by the next.
        size = self.size()
        turn = f"weft/{size}/{(self._store.add(f'weft/{size}', 1) - 1) // size}"
        self._store.set(f"{turn}/{self.rank()}", mine)
        return [self._store.get(f"{turn}/{rank}") for rank in range(size)]

    def _run(self, results: Tensors, sources: Tensors, options: Options, body: Body) -> Work:
        return self._runner.run(results, sources, getattr(options, "asyncOp", True), body)

    def _exchange(self, team: Team, to: Tensors, sources: Tensors, like: Tensor) -> None:
        """Sends each rank its source, and fills `to` with what they sent. None is nothing."""
        if len(to) != team.size or len(sources) != team.size:
            raise ValueError(f"the lists must have {team.size} tensors, one for each rank")
        nothing = torch.empty(0, dtype=torch.uint8, device=like.device)
        parts = [nothing if source is None else bytes_of(source) for source in sources]
        counts = torch.tensor([len(part) for part in parts], device="cpu", pin_memory=like.is_cuda)
        # The hosts compare the sizes, since reading a GPU's would wait for it.
        sizes = self._runner.cpu.all_to_all(torch.empty_like(counts), counts).tolist()
        out = nothing.new_empty(sum(sizes))
        team.all_to_all_v(out, torch.cat(parts), counts.to(like.device, non_blocking=True))
        for rank, (tensor, part) in enumerate(zip(to, out.split(sizes), strict=True)):
            if (wanted := 0 if tensor is None else tensor.nbytes) != len(part):
                message = f"rank {rank} sent {len(part)} bytes, and this rank expected {wanted}"
                raise MismatchError(message, rank)
            if wanted:
                write_bytes(tensor, part)

    # Collectives

    def allreduce(self, tensors: Any, opts: Options = None, op: Any = None) -> Work:
        tensors = [tensors] if isinstance(tensors, torch.Tensor) else tensors
        code = _reduction(opts or op, tensors[0])

        def body(team: Team) -> None:
            for tensor in tensors:
                write(tensor, lambda to: team.all_reduce(to, code))

        return self._run(tensors, (), opts, body)

    def reduce(self, tensors: Any, opts: Options, op: Any = None) -> Work:
        tensor, root = _only(tensors), _root(opts)
        code = _reduction(op if isinstance(opts, int) else opts, tensor)
        return self._run(
            [tensor], (), opts, lambda team: write(tensor, lambda to: team.reduce(to, root, code))
        )

    def broadcast(self, tensors: Any, opts: Options = None) -> Work:
        tensor, root = _only(tensors), _root(opts)
        return self._run(
            [tensor], (), opts, lambda team: write(tensor, lambda to: team.broadcast(to, root))
        )

    def allgather_into_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options = None
    ) -> Work:
        def body(team: Team) -> None:
            for out, source in zip(outputs, inputs, strict=True):
                write(out, partial(team.all_gather, array=dense(source)))

        return self._run(outputs, inputs, opts, body)

    def reduce_scatter_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options = None
    ) -> Work:
        def body(team: Team) -> None:
            for out, source in zip(outputs, inputs, strict=True):
                write(
                    out,
                    partial(team.reduce_scatter, array=dense(source), op=_reduction(opts, out)),
                )

        return self._run(outputs, inputs, opts, body)

    def _allgather_base(self, output: Tensor, input: Tensor, opts: Options = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [input], opts)

    def _reduce_scatter_base(self, output: Tensor, input: Tensor, opts: Options = None) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [input], opts)

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options = None) -> Work:
        parts, source = _only_list(outputs), _only(inputs)

        def body(team: Team) -> None:
            if any(part.shape != source.shape for part in parts) or len(parts) != team.size:
                return self._exchange(team, parts, [source] * team.size, source)
            whole = team.all_gather(source.new_empty(team.size, *source.shape), dense(source))
            for part, gathered in zip(parts, whole, strict=True):
                part.detach().copy_(gathered)

        return self._run(parts, [source], opts, body)

    def reduce_scatter(
        self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options = None
    ) -> Work:
        out, parts = _only(outputs), _only_list(inputs)
        op = _reduction(opts, out)

        def body(team: Team) -> None:
            # Shares that differ in size are padded.
            most = max(part.numel() for part in parts)
            whole = out.new_zeros(len(parts), most)
            for row, part in zip(whole, parts, strict=True):
                row[: part.numel()] = part.detach().flatten()
            mine = team.reduce_scatter(out.new_empty(most), whole, op)
            out.detach().copy_(mine[: parts[team.rank].numel()].view(out.shape))

        return self._run([out], parts, opts, body)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Options = None) -> Work:
        return self._run(
            outputs, inputs, opts, lambda team: self._exchange(team, outputs, inputs, inputs[0])
        )

    def alltoall_base(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: list[int],
        input_split_sizes: list[int],
        opts: Options = None,
    ) -> Work:
        def body(team: Team) -> None:
            if not output_split_sizes and not input_split_sizes:
                return write(output, partial(team.all_to_all, array=dense(input)))
            to = output.detach().split(output_split_sizes or [len(output) // team.size] * team.size)
            self._exchange(
                team,
                to,
                input.split(input_split_sizes or [len(input) // team.size] * team.size),
                input,
            )

        return self._run([output], [input], opts, body)

    def _for_root(self, tensor: Tensor, root: int) -> list[Tensor]:
        if not 0 <= root < self.size():
            raise ValueError(f"there is no rank {root} among {self.size()}")
        return [tensor if rank == root else None for rank in range(self.size())]

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options) -> Work:
        source = _only(inputs)
        parts = _only_list(outputs) if _root(opts) == self.rank() else []
        to, sources = parts or [None] * self.size(), self._for_root(source, _root(opts))
        return self._run(
            parts, [source], opts, lambda team: self._exchange(team, to, sources, source)
        )

    def gather_single(self, output: Tensor, input: Tensor, opts: Options) -> Work:
        is_root = _root(opts) == self.rank()
        return self.gather(
            [output.view(self.size(), -1).unbind()] if is_root else [], [input], opts
        )

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options) -> Work:
        out = _only(outputs)
        parts = _only_list(inputs) if _root(opts) == self.rank() else []
        to, sources = self._for_root(out, _root(opts)), parts or [None] * self.size()
        return self._run([out], parts, opts, lambda team: self._exchange(team, to, sources, out))

    def barrier(self, opts: Options = None) -> Work:
        return self._runner.barrier(getattr(opts, "asyncOp", True))

    allreduce_coalesced = allreduce
    # The names of later versions of PyTorch.
    all_gather_single = _allgather_base
    all_gather_single_coalesced = allgather_into_tensor_coalesced
    reduce_scatter_single = _reduce_scatter_base
    reduce_scatter_single_coalesced = reduce_scatter_tensor_coalesced
    all_to_all_single = alltoall_base

    # Between two ranks

    def send(self, tensors: Tensors, dstRank: int, tag: int = 0) -> Work:
        return _Transfer(self._mailbox, dstRank, tag, _only(tensors), True)

    def recv(self, tensors: Tensors, srcRank: int, tag: int = 0) -> Work:
        return _Transfer(self._mailbox, srcRank, tag, _only(tensors), False)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return _Transfer(self._mailbox, None, tag, _only(tensors), False)

    # The group itself

    def getBackendName(self) -> str:
        return "weft"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    @property
    def _device_types(self) -> list[Any]:
        """None while PyTorch makes the group, or it would attach a recorder that needs C++."""
        try:
            dist.get_backend(self)
        except ValueError:
            return []
        return [torch.device("cpu"), torch.device("cuda")]

    def _get_backend(self, device: Any) -> Any:
        """PyTorch asks it for abilities, and only a back end in C++ can have those."""
        return SimpleNamespace(supports_splitting=False, supports_coalescing=False)

    def abort(self) -> None:
        self._runner.abort()
        self._runner.close()

    def shutdown(self) -> None:
        self._runner.close()
