"""Under cutoffs, a table whose time no flag names is cut by its date all the same."""

import numpy as np
import polars as pl

from setwise._build.identity import join_keys
from setwise._build.scan import Scan, elements_of
from setwise._sources.spelling.numbers import as_text
from setwise._sources.table import Reading, row_place

_DAY = 86_400
# This share of the ids may have a row from before the date on which they are said to begin.
_STRAYS = 0.02


def infer_times(parts: list[Scan], reading: Reading) -> None:
    """A table with several rows for an id is a log, and needs its one date. Any other is cut only by a date of birth.

    That is a date such as the day of joining, which no row of its id precedes. One such as the day of the last visit
    must not cut: a row would then be hidden just where its id came back.
    """
    logs = [scan for scan in parts if scan.time and scan.time.kind == "date"]
    for scan in parts:
        part = scan.selection
        dates = [name for name, column in part.features.items() if column.kind == "date"]
        if part.roles.time or part.snapshot or not dates or not logs:
            continue
        if scan.sizes.max(initial=0) <= 1:
            dates = _beginnings(scan, dates, logs[0])[-1:]
        if len(dates) > 1:
            reading.findings.add("which_time", scan.table.source, dates=dates)
        if dates:
            reading.findings.add("time_taken", scan.table.source, name=dates[0])
            part.give(time=dates[0])


def _beginnings(scan: Scan, dates: list[str], log: Scan) -> list[str]:
    """The dates that every id has, that fall in the log's period, and that come before their ids' rows; latest last."""
    firsts, medians = _earliest(log, str(log.selection.roles.time)), {}
    for name in dates:
        own = _earliest(scan, name)
        both = own.join(firsts, on="id", suffix="_row").drop_nulls()
        is_before = (both["time"] > both["time_row"] + _DAY).sum() <= _STRAYS * len(both)
        if len(both) and not own["time"].null_count() and is_before and (own["time"] >= firsts["time"].min()).any():
            medians[name] = np.median(own["time"].to_numpy())
    return sorted(medians, key=medians.__getitem__)


def _earliest(scan: Scan, name: str) -> pl.DataFrame:
    """Each ``id`` with its least ``time`` in a column of dates. Of a streamed table, only the first batch is read."""
    wanted = [*scan.keys, name]
    rows = elements_of(next(iter(scan.table.load(wanted, wanted)))) if scan.table.streamed else scan.rows
    conversion = scan.reader.conversion(rows[name], scan.selection.features[name])
    ids = join_keys(pl.DataFrame([as_text(rows[key]) for key in scan.keys])).to_struct("id")
    times = scan.reader.convert(rows[name], conversion, row_place).alias("time")
    return pl.DataFrame([ids, times]).group_by("id").min()
