"""Ctrl-C, and the SIGTERM with which schedulers and containers ask for the same."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Let SIGTERM do whatever Ctrl-C would do at that moment."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGINT)
        # A shell starts background jobs with Ctrl-C ignored. They must still stop.
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    with _handled(signal.SIGTERM, interrupt):
        yield


@contextmanager
def deferred_interrupt(then: Callable[[], object] = lambda: None) -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C or SIGTERM sets, and then call ``then``, so that the work can wrap up.

    The second one stops it.
    """
    asked = threading.Event()

    def note(number: int, frame: FrameType | None) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()
        then()

    with _handled(signal.SIGINT, note), _handled(signal.SIGTERM, note):
        yield asked


@contextmanager
def _handled(number: int, handler: Callable[[int, FrameType | None], Any]) -> Iterator[None]:
    previous = signal.getsignal(number)
    if threading.current_thread() is not threading.main_thread() or previous in (signal.SIG_IGN, None):
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
