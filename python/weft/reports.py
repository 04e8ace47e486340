"""What the library tells about ranks, paths and waits."""

from typing import Any, NamedTuple

from ._words import HEALTHS, OPERATIONS, ROUTES, SHARINGS, Algorithm, Health, Route
from .errors import text


class Handle(NamedTuple):
    """A `weft_channel` or a `weft_view`, as a kernel takes it. Triton takes it as it is."""

    table: int
    """The address of the library's table."""
    id: int
    """The library's own."""

    @property
    def argument(self) -> Any:
        """The same as NumPy's array of one struct, which CuPy passes to a kernel by value."""
        import numpy

        return numpy.array([tuple(self)], [("table", "u8"), ("id", "u8")])


class Peer(NamedTuple):
    """Where a rank is, and how it fares: fields of `weft_team_peer`."""

    route: Route
    host: int
    process: int
    gpu: int | None
    """The lowest rank on the same GPU, or None if it has none."""
    multiprocessors: int
    health: Health


class Paths(NamedTuple):
    """What a window or channel got, and why: the fields of `weft_paths`.

    Each `no_` is a reason, or empty if it has that.
    """

    sharing: str
    """How the ranks share the memory: "threads", "descriptors" or "fabric"."""
    has_switch: bool
    """Whether multicast goes through a switch."""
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
    """What this rank has done on a channel, from `Channel.statistics`."""

    calls: int
    """Calls that passed their checks."""
    bytes: int
    """What they moved."""
    waits: int
    """Times that a thread had to wait for a peer, or for the engine."""
    wait_seconds: float
    """The time of those waits, summed over threads."""
    stalls: int
    """Times that a thread found the queue full."""
    stall_seconds: float
    """The time of those stalls, summed over threads."""


class Plan(NamedTuple):
    """How a collective would run: the fields of `weft_plan`."""

    algorithm: Algorithm
    blocks: int
    reproducible: bool
    """Whether each element has the bits of combining rank 0, 1, and so on."""


class Wait(NamedTuple):
    """A wait in progress: fields of `weft_report`."""

    op: str
    peer: int | None
    """The rank that it depends on, or None for any."""
    channel: int
    slot: int
    wanted: int
    """The value waited for."""
    seen: int
    """The value last seen."""
    on_gpu: bool
    """Whether it is a kernel's."""
    block: int
    site: str


class Shrinkage(NamedTuple):
    """How a team came from a larger one: `old_ranks`, and the fields of `weft_shrink_report`."""

    old_ranks: tuple[int, ...]
    """Each rank's number in the old team."""
    lost: int
    voted_out: int
    has_quorum: bool
    """False only with `without_quorum`: a second team may be going on."""
    windows_left: int
    unfenced: str
    """Why a lost rank's plain stores may still reach this rank's windows, or empty."""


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
