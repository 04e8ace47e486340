import time

import numpy as np
import pytest
import torch
import torch.distributed as dist
from ranks import in_group, in_team

import weft
import weft.torch


def drawn(device, *shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-4, 5, shape, generator=generator).to(device, dtype)


def everything(ops, x, weight):
    """Each operator, between other work."""
    y = ops.all_reduce(x + 1)
    ops.all_reduce(x)
    normed, total = ops.all_reduce_norm(x, weight, y)
    counts = torch.full((ops.size,), 2, device=x.device)
    return {
        "all_reduce": y,
        "in_place": ops.all_reduce_(x * 2, "max"),
        "strided": ops.all_reduce_((x * 1).T),
        "reduce": ops.reduce_(x * 1, 0),
        "broadcast": ops.broadcast_(x * 1, 1),
        "reduce_scatter": ops.reduce_scatter(x),
        "all_gather": ops.all_gather(x.T),
        "all_to_all": ops.all_to_all(x),
        "all_to_all_v": ops.all_to_all_v(x, counts, 2 * ops.size)[0],
        "normed": normed,
        "total": total,
    }


def expected(everyones, weight, rank):
    size, summed = len(everyones), everyones.sum(0)
    total = 2 * summed + size
    return {
        "all_reduce": summed + size,
        "in_place": 2 * everyones.amax(0),
        "strided": summed.T,
        "reduce": everyones[rank] if rank else summed,
        "broadcast": everyones[1],
        "reduce_scatter": summed.chunk(size)[rank],
        "all_gather": everyones.mT.flatten(0, 1),
        "all_to_all": everyones.chunk(size, 1)[rank].flatten(0, 1),
        "all_to_all_v": everyones.flatten(1)[:, 2 * rank : 2 * rank + 2].flatten(),
        "normed": torch.nn.functional.rms_norm(total, weight.shape, weight, 1e-6),
        "total": total,
    }


def captured(function):
    """As a function of the same tensors, which replays a CUDA graph."""
    state = {}

    def replay(*arguments):
        if not state:
            function(*arguments)
            state["graph"] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(state["graph"]):
                state["results"] = function(*arguments)
        state["graph"].replay()
        return state["results"]

    return replay


WAYS = {
    "eager": lambda function: function,
    "compiled": lambda function: torch.compile(function, fullgraph=True),
    "graph": captured,
    "compiled_graph": lambda function: torch.compile(
        function, fullgraph=True, mode="reduce-overhead"
    ),
}
ways = pytest.mark.parametrize(
    "device, way",
    [
        ("cpu", "eager"),
        ("cpu", "compiled"),
        *(pytest.param("cuda", way, marks=pytest.mark.gpu) for way in WAYS),
    ],
)


@ways
def test_operators(device, way):
    @in_team(2, device)
    def _(team):
        ops, run = weft.torch.Operators(team), WAYS[way](everything)
        x, weight = weft.torch.zeros(team, (4, 64)), drawn(device, 64)
        assert x.device.type == device and team.locate(x).shape == (4, 64)
        for seed in range(4):
            everyones = drawn(device, 2, 4, 64, seed=seed)
            x.copy_(everyones[team.rank])
            torch.testing.assert_close(run(ops, x, weight), expected(everyones, weight, team.rank))
        team.synchronize()
        assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def mixture(moe, first, x, choices, weights):
    arrivals = moe.dispatch(x, choices)
    row = torch.arange(len(arrivals.rows), device=x.device)
    expert = first + (row[:, None] >= arrivals.starts + arrivals.counts).sum(1)
    return moe.combine(arrivals.rows * (expert[:, None] + 1), weights)


@ways
def test_experts(device, way):
    @in_team(2, device)
    def _(team):
        inner = team.experts(4, 2, 8, 64, choice_dtype=torch.int64)
        moe, run = weft.torch.Experts(inner), WAYS[way](mixture)
        x, weights = drawn(device, 8, 64, dtype=torch.bfloat16, seed=team.rank), drawn(device, 8, 2)
        choices = torch.empty(8, 2, dtype=torch.int64, device=device)
        for seed in range(4):
            choices.copy_(drawn(device, 8, 2, seed=2 * seed + team.rank) % 4)
            wanted = x * ((choices + 1) * weights).sum(1, keepdim=True)
            assert (run(moe, inner.local.start, x, choices, weights) == wanted).all()
        team.synchronize()


def test_a_compiled_graph_keeps_every_call_and_copies_no_symmetric_tensor():
    @in_team(2)
    def _(team):
        own = team.collectives(statistics=True)
        ops, x, addresses = weft.torch.Operators(own), weft.torch.zeros(team, 8), []
        plain = own.all_reduce
        own.all_reduce = lambda a, op, out: addresses.append((op, plain(a, op, out=out).data_ptr()))

        @torch.compile(fullgraph=True)
        def step(x):
            ops.all_reduce(x, "min")
            ops.all_reduce_(x)
            ops.all_reduce(x, "max")

        step(x.fill_(1))
        assert [op for op, _ in addresses] == ["min", "sum", "max"]
        assert addresses[1][1] == x.data_ptr() and (x == 2).all()


@pytest.mark.gpu
@pytest.mark.parametrize("route", ["proxy"], indirect=True)
def test_new_kernels_hold_up_no_operator_by_proxy(route):
    @in_team(2, "cuda")
    def _(team):
        ops, x = weft.torch.Operators(team), weft.torch.zeros(team, 1 << 20)
        moe = weft.torch.Experts(team.experts(2, 1, 8, 64))
        rows, weights = torch.ones(8, 64, dtype=torch.bfloat16, device="cuda"), x.new_ones(8, 1)
        choices = torch.full((8, 1), 1 - team.rank, dtype=torch.int32, device="cuda")
        for first, second in (torch.sin, torch.erf), (torch.cos, torch.digamma):
            # Rank 0's kernel is waiting by the time that it loads the next.
            time.sleep(0.2 * team.rank)
            first(ops.all_reduce_(x.fill_(1)))
            time.sleep(0.2 * team.rank)
            arrivals = moe.dispatch(rows, choices)
            second(x)
            assert (moe.combine(arrivals.rows, weights) == 1).all() and (x == 2).all()
        team.synchronize()


def test_an_existing_tensor_is_registered(device):
    @in_team(2, device)
    def _(team):
        x = torch.full((2, 1000), team.rank + 1.0, device=device)
        window, ch = team.register(x), team.channel()
        ch.put(1 - team.rank, window[1], window[0], signal=0)
        ch.wait(1 - team.rank, 0)
        assert x[:, -1].tolist() == [team.rank + 1, 2 - team.rank]
        ch.barrier()
        window.reclaim()


def test_bad_tensors_are_refused():
    with weft.join() as team:
        ops, x = weft.torch.Operators(team), torch.ones(2, 2)
        with torch._subclasses.FakeTensorMode():
            fake = torch.ones(4)
        refusals = {
            "strided; Weft takes": x.T,
            "on meta": x.to("meta"),
            "sparse_coo": x.to_sparse(),
            "lazy view": x.cfloat().conj(),
            "no memory of its own|on meta": fake,
        }
        for words, tensor in refusals.items():
            with pytest.raises(ValueError, match=words):
                team.all_reduce(tensor)
        with pytest.raises(RuntimeError, match="no gradient"):
            ops.all_reduce(x.requires_grad_())
    with torch.no_grad(), pytest.raises(weft.ClosedError):
        ops.all_reduce(x)


@pytest.mark.parametrize("backend", ["gloo", "weft"])
def test_a_team_from_a_process_group(backend):
    @in_group(3, backend=backend)
    def _(rank):
        part = dist.new_group([0, 2])
        if rank == 1:
            with pytest.raises(ValueError, match="not in the group"):
                weft.torch.join(part)
        else:
            with weft.torch.join(part) as team:
                assert (team.rank, team.all_reduce(np.array(rank + 1))) == (rank // 2, 4)
        dist.barrier()


def test_a_data_loaders_workers():
    class Rows(torch.utils.data.Dataset):
        def __init__(self, team):
            self.team, self.table = team, weft.torch.zeros(team, (8, 4))

        def __len__(self):
            return 8

        def __getitem__(self, index):
            with pytest.raises(weft.ClosedError, match="forked child"):
                self.team.meet()
            return self.table[index] + 1

    @in_team(2)
    def _(team):
        rows = Rows(team)
        rows.table[:] = team.rank
        for _ in range(2):
            loader = torch.utils.data.DataLoader(
                rows, 4, num_workers=2, multiprocessing_context="fork"
            )
            assert [team.all_reduce(batch).sum() for batch in loader] == [48, 48]
