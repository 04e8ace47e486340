"""The C page: which headers it has, and in what order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import header
from .page import ROOT, Page, Section, Topic

INTRODUCTION = """\
This page has every public name of the C headers. [Teams and channels](../host.md),
[kernels](../kernels.md) and [the memory model](../memory-model.md) explain the words and the ideas.
[OpenSHMEM](../openshmem.md)'s standard calls are left to its specification."""
# Their members' names say it all.
PLAIN = {"weft_op", "weft_type", "weft_reduction", "weft_collective"}
# The opening comment of weft.h tells authors of bindings of these.
PLUMBING = re.compile(r"weft_\w+_create_for")


@dataclass
class Plan:
    title: str
    path: str
    include: str = "weft/weft.h"
    # The internal headers whose public names belong here, by topic.
    borrowed: dict[str, list[str]] = field(default_factory=dict)


KERNEL_PARTS = {
    "Groups": ["kernel/layout.h", "kernel/group.h"],
    "Views and channels": ["kernel/reach.h"],
    "Compiling": ["kernel/compiler.h", "kernel/platform.h", "kernel/platform_ptx.h"],
    "Multicast": ["kernel/multicast.h"],
    "The mlx5 route": ["kernel/cache.h", "mlx5/layout.h"],
}
COLLECTIVE_PARTS = {
    "Strands": ["collective/strand.h"],
    "A mixture of experts": ["collective/router.h"],
}
PLANS = [
    Plan("Conventions", "weft/weft.h"),
    Plan("Errors, GPUs and streams", "weft/host/common.h"),
    Plan("Teams", "weft/host/team.h"),
    Plan("Teams from MPI", "weft/mpi.h", "weft/mpi.h"),
    Plan("Windows", "weft/host/window.h"),
    Plan("Channels", "weft/host/channel.h"),
    Plan("Shared types", "weft/types.h", "weft/types.h"),
    Plan("Kernels", "weft/kernel.h", "weft/kernel.h", KERNEL_PARTS),
    Plan("Operations from the host", "weft/host/operations.h"),
    Plan("Failures", "weft/host/failure.h"),
    Plan("Shrinking", "weft/host/shrink.h"),
    Plan("Buffers", "weft/host/buffer.h"),
    Plan("Collectives", "weft/collectives.h", "weft/collectives.h", COLLECTIVE_PARTS),
    Plan("Collectives from the host", "weft/collective/host.h", "weft/collectives.h"),
    Plan("Types of the collectives", "weft/collective/types.h", "weft/collectives.h"),
    Plan("The device heap of OpenSHMEM", "shmemx.h", "shmemx.h"),
    Plan("OpenSHMEM in kernels", "weft/shmem/device.h", "shmemx.h"),
]


def section_of(plan: Plan, seen: set[str]) -> Section:
    own = header.read(plan.path)
    titled = {topic.title: topic for topic in own.topics}
    more = {title: Topic(title) for title in plan.borrowed if title not in titled}
    for title, paths in plan.borrowed.items():
        for path in paths:
            for topic in header.read(f"weft/{path}").topics:
                (titled | more)[title].entries += topic.entries
    topics = [own.topics[0], *more.values(), *own.topics[1:]]
    for topic in topics:
        topic.entries = [
            entry
            for entry in topic.entries
            if entry.names[0] not in seen and not PLUMBING.fullmatch(entry.names[0])
        ]
        seen.update(name for entry in topic.entries for name in entry.names)
    source = f"Include `<{plan.include}>`. The source is [{plan.path}](../../include/{plan.path})."
    # The manual writes a family of names with a star.
    text = re.sub(r" Include <.*>\.", "", own.text).replace("weft_X_", "weft_*_")
    return Section(plan.title, source, text, topics)


def page() -> Page:
    seen: set[str] = set()
    sections = [section_of(plan, seen) for plan in PLANS]
    made = Page("C reference", "c", "the comments in include/", INTRODUCTION, sections)
    for entry in made.entries():
        names = list(entry.names)
        for member in entry.members:
            member.is_plain = entry.names[0] in PLAIN
            if member.names == ["struct_size"]:
                member.text = "Lets the struct grow: see [the conventions](#conventions)."
            names += member.names if entry.member_kind == "enumerator" else []
        for name in names:
            made.anchors[name] = name.lower() + ("-constant" if name.isupper() else "")
    return made


def omissions(made: Page) -> Iterator[str]:
    for file in sorted((ROOT / "include").rglob("*.h")):
        path = str(file.relative_to(ROOT / "include"))
        for topic in header.read(path).topics:
            for name in (name for entry in topic.entries for name in entry.names):
                if name not in made.anchors and not PLUMBING.fullmatch(name):
                    yield f"{name} of {path} has no entry; add the header to tools/reference/c.py"
    for name, prototype in prototypes().items():
        if not prototype:
            yield f"the comment of the macro {name} must begin with its prototype"


def prototypes() -> dict[str, str]:
    return {
        name: code for plan in PLANS for name, code in header.read(plan.path).prototypes.items()
    }
