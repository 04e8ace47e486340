"""GPT-2, with each layer's heads and its wide middle shared out among the ranks.

    weft run -n 4 python gpt2.py "Once upon a time"
    weft run -n 4 --mps python gpt2.py --gpu --random

A layer takes two all-reduces. On a GPU, all of a token's step is one CUDA graph.
It needs torch, and for real weights huggingface_hub, safetensors and tokenizers.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

import weft
import weft.torch

Tensor = Any
Weights = dict[str, Tensor]
RANDOM_CONFIG = {
    "n_layer": 6,
    "n_head": 12,
    "n_embd": 768,
    "n_positions": 1024,
    "vocab_size": 50257,
}


def find(model: str, name: str) -> str:
    if Path(model).is_dir():
        return str(Path(model) / name)
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(model, name))


def load(model: str) -> tuple[dict[str, int], Weights]:
    from safetensors.torch import load_file

    weights = load_file(find(model, "model.safetensors"))
    config = json.loads(Path(find(model, "config.json")).read_text())
    return config, {name.removeprefix("transformer."): value for name, value in weights.items()}


def invent(config: dict[str, int], device: str) -> Weights:
    """The same on every rank."""
    width, generator = config["n_embd"], torch.Generator(device).manual_seed(1)

    def draw(*shape: int) -> Tensor:
        return 0.05 * torch.randn(shape, generator=generator, device=device)

    weights = {
        "wte.weight": draw(config["vocab_size"], width),
        "wpe.weight": draw(config["n_positions"], width),
    }
    shapes = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    norms = ["ln_f"]
    for layer in range(config["n_layer"]):
        norms += f"h.{layer}.ln_1", f"h.{layer}.ln_2"
        for name, (rows, columns) in shapes.items():
            weights[f"h.{layer}.{name}.weight"] = draw(rows * width, columns * width)
            weights[f"h.{layer}.{name}.bias"] = draw(columns * width)
    for name in norms:
        weights[f"{name}.weight"], weights[f"{name}.bias"] = 1 + draw(width), draw(width)
    return weights


def share(name: str, whole: Tensor, rank: int, size: int) -> Tensor:
    if ".c_attn." in name:
        return whole.unflatten(-1, (3, size, -1))[..., rank, :].flatten(-2)
    if ".c_fc." in name:
        return whole.chunk(size, -1)[rank]
    return whole.chunk(size)[rank] if name.endswith(".c_proj.weight") else whole


class Model:
    """`partial` is where a rank writes its part of a sum, and `total` then gives the sum."""

    def __init__(
        self,
        config: dict[str, int],
        weights: Weights,
        team: weft.Team,
        partial: Tensor,
        total: Callable[[Tensor], Tensor],
    ) -> None:
        if config["n_head"] % team.size:
            raise SystemExit(f"{team.size} ranks cannot share {config['n_head']} heads")
        self.partial, self.total, self.team = partial, total, team
        self.weights = {
            name: share(name, whole, team.rank, team.size).to(partial).contiguous()
            for name, whole in weights.items()
        }
        self.config = config

    def norm(self, x: Tensor, name: str) -> Tensor:
        scale, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, scale.shape, scale, shift)

    def widen(self, x: Tensor, name: str) -> Tensor:
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def narrow(self, x: Tensor, name: str) -> Tensor:
        torch.mm(x, self.weights[f"{name}.weight"], out=self.partial)
        return self.total(self.partial) + self.weights[f"{name}.bias"]

    def step(self, tokens: Tensor, at: Tensor, cache: Tensor) -> None:
        """Reads the token at a position, and writes the next unless the prompt has it."""
        x = self.weights["wte.weight"][tokens[at]] + self.weights["wpe.weight"][at]
        future = torch.arange(len(tokens), device=x.device) > at
        for layer, (keys, values) in enumerate(cache):
            mixed = self.widen(self.norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            query, key, value = mixed.view(3, len(keys), 1, -1)
            keys.index_copy_(1, at, key)
            values.index_copy_(1, at, value)
            scores = (query @ keys.mT / query.shape[-1] ** 0.5).masked_fill(future, -torch.inf)
            x = x + self.narrow((scores.softmax(-1) @ values).view(1, -1), f"h.{layer}.attn.c_proj")
            wide = self.widen(self.norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x = x + self.narrow(functional.gelu(wide, approximate="tanh"), f"h.{layer}.mlp.c_proj")
        best = (self.norm(x, "ln_f") @ self.weights["wte.weight"].T).argmax(-1)
        at += 1
        tokens.index_copy_(0, at, torch.where(tokens[at] < 0, best, tokens[at]))

    def generate(self, prompt: list[int], count: int) -> tuple[list[int], float]:
        """The prompt with so many more tokens, and the steps that it took in a second."""
        config, device = self.config, self.partial.device
        if not prompt or len(prompt) + count > config["n_positions"]:
            raise SystemExit(f"give a prompt, and at most {config['n_positions']} tokens in all")
        tokens = torch.tensor(prompt + [-1] * count, device=device)
        at = tokens.new_zeros(1)
        heads, depth = config["n_head"] // self.team.size, config["n_embd"] // config["n_head"]
        cache = self.partial.new_zeros(config["n_layer"], 2, heads, len(tokens), depth)

        def step() -> None:
            self.step(tokens, at, cache)

        # A first step sets up what a graph cannot, and is made again.
        step()
        at.zero_()
        replay = step
        if device.type == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                step()
            replay = graph.replay
        self.team.synchronize()
        self.team.meet()
        start = time.perf_counter()
        for _ in range(len(tokens) - 1):
            replay()
        self.team.synchronize()
        return tokens.tolist(), (len(tokens) - 1) / (time.perf_counter() - start)


def with_weft(config: dict[str, int], weights: Weights, team: weft.Team, dtype: Any) -> Model:
    partial = weft.torch.zeros(team, (1, config["n_embd"]), dtype)
    return Model(config, weights, team, partial, weft.torch.Operators(team).all_reduce_)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", nargs="?", default="In a loom, the weft is the thread that")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="on Hugging Face, or a folder"
    )
    parser.add_argument("--random", action="store_true", help="seeded weights, and no download")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    if options.gpu:
        rank = int(os.environ.get("WEFT_RANK") or os.environ.get("LOCAL_RANK") or 0)
        torch.cuda.set_device(rank % torch.cuda.device_count())

    show: Callable[[list[int]], str] = str
    if options.random:
        config, weights = RANDOM_CONFIG, invent(RANDOM_CONFIG, "cuda" if options.gpu else "cpu")
        prompt = list(options.prompt.encode())
    else:
        from tokenizers import Tokenizer

        config, weights = load(options.model)
        tokenizer = Tokenizer.from_file(find(options.model, "tokenizer.json"))
        if hasattr(tokenizer, "compile"):  # since version 1.0
            tokenizer = tokenizer.compile()
        prompt, show = tokenizer.encode(options.prompt).ids, tokenizer.decode

    with weft.join() as team:
        if not options.gpu:
            torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // team.size))
        tokens, rate = with_weft(config, weights, team, torch.float32).generate(
            prompt, options.tokens
        )
        if team.rank == 0:
            print(show(tokens))
            print(f"{rate:.0f} tokens a second on {team.size} ranks")


if __name__ == "__main__":
    main()
