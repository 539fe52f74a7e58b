"""An array larger than memory, filled in any order of rows with sequential writes only."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from setwise._sources import limits
from setwise._sources.table import Table
from setwise.errors import InputError, LimitError


class DiskRows:
    """Rows in a nameless temporary file, which vanishes with the mapped array or the process.

    Writing each row straight to its place would touch every page of the file in every batch. Instead the file is cut
    into windows that fit in memory: rows are appended to their window, and each window is put in order at the end.
    """

    def __init__(self, n_rows: int, width: int, dtype: DTypeLike = np.float64) -> None:
        self._dtype, self._row_bytes = dtype, np.dtype(dtype).itemsize * width
        self._n_rows, self._width = n_rows, width
        self._window = max(limits.BATCH_CELLS // max(width, 1), 1)
        self._filled = np.zeros(-(-n_rows // self._window), np.int64)
        self._in_order = self._filled.copy()  # How many of each window's first rows arrived in their places.
        self._size = n_rows * (self._row_bytes + 4) if width else 0
        if self._size:
            with self._disk():
                if self._size > shutil.disk_usage(tempfile.gettempdir()).free:
                    raise OSError
                self._values, self._places = _reserved(n_rows * self._row_bytes), _reserved(4 * n_rows)

    def put(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Store ``values`` at ``rows``, which rise. Every row is put exactly once."""
        if not self._size or not len(rows):
            return
        windows = np.arange(rows[0] // self._window, rows[-1] // self._window + 2)
        cuts = np.searchsorted(rows, windows * self._window).tolist()
        with self._disk():
            for window, start, stop in zip(windows.tolist(), cuts, cuts[1:], strict=False):
                if start == stop:
                    continue
                first, filled = window * self._window, int(self._filled[window])
                _write(self._values, self._row_bytes * (first + filled), values[start:stop])
                if self._in_order[window] == filled and rows[stop - 1] == first + filled + stop - start - 1:
                    self._in_order[window] += stop - start
                else:
                    _write(self._places, 4 * (first + filled), (rows[start:stop] - first).astype(np.int32))
                self._filled[window] += stop - start

    def finish(self) -> np.ndarray:
        """Return the rows, mapped from the file."""
        if not self._size:
            return np.zeros((self._n_rows, self._width))
        with self._disk(), self._values, self._places:
            for window in np.flatnonzero(self._in_order < self._filled).tolist():
                done, count = int(self._in_order[window]), int(self._filled[window] - self._in_order[window])
                start = window * self._window + done
                places = _read(self._places, 4 * start, np.empty(count, np.int32))
                values = _read(self._values, self._row_bytes * start, np.empty((count, self._width), self._dtype))
                order = np.empty(count, np.int64)
                order[places - done] = np.arange(count)
                _write(self._values, self._row_bytes * start, values.take(order, axis=0))
            self._values.flush()
            return np.memmap(self._values, self._dtype, "r+", shape=(self._n_rows, self._width))

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LimitError(
                f"Reading this table needs {self._size / 2**30:.3g} GiB of temporary space, which "
                f"'{tempfile.gettempdir()}' cannot give. Set TMPDIR to a folder on a larger disk."
            ) from error


def _reserved(size: int) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    return file


def _write(file: IO[bytes], position: int, array: np.ndarray) -> None:
    file.seek(position)
    file.write(np.ascontiguousarray(array).data)


def _read(file: IO[bytes], position: int, array: np.ndarray) -> np.ndarray:
    file.seek(position)
    file.readinto(array.data)  # type: ignore[attr-defined]
    return array


def stacked(table: Table, names: Sequence[str], positions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """These columns of a table's `Matrix`, its set ``i`` at ``positions[i]``; the last position is not kept.

    A streamed table stays in its own precision, and is mapped from disk.
    """
    matrix, n_rows = table.matrix, int(offsets[-2])
    assert matrix is not None
    index = {name: place for place, name in enumerate(matrix.names)}
    chosen = slice(None) if list(names) == matrix.names else [index[name] for name in names]
    dtype = matrix.dtype if table.streamed and matrix.dtype.itemsize < 8 else np.float64
    store, blocks = DiskRows(n_rows * table.streamed, len(names), dtype), [np.empty((0, len(names)))]
    for own in np.argsort(positions)[: np.sum(positions < len(offsets) - 2)].tolist():
        block = matrix.read(own)[:, chosen].astype(dtype, copy=False)
        if np.isinf(block).any():
            raise InputError(f"{table.place(own)} holds an infinite number. Replace it by a finite one, or by NaN.")
        if table.streamed:
            store.put(offsets[positions[own]] + np.arange(len(block)), block)
        else:
            blocks.append(block)
    return store.finish() if table.streamed else np.concatenate(blocks)
