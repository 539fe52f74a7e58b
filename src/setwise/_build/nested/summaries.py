"""The values of a `Block`'s summaries, for rows at their cutoffs. Nothing dated at or after a cutoff is looked at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl

from setwise._build.nested.database import DAY, NEVER, Database, at, numbers
from setwise._build.nested.ranges import Ranges
from setwise._schema.columns import Column
from setwise._schema.nesting import PERIODS, TREND, UP, Block, Measure, Step, Summary, Window

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Subjects:
    """Rows of ``table``, each seen from its cutoff. Without cutoffs those are `NEVER`.

    ``unit`` is the length of a horizon, and ``scale`` that of the unit in which ages are given.
    """

    table: str
    rows: np.ndarray
    cutoffs: np.ndarray
    unit: float
    scale: float


def column_of(database: Database, table: str, name: str) -> Column:
    return next(column for column in database.schema.tables[table].columns if column.name == name)


def is_seen(times: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    return (times < cutoffs) | (cutoffs == NEVER)


def summarise(database: Database, subjects: Subjects, block: Block) -> Iterator[tuple[np.ndarray, Column]]:
    """Yield each summary's cells, and their kind as a column without a name."""
    rows = subjects.rows
    for step in block.anchor:
        rows = _moved(database, subjects, rows, step)
    if not block.chain:
        table = block.path[-1].end if block.path else subjects.table
        for summary in block.summaries:
            cells, column = _of_one_row(database, subjects, table, rows, summary)
            yield _bounded(cells), column
        return
    ranges = Ranges(database.reach(block.chain), rows, subjects.cutoffs, subjects.unit)
    # That an anchor has no rows is not the same as that there is no anchor.
    absent = np.where(rows < 0, np.nan, 0.0) if block.anchor else 0.0
    for measure, group in groupby(block.summaries, key=lambda summary: summary.measure):
        if measure is None:
            own = list(group)
            above = block.chain[:-1] if _windows(own, "each") else ()
            parents = Ranges(database.reach(above), rows, subjects.cutoffs, subjects.unit) if above else ranges
            made: Iterator[np.ndarray] = (_of_counting(ranges, parents, summary, subjects.scale) for summary in own)
        else:
            values = measured(database, block.chain[-1].table, ranges.rows, ranges.times, measure, subjects.scale)
            made = _of_measure(ranges, values, list(group))
        for cells in made:
            yield _bounded(cells + absent), Column("")


def measured(
    database: Database, table: str, rows: np.ndarray, times: np.ndarray, measure: Measure, scale: float
) -> np.ndarray:
    """Return a measure of these rows, which count from ``times``. A parent that is dated later is not looked up."""
    if measure.lookup:
        table, rows = measure.lookup.parent, at(database.parents(measure.lookup), rows, -1)
        rows = np.where(at(database.times(table), rows, NEVER) <= times, rows, -1)
    cells, kind = database.frames[table][measure.column], column_of(database, table, measure.column).kind
    if measure.category is not None:
        cells = (labels_of(cells) == measure.category).fill_null(False)
    elif kind == "text":
        cells = cells.str.len_chars()
    values = at(numbers(cells), rows, np.nan)
    if kind == "date":
        values = (values - np.where(np.isfinite(times) & (scale == DAY), times, 0)) / DAY
    return values


def labels_of(cells: pl.Series) -> pl.Series:
    """Return categories as text, in which 1.0 is 1."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _moved(database: Database, subjects: Subjects, rows: np.ndarray, step: Step) -> np.ndarray:
    """Return each row's parent, or its latest child."""
    if step.move == UP:
        parents = at(database.parents(step), rows, -1)
        return np.where(is_seen(at(database.times(step.parent), parents, NEVER), subjects.cutoffs), parents, -1)
    # Tables are sorted by their keys, which so decide among rows of equal time.
    ranges = Ranges(database.reach([step]), rows, subjects.cutoffs, subjects.unit)
    return at(ranges.rows, np.where(ranges.filled, ranges.stops - 1, -1), -1)


def _of_one_row(
    database: Database, subjects: Subjects, table: str, rows: np.ndarray, summary: Summary
) -> tuple[np.ndarray, Column]:
    if summary.measure is None:
        if summary.statistic == "exists":
            return (rows >= 0).astype(np.float64), Column("")
        times = at(database.times(table), rows, np.nan)
        return (subjects.cutoffs - times) / subjects.scale, Column("")
    column = column_of(database, table, summary.measure.column)
    if summary.measure.category is None and column.kind in ("categorical", "text") and summary.statistic == "value":
        labels = labels_of(database.frames[table][column.name])
        categories = labels.gather(np.unique(rows[rows >= 0])).drop_nulls().unique().sort()
        codes = labels.cast(pl.Enum(categories), strict=False).to_physical()
        return at(numbers(codes), rows, np.nan), Column("", column.kind, tuple(categories))
    values = measured(database, table, rows, subjects.cutoffs, summary.measure, subjects.scale)
    return (-values if summary.statistic == "age" else values), Column("")


def _of_counting(ranges: Ranges, parents: Ranges, summary: Summary, scale: float) -> np.ndarray:
    """Return a summary that looks at no column. ``parents`` holds the rows one link before these."""
    window = summary.window
    match summary.statistic:
        case "count":
            return ranges.count(window)
        case "active":
            return ranges.sums(ranges.opens_period(ranges.unit / PERIODS), [window])[window]
        case "rate":
            age = (ranges.cutoffs - ranges.time_at(ranges.starts)) / ranges.unit
            return ranges.count(window) / (age + 1 / PERIODS)
        case "trend":
            return _ratio(ranges.count(window), ranges.count(Window("fading", window.size * TREND)))
        case "each":
            return _ratio(ranges.count(window), parents.count(window))
        case "since last":
            return (ranges.cutoffs - ranges.time_at(ranges.stops - 1)) / scale
        case "since first":
            return (ranges.cutoffs - ranges.time_at(ranges.firsts(window))) / scale
    last = ranges.time_at(ranges.stops - 1)
    return (np.where(np.isfinite(last), last, np.nan) - ranges.time_at(ranges.starts)) / scale


def _of_measure(ranges: Ranges, values: np.ndarray, summaries: Sequence[Summary]) -> Iterator[np.ndarray]:
    """Yield the summaries of one measure, whose ``values`` are in the order of the ranges' rows."""
    sums = ranges.sums(values, _windows(summaries, "sum", "mean"))
    is_known, means = ~np.isnan(values), _windows(summaries, "mean")
    counts = {window: ranges.count(window) for window in means} if is_known.all() else ranges.sums(is_known, means)
    for summary in summaries:
        match summary.statistic:
            case "sum":
                yield sums[summary.window]
            case "mean":
                yield _ratio(sums[summary.window], counts[summary.window])
            case "max":
                yield ranges.greatest(values)
            case _:
                yield -ranges.greatest(-values)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 1e-200, below, np.nan)


def _windows(summaries: Sequence[Summary], *statistics: str) -> list[Window]:
    return list(dict.fromkeys(summary.window for summary in summaries if summary.statistic in statistics))


def _bounded(cells: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(cells), np.clip(cells, -_LARGEST, _LARGEST), np.nan)
