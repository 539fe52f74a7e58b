"""How a fit runs, as opposed to what it fits: threads, device, stopping early, and progress."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from setwise._jit import available_threads
from setwise._render.terminal import progress_bar
from setwise._signals import deferred_interrupt
from setwise._training.options import check_count
from setwise._training.processes import ProcessGroup
from setwise.errors import InputError


@dataclass
class Control:
    """Shared by everything that one fit runs."""

    device: str = "cpu"
    threads: int = 1
    processes: ProcessGroup = field(default_factory=ProcessGroup)
    show: Callable[..., None] = lambda fraction, note="": None
    deadline: float = float("inf")
    interrupted: bool = False
    scheduler: str | None = None

    @property
    def should_stop(self) -> bool:
        """Whether this process has run out of time or been interrupted. A group must agree before it acts on this."""
        return self.interrupted or time.monotonic() >= self.deadline


@contextmanager
def controlled(
    title: str,
    *,
    threads: int | None = None,
    device: str = "cpu",
    time_limit: float | None = None,
    began: float | None = None,
    verbose: bool = True,
    processes: ProcessGroup | None = None,
    scheduler: str | None = None,
) -> Iterator[Control]:
    """Set threads, a progress bar and a gentle Ctrl-C for the duration of the block, and then restore them all."""
    if time_limit is not None and not time_limit >= 0:
        raise InputError(f"time_limit must be a number of seconds, 0 or more, got {time_limit!r}.")
    control = Control(checked_device(device), checked_threads(threads), processes or ProcessGroup())
    if scheduler is not None and (control.device != "cpu" or control.processes.size > 1):
        raise InputError("A scheduler runs jobs on its workers' cores. Use it without --device and without torchrun.")
    control.scheduler = scheduler
    if time_limit is not None:
        control.deadline = (began or time.monotonic()) + time_limit
    # NumPy's products are small here, and its idle threads would spin on the cores that torch needs.
    with (
        threadpool_limits(1, "blas"),
        deferred_interrupt(lambda: setattr(control, "interrupted", True)),
        progress_bar(title, enabled=verbose and control.processes.rank == 0) as control.show,
    ):
        yield control


def checked_device(name: object) -> str:
    """Return the device's name, having made sure that it exists."""
    if str(name) != "cpu":
        import torch

        try:
            torch.zeros(1, device=str(name)).item()
        except (RuntimeError, AssertionError, ImportError, TypeError) as error:
            raise InputError(
                f"The device '{name}' is not available to this build of torch ({torch.__version__}). "
                "Use 'cpu', or 'cuda' with a GPU and a CUDA build."
            ) from error
    return str(name)


def checked_threads(threads: int | None) -> int:
    check_count("threads", threads)
    return threads or _usual_threads()


def _usual_threads() -> int:
    """Return torch's setting, or what it would be: every core, unless OMP_NUM_THREADS says fewer, as joblib sets it."""
    asked = str(sys.modules["torch"].get_num_threads()) if "torch" in sys.modules else os.getenv("OMP_NUM_THREADS", "")
    return min(int(asked), available_threads()) if asked.isdigit() and int(asked) else available_threads()
