"""Cutoffs: a set is an id at a moment, and sees only the rows that are dated before it."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from setwise._sets import Column, Sets
from setwise._sources.spelling import dates
from setwise._sources import limits
from setwise._build.elements import Elements
from setwise._build.labels import as_numbers
from setwise._sources.spelling.numbers import as_text
from setwise._schema.quoting import listed, shown
from setwise._sources.table import Reading
from setwise.errors import InputError


def time_column(parts: Sequence[Elements]) -> Column:
    """A time column that stands for all, which must be all dates or all numbers."""
    columns = [part.time for part in parts if part.time]
    if not columns:
        raise InputError("--cutoff needs to know when each row happened. Name that column with --time when fitting.")
    if len({column.kind for column in columns}) > 1:
        raise InputError(
            f"Some of the time columns {listed([column.name for column in columns])} hold dates and others numbers, so "
            "one cutoff cannot apply to all. Pass --dates with the ones that are dates written as numbers."
        )
    known = (part.selection.features[name].known for part in parts if (name := part.selection.roles.time))
    return next((each for each in [*columns, *filter(None, known)] if each.day_first is not None), columns[0])


def read_cutoffs(given: Any, n_sets: int, time: Column, holder: Elements) -> np.ndarray:
    """Each set's cutoff in the units of ``time``, from a column of text or from one moment."""
    reader, single = holder.reader, not isinstance(given, pl.Series)
    given = _spelled(given)

    def place(index: int) -> str:
        return f"cutoff {index + 1}"

    try:
        if time.kind == "date":
            spelling = reader.spelling(given, time)
            if not reader.reading.date_format and dates.day_first(given) is None and dates.first_ambiguous(given):
                reader.reading.doubt(
                    f"The cutoff {shown(dates.first_ambiguous(given))} is read with the "
                    f"{'day' if spelling.day_first else 'month'} first, as other dates are. --date-format settles it."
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


def doubt_zones(given: Any, parts: Sequence[Elements], reading: Reading) -> None:
    """Midnight in UTC is morning in Tokyo, so a cutoff without a zone sees some hours of the future of a log there."""
    ours = dates.zone_offsets(_spelled(given).head(1000))
    for part in parts:
        theirs = dates.zone_offsets(as_text(part.first_times))
        if (ours.null_count() and (theirs != 0).any()) or (theirs.null_count() and (ours != 0).any()):
            reading.doubt(
                f"Of the cutoffs and the time {shown(part.first_times.name)} of {part.table.source}, only one has a "
                "zone. The other is taken as UTC, so a cutoff may see some hours of its future. Give both a zone."
            )


def before_cutoffs(
    stored: Sets,
    owners: np.ndarray,
    cutoffs: np.ndarray,
    snapshots: np.ndarray | None,
    part: Elements,
    reading: Reading,
) -> Sets:
    """Return, for each ``i``, the rows of set ``owners[i]`` that ``cutoffs[i]`` sees. Sorts ``stored`` in place.

    A table with a time column shows its earlier rows, one with ``snapshots`` those of that cutoff, any other all.
    """
    starts, ends, source = stored.offsets[:-1][owners], stored.offsets[1:][owners], part.table.source
    if stored.roles.time:
        times = stored.values[:, [column.name for column in stored.columns].index(stored.roles.time)]
        if undated := _sort_rows(stored, times):
            reading.doubt(f"{undated:,} rows of {source} have no {shown(stored.roles.time)}, and no cutoff sees them.")
        # In single precision 0.7 is a little less than 0.7, and would pass for earlier than that cutoff.
        bounds = cutoffs.astype(np.float32) if part.first_times.dtype == pl.Float32 else cutoffs
        ends = _search(times, starts, ends, bounds)
        if part.selection.like is None and part.time and part.time.kind == "date":
            _doubt_later_dates(stored, (ends - 1)[ends > starts], cutoffs[ends > starts], source, reading)
    elif snapshots is not None:
        _sort_rows(stored, snapshots, snapshots)
        starts, ends = (_search(snapshots, starts, ends, each) for each in (cutoffs, np.nextafter(cutoffs, np.inf)))
    else:
        dated = [column.name for column in stored.columns if column.kind == "date"]
        if dated or (stored.sizes.max() > 1 and part.selection.like is None and not part.table.per_file):
            reading.doubt(
                f"{source} has {f'dates ({listed(dated)})' if dated else 'several rows for an id'} but no time "
                "column, so every cutoff sees all its rows, also those from its future. If a column says when a row "
                "became known, add it to --time."
            )
    if stored.offsets[-1] and (ends == starts).all():
        name, rule = (stored.roles.time, "before") if snapshots is None else (part.selection.snapshot, "equal to")
        reading.doubt(
            f"No cutoff sees any row of {source}, where {shown(name)} must be {rule} the cutoff. Check the cutoffs."
        )
    return Sets._over(stored._stored, starts, ends - starts, columns=stored.columns, roles=stored.roles)


def _doubt_later_dates(stored: Sets, rows: np.ndarray, cutoffs: np.ndarray, source: str, reading: Reading) -> None:
    """The last row that each cutoff sees is the likeliest to have been filled in afterwards."""
    for k, column in enumerate(stored.columns):
        if column.kind == "date" and (stored.values[rows, k] >= cutoffs).any():
            reading.doubt(
                f"Some rows of {source} that a cutoff sees have a {shown(column.name)} at or after it. Unless that "
                f"date is known in advance, as a due date is, it tells the future: pass --ignore {shown(column.name)}."
            )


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
