import os
import pickle
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ranks import SECONDS, WEFT, command, in_team, processes, script, torchrun

import weft

FIRST = """
    import numpy as np, weft

    with weft.join() as team:
        x = np.full(1000, team.rank + 1, dtype=np.float32)
        team.all_reduce(x)
        assert (x == team.size * (team.size + 1) / 2).all()
    print(f"sum {x[0]:.0f}\\n", end="")
"""


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("launcher", ["weft", "torchrun", "mpirun"])
def test_every_launcher(launcher, tmp_path):
    python, program = script(tmp_path, FIRST)
    words = {
        "weft": [*WEFT, "run", "-n", "4", python],
        "torchrun": torchrun(4),
        "mpirun": ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4", python],
    }[launcher]
    if not shutil.which(words[0]):
        pytest.skip(f"there is no {launcher}")
    assert command(*words, program).stdout.count("sum 10") == 4


def test_threads_as_ranks_wait_without_the_gil():
    def rank_of(rank):
        with weft.join_key("threads", rank, 3) as team:
            window = team.register(np.full(4, rank))
            team.channel().barrier()
            assert team.peer(2).process == 0
            theirs = np.asarray(window.on((rank + 1) % 3))
            return team.all_reduce(np.ones(1))[0], theirs

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(rank_of, range(3)))
    assert [(total, theirs[3]) for total, theirs in results] == [(3, 1), (3, 2), (3, 0)]


def test_split_exchange_and_a_team_from_an_all_gather():
    @in_team(3)
    def _(team):
        assert team.exchange(b"x" * team.rank) == [b"", b"x", b"xx"]
        part = team.split(None if team.rank == 1 else 0, -team.rank)
        assert (part and (part.rank, part.size)) == [(1, 2), None, (0, 2)][team.rank]
        with weft.join_all_gather(team.exchange, team.rank, 3) as again:
            assert again.all_reduce(np.ones(1)) == 3
            assert again.peer(1)[1:] == (0, 1, None, 0, "alive")
            again.meet()
        with pytest.raises(ZeroDivisionError):
            weft.join_all_gather(lambda mine: 1 / 0, team.rank, 3)


@pytest.mark.parametrize(
    "call, kind, words",
    [
        (lambda: weft.join(gpu="cuda"), ValueError, "`gpu` is a GPU's number"),
        (lambda: weft.join(gpu=63), weft.Error, "GPU|driver"),
        (lambda: weft.join(timeout=-1), weft.InvalidError, "timeout"),
        (lambda: weft.join(timeout="1"), ValueError, "`timeout` cannot be '1'"),
        (lambda: weft.join(ranks=2), TypeError, "`ranks` is none of gpu, timeout"),
        (lambda: weft.join_id(b"short", 0, 1), ValueError, "128 bytes, not 5"),
        (lambda: weft.join_key("k", 0, 2, timeout=0.1), weft.DeadlineError, "rank 1"),
    ],
)
def test_a_bad_join_is_refused(call, kind, words):
    def attempt(rank):
        with pytest.raises(kind, match=words):
            call()

    processes(1, attempt)


def test_a_closed_team_refuses_everything():
    with weft.join() as team:
        window, ch, own = team.window(8, "int64"), team.channel(), team.collectives()
        team.all_reduce(window)
        part = window[0]
    team.close()
    x = np.ones(1)
    calls = [
        team.meet,
        team.check,
        team.shrink,
        team.suspend,
        team.synchronize,
        team.channel,
        ch.flush,
    ]
    calls += [lambda: team.all_reduce(x), lambda: own.all_reduce(x), lambda: team.window(1)]
    calls += [lambda: ch.get_value(0, part), lambda: ch.handle, lambda: window.handle]
    calls += [lambda: np.asarray(window), window.pad, window.reclaim, lambda: team.abort("late")]
    for call in calls:
        with pytest.raises(weft.ClosedError, match="the team is closed"):
            call()
    assert team.closed and np.asarray(part) == 0


def test_a_peer_that_raises_is_named_with_its_reason(route):
    @in_team(3)
    def _(team):
        team.all_reduce(np.ones(1))
        with pytest.raises(TypeError if team.rank == 1 else weft.AbortedError) as caught, team:
            team.all_reduce("one" if team.rank == 1 else np.ones(1))
        if team.rank != 1:
            error = pickle.loads(pickle.dumps(caught.value))
            assert (error.rank, error.reason) == (1, "TypeError: `array` must be an array, not str")
            assert error.reason in str(error)


@pytest.mark.parametrize(
    "call", [weft.Team.meet, lambda t: t.all_reduce(np.ones(1)), lambda t: t.window(1)]
)
def test_a_peer_that_is_killed_is_named(call):
    @in_team(4, killed=[2])
    def _(team):
        team.all_reduce(np.ones(1))
        with pytest.raises(weft.PeerLostError, match="rank 2") as caught, team:
            die() if team.rank == 2 else call(team)
        assert caught.value.rank == 2


def test_news_of_a_loss_blames_the_rank_that_was_lost():
    @in_team(3, killed=[2])
    def _(team):
        ch = team.channel()
        with pytest.raises(weft.PeerLostError, match="rank 2 has died") as caught, team:
            die() if team.rank == 2 else ch.wait(team.rank + 1, 0)
        assert caught.value.rank == 2


def test_a_deadline_names_the_rank_and_can_be_cleared():
    @in_team(2)
    def _(team):
        ch = team.channel()
        if team.rank == 0:
            with pytest.raises(weft.DeadlineError, match="signal 5") as caught:
                ch.wait(1, 5, timeout=0.05)
            assert caught.value.rank == 1
            with pytest.raises(weft.DeadlineError):
                team.check()
            team.clear()
            team.check()
            ch.wait(1, 6, 9, "ge")
        else:
            while not (waits := [wait for wait in team.waits(0) if wait.slot == 6]):
                pass
            assert (waits[0].op, waits[0].peer, waits[0].wanted) == ("wait", 1, 9)
            assert "signal 6" in team.describe()
            ch.notify(0, weft.Signal(6, 9))


def test_survivors_shrink_and_keep_their_windows():
    @in_team(4, killed=[1])
    def _(team):
        window = team.window(4, "int64")
        mine, dead = np.asarray(window), np.asarray(window.on(1))
        mine[:] = team.rank + 10
        team.all_reduce(np.ones(1))
        with pytest.raises((weft.PeerLostError, weft.AbortedError)):
            die() if team.rank == 1 else team.all_reduce(np.ones(1))
        assert team.should_shrink
        with team.shrink() as rest:
            team.close()
            assert not rest.should_shrink
            assert rest.shrinkage[:2] == ((0, 2, 3), 1)
            assert (mine[0], dead[0]) == (team.rank + 10, 11)
            assert rest.channel().get_value(1, window[0]) == 12 == np.asarray(window.on(1))[0]
            rest.meet()
            rest.all_reduce(window)
            assert mine[3] == 35


def test_a_peers_shrink_calls_for_one():
    @in_team(2)
    def _(team):
        if team.rank == 1:
            with pytest.raises(weft.AbortedError, match="it is shrinking"):
                team.meet()
            assert team.should_shrink
        with team.shrink() as rest:
            assert rest.size == 2


def test_closing_ends_another_threads_wait():
    team = weft.join()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(team.channel().wait, None, 0)
        while not team.waits(0):
            pass
        team.close()
        assert isinstance(waiting.exception(), weft.AbortedError)


def interrupted(program, presses=1):
    """Presses Ctrl-C once the program has printed a line, and has had time to wait."""
    environment = os.environ | {"WEFT_TIMEOUT": str(2 * SECONDS)}
    pipes = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "env": environment,
    }
    with subprocess.Popen(
        program, **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as child:
        try:
            child.stdout.readline()
            for _ in range(presses):
                time.sleep(0.6)
                assert child.poll() is None
                child.send_signal(signal.SIGINT)
            return child.communicate(timeout=30)[0], child.returncode
        finally:
            child.kill()


@pytest.mark.parametrize(
    "before, call",
    [
        ("pass", "ch.wait(None, 0)"),
        ("signal.signal(signal.SIGINT, signal.default_int_handler)", "ch.wait(None, 0)"),
        ("pass", "weft.join_key('nobody', 0, 2)"),
    ],
)
def test_ctrl_c_ends_a_wait(before, call, tmp_path):
    text = f"import signal, weft; ch = weft.join().channel(); {before}; print(flush=True); {call}"
    output, status = interrupted(script(tmp_path, text))
    assert status == -signal.SIGINT and output.endswith("KeyboardInterrupt\n")
    assert "Aborted" not in output


def test_ctrl_c_in_a_move_spares_the_old_team():
    @in_team(2)
    def _(team):
        window, other = team.window(4), team.split(0)
        if team.rank == 0:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            with pytest.raises(KeyboardInterrupt):
                window.move(other)
        assert team.all_reduce(np.ones(1)) == 2


def test_a_programs_own_handler_needs_a_second_ctrl_c(tmp_path):
    text = """
        import signal, weft
        signal.signal(signal.SIGINT, lambda *_: print("noted"))
        ch = weft.join().channel()
        print(flush=True)
        ch.wait(None, 0)
    """
    output, status = interrupted(script(tmp_path, text), presses=2)
    assert status == 1 and "noted" in output and "aborted the team: KeyboardInterrupt" in output


def test_ctrl_c_outside_a_call_leaves_the_team_whole():
    @in_team(2)
    def _(team):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        team.split(None)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.3 * team.rank)
        assert team.all_reduce(np.ones(1)) == 2


ENDINGS = {
    "open": "pass",
    "cycle": "cycle = [team, window, x, ch]; cycle.append(cycle); del team, window, x, ch",
    "waiting": "threading.Thread(target=wait, daemon=True).start(); team.meet()",
    "late": "atexit.register(lambda: print(x.sum())); team.close()",
    "reading": "threading.Thread(target=read, daemon=True).start()",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_interpreter_exits_cleanly(ending, tmp_path):
    text = f"""
        import atexit, contextlib, threading, numpy as np, weft
        def wait():
            with contextlib.suppress(weft.Error):
                ch.wait(None, 0)
        def read():
            while x.sum():
                pass
        team = weft.join()
        window, ch = team.window(1 << 20), team.channel()
        lent, buffer = team.register(np.ones(9)), weft.buffer(8)
        x, capsule = np.from_dlpack(window), window.__dlpack__()
        x[:] = 1
        {ENDINGS[ending]}
    """
    python, program = script(tmp_path, text)
    assert command(*WEFT, "run", "-n", "2", python, "-X", "dev", program).stderr == ""


def test_an_uncaught_exception_reaches_the_peers(tmp_path):
    text = """
        import threading, weft
        team = weft.join()
        threading.Thread(target=team.channel().wait, args=[None, 0], kwargs={"timeout": 90}).start()
        assert team.rank == 0, "out of wool"
        try:
            team.meet()
        except weft.AbortedError as error:
            print(error.rank, error.reason)
    """
    done = command(*WEFT, "run", "-n", "2", "--keep-going", *script(tmp_path, text), status=1)
    assert "1 AssertionError: out of wool" in done.stdout


def test_a_forked_child_is_no_rank(tmp_path):
    text = """
        import os, sys, numpy as np, pytest, weft
        with weft.join() as team:
            window = team.window(4)
            x = np.asarray(window)
            if not os.fork():
                with pytest.raises(weft.ClosedError, match="a forked child is no rank"):
                    team.all_reduce(x)
                with weft.join_key("own", 0, 1) as own:
                    own.window(4)
                del window, x
                sys.exit(3)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
            x[:] = 1
            assert team.all_reduce(x).tolist() == [2] * 4
    """
    command(*WEFT, "run", "-n", "2", *script(tmp_path, text))
