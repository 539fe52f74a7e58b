"""Workers on this machine. Each has a loky executor of its own, so that one's death spares the others' jobs."""

import multiprocessing
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from setwise._search.pool import worker
from setwise._search.pool.sharing import SharedFolder
from setwise._sources.limits import memory_groups
from setwise._training.control import Control

_ONE_THREAD = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS VECLIB_MAXIMUM_THREADS POLARS_MAX_THREADS"
# Nothing is imported from the working folder, and loky does not take a worker's first import of torch for a leak.
_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"} | dict.fromkeys(_ONE_THREAD.split(), "1")
_STARTS = 3
# torch and Numba take about 400 MB, and the rest is for a fit's own arrays.
_WORKER_BYTES = 700 * 2**20


class Machine:
    """This machine's workers, and the folder of arrays that they share."""

    def __init__(self) -> None:
        self._started: list[Process] = []
        self._folder: SharedFolder | None = None

    def helpers(self, wanted: int) -> list["Process"]:
        """Return the living workers, having started more if so many are wanted and fit into memory."""
        missing = min(wanted - len(self._living()), _STARTS * wanted - len(self._started))
        if missing > 0 and not (multiprocessing.current_process().daemon or getattr(sys, "frozen", False)):
            with suppress(OSError):  # No temporary folder, semaphores or further processes.
                self._folder = self._folder or SharedFolder(tempfile.TemporaryDirectory(prefix="setwise-"))
                for _ in range(min(missing, affordable_workers())):
                    self._started.append(Process(self._folder))
        return self._living()

    def close(self) -> None:
        for process in self._started:
            process.executor.shutdown(kill_workers=True)
        if self._folder:
            self._folder.directory.cleanup()

    def _living(self) -> list["Process"]:
        return [process for process in self._started if not process.is_lost]


class Process:
    """One worker. Messages and the request to stop go through a pipe, whose end also tells it of the pool's death."""

    poll_seconds = 0.02

    def __init__(self, folder: SharedFolder) -> None:
        from loky import ProcessPoolExecutor

        self.is_lost, self._folder = False, folder
        self._pipe, theirs = multiprocessing.Pipe()
        # loky's tracker inherits this filter. It tidies up after a killed fit, which is no cause for a warning.
        sys.warnoptions.append("ignore:resource_tracker")
        try:
            arguments = (theirs, folder.directory.name)
            self.executor = ProcessPoolExecutor(
                1, initializer=worker.start_process, initargs=arguments, env=_ENVIRONMENT
            )
            self._started = self.executor.submit(os.getpid)
        finally:
            sys.warnoptions.pop()
            theirs.close()

    def is_ready(self) -> bool:
        return self._started.done() and not self._started.exception()

    def run(self, job: Any, control: Control, keep_every: float) -> Iterator[tuple[str, Any]]:
        """Yield the job's messages, and last its result. Raise `Lost`, or else what the job raised."""
        from loky import BrokenProcessPool

        packed = self._folder.pack(job)
        try:
            future = self.executor.submit(worker.run_in_process, control.threads, packed, keep_every)
            while not future.done() or self._pipe.poll():
                yield self._pipe.recv() if self._pipe.poll(self.poll_seconds) else ("waiting", None)
                if control.should_stop:
                    self._pipe.send("stop")
        except (BrokenProcessPool, EOFError, OSError) as error:
            raise worker.Lost from error
        if isinstance(future.exception(), BrokenProcessPool):
            raise worker.Lost
        yield "result", future.result()


def affordable_workers(root: Path = Path("/")) -> int:
    """Return how many workers fit into the memory that is free, on the machine and in the container.

    One share is left for this process, which has its own fitting still before it.
    """

    def read(path: Path, pattern: str) -> int:
        return int(re.findall(pattern, path.read_text(), re.MULTILINE)[0])

    free = [sys.maxsize]
    with suppress(OSError, IndexError):
        free.append(1024 * read(root / "proc/meminfo", r"^MemAvailable: +(\d+)"))
    for limit, group in memory_groups(root):
        with suppress(OSError, IndexError):  # Versions 2 and 1 have different names for private memory.
            free.append(limit - read(group / "memory.stat", r"^(?:anon|total_rss) (\d+)"))
    return max(min(free) // _WORKER_BYTES - 1, 0)
