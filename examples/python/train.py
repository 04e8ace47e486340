"""Trains a small network with DistributedDataParallel. All that is Weft's is the back end's name.

torchrun --nproc-per-node 4 train.py [--backend gloo] [--gpu]
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn


def train(device: str, steps: int) -> list[float]:
    """The mean loss over all ranks, at each step."""
    # The ranks start apart, until DistributedDataParallel gives them rank 0's weights.
    torch.manual_seed(dist.get_rank())
    layers = (
        nn.Linear(16, 256),
        nn.BatchNorm1d(256),
        nn.Tanh(),
        nn.Linear(256, 256),
        nn.Tanh(),
        nn.Linear(256, 1),
    )
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(*layers).to(device), bucket_cap_mb=0.1
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    losses = []
    for _ in range(steps):
        x = torch.randn(64, 16).to(device)
        loss = nn.functional.mse_loss(model(x), x[:, :1].sin() + x[:, 1:2] - x[:, 2:3])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total = loss.detach()
        dist.all_reduce(total)
        losses.append(float(total) / dist.get_world_size())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", default="weft")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    if options.gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group(options.backend)
    losses = train("cuda" if options.gpu else "cpu", options.steps)
    if dist.get_rank() == 0:
        print("\n".join(f"step {step}: loss {loss:.6f}" for step, loss in enumerate(losses)))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
