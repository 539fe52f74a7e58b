"""Pickles that leave large arrays out, so that each is handed over once and all of a machine's processes map it."""

import io
import mmap
import os
import pickle
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from setwise._sets import Sets
from setwise._training.source import Source

# Each mapped array takes a file descriptor, so small ones travel inside the pickle.
LEAST_SHARED_BYTES = 2**19


class Sharer:
    """Calls ``share`` once on each large array, and keeps what that returns to stand for the array."""

    def __init__(self, share: Callable[[np.ndarray], Any]) -> None:
        self._share = share
        self._known: dict[int, tuple[weakref.ref, Any]] = {}
        self._lock = threading.RLock()

    def pack(self, value: Any) -> tuple[bytes, list[Any]]:
        """Return the arguments of `unpack`."""
        stream, shared = io.BytesIO(), []

        def name(part: Any) -> int | None:
            if isinstance(part, Source):
                self._see(part)
            # Sets are pickled only once, since that makes new arrays.
            is_sets = isinstance(part, Sets) and part is not value
            if not (is_sets or _is_large(part)):
                return None
            if id(part) not in self._known or self._known[id(part)][0]() is not part:
                self._known[id(part)] = weakref.ref(part), list(self.pack(part)) if is_sets else self._share(part)
            shared.append(self._known[id(part)][1])
            return len(shared) - 1

        with self._lock:
            type("Pickler", (pickle.Pickler,), {"persistent_id": staticmethod(name)})(stream, 5).dump(value)
        return stream.getvalue(), shared

    def _see(self, source: Source) -> None:
        """Called before a source is pickled."""


def _is_large(part: Any) -> bool:
    return type(part) in (np.ndarray, np.memmap) and part.nbytes >= LEAST_SHARED_BYTES and not part.dtype.hasobject


def _restored(shared: Any) -> Any:
    """``shared`` is an array, a function that maps one, or packed sets."""
    if isinstance(shared, list):
        return unpack(*shared)
    return shared() if callable(shared) else shared


def unpack(data: bytes, shared: list[Any]) -> Any:
    arrays = list(map(_restored, shared))
    return type("Unpickler", (pickle.Unpickler,), {"persistent_load": arrays.__getitem__})(io.BytesIO(data)).load()


class SharedFolder(Sharer):
    """Shares arrays as files in a temporary directory."""

    def __init__(self, directory: tempfile.TemporaryDirectory) -> None:
        super().__init__(self._to_file)
        self.directory = directory
        self._moved: set[tuple[Source, Any]] = set()
        self._borrowed: list[np.ndarray] = []  # Their files stay open as long as they live.

    def _to_file(self, array: np.ndarray) -> Callable[[], np.ndarray]:
        if found := place_on_disk(array):
            self._borrowed.append(array)
            return partial(_mapped, *found, array.dtype, array.shape, "C")
        path, by_columns = Path(self.directory.name, uuid.uuid4().hex), array.flags.fnc
        (array.T if by_columns else array).tofile(path)
        return partial(_mapped, str(path), 0, array.dtype, array.shape, "F" if by_columns else "C")

    def _see(self, source: Source) -> None:
        """This process too goes on with the mapped arrays of the cache, so that its private ones are freed."""
        for key, entry in source.cache.copy().items():
            if (source, key) not in self._moved:
                self._moved.add((source, key))
                data, shared = self.pack(entry)
                arrays = list(map(_restored, shared))
                for array, mapped in zip(arrays, shared, strict=True):
                    self._known[id(array)] = weakref.ref(array), mapped
                source.cache[key] = unpack(data, arrays)


def _mapped(path: str, offset: int, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    """Map copy-on-write, since Numba compiles anew for a read-only array and torch warns of one."""
    try:
        return np.asarray(np.memmap(path, dtype, "c", offset, shape, order))
    except OSError:  # Linux refuses a writable private mapping that is larger than memory.
        return np.asarray(np.memmap(path, dtype, "r", offset, shape, order))


def place_on_disk(array: np.ndarray) -> tuple[str, int] | None:
    """Return the path and the offset of an array that is already mapped from a file, if the system tells.

    The file of a large table has no name, but the mapping keeps it open, and Linux lets a worker open it through /proc.
    """
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not (isinstance(base, mmap.mmap) and array.flags.c_contiguous):
        return None
    with suppress(OSError):
        for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
            span, rights, offset, _, inode, *name = line.split(maxsplit=5)
            first, last = (int(address, 16) for address in span.split("-"))
            if not (first <= array.ctypes.data <= last - array.nbytes and rights.endswith("s")):
                continue
            for path in Path(f"/proc/{os.getpid()}/fd").iterdir():
                with suppress(OSError):
                    if path.stat().st_ino == int(inode) and [os.readlink(path)] == name:
                        return str(path), int(offset, 16) + array.ctypes.data - first
    return None
