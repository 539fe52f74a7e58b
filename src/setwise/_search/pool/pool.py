"""`Pool`: this process works through a list of fits, and helpers take what they can from the same list."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from setwise._jit import available_threads, map_threads
from setwise._learners.learner import Run
from setwise._search.pool.cluster import Cluster
from setwise._search.pool.local import Machine
from setwise._search.pool.worker import Lost, reporter
from setwise._training.control import Control
from setwise._training.source import Abandoned
from setwise.errors import SetwiseWarning

# Modelled seconds of work below which a new worker would still be importing when the rest is done.
LEAST_SECONDS = 3.0
_POLL_SECONDS = 0.02


@dataclass(eq=False)
class Work:
    """One fit. Only ``fit`` and ``progress`` travel. The other functions are called here, one at a time.

    Attributes:
        fit: Gives the same result wherever it runs. If it cannot be pickled, it runs in the pool's process.
        seconds: Its modelled time on one core.
        finish, show: Take its result, and the fraction that is done, from 0 when it starts.
        prepare: Fills the caches that it shares with others. Works that share one such function call it once.
        progress, keep: From where it goes on, and what takes its progress every ``keep_every`` seconds.
        kind, family: Works of one kind run the same kernels, and those of one family share some.
    """

    fit: Callable[[Run], Any]
    seconds: float
    finish: Callable[[Any], None]
    show: Callable[[float], None] = lambda fraction: None
    prepare: Callable[[], None] = lambda: None
    progress: Any = None
    keep: Callable[[Any], None] = lambda progress: None
    keep_every: float = float("inf")
    kind: Hashable = None
    family: Hashable = None


@dataclass
class Wave:
    """The works of one call. ``failed`` ones are left to the pool's process, which repeats helpers' warnings."""

    waiting: list[Work]
    prepared: dict[Callable[[], None], Future]
    compiled: set[Hashable] = field(default_factory=set)
    running: dict[Any, Work] = field(default_factory=dict)
    failed: set[Work] = field(default_factory=set)
    warnings: list[tuple[str, type[Warning], str, int]] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)
    over: threading.Event = field(default_factory=threading.Event)

    def take(self, helper: Any) -> Work | None:
        """Give the first work that can start now to a helper, or to the pool's process, which is None.

        While one work compiles its kernels, those that need the same ones give way, and later find them cached.
        """
        compiling = {work.family for work in self.running.values() if work.kind not in self.compiled}
        ready = [w for w in self.waiting if self.prepared[w.prepare].done() and not (helper and w in self.failed)]
        work = min(ready, key=lambda work: work.kind not in self.compiled and work.family in compiling, default=None)
        if work:
            self.waiting.remove(work)
            self.running[helper] = work
        return work


class Pool:
    """Helpers start when there is first enough to do, and end with the ``with`` block.

    A work that fails in a helper is repeated here, so that an error is raised as itself, with its own traceback.
    """

    def __init__(self, control: Control) -> None:
        self.control = control
        self._hosts = Machine() if control.scheduler is None else Cluster(control.scheduler)
        self._lock = threading.Lock()
        self._compiled: set[Hashable] = set()
        self._warned: dict[Any, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hosts.close()

    def run(
        self,
        works: Sequence[Work],
        *,
        among: int | None = None,
        needed: Callable[[Work], bool] = lambda work: False,
        on_threads: bool = False,
    ) -> None:
        """Run the works, starting them in order. Once told to stop, start only those that are ``needed``.

        The threads are shared out evenly ``among`` so many works, by default all. A result may depend on its threads
        by rounding, so they must follow neither from timing nor from what an earlier run has left to do.
        With ``on_threads``, the works stay in this process, and run side by side on its threads.
        """
        control, threads = self.control, self.control.threads
        alone = control.device != "cpu" or control.processes.size > 1
        if not alone:
            is_sent = control.scheduler and not on_threads
            control.threads = 1 if is_sent else max(threads // max(among or len(works), 1), 1)
        n_helpers = min(min(threads, available_threads()) // control.threads, len(works)) - 1
        is_little = not on_threads and sum(work.seconds for work in works) < LEAST_SECONDS
        if alone or control.should_stop or is_little:
            n_helpers = 0

        def run_here(work: Work) -> None:
            if not control.processes.any(control.should_stop) or needed(work):
                self._here(work)

        try:
            may_send = not (alone or on_threads or control.should_stop) and len(works) > 1
            if may_send and self._hosts.helpers(n_helpers):
                works = self._together(works, threads, n_helpers)
            map_threads(run_here, works, 1 + n_helpers if on_threads else 1)
        finally:
            control.threads = threads

    def _together(self, works: Sequence[Work], threads: int, n_helpers: int) -> list[Work]:
        """Run works here and in the helpers until all are done or it is time to stop. Return those not begun."""
        # One thread more than cores, since a preparation often just waits for another's cache entry.
        preparing, feeding = ThreadPoolExecutor(threads + 1), ThreadPoolExecutor(10_000)
        prepared = {prepare: preparing.submit(prepare) for prepare in dict.fromkeys(work.prepare for work in works)}
        wave = Wave(list(works), prepared, self._compiled)
        fed: set[Any] = set()
        try:
            while True:
                for helper in set(self._hosts.helpers(n_helpers)) - fed:
                    fed.add(helper)
                    feeding.submit(self._feed, helper, wave)
                if not (work := self._next(wave)):
                    return [work for work in works if work in wave.waiting]
                self._here(work)
        finally:
            wave.over.set()
            preparing.shutdown(wait=False, cancel_futures=True)
            feeding.shutdown()

    def _next(self, wave: Wave) -> Work | None:
        """Wait for a work to run here, or for the end of the wave."""
        while True:
            with self._lock:
                while wave.warnings:
                    warnings.warn_explicit(*wave.warnings.pop(0), registry=self._warned)
                if wave.errors:
                    raise wave.errors[0]
                wave.running.pop(None, None)
                stopping = self.control.should_stop
                if not stopping and (work := wave.take(None)):
                    return work
                if not wave.running and (stopping or not wave.waiting):
                    return None
            time.sleep(_POLL_SECONDS)

    def _here(self, work: Work) -> None:
        hear = partial(self._hear, work)
        hear("fraction", 0.0)
        with suppress(Abandoned):
            hear("result", work.fit(Run(self.control, work.progress, reporter(hear, work.keep_every, pause=0))))

    def _hear(self, work: Work, kind: str, value: Any) -> None:
        with self._lock:
            if kind == "result" or (kind == "fraction" and value):
                self._compiled.add(work.kind)
            if kind == "progress":
                work.progress = value
            {"fraction": work.show, "progress": work.keep, "result": work.finish}[kind](value)

    def _feed(self, helper: Any, wave: Wave) -> None:
        """Keep one helper busy until the wave ends or the helper is lost."""
        while not (helper.is_lost or wave.over.is_set()):
            ready = helper.is_ready()
            with self._lock:
                work = wave.take(helper) if ready and not self.control.should_stop else None
            if work is None:
                wave.over.wait(helper.poll_seconds)
                continue
            done = False
            try:
                done = self._there(helper, wave, work)
            except Exception as error:  # Of a function that runs here, such as the writing of a checkpoint.
                wave.errors.append(error)
            with self._lock:
                del wave.running[helper]
                if not done:
                    wave.waiting.insert(0, work)

    def _there(self, helper: Any, wave: Wave, work: Work) -> bool:
        """Run a work in a helper, and return whether it gave a result."""
        self._hear(work, "fraction", 0.0)
        messages = helper.run((work.fit, work.progress), self.control, work.keep_every)
        while not wave.over.is_set():
            try:
                kind, value = next(messages)
            except Lost:
                helper.is_lost = True
                text = "A worker died, so its job is run again. If memory ran out, use fewer --threads."
                wave.warnings.append((text, SetwiseWarning, __file__, 0))
                break
            except Exception:
                logging.getLogger("setwise").debug("A job failed in a worker, and runs here.", exc_info=True)
                wave.failed.add(work)
                break
            if kind == "warning":
                wave.warnings.append(value)
            elif kind != "waiting":
                self._hear(work, kind, value)
            if kind == "result":
                return True
        return False
