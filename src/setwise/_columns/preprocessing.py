"""`Preprocessing`: all that stands between a user's sets and a model's members."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from setwise._columns.features import Features
from setwise._columns.histories import load_of
from setwise._columns.kind import Cells
from setwise._columns.running import RunningView, can_run, running_features
from setwise._columns.scaling import SummaryScales
from setwise._columns.view import TableView, View, summary_layout, summary_of
from setwise._jit import map_threads
from setwise._records import record
from setwise._schema.schema import MAIN
from setwise._sets import Sets
from setwise.errors import InputError

_LARGEST = 1e150


@record("preprocessing", "tables scales")
@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Each table's features by its name, the main one first as `MAIN`, and the scales of the summary."""

    tables: dict[str, Features]
    scales: SummaryScales

    @classmethod
    def fit(cls, sample: Sets, *, running: bool = False, threads: int = 1) -> Self:
        """Choose everything from a bounded sample of sets. No target is looked at.

        With ``running``, keep to the statistics that have a running form, if every kind of column has such.
        """
        for table in tables_of(sample).values():
            check_finite(table)
        tables = dict(
            zip(tables_of(sample), map_threads(Features.fit, tables_of(sample).values(), threads), strict=True)
        )
        if running and all(map(can_run, tables.values())):
            tables = {name: running_features(tables[name], table) for name, table in tables_of(sample).items()}
        parts = map_threads(lambda chunk: summary_of(_views(tables, sample[chunk])).values, chunks(sample), threads)
        summary = np.concatenate(parts)
        layout = summary_layout(_views(tables, sample[:0]))
        # A network's head sees every statistic, unless there are too many for so few sets.
        context = np.isin(layout, ["size", "fixed"]) | (len(layout) <= max(64, len(summary) // 4))
        return cls(tables, SummaryScales.fit(summary, np.flatnonzero(layout == "additive"), np.flatnonzero(context)))

    @property
    def main(self) -> Features:
        return self.tables[MAIN]

    @property
    def n_fixed(self) -> int:
        """The number of set-level statistics, which lead the summary. The logarithm of 1 + size comes next."""
        return sum(len(table.fixed) + int((~table.indicator_varies).sum()) for table in self.tables.values())

    def view(self, sets: Sets, memory: dict[Any, Any] | None = None) -> View:
        return View(_views(self.tables, sets, memory), self.scales)

    def running_statistics(self, sets: Sets) -> np.ndarray:
        """Return the `View.statistics` of ``running`` features, visiting once the rows that several sets share."""
        given = tables_of(sets)
        views = [RunningView(features, given[name], name) for name, features in self.tables.items()]
        if all(view.is_in_order and not view.features.resizing for view in views):
            return View(views, self.scales).statistics
        return np.concatenate([self.view(sets[chunk]).statistics for chunk in chunks(sets)])


def _views(features: dict[str, Features], sets: Sets, memory: dict[Any, Any] | None = None) -> list[TableView]:
    given, views = tables_of(sets), []
    for name, table in features.items():
        if name not in given:
            raise InputError(f"The model needs the table '{name}'. Give it with --table {name}=FILE, or in tables=.")
        if table.timed and sets.cutoffs is None:
            raise InputError(
                "The model was fitted with cutoffs, and needs one for each set. Give --cutoff, or cutoff=."
            )
        check_finite(aligned := table.align(given[name]))
        views.append(TableView(table, replace(Cells.of(aligned, name), memory=memory)))
    return views


def tables_of(sets: Sets) -> dict[str, Sets]:
    """Return each table by its name, all with the sets' cutoffs."""
    return {MAIN: sets, **{name: table._with(cutoffs=sets.cutoffs) for name, table in sets.tables.items()}}


def check_finite(sets: Sets) -> None:
    """Refuse numbers whose squares overflow. Narrow ones cannot be such, and the reader has refused infinite ones."""
    if sets._stored.values.dtype != np.float64:
        return
    wild = np.abs(sets.values) > _LARGEST
    if wild.any():
        row, column = np.argwhere(wild)[0]
        raise InputError(
            f"Column '{sets.columns[column].name}' holds {sets.values[row, column]} in set "
            f"{sets.ids[sets.set_index[row]].tolist()!r}. Numbers must be finite, and below {_LARGEST:g}; "
            "write a missing one as NaN."
        )


def chunks(sets: Sets, chosen: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Yield the indices of all sets, or of the ``chosen`` ones, in runs of a bounded number of rows and cells."""
    chosen = np.arange(len(sets)) if chosen is None else chosen
    load = sum(load_of(table, table.offsets[chosen + 1] - table.offsets[chosen]) for table in tables_of(sets).values())
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(np.cumsum(load) // 1)) + 1), len(chosen)]):
        yield chosen[first:last]
