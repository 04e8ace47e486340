"""What the manual's Python fragments take for granted."""

import os

import torch

import weft


def as_under_torchrun():
    """Gives a rank of `weft run` the variables by which torch.distributed finds its peers."""
    team = weft.join(gpu=None)
    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True) if team.rank == 0 else None
    port = team.exchange(b"%5d" % (store.port if store else 0))[0]
    os.environ.update(RANK=str(team.rank), WORLD_SIZE=str(team.size), GLOO_SOCKET_IFNAME="lo")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(int(port)))
    # As torchrun's agent does, rank 0 keeps the store open.
    os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "True"
    return store


def call_layer(layer, tokens, hidden):
    """Traces the layer whole and runs it, without the half minute that Inductor would take."""
    x = torch.ones(tokens, hidden, dtype=torch.bfloat16)
    choices, shares = torch.arange(8).repeat(tokens, 1), torch.full((tokens, 8), 1 / 8)
    with torch.compiler.set_stance(force_backend="aot_eager"):
        y, residual = layer(x, x, x[0], choices, shares)
    assert (y == 2).all() and (residual == 3).all()


def compile_in_place_of_launching():
    """With no GPU, a Triton launch ends once it has been compiled for one."""
    import triton
    from triton.backends.compiler import GPUTarget

    class Driver:
        get_current_device = get_current_stream = staticmethod(lambda *_: 0)
        get_current_target = staticmethod(lambda: GPUTarget("cuda", 90, 32))

    def compiler(kernel, grid):
        return lambda *arguments: kernel.warmup(*arguments, grid=grid).asm["cubin"]

    triton.runtime.driver.set_active(Driver())
    triton.JITFunction.__getitem__ = compiler
