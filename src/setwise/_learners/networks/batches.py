"""The arrays that a network is given, and where training draws them from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from setwise._arrays.hashes import mixed
from setwise._columns.embedding import ScaledRows
from setwise._columns.preprocessing import chunks, tables_of
from setwise._columns.view import TableView, View
from setwise._sets import offsets_from_sizes, rows_of
from setwise._training import source as sources
from setwise._training.samples import stored_places
from setwise._training.source import Source

_MOST_FURTHER_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Rows:
    """One table: `TableView`'s ``rows``, ``codes`` and ``positions``, with float32 weights. All are C-contiguous.

    In `everything`, and only there, ``values`` may be `ScaledRows`.
    """

    values: Any
    codes: np.ndarray
    positions: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, table: TableView) -> "Rows":
        sizes, weights = np.bincount(table.sets.index, minlength=table.sets.count), table.sets.weights[:, 0]
        parts = table.rows, table.codes, table.positions, weights.astype(np.float32)
        return cls(*map(np.ascontiguousarray, parts), offsets_from_sizes(sizes))  # type: ignore[call-arg]

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        *arrays, offsets = zip(*(vars(part).values() for part in parts), strict=True)
        sizes = np.concatenate([np.diff(each) for each in offsets])
        return cls(*map(np.concatenate, arrays), offsets_from_sizes(sizes))  # type: ignore[call-arg]

    def with_rows(self, rows: np.ndarray, offsets: np.ndarray) -> "Rows":
        """Return only the given rows, grouped by ``offsets``."""
        parts = (part.take(rows, axis=0) for part in (self.values, self.codes, self.positions, self.weights))
        return Rows(*parts, offsets)  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class Batch:
    """Some sets: their rows in each table, the context of the head, and the standardised additive statistics."""

    tables: tuple[Rows, ...]
    context: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, view: View) -> "Batch":
        return cls(tuple(map(Rows.of, view.tables)), np.ascontiguousarray(view.context), sums_of(view))

    def __getitem__(self, chosen: np.ndarray) -> "Batch":
        tables = tuple(table.with_rows(*rows_of(table.offsets, chosen)) for table in self.tables)
        return Batch(tables, self.context[chosen], self.sums[chosen])


def sums_of(view: View) -> np.ndarray:
    return np.ascontiguousarray(view.scales.sums(view.summary))


def take(source: Source, chosen: np.ndarray) -> Batch:
    """Return the chosen sets. Without a cache, memory is bounded by the batch."""
    whole = everything(source)
    return Batch.of(source.view(chosen)) if whole is None else whole[chosen]


def draw(source: Source, chosen: np.ndarray, seeds: np.ndarray, most_rows: int, dropout: float) -> Batch:
    """Return some sets to train on, thinned and with inputs dropped as their ``seeds`` say."""
    whole, tables = everything(source), []
    if whole is None:
        whole, chosen = Batch.of(source.view(chosen)), np.arange(len(chosen))
    for number, table in enumerate(whole.tables):
        rows = thinned(table, chosen, seeds, _MOST_FURTHER_ROWS if number else most_rows)
        if dropout:
            rows.values[:] *= dropout_factors(seeds + np.uint64(1), rows.offsets, rows.values.shape[1], dropout)
        tables.append(rows)
    return Batch(tuple(tables), whole.context[chosen], whole.sums[chosen])


def everything(source: Source) -> Batch | None:
    """Return all sets, or None if they would take too much memory."""
    return source.cached("batches", lambda: _everything(source))


def blank(source: Source) -> Batch:
    """Return a batch of no sets, which has the widths of every other."""
    return source.cached("blank", lambda: Batch.of(source.view(np.empty(0, np.int64))))


def is_prepared_once(source: Source) -> bool:
    """Return whether `everything` fits in memory. The rows of an embedding take none: they stay where they are."""
    empty, tables = blank(source), tables_of(source.sets).values()
    cells = [table.offsets[-1] * (rows.values.shape[1] + 4) for table, rows in zip(tables, empty.tables, strict=True)]
    per_set = len(source.sets) * (empty.context.shape[1] + 2 * empty.sums.shape[1])
    return bool(sum(cells[_stays_stored(source) :]) + per_set <= sources.MOST_CACHED_CELLS)


def _stays_stored(source: Source) -> bool:
    return (main := source.preprocessing.main).is_embedding and source.sets.columns == main.columns


def _everything(source: Source) -> Batch | None:
    if not is_prepared_once(source):
        return None
    sets, scales, stored = source.sets, source.preprocessing.scales, _stays_stored(source)
    # The statistics start with the summary, and the baselines have usually computed them for every set.
    known: Any = () if source.preprocessing.main.roles.per_element else source.cache.get("statistics", ())
    copied = range(1 if stored else 0, len(source.preprocessing.tables))
    rows, context, sums = [], [], []
    for chunk in chunks(sets):
        view = cache(partial(source.view, chunk))  # Not made at all if neither rows nor summary are wanted of it.
        summary = known[chunk, : len(scales.centre)] if len(known) == len(sets) else view().summary
        rows.append([Rows.of(view().tables[k]) for k in copied])
        context.append(scales.ranked(summary))
        sums.append(scales.sums(summary))
    tables = [Rows.joined(parts) for parts in zip(*rows, strict=True)]
    if stored:
        tables.insert(0, _stored_rows(source))
    return Batch(tuple(tables), *(np.ascontiguousarray(np.concatenate(parts)) for parts in (context, sums)))


def _stored_rows(source: Source) -> Rows:
    sets, main = source.sets, source.preprocessing.main
    weights = np.ones(sets.offsets[-1]) if sets.weights is None else sets.weights
    kept = (weights > 0) | main.roles.per_element
    values = ScaledRows(main, sets._stored.values, stored_places(sets)[kept])
    nothing = np.empty((kept.sum(), 0), np.float32)
    offsets = offsets_from_sizes(kept)[sets.offsets]
    return Rows(values, nothing.astype(np.int64), nothing, weights[kept].astype(np.float32), offsets)


def thinned(table: Rows, chosen: np.ndarray, seeds: np.ndarray, most_rows: int) -> Rows:
    """Return the chosen sets, with large ones thinned out at random in a way that keeps every sum's expectation."""
    rows, bounds = rows_of(table.offsets, chosen)
    sizes = np.diff(bounds)
    if sizes.max(initial=0) <= most_rows:
        return table.with_rows(rows, bounds)
    kept = np.minimum(sizes, most_rows)
    offsets, large = offsets_from_sizes(kept), np.repeat(kept < sizes, kept)
    # One row from each of `kept` stretches of equal weight, which then carries its stretch's weight.
    running = np.concatenate([[0], np.cumsum(table.weights[rows], dtype=np.float64)])
    stretch = np.repeat(np.diff(running[bounds]) / np.maximum(kept, 1), kept)
    first, place = np.repeat(bounds[:-1], kept), np.arange(offsets[-1]) - np.repeat(offsets[:-1], kept)
    marks = running[first] + (place + uniform(seeds, offsets, 1)[:, 0]) * stretch
    picked = np.clip(running.searchsorted(marks, side="right") - 1, first, np.repeat(bounds[1:], kept) - 1)
    thin = table.with_rows(rows[np.where(large, picked, first + place)], offsets)
    return replace(thin, weights=np.where(large, stretch, thin.weights).astype(np.float32))


def dropout_factors(set_seeds: np.ndarray, offsets: np.ndarray, width: int, rate: float) -> np.ndarray:
    """Return ``(uniform(...) >= rate) / (1 - rate)``, in one compiled pass."""
    from setwise._arrays.kernels import fill_dropout

    out, least = np.empty((offsets[-1], width), np.float32), np.uint64(np.ceil(np.float32(rate) * 2.0**24))
    fill_dropout(set_seeds, offsets[1:] * width, least, 1 / np.float32(1 - rate), out.reshape(-1))
    return out


def uniform(set_seeds: np.ndarray, offsets: np.ndarray, width: int) -> np.ndarray:
    """Random numbers of shape (rows, width) that depend on a row's set seed and place alone, and not on the shard."""
    starts = set_seeds - (offsets[:-1] * width).astype(np.uint64)
    bits = mixed(np.repeat(starts, np.diff(offsets) * width) + np.arange(offsets[-1] * width, dtype=np.uint64))
    return ((bits >> np.uint64(40)).astype(np.float32) * np.float32(2.0**-24)).reshape(-1, width)
