"""Ctrl-C for calls that wait. Only an abort ends a wait early, so that is what it does."""

import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _glue
from ._library import lib
from .errors import text

# A call that ends by itself within this time leaves its team whole.
_GRACE = 0.1
_watcher: threading.Thread | None = None
_starting = threading.Lock()


def _watch(abort: Callable[[_glue.Gate], None]) -> None:
    spared = None
    while True:
        if not _glue.await_interrupt():
            _glue.overhear()
            continue
        call = _glue.watched_call()
        if call is None:
            continue
        # A program's own handler may only set a flag, and mean to finish its step.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler or call == spared:
            time.sleep(_GRACE)
            if _glue.watched_call() == call:
                abort(call[1])
        spared = call


def watch(abort: Callable[[_glue.Gate], None]) -> None:
    """From now on, calls `abort` with the team's gate if Ctrl-C finds the main thread waiting."""
    global _watcher
    with _starting:
        _glue.overhear()
        if _watcher is None:
            _glue.watch_thread(threading.main_thread().ident or 0)
            _watcher = threading.Thread(target=_watch, args=[abort], name="weft", daemon=True)
            _watcher.start()


def _forget() -> None:
    global _watcher, _starting
    _watcher, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget)


def here(call: Callable[[], Any]) -> tuple[int, str]:
    """The status of a call, and its message, which is its thread's."""
    status = call() or 0
    return status, text(lib.weft_last_error()) if status else ""


def apart(call: Callable[[], Any], undo: Callable[[], None] = lambda: None) -> tuple[int, str]:
    """The same for a call that has no team to abort. After Ctrl-C it goes on, and is undone."""
    # At exit the main thread counts as ended, and Python starts no more threads.
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():
        return here(call)
    results: list[tuple[int, str] | Exception] = []
    done, last = threading.Event(), threading.Lock()

    def run() -> None:
        try:
            results.append(here(call))
        except Exception as error:
            results.append(error)
        if not last.acquire(blocking=False):
            undo()
        done.set()

    try:
        threading.Thread(target=run, name="weft call", daemon=True).start()
        # In steps, since the signal may go to another thread.
        while not done.wait(_GRACE):
            pass
    except BaseException:
        if not last.acquire(blocking=False):
            threading.Thread(target=undo, name="weft call", daemon=True).start()
        raise
    if isinstance(results[0], Exception):
        raise results[0]
    return results[0]
