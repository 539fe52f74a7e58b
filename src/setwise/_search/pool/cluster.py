"""Workers of a Dask cluster. Each job is pinned to a worker, which holds a copy of the large arrays."""

import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from threadpoolctl import threadpool_limits

from setwise._search.pool.sharing import Sharer
from setwise._search.pool.worker import Lost, run_job
from setwise._training.control import Control
from setwise._version import __version__
from setwise.errors import InputError, MissingExtraError, SetwiseWarning

_CONNECT_SECONDS = 10
# A job gives up when its pool has been silent for this long.
_PATIENCE_SECONDS = 120
_THIS_PROCESS = uuid.uuid4().hex


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise MissingExtraError("Fitting on a cluster", "cluster") from error
        if not isinstance(address, str) or not address.strip():  # Dask would start a cluster of its own.
            raise InputError(f"The scheduler must be an address such as tcp://HOST:8786, got {address!r:.60}.")
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            message = f"No Dask scheduler answers at '{address}'. Check the address, or run 'dask scheduler'."
            raise InputError(message) from error
        self._known: dict[str, Remote] = {}
        if not _addresses(self._client):
            message = f"The cluster at '{address}' has no workers, so jobs run here until some join."
            warnings.warn(message, SetwiseWarning, stacklevel=2)

    def helpers(self, wanted: int) -> list["Remote"]:
        """Return all present workers, however many this machine would want."""
        for address in set(_addresses(self._client)) - set(self._known):
            with suppress(Lost):
                self._known[address] = Remote(self._client, address)
        self._known = {address: remote for address, remote in self._known.items() if not remote.is_lost}
        return list(self._known.values())

    def close(self) -> None:
        self._client.close()


def _addresses(client: Any) -> list[str]:
    """Return the cluster's present workers, which are none if its scheduler is gone."""
    with suppress(Exception):  # Dask names a lost connection in many ways.
        return list(client.nthreads()) if client.status == "running" else []
    return []


class Remote:
    """One Dask worker."""

    poll_seconds = 0.25

    def __init__(self, client: Any, address: str) -> None:
        self.is_lost, self._client, self._address = False, client, address
        self._executor = client.get_executor(workers=[address], pure=False)
        self._sharer = Sharer(partial(client.scatter, workers=[address], hash=False, timeout=_CONNECT_SECONDS))
        # A lambda travels by value, so a worker can say that it lacks setwise, or has another release.
        version = self._ask(lambda: find_spec("setwise") and __import__("setwise").__version__)
        if version != __version__:
            raise InputError(
                f"The worker at {address} has {f'setwise {version}' if version else 'no setwise'}. "
                f"Install setwise {__version__} on every worker."
            )
        if self._ask(_identity) == _THIS_PROCESS:  # Its jobs would share torch's random state with this process's.
            raise InputError("The cluster's workers are threads of this process. Start it with processes=True.")

    def is_ready(self) -> bool:
        """A worker that is short of memory pauses, and starts no task."""
        try:
            return bool(self._ask(lambda dask_worker: dask_worker.status.name == "running"))
        except Lost:
            self.is_lost = True
            return False

    def run(self, job: Any, control: Control, keep_every: float) -> Iterator[tuple[str, Any]]:
        """Yield the job's messages, and last its result. Raise `Lost`, or else what the job raised.

        Dask would wait for ever for a dead or paused worker, so the worker itself is asked meanwhile.
        """
        name, done = uuid.uuid4().hex, False
        future = self._executor.submit(_run_task, name, *self._sharer.pack(job), keep_every)
        try:
            while not done:
                done = bool(wait([future], self.poll_seconds).done)
                messages = self._ask(_exchange, name, control.should_stop)
                if messages is None and not done and (control.should_stop or not self.is_ready()):
                    raise TimeoutError("The worker has not started the job.")
                yield from map(pickle.loads, messages or ())
                yield "waiting", None
        finally:
            future.cancel()
            with suppress(Lost):
                self._ask(_exchange, name, True, last=True)
        yield "result", pickle.loads(future.result())

    def _ask(self, function: Any, *arguments: Any, **named: Any) -> Any:
        """Call a function on the worker's event loop, which answers while a job runs."""
        try:
            if self._address in _addresses(self._client):
                return self._client.run(function, *arguments, workers=[self._address], **named)[self._address]
        except Exception as error:
            raise Lost from error
        raise Lost


# In a worker: each begun job's control and unsent messages. torch's random state allows one job at a time.
_JOBS: dict[str, tuple[Control, list[bytes]]] = {}
_ONE_JOB = threading.Lock()


def _run_task(name: str, data: bytes, arrays: list[Any], keep_every: float) -> bytes:
    control, messages = _JOBS[name] = Control(deadline=time.monotonic() + _PATIENCE_SECONDS), list[bytes]()
    with _ONE_JOB, threadpool_limits(1):
        result = run_job(control, lambda *message: messages.append(pickle.dumps(message)), (data, arrays), keep_every)
    if control.should_stop and not control.interrupted:
        _JOBS.pop(name, None)
        raise TimeoutError("The pool fell silent, so this result may be partial.")
    return pickle.dumps(result, 5)


def _exchange(name: str, stop: bool, last: bool = False) -> list[bytes] | None:
    """Return a job's new messages, or None if it has not begun."""
    if name not in _JOBS:
        return None
    control, messages = _JOBS.pop(name) if last else _JOBS[name]
    control.interrupted, control.deadline = stop, time.monotonic() + _PATIENCE_SECONDS
    return [messages.pop(0) for _ in range(len(messages))]


def _identity() -> str:
    return _THIS_PROCESS
