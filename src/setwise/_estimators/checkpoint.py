"""The file from which a stopped fit goes on."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from setwise._estimators.train import Progress, Trained
from setwise._files import PathLike
from setwise._model.model import TYPES
from setwise._model.storage import load_tree, save_tree
from setwise.errors import InputError

FORMAT_VERSION = 1
INTERVAL = 15.0


@dataclass(frozen=True)
class Checkpoint:
    """The finished jobs in order, and the state of the one under way. ``data`` and ``plan`` say what they belong to."""

    data: str
    plan: str
    done: tuple[Trained, ...] = ()
    current: Progress | None = None


_TYPES = TYPES | {"checkpoint": Checkpoint, "trained": Trained, "progress": Progress}


def load_checkpoint(path: PathLike) -> Checkpoint:
    return load_tree(path, "checkpoint", FORMAT_VERSION, _TYPES)


class Journal:
    """Writes a checkpoint now and then, and gives back the one to resume from."""

    def __init__(self, path: PathLike | None, fingerprint: Callable[[], str], plan: str, *, writer: bool) -> None:
        self._path, self._plan, self._writer = Path(path) if path else None, plan, writer
        self._data = fingerprint() if path else ""
        self._due = time.monotonic() + INTERVAL

    def start(self, resume: bool) -> Checkpoint:
        """Return the stored checkpoint if there is one to resume from, and else an empty one."""
        if not (resume and self._path and self._path.exists()):
            return Checkpoint(self._data, self._plan)
        stored = load_checkpoint(self._path)
        for what, same in (("data", stored.data == self._data), ("options", stored.plan == self._plan)):
            if not same:
                raise InputError(
                    f"The checkpoint '{self._path}' belongs to a fit with other {what}. "
                    f"Give the same {what} to go on, or delete the checkpoint to start afresh."
                )
        return stored

    def note(self, done: list[Trained], current: Callable[[], Progress | None], *, now: bool = False) -> None:
        """Write the state if it is time to, or ``now``."""
        if self._path and self._writer and (now or time.monotonic() >= self._due):
            began, state = time.monotonic(), Checkpoint(self._data, self._plan, tuple(done), current())
            save_tree(self._path, "checkpoint", FORMAT_VERSION, state, _TYPES)
            self._due = time.monotonic() + INTERVAL * max(1.0, 2 * (time.monotonic() - began))
