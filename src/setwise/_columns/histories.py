"""Histories: the stored rows that an id's sets at several cutoffs share, for passes that visit each row once."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from setwise._arrays.prefixes import Prefixes
from setwise._sets import Sets, offsets_from_sizes

_CHUNK_ROWS = 32_768
_CHUNK_CELLS = 2_000_000
# A set's statistics take about as much memory as so many of its rows.
_ROWS_A_SET = 4


def load_of(table: Sets, sizes: np.ndarray) -> np.ndarray:
    """Return the share of a chunk that each set takes, if it has so many of the table's rows."""
    return (sizes + _ROWS_A_SET) / min(_CHUNK_ROWS, _CHUNK_CELLS / (len(table.columns) + 1))


def longest_sets(table: Sets) -> np.ndarray:
    """Return, for each set, the longest of those that start where it does. An empty set stands for itself."""
    sizes, longest = table.sizes, np.arange(len(table))
    filled = np.flatnonzero(sizes)
    order = filled[np.argsort((table._starts + sizes)[filled], kind="stable")]
    ends = np.flatnonzero(np.diff(table._starts[order], append=-1))
    longest[order] = np.repeat(order[ends], np.diff(ends, prepend=-1))
    return longest


def whole_histories(table: Sets) -> np.ndarray:
    """Return the sets that no longer one contains. Together they hold every row that any set does."""
    if table.cutoffs is None:
        return np.arange(len(table))
    return np.flatnonzero(longest_sets(table) == np.arange(len(table)))


def history_chunks(tables: Sequence[Sets], chosen: np.ndarray) -> Iterator[np.ndarray]:
    """Yield places in ``chosen``, in runs that hold a bounded number of stored rows, and part no history.

    Where the tables disagree on that, the one with the most rows decides.
    """
    tables = sorted(tables, key=lambda table: table.offsets[-1])
    sizes = [table.sizes[chosen] for table in tables]
    starts = [table._starts[chosen] for table in tables]
    # Sets come in the order of their ends. An empty one follows those that end where it lies.
    order = np.lexsort([2 * (start + size) + (size == 0) for start, size in zip(starts, sizes, strict=True)])
    load = np.zeros(len(chosen))
    for table, size, start in zip(tables, sizes, starts, strict=True):
        size, start = size[order], start[order]
        shared = np.append(0, size[:-1] * (start[1:] == start[:-1]))[: len(size)]
        load += load_of(table, np.maximum(size - shared, 0))
    edges = np.flatnonzero(shared == 0)
    cuts = edges[1:][np.diff(np.cumsum(load)[edges] // 1) > 0]
    for first, last in pairwise([0, *cuts, len(chosen)]):
        yield order[first:last]


class Histories:
    """Some sets of a table as the ``whole`` histories that hold their rows. Set ``i`` lies in ``owners[i]``."""

    def __init__(self, table: Sets) -> None:
        self._longest, self.owners = np.unique(longest_sets(table), return_inverse=True)
        self._sizes = table.sizes
        self.whole = table._with(tables={})[self._longest]

    def prefixes(self, weights: np.ndarray | None = None) -> Prefixes:
        """Return the sets over the histories' rows whose weight is not zero, which may be given other ``weights``."""
        whole = self.whole
        own = np.ones(whole.offsets[-1]) if whole.weights is None else whole.weights
        kept = own > 0
        kept_before, starts = offsets_from_sizes(kept), whole.offsets[self.owners]
        return Prefixes.of(
            kept_before[starts],
            kept_before[starts + self._sizes],
            own[kept, None] if weights is None else weights,
            self._longest[whole.set_index[kept]],
        )
