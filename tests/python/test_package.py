import importlib.metadata
import sys
from pathlib import Path

import pytest
from ranks import WEFT, command, torchrun

import weft

COMMAND = str(Path(sys.executable).parent / "weft")
EXAMPLES = Path(__file__).parents[2] / "examples/python"


def test_importing_loads_nothing_optional():
    code = "import sys, weft; weft.join().window(4); print(*sys.modules)"
    loaded = command(sys.executable, "-c", code).stdout.split()
    assert "weft" in loaded and not {"torch", "triton", "cupy", "jax", "numpy"} & set(loaded)


def test_pytorch_knows_the_back_end_without_loading_it():
    code = "import sys, torch; print(torch.distributed.Backend.WEFT, 'weft' in sys.modules)"
    assert command(sys.executable, "-c", code).stdout == "weft False\n"


def test_the_command_and_its_programs():
    assert weft.__version__ == importlib.metadata.version("weft")
    assert weft.__version__ in command(COMMAND, "--version").stdout
    assert "all_reduce" in command(COMMAND, "bench", "all_reduce", "--cpu", "--bytes", "8").stdout
    assert "Usage" in command(COMMAND, "doctor", "--help").stdout


def test_ranks_start_with_no_signal_ignored():
    ignored = command(COMMAND, "run", "-n", "1", "grep", "SigIgn", "/proc/self/status").stdout
    before = command("grep", "SigIgn", "/proc/self/status").stdout
    # Signals 32 and 33 are glibc's own, and its posix_spawn leaves them ignored.
    assert (int(ignored.split()[1], 16) ^ int(before.split()[1], 16)) & ~(3 << 31) == 0


def test_the_headers_compile(tmp_path):
    (source := tmp_path / "kernel.c").write_text("#include <weft/collectives.h>\n")
    command("cc", "-fsyntax-only", f"-I{weft.get_include()}", str(source))


def test_it_has_type_hints():
    folder = Path(weft.__file__).parent
    assert all((folder / name).exists() for name in ("py.typed", "_glue.pyi", "_library.pyi"))


@pytest.mark.parametrize(
    "words, said",
    [
        pytest.param(
            ["gpt2.py", "--random", "--gpu"], "tokens a second on 2", marks=pytest.mark.gpu
        ),
        pytest.param(["gather_matmul.py"], "2 ranks match PyTorch", marks=pytest.mark.gpu),
    ],
)
def test_the_examples_on_a_gpu(words, said):
    program = [sys.executable, "-B", str(EXAMPLES / words[0]), *words[1:]]
    assert said in command(*WEFT, "run", "-n", "2", *program).stdout


def test_training_under_torchrun():
    assert "step 29: loss 0." in command(*torchrun(2), str(EXAMPLES / "train.py")).stdout
