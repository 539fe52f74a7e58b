"""What runs in a worker. It imports little, so that a new process soon ignores signals."""

import os
import shutil
import signal
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from setwise._process import preload_lightgbm, take_over

Tell = Callable[[str, Any], None]
_pool: Connection
_control: Any


class Lost(Exception):
    """A worker has died."""


def reporter(tell: Tell, keep_every: float, pause: float = 0.5) -> Any:
    """Return a `Run.report` that passes on a fraction after each ``pause``, and progress after each ``keep_every``."""
    fraction_due, progress_due = 0.0, time.monotonic() + keep_every

    def report(fraction: float, progress: Callable[[], Any]) -> None:
        nonlocal fraction_due, progress_due
        if time.monotonic() >= fraction_due:
            tell("fraction", fraction)
            fraction_due = time.monotonic() + pause
        if time.monotonic() >= progress_due:
            tell("progress", progress())
            progress_due = time.monotonic() + keep_every

    return report


def run_job(control: Any, tell: Tell, packed: tuple[bytes, list[Any]], keep_every: float) -> Any:
    from setwise._learners.learner import Run
    from setwise._search.pool.sharing import unpack

    with warnings.catch_warnings(record=True) as caught:
        fit, progress = unpack(*packed)
        result = fit(Run(control, progress, reporter(tell, keep_every)))
    for warning in caught:
        tell("warning", (str(warning.message), warning.category, warning.filename, warning.lineno))
    return result


def start_process(pool: Connection, folder: str) -> None:
    """Set up one of loky's processes. A terminal's signals reach it too, but the pool decides what they mean."""
    global _pool, _control
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    take_over()
    preload_lightgbm()
    os.dup2(2, 1)  # Standard output belongs to the pool's process.
    from setwise._training.control import Control

    _pool, _control = pool, Control()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while pool.recv():
                _control.interrupted = True
        # The pool was killed.
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()


def run_in_process(threads: int, *job: Any) -> Any:
    _control.threads = threads
    return run_job(_control, lambda *message: _pool.send(message), *job)
