"""What the library tells about ranks, paths and waits."""

from typing import Any, NamedTuple

from ._words import HEALTHS, OPERATIONS, ROUTES, SHARINGS, Algorithm, Health, Route
from .errors import text


class Handle(NamedTuple):
    """A `weft_channel` or a `weft_view`, as a kernel takes it. Triton takes it as it is."""

    table: int
    id: int

    @property
    def argument(self) -> Any:
        """The same as NumPy's array of one struct, which CuPy passes to a kernel by value."""
        import numpy

        return numpy.array([tuple(self)], [("table", "u8"), ("id", "u8")])


class Peer(NamedTuple):
    """Where a rank is. `host`, `process` and `gpu` are each the lowest rank that shares it."""

    route: Route
    host: int
    process: int
    gpu: int | None
    multiprocessors: int
    health: Health


class Paths(NamedTuple):
    """What a window or channel got. Each `no_` is a reason, or empty if it has that."""

    sharing: str
    has_switch: bool
    no_switch: str
    no_fabric: str
    no_direct: str
    network: str
    no_gpu_direct: str
    no_mlx5: str
    nic: str
    queue_pairs: int
    queue_bytes: int


class Statistics(NamedTuple):
    calls: int
    bytes: int
    waits: int
    wait_seconds: float
    stalls: int
    stall_seconds: float


class Plan(NamedTuple):
    algorithm: Algorithm
    blocks: int
    reproducible: bool


class Wait(NamedTuple):
    """A wait in progress."""

    op: str
    peer: int | None
    channel: int
    slot: int
    wanted: int
    seen: int
    on_gpu: bool
    block: int
    site: str


class Shrinkage(NamedTuple):
    """How a team came from a larger one. `old_ranks` has each rank's number there."""

    old_ranks: tuple[int, ...]
    lost: int
    voted_out: int
    has_quorum: bool
    windows_left: int
    unfenced: str


def peer_of(peer: Any) -> Peer:
    gpu = None if peer.gpu < 0 else peer.gpu
    route, health = ROUTES.name(peer.route), HEALTHS.name(peer.health)
    return Peer(route, peer.host, peer.process, gpu, peer.multiprocessors, health)


def paths_of(paths: Any) -> Paths:
    fields = {name: getattr(paths, name) for name in Paths._fields}
    fields |= {name: text(value) for name, value in fields.items() if not isinstance(value, int)}
    fields |= {"sharing": SHARINGS.name(paths.sharing), "has_switch": bool(paths.has_switch)}
    return Paths(**fields)


def statistics_of(counts: Any) -> Statistics:
    waited, stalled = counts.wait_nanoseconds / 1e9, counts.stall_nanoseconds / 1e9
    return Statistics(counts.calls, counts.bytes, counts.waits, waited, counts.stalls, stalled)


def wait_of(report: Any) -> Wait:
    return Wait(
        op=OPERATIONS.name(report.op),
        peer=None if report.peer < 0 else report.peer,
        channel=report.channel,
        slot=report.slot,
        wanted=report.wanted,
        seen=report.seen,
        on_gpu=bool(report.on_gpu),
        block=report.block,
        site=text(report.site),
    )
