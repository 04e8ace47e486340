"""all_gather(a) @ b in one Triton kernel, which multiplies the rows that it has while others come.

    weft run -n 4 --mps python gather_matmul.py

Each rank has some rows of `a`, and a `b` of its own, as in a layer that is split by columns.
"""

import os

import torch
import triton.language as tl

import weft
import weft.triton as wt

TILE = 64


@wt.jit(do_not_specialize=["turn"])  # type: ignore[untyped-decorator]
def kernel(
    ch: tl.tuple, view: tl.tuple, shards: tl.tensor, b: tl.tensor, out: tl.tensor, turn: tl.tensor,
    ROWS: tl.constexpr, INNER: tl.constexpr, COLUMNS: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    me, size = wt.rank(ch), wt.size(ch)
    program, programs = tl.program_id(0), tl.num_programs(0)
    # Turns use the window's halves in turn. A peer is one turn ahead at most, as it needs our rows.
    first = turn % 2 * size

    # Each program sends its part of this rank's rows to every peer.
    nbytes: tl.constexpr = ROWS * INNER * 2
    piece = tl.cdiv(nbytes // 16, programs) * 16
    start = tl.minimum(program * piece, nbytes)
    place = wt.at(view, (first + me).to(tl.int64) * nbytes + start)
    for step in range(1, size):
        wt.put(ch, (me + step) % size, place, place, tl.minimum(piece, nbytes - start), signal=me)

    across: tl.constexpr = COLUMNS // TILE
    tiles: tl.constexpr = ROWS // TILE * across
    span = tl.arange(0, TILE)
    for index in tl.range(program, size * tiles, programs, num_stages=1):
        # Its own rows first, and then the others' in the order in which they were sent.
        owner = (me + size - index // tiles) % size
        if owner != me:
            wt.wait(ch, owner, owner, (turn + 1).to(tl.int64) * programs, "ge")
        rows, columns = index % tiles // across * TILE + span, index % across * TILE + span
        left = (
            shards + ((first + owner) * ROWS + rows[:, None]).to(tl.int64) * INNER + span[None, :]
        )
        right = b + span[:, None] * COLUMNS + columns[None, :]
        total = tl.zeros((TILE, TILE), tl.float32)
        for inner in range(0, INNER, TILE):
            total = tl.dot(tl.load(left + inner), tl.load(right + inner * COLUMNS), total)
        to = out + (owner * ROWS + rows[:, None]).to(tl.int64) * COLUMNS + columns[None, :]
        tl.store(to, total.to(tl.float16))
    # The next turn but one writes over the source.
    wt.flush(ch)


class GatherMatmul:
    """For float16 matrices whose sizes are multiples of TILE."""

    def __init__(self, team: weft.Team, rows: int, inner: int) -> None:
        self.team = team
        self.window = team.window((2, team.size, rows, inner), "float16")
        self.shards = torch.from_dlpack(self.window)
        self.channel = team.channel(signals=team.size)
        # Programs that wait must all be running at once, also beside other ranks' on the same GPU.
        self.programs = min(team.peer(rank).multiprocessors for rank in range(team.size))
        self.turn = 0

    def __call__(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        sizes = *a.shape, b.shape[1]
        if any(size % TILE for size in sizes) or b.dtype != torch.float16 or len(b) != sizes[1]:
            raise ValueError(
                f"the matrices must be float16, with sizes that are multiples of {TILE}"
            )
        self.shards[self.turn % 2, self.team.rank] = a
        out = a.new_empty(self.team.size * len(a), b.shape[1])
        handles = self.channel.handle, self.window.handle
        kernel[(self.programs,)](
            *handles, self.shards, b.contiguous(), out, self.turn, *sizes, TILE
        )
        self.turn += 1
        return out


def largest_error(team: weft.Team, rows: int, inner: int, columns: int, turns: int) -> float:
    """Against PyTorch's product, of rows that every rank draws for itself."""
    product = GatherMatmul(team, rows, inner)
    errors = []
    for turn in range(turns):
        torch.manual_seed(turn)
        a = torch.randn(team.size, rows, inner, dtype=torch.float16, device="cuda")
        b = torch.randn(team.size, inner, columns, dtype=torch.float16, device="cuda")[team.rank]
        wanted = a.flatten(0, 1).float() @ b.float()
        got = product(a[team.rank], b)
        if turn == 0:
            # Loading a kernel that is new holds up the driver, which the proxy may need meanwhile.
            team.synchronize()
        errors.append((got - wanted).abs().max() / wanted.abs().max())
    team.synchronize()
    return float(torch.stack(errors).max())


def main() -> None:
    rank = int(os.environ.get("WEFT_RANK") or os.environ.get("LOCAL_RANK") or 0)
    torch.cuda.set_device(rank % torch.cuda.device_count())
    with weft.join() as team:
        error = largest_error(team, 512, 1024, 512, turns=10)
        if not error < 1e-3:
            raise SystemExit(f"rank {team.rank} is off by {error:.1e} of the largest element")
        if team.rank == 0:
            print(f"{team.size} ranks match PyTorch, to {error:.1e} of the largest element")


if __name__ == "__main__":
    main()
