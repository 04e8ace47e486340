"""Draws the README's chart, docs/speed.svg, from the tables of docs/performance.md."""

import argparse
import math
import re
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


@dataclass
class Bar:
    label: str
    peer: str
    section: str
    row: str  # how its first cell begins
    column: int


GROUPS = {
    "Ranks that share one H100": [
        Bar("8 B put + signal", "NVSHMEM", "Against NVSHMEM", "8 B put + signal", 3),
        Bar("Barrier, 8 ranks", "NVSHMEM", "Against NVSHMEM", "barrier", 3),
        Bar("256 MiB put by 16 blocks", "NVSHMEM", "Against NVSHMEM", "256 MiB put", 3),
        Bar("8 B all-reduce in a kernel, 8 ranks", "NVSHMEM", "Collectives", "In a kernel", 3),
        Bar("16 KiB all-reduce, 4 ranks", "PyTorch", "Collectives", "16 KiB", 2),
        Bar("64 MiB all-reduce, 4 ranks", "PyTorch", "Collectives", "64 MiB", 2),
        Bar("8 B all-reduce over loopback TCP", "NCCL", "Collectives", "TCP, 8 B", 3),
    ],
    "Two CPU ranks": [
        Bar("8 B puts, shared memory", "Open MPI", "OpenSHMEM", "An 8 B put of a stream", 2),
        Bar("8 B puts, loopback TCP", "Open MPI", "OpenSHMEM", "An 8 B put of a stream", 4),
        Bar("16 MiB torch.distributed sum", "gloo", "Python", "`torch.distributed`, 16 MiB", 1),
    ],
}
TICKS = (0.5, 1, 2, 5, 10, 20, 50)
WIDTH, LINE, PEER_X, LEVEL_X, DECADE = 760, 22, 250, 410, 170
GREY, FASTER, SLOWER = "#57606a", "#1f6feb", "#cf222e"


def times_as_fast(page: str, bar: Bar) -> float:
    """A cell holds the ratio, or Weft's time and the peer's."""
    section = page.partition(f"\n## {bar.section}\n")[2].partition("\n## ")[0]
    row = re.search(rf"^\| {re.escape(bar.row)}.*", section, re.MULTILINE)
    if not row:
        sys.exit(f"error: '{bar.section}' in performance.md has no row '{bar.row}'")
    cell = row[0].split("|")[bar.column + 1].replace(",", "")
    figures = [float(figure) for figure in re.findall(r"[0-9.]+", cell)]
    return figures[1] / figures[0] if "/" in cell else figures[0]


def place(ratio: float) -> float:
    return round(LEVEL_X + DECADE * math.log10(ratio), 1)


def text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y}"{style}>{escape(words)}</text>'


def draw_bar(bar: Bar, ratio: float, y: int) -> list[str]:
    left, right = sorted((LEVEL_X, place(ratio)))
    return [
        text(24, y, bar.label),
        text(PEER_X, y, bar.peer, f' fill="{GREY}"'),
        f'<rect x="{left:g}" y="{y - 12}" width="{right - left:.1f}" height="15" '
        f'fill="{FASTER if ratio >= 1 else SLOWER}"/>',
        text(right + 5, y, f"{ratio:.{2 if ratio < 1.1 else 1 if ratio < 10 else 0}f}×"),
    ]


def draw(page: str) -> str:
    top = y = 2 * LINE
    bars = []
    for title, group in GROUPS.items():
        bars.append(text(12, y := y + LINE, title, ' font-weight="bold"'))
        for bar in group:
            bars += draw_bar(bar, times_as_fast(page, bar), y := y + LINE)
    axis = [text(12, LINE, "How many times as fast Weft is as its peer", ' font-size="15"')]
    for tick in TICKS:
        colour = GREY if tick == 1 else "#e1e4e8"
        axis.append(f'<path d="M{place(tick):g} {top + 6}V{y + 8}" stroke="{colour}"/>')
        axis.append(text(place(tick), top, f"{tick}×", f' text-anchor="middle" fill="{GREY}"'))
    size = f'width="{WIDTH}" height="{y + LINE}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *axis, *bars, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say whether it is stale")
    file, chart = DOCS / "speed.svg", draw((DOCS / "performance.md").read_text())
    if not parser.parse_args().check:
        file.write_text(chart)
    elif not file.exists() or file.read_text() != chart:
        sys.exit("error: docs/speed.svg is stale; run `make docs`")


if __name__ == "__main__":
    main()
