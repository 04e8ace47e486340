"""The `torch.distributed` back end, `init_process_group("weft")`."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _create_work_from_future

from .._library import ffi
from .._operands import operand
from .._words import Reduction
from ..errors import ClosedError, MismatchError, UnsupportedError
from ..joining import join_all_gather
from ..team import Team
from .mailbox import Mailbox, Message

Tensor = Any
Tensors = Sequence[Tensor]
Options = Any
Work = Any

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


def _dense(tensor: Tensor) -> Tensor:
    if tensor.layout is not torch.strided:
        raise UnsupportedError(f"the weft back end takes no {tensor.layout} tensors")
    return tensor if tensor.is_contiguous() else tensor.detach().contiguous()


def _write(to: Tensor, fill: Callable[[Tensor], object]) -> None:
    dense = _dense(to)
    fill(dense)
    if dense is not to:
        to.detach().copy_(dense)


def _bytes_of(tensor: Tensor) -> Tensor:
    return _dense(tensor).detach().view(-1).view(torch.uint8)


def _fill(raw: Tensor, to: Tensor) -> None:
    _bytes_of(to).copy_(raw)


def _only(tensors: Sequence[Any]) -> Any:
    if len(tensors) != 1:
        raise ValueError(f"the weft back end takes one tensor for each rank, not {len(tensors)}")
    return tensors[0]


def _exchange(team: Team, to: Tensors, sources: Tensors, like: Tensor) -> None:
    """Sends each rank its source, and fills `to` with what they sent. None is nothing."""
    if len(to) != team.size or len(sources) != team.size:
        raise ValueError(f"the lists must have {team.size} tensors, one for each rank")
    nothing = like.new_empty(0, dtype=torch.uint8)
    parts = [nothing if source is None else _bytes_of(source) for source in sources]
    sizes = [0 if tensor is None else tensor.nbytes for tensor in to]
    counts = torch.tensor([len(part) for part in parts], device=like.device)
    out, received = nothing.new_empty(sum(sizes)), torch.empty_like(counts)
    team.all_to_all_v(out, torch.cat(parts), counts, received=received)
    # Reading a GPU's would wait for it.
    for rank, got in enumerate([] if like.is_cuda else received.tolist()):
        if got != sizes[rank]:
            raise MismatchError(
                f"rank {rank} sent {got} bytes, and this rank expected {sizes[rank]}", rank
            )
    for tensor, part in zip(to, out.split(sizes), strict=True):
        if tensor is not None:
            _write(tensor, partial(_fill, part))


class _Transfer(dist.Work):  # type: ignore[misc]
    """A send or a receive. What is not a CPU's contiguous tensor goes through a copy."""

    def __init__(
        self, mailbox: Mailbox, peer: int | None, tag: int, tensor: Tensor, sends: bool
    ) -> None:
        super().__init__()
        self._mailbox, self._tensor = mailbox, tensor
        self._copy = _dense(tensor).cpu()
        self._unpack = not sends and self._copy is not tensor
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
    """A team for CPU tensors, and from the first GPU tensor on, another for those.

    A CPU's call is over when it returns. A GPU's is in the current stream, or with `async_op` in
    the group's own, beside the caller's work.
    """

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._store = store
        self._name = self._description = ""
        self._timeout = float(os.environ.get("WEFT_TIMEOUT") or timeout.total_seconds())
        self._cpu = join_all_gather(
            self._through_store, rank, size, gpu=None, timeout=self._timeout
        )
        self._gpu: Team | None = None
        self._own_stream: Any = None
        self._last_stream: Any = None
        self._mailbox = Mailbox(self._cpu, self._timeout)
        self._lock = threading.Lock()

    def _through_store(self, mine: bytes) -> list[bytes]:
        # The store may outlive a group, and be used by the next.
        turn = self._store.add(f"weft/turns/{self.rank()}", 1)
        self._store.set(f"weft/{turn}/{self.rank()}", mine)
        return [self._store.get(f"weft/{turn}/{rank}") for rank in range(self.size())]

    def _run(
        self, results: Tensors, sources: Tensors, options: Options, body: Callable[[Team], object]
    ) -> Work:
        first = (results or sources)[0]
        deferred = getattr(options, "asyncOp", True)
        with self._lock:
            if first.is_cuda:
                return self._run_on_gpu(results, sources, deferred, body)
            body(self._cpu)
        return _work(results, []) if deferred else None

    def _run_on_gpu(
        self, results: Tensors, sources: Tensors, deferred: bool, body: Callable[[Team], object]
    ) -> Work:
        device = (results or sources)[0].device
        if self._gpu is None:
            arguments = self._cpu.exchange, self.rank(), self.size()
            self._gpu = join_all_gather(*arguments, gpu=device.index, timeout=self._timeout)
            self._own_stream = torch.cuda.Stream(device, priority=-1)
        current = torch.cuda.current_stream(device)
        stream = self._own_stream if deferred else current
        if deferred:
            stream.wait_stream(current)
            for tensor in *results, *sources:
                tensor.record_stream(stream)
        # The team's calls must not overlap. Nothing can wait across a capture's start or end.
        last, capturing = self._last_stream, torch.cuda.is_current_stream_capturing()
        if last is not None and last != stream and _is_capturing(last) == capturing:
            stream.wait_stream(last)
        self._last_stream = stream
        with torch.cuda.stream(stream):
            body(self._gpu)
            return _work(results, [device]) if deferred else None

    # Collectives

    def allreduce(self, tensors: Tensors, opts: Options = None) -> Work:
        def body(team: Team) -> None:
            for tensor in tensors:
                dense = _dense(tensor)
                team.all_reduce(dense, _reduction(opts, tensor))
                if dense is not tensor:
                    tensor.detach().copy_(dense)

        return self._run(tensors, (), opts, body)

    def reduce(self, tensors: Tensors, opts: Options) -> Work:
        tensor = _only(tensors)
        op = _reduction(opts, tensor)
        return self._run(
            tensors,
            (),
            opts,
            lambda team: _write(tensor, lambda to: team.reduce(to, opts.rootRank, op)),
        )

    def broadcast(self, tensors: Tensors, opts: Options) -> Work:
        tensor = _only(tensors)
        return self._run(
            tensors,
            (),
            opts,
            lambda team: _write(tensor, lambda to: team.broadcast(to, opts.rootRank)),
        )

    def allgather_into_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options = None
    ) -> Work:
        def body(team: Team) -> None:
            for out, source in zip(outputs, inputs, strict=True):
                _write(out, partial(team.all_gather, array=_dense(source)))

        return self._run(outputs, inputs, opts, body)

    def reduce_scatter_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options = None
    ) -> Work:
        def body(team: Team) -> None:
            for out, source in zip(outputs, inputs, strict=True):
                _write(
                    out,
                    partial(team.reduce_scatter, array=_dense(source), op=_reduction(opts, out)),
                )

        return self._run(outputs, inputs, opts, body)

    def _allgather_base(self, output: Tensor, input: Tensor, opts: Options = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [input], opts)

    def _reduce_scatter_base(self, output: Tensor, input: Tensor, opts: Options = None) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [input], opts)

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options = None) -> Work:
        parts, source = _only(outputs), _only(inputs)

        def body(team: Team) -> None:
            if any(part.shape != source.shape for part in parts) or len(parts) != team.size:
                return _exchange(team, parts, [source] * team.size, source)
            whole = team.all_gather(source.new_empty(team.size, *source.shape), _dense(source))
            for part, gathered in zip(parts, whole, strict=True):
                part.detach().copy_(gathered)

        return self._run(parts, inputs, opts, body)

    def reduce_scatter(
        self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options = None
    ) -> Work:
        out, parts = _only(outputs), _only(inputs)
        op = _reduction(opts, out)

        def body(team: Team) -> None:
            # Shares that differ in size are padded.
            most = max(part.numel() for part in parts)
            whole = out.new_zeros(len(parts), most)
            for row, part in zip(whole, parts, strict=True):
                row[: part.numel()] = part.detach().flatten()
            mine = team.reduce_scatter(out.new_empty(most), whole, op)
            out.detach().copy_(mine[: parts[team.rank].numel()].view(out.shape))

        return self._run(outputs, parts, opts, body)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Options = None) -> Work:
        return self._run(
            outputs, inputs, opts, lambda team: _exchange(team, outputs, inputs, inputs[0])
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
                return _write(output, partial(team.all_to_all, array=_dense(input)))
            to = output.detach().split(output_split_sizes or [len(output) // team.size] * team.size)
            _exchange(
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
        parts = _only(outputs) if opts.rootRank == self.rank() else []
        to, sources = parts or [None] * self.size(), self._for_root(source, opts.rootRank)
        return self._run(parts, inputs, opts, lambda team: _exchange(team, to, sources, source))

    def gather_single(self, output: Tensor, input: Tensor, opts: Options) -> Work:
        is_root = opts.rootRank == self.rank()
        return self.gather(
            [output.view(self.size(), -1).unbind()] if is_root else [], [input], opts
        )

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options) -> Work:
        out = _only(outputs)
        parts = _only(inputs) if opts.rootRank == self.rank() else []
        to, sources = self._for_root(out, opts.rootRank), parts or [None] * self.size()
        return self._run(outputs, parts, opts, lambda team: _exchange(team, to, sources, out))

    def barrier(self, opts: Options = None) -> Work:
        with self._lock:
            if self._gpu:
                self._gpu.synchronize()
            self._cpu.meet()
        return _work([], [])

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

    def abort(self) -> None:
        for team in filter(None, (self._gpu, self._cpu)):
            with contextlib.suppress(ClosedError):
                team.abort("the process group was aborted")
        self.shutdown()

    def shutdown(self) -> None:
        for team in filter(None, (self._gpu, self._cpu)):
            team.close()


def _is_capturing(stream: Any) -> bool:
    with torch.cuda.stream(stream):
        return bool(torch.cuda.is_current_stream_capturing())


def _work(results: Tensors, devices: list[Any]) -> Work:
    """With a device, waiting for it makes the waiter's stream wait for the current one."""
    future = torch.futures.Future(devices=devices)
    future.set_result(list(results))
    return _create_work_from_future(future)
