"""How a fit runs, as opposed to what it fits: threads, device, stopping early, and progress."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from threadpoolctl import threadpool_limits

from setwise._estimators.options import check_count
from setwise._estimators.team import Team
from setwise._model.model import checked_device
from setwise._render.terminal import progress_bar
from setwise.errors import InputError


@dataclass
class Control:
    """Shared by everything that one fit runs."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    team: Team = field(default_factory=Team)
    show: Callable[..., None] = lambda fraction, note="": None
    deadline: float = float("inf")
    interrupted: bool = False

    @property
    def should_stop(self) -> bool:
        """Whether this process has run out of time or been interrupted. A team must agree before it acts on this."""
        return self.interrupted or time.monotonic() >= self.deadline


@contextmanager
def controlled(
    title: str,
    *,
    threads: int | None = None,
    device: str = "cpu",
    time_limit: float | None = None,
    verbose: bool = True,
    team: Team | None = None,
) -> Iterator[Control]:
    """Set threads, a progress bar and a gentle Ctrl-C for the duration of the block, and then restore them all."""
    check_count("threads", threads)
    if time_limit is not None and not time_limit >= 0:
        raise InputError(f"time_limit must be a number of seconds, 0 or more, got {time_limit!r}.")
    control = Control(checked_device(device), team or Team())
    if time_limit is not None:
        control.deadline = time.monotonic() + time_limit
    before = torch.get_num_threads()
    # NumPy's products are small here, and its idle threads would spin on the cores that torch needs.
    with (
        threadpool_limits(1, "blas"),
        _gentle_signals(control),
        torch.enable_grad(),
        progress_bar(title, enabled=verbose and control.team.rank == 0) as control.show,
    ):
        torch.set_num_threads(threads or before)
        try:
            yield control
        finally:
            torch.set_num_threads(before)


@contextmanager
def _gentle_signals(control: Control) -> Iterator[None]:
    """The first Ctrl-C asks the fit to wrap up. The second is an ordinary one."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return

    def note(*_: object) -> None:
        control.interrupted = True
        signal.signal(signal.SIGINT, previous)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
