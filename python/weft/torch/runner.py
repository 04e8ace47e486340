"""A process group's teams, and where and when its collectives run."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _create_work_from_future

from ..errors import ClosedError, DeadlineError
from ..joining import join_all_gather
from ..team import Team
from .dense import Tensor, plain

Body = Callable[[Team], object]
Work = Any


def finished(results: Sequence[Tensor], devices: Sequence[Any] = ()) -> Work:
    """With a device, waiting for it makes the waiter's stream wait for the current one."""
    future = torch.futures.Future(devices=list(devices))
    future.set_result(list(results))
    return _create_work_from_future(future)


class _Deferred(dist.Work):  # type: ignore[misc]
    """A call that the group's thread makes."""

    def __init__(self, call: Future[Any], results: Sequence[Tensor]) -> None:
        super().__init__()
        self._call, self._results = call, list(results)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout and not wait([self._call], timeout.total_seconds()).done:
            raise DeadlineError(f"the collective has not ended after {timeout}")
        self._call.result()
        return True

    def get_future(self) -> Any:
        """Waits, so that callbacks which make collective calls do so in one order on all ranks."""
        future = torch.futures.Future()
        future.set_result(self.result())
        return future

    def is_completed(self) -> bool:
        return self._call.done()

    def is_success(self) -> bool:
        return not (self._call.done() and self._call.exception())

    def result(self) -> list[Tensor]:
        self._call.result()
        return self._results


def _is_capturing(stream: Any) -> bool:
    with torch.cuda.stream(stream):
        return bool(torch.cuda.is_current_stream_capturing())


class Runner:
    """A team for CPU tensors, and from the first GPU tensor on, another for those.

    A call is in the caller's thread or stream. One that is deferred is in the group's own.
    """

    def __init__(self, cpu: Team, timeout: float) -> None:
        self.cpu = cpu
        self._gpu: Team | None = None
        self._timeout = timeout
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "weft group")
        self._last_call: Future[Any] | None = None
        self._own_stream: Any = None
        self._last_stream: Any = None

    def run(
        self, results: Sequence[Tensor], sources: Sequence[Tensor], deferred: bool, body: Body
    ) -> Work:
        first = (results or sources)[0]
        with self._lock:
            if deferred and not first.is_cuda and threading.main_thread().is_alive():
                return self._defer(results, sources, body)
            if self._last_call:
                self._last_call.exception()  # Waits for it. Its failure is its own Work's to raise.
                self._last_call = None
            if first.is_cuda:
                return self._run_on_gpu(results, sources, deferred, body)
            body(self.cpu)
        return finished(results) if deferred else None

    def _defer(self, results: Sequence[Tensor], sources: Sequence[Tensor], body: Body) -> Work:
        # In the group's thread, a wait for one of its own later calls would not end.
        for tensor in *results, *sources:
            plain(tensor)
        in_mode = torch.inference_mode(torch.is_inference_mode_enabled())(body)
        self._last_call = self._thread.submit(in_mode, self.cpu)
        return _Deferred(self._last_call, results)

    def _run_on_gpu(
        self, results: Sequence[Tensor], sources: Sequence[Tensor], deferred: bool, body: Body
    ) -> Work:
        tensors = [plain(tensor) for tensor in (*results, *sources)]
        device = tensors[0].device
        if self._gpu is None:
            arguments = self.cpu.exchange, self.cpu.rank, self.cpu.size
            self._gpu = join_all_gather(*arguments, gpu=device.index, timeout=self._timeout)
            self._own_stream = torch.cuda.Stream(device, priority=-1)
        current = torch.cuda.current_stream(device)
        stream = self._own_stream if deferred else current
        if deferred:
            stream.wait_stream(current)
            for tensor in tensors:
                tensor.record_stream(stream)
        # The team's calls must not overlap. Nothing can wait across a capture's start or end.
        last, capturing = self._last_stream, torch.cuda.is_current_stream_capturing()
        if last is not None and last != stream and _is_capturing(last) == capturing:
            stream.wait_stream(last)
        self._last_stream = stream
        with torch.cuda.stream(stream):
            body(self._gpu)
            # A future follows the streams of its value's devices, so it needs some tensor.
            return finished(tensors[: len(results)] or tensors, [device]) if deferred else None

    def barrier(self, deferred: bool) -> Work:
        if self._gpu:
            self._gpu.synchronize()
        return self.run([torch.empty(0, device="cpu")], [], deferred, Team.meet)

    def abort(self) -> None:
        for team in filter(None, (self._gpu, self.cpu)):
            with contextlib.suppress(ClosedError):
                team.abort("the process group was aborted")

    def close(self) -> None:
        self._thread.shutdown()
        for team in filter(None, (self._gpu, self.cpu)):
            team.close()
