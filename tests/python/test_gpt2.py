import sys

import gpt2
import pytest
import torch
from ranks import WEFT, command, in_team

# What the `transformers` library generates from the same prompt, greedily.
TEXT = (
    "In a loom, the weft is the thread that connects the two threads.\n\n\n"
    "The thread is a thread that connects the two threads.\nThe thread is a"
)


@pytest.fixture(scope="module")
def folder():
    """Fetched once, and by a process of its own, since this one forks."""
    names = "config.json", "tokenizer.json", "model.safetensors"
    code = f"import gpt2; print(*(gpt2.find('distilbert/distilgpt2', name) for name in {names}))"
    path = command(
        sys.executable, "-B", "-c", f"import sys; sys.path = {sys.path}; {code}"
    ).stdout.split()[0]
    return path.removesuffix("/config.json")


@pytest.mark.parametrize("size", [1, 2, 4])
def test_the_real_model_says_the_same_on_any_ranks(size, folder):
    done = command(
        *WEFT,
        "run",
        "-n",
        str(size),
        sys.executable,
        gpt2.__file__,
        "--model",
        folder,
        "--tokens=24",
    )
    assert done.stdout.startswith(TEXT + "\n")


def test_random_weights_give_the_same_tokens_on_any_ranks(device):
    config = (
        gpt2.RANDOM_CONFIG
        if device == "cuda"
        else gpt2.RANDOM_CONFIG | {"n_embd": 192, "vocab_size": 999}
    )

    def generate(team):
        model = gpt2.with_weft(config, gpt2.invent(config, device), team, torch.float32)
        return model.generate([5, 6, 7], 40)[0]

    alone, *others = (tokens for size in (1, 2, 4) for tokens in in_team(size, device)(generate))
    assert others == [alone] * 6 and len(set(alone)) > 10
