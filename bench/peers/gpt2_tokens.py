"""Times examples/python/gpt2.py in bf16, with Weft's all-reduce and PyTorch's symmetric memory.

    weft run -n RANKS --mps python3 gpt2_tokens.py MEETING_FILE

Rank 0 prints the library and the microseconds of a token, for each run.
"""

import os
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.distributed import _symmetric_memory as symmetric_memory

import weft

sys.path.append(str(Path(__file__).parents[2] / "examples/python"))
import gpt2  # noqa: E402

TOKENS, RUNS = 250, 5


def main(meeting: str) -> None:
    torch.cuda.set_device(0)
    team, config = weft.join(), gpt2.RANDOM_CONFIG
    distributed.init_process_group(
        "gloo", f"file://{meeting}", rank=team.rank, world_size=team.size
    )
    weights, group = gpt2.invent(config, "cuda"), distributed.group.WORLD.group_name
    partial = symmetric_memory.empty(1, config["n_embd"], dtype=torch.bfloat16, device="cuda")
    symmetric_memory.rendezvous(partial, group)
    one_shot = torch.ops.symm_mem.one_shot_all_reduce
    models = {
        "Weft": gpt2.with_weft(config, weights, team, torch.bfloat16),
        "PyTorch": gpt2.Model(config, weights, team, partial, lambda x: one_shot(x, "sum", group)),
    }
    for _ in range(RUNS):
        said = []
        for name, model in models.items():
            tokens, rate = model.generate([5, 6, 7], TOKENS)
            said.append(tokens)
            if team.rank == 0:
                print(f"{name} {1e6 / rate:.2f}", flush=True)
        # With more ranks, PyTorch rounds after each term, and Weft once.
        if (team.size == 2 and said[0] != said[1]) or len(
            set(team.exchange(repr(said).encode()))
        ) > 1:
            sys.exit(f"rank {team.rank}: the tokens differ")
    team.close()
    # Symmetric memory's own end may wait for ranks that have gone.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
