"""Ways to run ranks."""

import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from pathlib import Path

import weft

SECONDS = 150
WEFT = [sys.executable, "-m", "weft"]


def _child(body, rank, file):
    try:
        outcome = True, body(rank)
    except BaseException:
        outcome = False, traceback.format_exc()
    try:
        pickle.dump(outcome, file)
        file.flush()
    finally:
        os._exit(0)


def processes(size, body, killed=()):
    """Calls body(rank) in so many children, and returns their results."""
    files, children = [tempfile.TemporaryFile() for _ in range(size)], []
    for rank, file in enumerate(files):
        children.append(os.fork() or _child(body, rank, file))
    end, results, faults = time.monotonic() + SECONDS, [], []
    for rank, (child, file) in enumerate(zip(children, files, strict=True)):
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if time.monotonic() > end:
                os.kill(child, signal.SIGKILL)
            select.select([], [], [], 0.005)
        with file:
            file.seek(0)
            code = os.waitstatus_to_exitcode(ended[1])
            good, result = (rank in killed, f"exit {code}") if code else pickle.load(file)
        results.append(result)
        faults += [] if good else [f"rank {rank}: {result}"]
    assert not faults, "\n".join(faults)
    return results


def choose_gpu(rank, device):
    if device == "cuda":
        import torch

        torch.cuda.set_device(rank % torch.cuda.device_count())


def teams(size, body, device="cpu", killed=(), **options):
    """Calls body(team) in so many processes."""
    name = weft.make_id()

    def rank_of(rank):
        choose_gpu(rank, device)
        with weft.join_id(name, rank, size, **options) as team:
            return body(team)

    return processes(size, rank_of, killed)


def in_team(size, device="cpu", killed=(), **options):
    """The same as a decorator, which runs the function at once."""
    return lambda body: teams(size, body, device, killed, **options)


def in_group(size, device="cpu", backend="weft", killed=(), **options):
    """Runs body(rank) at once, in a group of torch.distributed."""
    import torch.distributed as dist

    def run(body):
        with tempfile.TemporaryDirectory() as folder:

            def rank_of(rank):
                choose_gpu(rank, device)
                dist.init_process_group(
                    backend, f"file://{folder}/store", rank=rank, world_size=size, **options
                )
                result = body(rank)
                dist.destroy_process_group()
                return result

            return processes(size, rank_of, killed)

    return run


def torchrun(size):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = f"--nproc-per-node={size}", "--master-addr=127.0.0.1", f"--master-port={port}"
    return [sys.executable, "-m", "torch.distributed.run", *options]


def script(folder, text):
    path = Path(folder) / "program.py"
    path.write_text(textwrap.dedent(text))
    return [sys.executable, str(path)]


def command(*words, status=0):
    done = subprocess.run(
        words, capture_output=True, text=True, timeout=SECONDS, stdin=subprocess.DEVNULL
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done
