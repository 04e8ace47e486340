import copy
import os
import signal
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import command, in_group, script
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed import checkpoint
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from train import train

import weft


def numbered(device, rank, *shape):
    return torch.arange(torch.Size(shape).numel(), device=device).float().view(shape) + 100 * rank


@pytest.mark.parametrize("deferred", [False, True])
def test_collectives(device, deferred):
    def call(function, out, *arguments, **keywords):
        work = function(out, *arguments, async_op=deferred, **keywords)
        assert work.wait() if deferred else work is None
        return out

    @in_group(3, device)
    def _(rank):
        same = torch.testing.assert_close
        each = [numbered(device, other, 3, 4) for other in range(3)]
        mine, total = each[rank], sum(each)

        def blank(*shape):
            return torch.empty(shape or (3, 4), device=device)

        same(call(dist.all_reduce, mine.clone()), total)
        same(call(dist.all_reduce, mine.clone().T, dist.ReduceOp.AVG), each[1].T)
        same(call(dist.all_reduce, mine.long(), dist.ReduceOp.MAX), each[2].long())
        same(call(dist.all_reduce, mine == 5), each[0] == 5)
        same(call(dist.all_reduce, mine.cfloat() * 1j), total * 1j)
        same(call(dist.reduce, mine.clone(), 1), total if rank == 1 else mine)
        same(call(dist.broadcast, mine.clone()[:, ::2], 2), each[2][:, ::2])
        same(call(dist.all_gather, [blank() for _ in each], mine), each)
        same(
            call(dist.all_gather, [blank(n, 4) for n in range(3)], mine[:rank]),
            [each[n][:n] for n in range(3)],
        )
        same(call(dist.all_gather_into_tensor, blank(9, 4), mine), torch.cat(each))
        same(call(dist.reduce_scatter_tensor, blank(4), mine), total[rank])
        same(
            call(dist.reduce_scatter, blank(rank + 1), [mine[n, : n + 1] for n in range(3)]),
            total[rank, : rank + 1],
        )
        same(call(dist.all_to_all_single, blank(), mine), torch.stack(each)[:, rank])
        same(call(dist.all_to_all, list(blank().unbind()), list(mine)), [x[rank] for x in each])
        wanted = torch.cat([x.split([0, 1, 2])[rank] for x in each])
        same(call(dist.all_to_all_single, blank(3 * rank, 4), mine, [rank] * 3, [0, 1, 2]), wanted)
        same(call(dist.scatter, blank(), each if rank == 1 else None, 1), mine)
        gathered = [blank() for _ in each] if rank == 2 else None
        call(dist.gather, mine, gathered, 2)
        same(gathered, each if rank == 2 else None)
        dist.all_gather_object(objects := [None] * 3, {"rank": "x" * rank})
        assert objects == [{"rank": "x" * other} for other in range(3)]
        same(functional.all_reduce(mine, "sum", dist.group.WORLD) + 0, total)
        assert dist.all_reduce(mine, async_op=True).get_future().wait()[0] is mine
        dist.barrier()
        assert dist.get_backend() == "weft"


def test_send_and_receive(device, route):
    @in_group(3, device)
    def _(rank):
        after, before = (rank + 1) % 3, (rank - 1) % 3
        for count in 0, 5, 1_000_003:
            got = torch.empty(count, device=device)
            sent = dist.isend(numbered(device, rank, count), after)
            assert dist.recv(got, before) == before and sent.wait()
            assert got.equal(numbered(device, before, count))

        # Tags pick a message, and within a tag the order holds.
        for tag, value in (7, 1), (8, 2), (7, 3):
            dist.send(torch.tensor([value], device=device), after, tag=tag)
        got = torch.zeros(2, 3, dtype=torch.int64, device=device)
        for column, tag in enumerate((8, 7, 7)):
            dist.recv(got[0, column : column + 1], before, tag=tag)
        assert got[0].tolist() == [2, 1, 3]

        operations = [
            dist.P2POp(dist.irecv, got[:, 1], before),
            dist.P2POp(dist.isend, got[:, 0] + rank, after),
        ]
        for work in dist.batch_isend_irecv(operations):
            work.wait()
        assert got[:, 1].tolist() == [2 + before, before]
        dist.barrier()
        if rank:
            dist.send(torch.tensor(rank, device=device), 0)
        else:
            assert {(dist.recv(got[0, 0]), int(got[0, 0])) for _ in range(2)} == {(1, 1), (2, 2)}


def test_a_large_message_moves_while_nobody_waits_for_it():
    @in_group(2)
    def _(rank):
        x = torch.arange(3_000_000) + rank
        time.sleep(0.1 * rank)
        dist.send(x, 1 - rank)
        dist.recv(x, 1 - rank)
        assert x.equal(torch.arange(3_000_000) + 1 - rank)
        for idle in range(2):
            x.fill_(idle + 5 if rank == 0 else 0)
            work = (dist.irecv if rank else dist.isend)(x, 1 - rank)
            if rank != idle:
                work.wait()
            dist.barrier()
            assert work.wait() and work.is_completed() and (x == idle + 5).all()


def test_failures_name_the_rank():
    @in_group(3, killed=[2], timeout=timedelta(seconds=30))
    def _(rank):
        x = torch.ones(4)
        with pytest.raises(weft.UnsupportedError, match="sparse_coo"):
            dist.all_reduce(x.to_sparse())
        if rank == 0:
            with pytest.raises(weft.DeadlineError, match="rank 1 to send tag 3"):
                dist.irecv(x, 1, tag=3).wait(timedelta(seconds=0.05))
            with pytest.raises(
                weft.MismatchError, match="rank 1 sent 16 bytes, and this rank expected 8"
            ):
                dist.recv(x[:2], 1)
        elif rank == 1:
            dist.send(x, 0)
        dist.all_reduce(x)
        dist.barrier()
        if rank == 2:
            dist.send(x, 0)
            os.kill(os.getpid(), signal.SIGKILL)
        for call in (
            lambda: dist.recv(x, 2, tag=1),
            lambda: dist.send(torch.ones(1 << 20), 2),
            lambda: dist.all_reduce(x),
        ):
            with pytest.raises(weft.PeerLostError) as caught:
                call()
            assert caught.value.rank == 2
        assert rank or dist.recv(x.zero_(), 2) == 2 and x[0] == 3


def test_a_deferred_call_lets_the_caller_go_on_and_raises_later():
    @in_group(2)
    def _(rank):
        x, y = torch.ones(4), torch.ones(1)
        if rank == 1:
            dist.recv(y, 0)
        work = dist.all_reduce(x, async_op=True)
        if rank == 0:
            assert not work.is_completed()
            dist.send(y, 1)
        dist.all_reduce(x)
        assert work.is_completed() and (x == 4).all()
        work = dist.all_reduce(x[rank:], async_op=True)
        with pytest.raises(weft.MismatchError):
            work.wait()
        with pytest.raises(weft.MismatchError):
            work.get_future().wait()


def test_unusual_arguments(device):
    @in_group(2, device)
    def _(rank):
        group, x = dist.group.WORLD, numbered(device, rank, 1, 3)
        assert group.allreduce(y := x.clone()).wait() and y[0, 1] == 102
        assert group.broadcast(y := x.clone(), 1).wait() and y[0, 1] == 101
        wrapped = functional.all_reduce(x, "sum", group)
        dist.all_reduce(wrapped)
        assert wrapped[0, 1] == 204
        dist.gather(x[:, 1], [y[:, 0], y[:, 2]] if rank == 0 else None)
        assert rank or y.tolist() == [[1, 101, 101]]
        with torch.inference_mode():
            dist.all_reduce(z := torch.ones(2, 2, device=device).T, async_op=True).wait()
        assert z.sum() == 8
        with pytest.raises(
            weft.MismatchError, match=f"rank {1 - rank} sent 4 bytes, and this rank expected 8"
        ):
            dist.all_to_all_single(y[0], x[0, :2], [1 + rank, 2 - rank], [1, 1])
        dist.barrier()


@pytest.mark.gpu
def test_a_group_that_is_bound_to_a_device():
    @in_group(2, "cuda", device_id=torch.device("cuda", 0))
    def _(rank):
        dist.all_reduce(x := torch.ones(1, device="cuda"), group=dist.new_group())
        assert x == 2


def test_ctrl_c_in_a_receive_aborts_the_group():
    @in_group(2)
    def _(rank):
        x = torch.ones(1)
        if rank == 0:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            with pytest.raises(KeyboardInterrupt):
                dist.recv(x, 1)
        with pytest.raises(weft.AbortedError, match="rank 0 aborted the team: KeyboardInterrupt"):
            dist.recv(x, 0) if rank else dist.send(x, 1)


def test_a_programs_exit_handler_can_use_the_group(tmp_path):
    text = """
        import atexit, torch.distributed as dist
        atexit.register(lambda: print(dist.barrier(async_op=True).wait()))
        dist.init_process_group("weft", store=dist.HashStore(), rank=0, world_size=1)
    """
    assert command(*script(tmp_path, text)).stdout == "True\n"


def test_ranks_with_more_batches_than_others():
    def train_unevenly(rank):
        torch.manual_seed(0)
        model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1), find_unused_parameters=True)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        with model.join():
            for _ in range(2 + rank):
                model(torch.ones(4)).sum().backward()
                optimizer.step()
        return model.module.weight.tolist()

    assert in_group(2)(train_unevenly) == in_group(2, backend="gloo")(train_unevenly)


def test_groups_come_and_go(tmp_path):
    @in_group(3)
    def _(rank):
        for members in [1], [0, 2], [0, 1, 2], [1, 2]:
            part, x = dist.new_group(members), torch.tensor(rank + 1)
            if rank in members:
                dist.all_reduce(x, group=part)
                assert x == sum(members) + len(members)
            dist.destroy_process_group()
            store = dist.FileStore(str(tmp_path / "kept"))
            dist.init_process_group("weft", store=store, rank=rank, world_size=3)


@pytest.mark.parametrize("route", ["direct", "proxy"], indirect=True)
def test_data_parallel_training_matches_gloo(device, route):
    ours, gloos = (
        in_group(3, device, backend)(lambda rank: train(device, 30)) for backend in ("weft", "gloo")
    )
    assert ours[0] == ours[2] == pytest.approx(gloos[0], rel=1e-4)
    assert ours[0][-1] < ours[0][0] / 5


def test_a_hook_whose_callbacks_make_collective_calls():
    @in_group(2)
    def _(rank):
        model = nn.parallel.DistributedDataParallel(nn.Linear(64, 64))
        state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        for _ in range(4):
            model.zero_grad()
            model(torch.full((64,), 2.0 * rank + 1)).sum().backward()
            torch.testing.assert_close(model.module.weight.grad, torch.full((64, 64), 2.0))


def test_a_checkpoint_in_the_background(tmp_path):
    @in_group(2)
    def _(rank):
        checkpoint.async_save({"x": torch.arange(3)}, checkpoint_id=tmp_path).result()
        checkpoint.load(state := {"x": torch.zeros(3, dtype=torch.int64)}, checkpoint_id=tmp_path)
        assert state["x"].tolist() == [0, 1, 2]


def test_tensor_parallelism_on_a_mesh(device):
    @in_group(4, device)
    def _(rank):
        torch.manual_seed(0)
        whole = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)).to(device)
        mesh = init_device_mesh(device, (2, 2), mesh_dim_names=("data", "model"))
        split = copy.deepcopy(whole)
        parallelize_module(split, mesh["model"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
        x = torch.randn(2, 5, 8).to(device)[rank // 2]
        torch.testing.assert_close(split(x) + 0, whole(x))
        for model in whole, split:
            model(x).square().sum().backward()
        for theirs, ours in zip(whole.parameters(), split.parameters(), strict=True):
            torch.testing.assert_close(ours.grad.full_tensor(), theirs.grad)
