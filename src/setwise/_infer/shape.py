"""Deciding what a source's lists are: one element's vector, a set's elements, or several collections of elements."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from setwise._build.selection import Selection
from setwise._sources.lists import SINGLE_VALUES, with_vectors
from setwise._sources.names import Finder
from setwise._sources.table import PRESENT, ROW, Reading, Table


def with_lists_decided(table: Table, reading: Reading, *, further: bool = False) -> Table:
    """Equally long lists are vectors in rows that share an id; in a ``further`` table, also if they hold several."""
    if table.as_vectors is None or (table.numbered and not reading.expected):
        return table
    if further and all(_has_one_width(table, name) for name in table.collections):
        return with_vectors(table, reading)
    finder = Finder(table.names, table.source)
    ids = [found for name in reading.expected or table.defaults.set if (found := finder.get(name))]
    if len(ids) < max(len(reading.expected), 1) or any(name in table.collections for name in ids):
        return table
    hashes = [frame.hash_rows() for frame in table.load(ids, ids)]
    return with_vectors(table, reading) if hashes and pl.concat(hashes).is_duplicated().any() else table


def split_collections(main: Selection, reading: Reading, *, has_cutoffs: bool) -> tuple[Table, dict[str, Table]] | None:
    """Return a table for the main collection, and the others that have features; or None if one table holds them all.

    That is so unless the collections differ in length, or an event without elements would lose its single values.
    """
    table, roles = main.table, main.roles
    row_targets = roles.target if roles.per_element else ()
    leaders: dict[str, str] = {}  # For each collection, its first column in use.
    for name in (*row_targets, *roles.geometry, *main.features):
        if name in table.collections:
            leaders.setdefault(table.collections[name], name)
    singles = [name for name in main.features if name not in table.collections]
    could_lose = bool(singles and leaders) and not has_cutoffs
    if len(leaders) < 2 and not could_lose:
        return None
    sizes, *others = (_lengths(table, name) for name in leaders.values())
    if all(np.array_equal(sizes, other) for other in others) and (not could_lose or sizes.all()):
        return None
    groups = {key or "others": [name for name in table.names if table.collections.get(name) == key] for key in leaders}
    first = next(iter(groups))
    own = groups.pop(first)
    if singles:
        groups[SINGLE_VALUES] = singles
    reading.findings.add("collections", table.source, main=first, others=list(groups))
    further = {name: _only(table, {*columns, *roles.set}) for name, columns in groups.items()}
    return replace(table, elsewhere=frozenset(table.names) - set(own)), further


def _only(table: Table, kept: set[str]) -> Table:
    names = [name for name in table.names if name in kept]
    return replace(table, names=names, optional=(), numbered=False, as_vectors=None)


def _lengths(table: Table, name: str) -> np.ndarray:
    """The length of each entry's list in a column."""

    def of_batches() -> Iterator[np.ndarray]:
        for frame in table.load([name], ()):
            entries = frame[ROW].to_numpy()
            present = frame[PRESENT].to_numpy() if PRESENT in frame else None
            yield np.bincount(entries - entries[:1].sum(), present)

    return np.concatenate([np.empty(0), *of_batches()])


def _has_one_width(table: Table, name: str) -> bool:
    """Whether all the lists that a column has are of one length, above 1. A format judges only by its first rows."""
    widths = set(np.unique(_lengths(table, name)).tolist()) - {0}
    return len(widths) == 1 and widths != {1}
