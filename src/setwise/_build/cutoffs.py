"""Cutoffs: a set is an id at a moment, and sees only the rows that are dated before it."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from setwise._sets import Column, Sets
from setwise._sources.spelling import dates
from setwise._sources import limits
from setwise._build.scan import Scan
from setwise._build.labels import as_numbers
from setwise._sources.spelling.numbers import as_text
from setwise._schema.quoting import listed, shown
from setwise._sources.table import Reading
from setwise.errors import InputError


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
                reader.reading.findings.add("order_of_cutoff", cutoff=dates.first_ambiguous(given), first="day" if spelling.day_first else "month")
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


def doubt_zones(given: Any, parts: Sequence[Scan], reading: Reading) -> None:
    """Midnight in UTC is morning in Tokyo, so a cutoff without a zone sees some hours of the future of a log there."""
    ours = dates.zone_offsets(_spelled(given).head(1000))
    for part in parts:
        theirs = dates.zone_offsets(as_text(part.first_times))
        if (ours.null_count() and (theirs != 0).any()) or (theirs.null_count() and (ours != 0).any()):
            reading.findings.add("one_zone", part.table.source, time=part.first_times.name)


def before_cutoffs(
    stored: Sets,
    owners: np.ndarray,
    cutoffs: np.ndarray,
    snapshots: np.ndarray | None,
    part: Scan,
    reading: Reading,
) -> Sets:
    """Return, for each ``i``, the rows of set ``owners[i]`` that ``cutoffs[i]`` sees. Sorts ``stored`` in place.

    A table with a time column shows its earlier rows, one with ``snapshots`` those of that cutoff, any other all.
    """
    starts, ends, source = stored.offsets[:-1][owners], stored.offsets[1:][owners], part.table.source
    if stored.roles.time:
        times = stored.values[:, [column.name for column in stored.columns].index(stored.roles.time)]
        if undated := _sort_rows(stored, times):
            reading.findings.add("undated_rows", source, count=undated, time=stored.roles.time)
        # In single precision 0.7 is a little less than 0.7, and would pass for earlier than that cutoff.
        bounds = cutoffs.astype(np.float32) if part.first_times.dtype == pl.Float32 else cutoffs
        ends = _search(times, starts, ends, bounds)
        if part.selection.known is None and part.time and part.time.kind == "date":
            _doubt_later_dates(stored, (ends - 1)[ends > starts], cutoffs[ends > starts], source, reading)
    elif snapshots is not None:
        _sort_rows(stored, snapshots, snapshots)
        starts, ends = (_search(snapshots, starts, ends, each) for each in (cutoffs, np.nextafter(cutoffs, np.inf)))
    else:
        dated = [column.name for column in stored.columns if column.kind == "date"]
        if dated or (stored.sizes.max() > 1 and part.selection.known is None and not part.table.per_file):
            reading.findings.add("table_without_time", source, dates=dated, several=not dated and "several rows for an id")
    if stored.offsets[-1] and (ends == starts).all():
        name, rule = (stored.roles.time, "before") if snapshots is None else (part.selection.snapshot, "equal to")
        reading.findings.add("no_row_seen", source, name=name, rule=rule)
    return Sets._over(stored._stored, starts, ends - starts, columns=stored.columns, roles=stored.roles)


def _doubt_later_dates(stored: Sets, rows: np.ndarray, cutoffs: np.ndarray, source: str, reading: Reading) -> None:
    """The last row that each cutoff sees is the likeliest to have been filled in afterwards."""
    for k, column in enumerate(stored.columns):
        if column.kind == "date" and (stored.values[rows, k] >= cutoffs).any():
            reading.findings.add("date_past_cutoff", source, name=column.name)


def _sort_rows(sets: Sets, keys: np.ndarray, *more: np.ndarray) -> int:
    """Order each set's rows by ``keys``, some sets at a time. Returns the number of NaN keys, which come last."""
    arrays = [
        each
        for each in (sets.values, sets.weights, sets.row_target, sets.row_numbers, sets.coordinates, *more)
        if each is not None
    ]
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


def _search(keys: np.ndarray, starts: np.ndarray, ends: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """In each sorted range of ``keys``, the first place that is not below its bound."""
    low, high = starts.copy(), ends.copy()
    while len(active := np.flatnonzero(low < high)):
        middle = (low[active] + high[active]) // 2
        below = keys[middle] < bounds[active]
        low[active[below]], high[active[~below]] = middle[below] + 1, middle[~below]
    return low
