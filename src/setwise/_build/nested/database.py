"""`Database`: typed tables in memory, with each row's time and the row that each link leads to."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from setwise._schema.findings import Finding, Refusal
from setwise._schema.nesting import DOWN, UP, Nesting, Step
from setwise._schema.paths import link_of, place, steps_down
from setwise._schema.schema import Schema
from setwise._sets import offsets_from_sizes
from setwise._sources.spelling import dates

ALWAYS, NEVER = -np.inf, np.inf  # The time of a row that has none, and of one whose dated owner is not there.
DAY = 86_400.0
_MOST_KEPT_ROWS = 20_000_000
_REACHING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Reach:
    """For each row at the end of a chain: the row at its start or -1, and the latest time from there on."""

    owners: np.ndarray
    times: np.ndarray
    n_owners: int
    by_day: bool  # Whether some table on the way is dated by day alone.

    def limits(self, cutoffs: np.ndarray) -> np.ndarray:
        """Return the times before which rows are known at these cutoffs. A day that has begun may hold later rows."""
        return np.floor(cutoffs / DAY) * DAY if self.by_day else cutoffs

    @cached_property
    def order(self) -> np.ndarray:
        """The rows that have an owner, by owner and then by time."""
        rows = pl.DataFrame({"owner": self.owners, "time": self.times}).with_row_index("row")
        return (
            rows.filter(pl.col("owner") >= 0).sort("owner", "time", maintain_order=True)["row"].to_numpy().astype(int)
        )

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each owner's rows start in `order`."""
        return offsets_from_sizes(np.bincount(self.owners[self.owners >= 0], minlength=self.n_owners))


class Database:
    """A row is given by its number, and -1 is no row. Each frame's column `ROW` has its rows' places in the source."""

    def __init__(self, schema: Schema, frames: dict[str, pl.DataFrame], names: Mapping[str, Sequence[str]]) -> None:
        self.schema = schema
        self.frames = frames
        self.names = names  # Every table's columns, also those that were not read.
        self._reaches: dict[tuple[Step, ...], Reach] = {}
        self._times: dict[str, np.ndarray] = {}
        self._parents: dict[tuple[str, tuple[str, ...]], np.ndarray] = {}

    @property
    def nesting(self) -> Nesting:
        assert self.schema.nesting is not None
        return self.schema.nesting

    def under(self, schema: Schema) -> "Database":
        """Return the same tables under a schema with the same links."""
        other = Database(schema, self.frames, self.names)
        if schema.tables == self.schema.tables:
            other._times, other._reaches = self._times, self._reaches
        other._parents = self._parents
        return other

    def parents(self, step: Step) -> np.ndarray:
        """Return, for each row of the step's table, the row of its parent."""
        if (step.table, step.columns) not in self._parents:
            refers = link_of(self.schema, step).refers or self.schema.tables[step.parent].key
            ids = [self.frames[step.table][name] for name in step.columns]
            self._parents[step.table, step.columns] = self.locate(step.parent, refers, ids)
        return self._parents[step.table, step.columns]

    def locate(self, table: str, key: Sequence[str], ids: Sequence[pl.Series]) -> np.ndarray:
        """Return the rows of a table whose columns ``key`` hold these ids."""
        known = [self.frames[table][name] for name in key]
        check_distinct(table, pl.DataFrame(known))
        return rows_with(known, ids)

    def is_linked(self, step: Step) -> np.ndarray:
        """Return, for each row, whether the link is filled in. It may still dangle."""
        return np.all([self.frames[step.table][name].is_not_null().to_numpy() for name in step.columns], axis=0)

    def times(self, table: str) -> np.ndarray:
        """Return each row's time: its own, or that of the row that owns it."""
        if table not in self._times:
            about, frame = self.schema.tables[table], self.frames[table]
            if about.roles.time:
                times = np.nan_to_num(numbers(frame[about.roles.time]), nan=ALWAYS)
            elif about.dated_by:
                step = Step(UP, table, about.dated_by.columns, about.dated_by.parent)
                inherited = at(self.times(step.parent), self.parents(step), NEVER)
                times = np.where(self.is_linked(step), inherited, ALWAYS)
            else:
                times = np.full(frame.height, ALWAYS)
            self._times[table] = times
        return self._times[table]

    def event_times(self, table: str) -> np.ndarray:
        """Return `times`, but `NEVER` for a dated table's rows without one, since those may lie after any cutoff."""
        about, times = self.schema.tables[table], self.times(table)
        return np.where(times == ALWAYS, NEVER, times) if about.roles.time or about.dated_by else times

    def reach(self, chain: Sequence[Step]) -> Reach:
        """Follow a chain of downward steps back from its end. The time of the row at its start is not counted."""
        key = tuple(replace(step, move=DOWN) for step in chain)
        with _REACHING:
            self._reaches[key] = reach = self._reaches.pop(key) if key in self._reaches else self._follow(key)
            while len(self._reaches) > 1 and sum(len(each.owners) for each in self._reaches.values()) > _MOST_KEPT_ROWS:
                del self._reaches[next(iter(self._reaches))]  # The one that was used longest ago.
        return reach

    def _follow(self, chain: Sequence[Step]) -> Reach:
        owners, times = self.parents(chain[-1]), self.event_times(chain[-1].table)
        for step in reversed(chain[:-1]):
            times = np.maximum(times, at(self.event_times(step.table), owners, NEVER))
            owners = at(self.parents(step), owners, -1)
        by_day = any(self.schema.tables[step.table].by_day for step in chain)
        return Reach(owners, times, self.frames[chain[0].parent].height, by_day)

    def first_seen(self, table: str) -> np.ndarray:
        """Return each row's time or, if it has none, that of the first dated row that links to it, or `NEVER`."""
        times = self.times(table)
        if not (times == ALWAYS).any():
            return times
        return np.where(times == ALWAYS, self.first_child(table), times)

    def first_child(self, table: str) -> np.ndarray:
        first = np.full(self.frames[table].height, NEVER)
        for step in steps_down(self.schema, table):
            if step.table in self.frames and place(step.table, *step.columns) not in self.schema.left_out:
                owners, times = self.parents(step), self.times(step.table)
                usable = (owners >= 0) & np.isfinite(times)
                np.minimum.at(first, owners[usable], times[usable])
        return first


def at(values: np.ndarray, rows: np.ndarray, otherwise: float) -> np.ndarray:
    """Return the values of these rows, and ``otherwise`` for -1."""
    if not len(values):
        return np.full(len(rows), otherwise)
    return np.where(rows >= 0, values[rows], otherwise)


def numbers(column: pl.Series) -> np.ndarray:
    """Return a typed column as float64, a date in seconds since 1970, with NaN where it is missing."""
    return (dates.seconds(column) if dates.is_date(column.dtype) else column.cast(pl.Float64)).to_numpy()


def rows_with(known: Sequence[pl.Series], ids: Sequence[pl.Series]) -> np.ndarray:
    """Return the place of each id among the ``known`` ones, which are distinct, or -1. No id passes through a float."""
    left, right = {}, {}
    for index, (theirs, ours) in enumerate(zip(known, ids, strict=True)):
        dtype = theirs.dtype if theirs.dtype == ours.dtype else pl.String
        right[str(index)], left[str(index)] = theirs.cast(dtype), ours.cast(dtype)
    places = pl.DataFrame(right).with_row_index("place")
    joined = pl.DataFrame(left).join(places, on=list(left), how="left", maintain_order="left")
    return joined["place"].cast(pl.Int64).fill_null(-1).to_numpy()


def check_distinct(table: str, key: pl.DataFrame) -> None:
    given = key.drop_nulls()
    if given.n_unique() < given.height:
        example = ", ".join(map(str, given.filter(given.is_duplicated()).row(0)))
        figures = {"table": table, "count": given.height - given.n_unique(), "example": example}
        raise Refusal(Finding("repeated_key", place(table, *key.columns), figures))
