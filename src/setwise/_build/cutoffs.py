"""Cutoffs: a set is an id at a moment, and sees only the rows that are dated before it."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from setwise._build.labels import as_numbers
from setwise._build.scan import Scan
from setwise._schema.quoting import listed, shown
from setwise._sets import Column, Sets
from setwise._sources import limits
from setwise._sources.spelling import dates
from setwise._sources.spelling.numbers import as_text
from setwise.errors import InputError

_DAY = 86_400


def time_column(parts: Sequence[Scan]) -> Column:
    """A time column that stands for all, which must be all dates or all numbers."""
    columns = [part.time for part in parts if part.time]
    if not columns:
        raise InputError("--cutoff needs to know when each row happened. Name that column with --time when fitting.")
    if len({column.kind for column in columns}) > 1:
        raise InputError(
            f"Some of the time columns {listed([column.name for column in columns])} hold dates and others numbers, so "
            "one cutoff cannot apply to all. Pass --dates with the ones that are dates written as numbers."
        )
    return next((column for column in columns if column.day_first is not None), columns[0])


def read_cutoffs(given: Any, n_sets: int, time: Column, holder: Scan) -> np.ndarray:
    """Each set's cutoff in the units of ``time``, from a column of text or from one moment."""
    reader, single = holder.reader, not isinstance(given, pl.Series)
    given = _spelled(given)

    def place(index: int) -> str:
        return f"cutoff {index + 1}"

    try:
        if time.kind == "date":
            spelling = reader.spelling(given, time)
            if not reader.reading.date_format and dates.day_first(given) is None and dates.first_ambiguous(given):
                reader.reading.findings.add(
                    "order_of_cutoff",
                    cutoff=dates.first_ambiguous(given),
                    first="day" if spelling.day_first else "month",
                )
            cutoffs = reader.dates(given, spelling, place)
        else:
            cutoffs = as_numbers(given, reader.numbers, place, f", or --dates {shown(time.name)} if that holds dates")
    except InputError as error:
        if not single or dates.first_ambiguous(given):
            raise
        kind = "date" if time.kind == "date" else "number"
        raise InputError(
            f"--cutoff {shown(given[0])} is neither a column of --targets nor a {kind}, as the time "
            f"{shown(time.name)} is. Give one or the other."
        ) from error
    if cutoffs.null_count():
        raise InputError(f"The cutoff {shown(given[cutoffs.is_null().arg_true()[0]])} is no moment. Give each set one.")
    return np.resize(cutoffs.to_numpy(), n_sets)


def _spelled(given: Any) -> pl.Series:
    if isinstance(given, pl.Series):
        return given
    return pl.Series("--cutoff", [given.isoformat() if isinstance(given, datetime.date) else str(given).strip()])


def _zone_margin(given: Any, part: Scan) -> float:
    """Return how much earlier a table is cut, where only one of its time and the cutoffs has a zone.

    The other may be in that zone too, or in UTC, whose midnight is morning in Tokyo. Neither may see its future.
    """
    ours, theirs = dates.zone_offsets(_spelled(given).head(1000)), dates.zone_offsets(as_text(part.first_times))
    ahead = theirs.drop_nulls().to_numpy().max(initial=0) if ours.null_count() else 0
    behind = -ours.drop_nulls().to_numpy().min(initial=0) if theirs.null_count() else 0
    if (ours.null_count() and (theirs != 0).any()) or (theirs.null_count() and (ours != 0).any()):
        part.reader.reading.findings.add("one_zone", part.table.source, time=part.first_times.name)
    return float(max(ahead, behind))


def before_cutoffs(
    stored: Sets, owners: np.ndarray, cutoffs: np.ndarray, snapshots: np.ndarray | None, part: Scan, given: Any
) -> Sets:
    """Return, for each ``i``, the rows of set ``owners[i]`` that ``cutoffs[i]`` sees. Sorts ``stored`` in place.

    A table with a time column shows its earlier rows, one with ``snapshots`` those of that cutoff, any other all.
    ``given`` is the cutoffs as the user wrote them.
    """
    starts, ends, source = stored.offsets[:-1][owners], stored.offsets[1:][owners], part.table.source
    is_training, reading = part.selection.known is None, part.reader.reading
    if part.time:
        times = stored._stored.values[:, [column.name for column in stored.columns].index(part.time.name)]
        if undated := _sort_rows(stored, times):
            reading.findings.add("undated_rows", source, count=undated, time=part.time.name)
        if is_training and _lie_far_past(cutoffs, times, part.time):
            reading.findings.add("cutoffs_far_past", source, time=part.time.name)
        ends = first_from(times, starts, ends, _bounds(cutoffs, times, part, given))
    elif snapshots is not None:
        _sort_rows(stored, snapshots, snapshots)
        starts, ends = (first_from(snapshots, starts, ends, each) for each in (cutoffs, np.nextafter(cutoffs, np.inf)))
    if (is_training or snapshots is not None) and stored.offsets[-1] and (ends == starts).all():
        name, rule = (stored.roles.time, "before") if snapshots is None else (part.selection.snapshot, "equal to")
        reading.findings.add("no_row_seen", source, name=name, rule=rule)
    return Sets._over(stored._stored, starts, ends - starts, columns=stored.columns, roles=stored.roles)


def _bounds(cutoffs: np.ndarray, times: np.ndarray, part: Scan, given: Any) -> np.ndarray:
    """Return what a row's time must be below, to be seen from each cutoff."""
    if part.first_times.dtype == pl.Float32:  # In single precision 0.7 is a little less than 0.7.
        return cutoffs.astype(np.float32)
    if part.time is None or part.time.kind != "date":
        return cutoffs
    bounds = cutoffs - _zone_margin(given, part)
    if (cutoffs % _DAY).any() and not (times % _DAY > 0).any():
        part.reader.reading.findings.add("whole_days", part.table.source)
        return np.minimum(bounds, cutoffs - cutoffs % _DAY)
    return bounds


def _lie_far_past(cutoffs: np.ndarray, times: np.ndarray, time: Column) -> bool:
    """Whether even the first cutoff comes many times the log's length after it. A few rows say little of that."""
    first, last = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf)
    is_short = len(times) < 50
    if last <= first or (is_short and time.kind == "date"):
        return False
    return bool(cutoffs.min() - last > (10_000 if is_short else 10) * (last - first))


def _sort_rows(sets: Sets, keys: np.ndarray, *more: np.ndarray) -> int:
    """Order each set's rows by ``keys``, some sets at a time. Returns the number of NaN keys, which come last."""
    arrays = [each for each in (*vars(sets._stored).values(), *more) if each is not None]
    step, offsets, missing = max(limits.BATCH_CELLS // max(len(sets.columns), 8), 1), sets.offsets, 0
    edges = np.unique([*np.searchsorted(offsets, np.arange(0, offsets[-1], step)), len(sets)]).tolist()
    for first, last in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        rows = slice(offsets[first], offsets[last])
        owner = np.repeat(np.arange(last - first), np.diff(offsets[first : last + 1]))
        cells = np.array(keys[rows])
        missing += int(np.isnan(cells).sum())
        if not ((cells[1:] >= cells[:-1]) | (owner[1:] != owner[:-1])).all():
            order = np.lexsort((cells, owner))
            for array in arrays:
                array[rows] = array[rows][order]
    return missing


def first_from(keys: np.ndarray, starts: np.ndarray, ends: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return, in each sorted range of ``keys``, the first place that is not below its bound."""
    low, high = starts.copy(), ends.copy()
    while len(active := np.flatnonzero(low < high)):
        middle = (low[active] + high[active]) // 2
        below = keys[middle] < bounds[active]
        low[active[below]], high[active[~below]] = middle[below] + 1, middle[~below]
    return low
