"""Statistics of sets that share their rows, at a cost of rows plus sets and not of rows times cutoffs.

A model of such a log keeps to the statistics that have a running form. `View.statistics` defines them as ever, and
`RunningView` runs the same code on `Prefixes`.
"""

from dataclasses import replace

import numpy as np

from setwise._arrays import Moments
from setwise._columns.features import Features
from setwise._columns.histories import Histories, whole_histories
from setwise._columns.kind import Cells
from setwise._columns.kinds.category import Category
from setwise._columns.kinds.date import Date
from setwise._columns.kinds.number import Number
from setwise._columns.kinds.text import Text
from setwise._columns.kinds.time import Time
from setwise._columns.names import Named
from setwise._columns.view import TableView
from setwise._jit import cached_property
from setwise._sets import Sets

# These kinds ask of a set only what `Prefixes` can give. Their subclasses may ask more.
_KINDS = (Number, Category, Date, Time, Text)
# Below so many rows in all sets, or so many sets for each row, visiting every set's rows costs little.
LEAST_ROWS, _LEAST_OVERLAP = 1_000_000, 2


def overlap_heavily(tables: dict[str, Sets]) -> bool:
    """Return whether the sets hold very many rows, most of which are in other sets too."""
    rows = sum(table.offsets[-1] for table in tables.values())
    if rows < LEAST_ROWS or any(table.cutoffs is None for table in tables.values()):
        return False
    return rows >= _LEAST_OVERLAP * sum(table.sizes[whole_histories(table)].sum() for table in tables.values())


def can_run(features: Features) -> bool:
    return all(type(kind) in _KINDS for kind in features.kinds)


def running_features(features: Features, table: Sets) -> Features:
    """Return the features with only those statistics that have a running form. Networks get the same rows."""
    running = np.flatnonzero(~np.isnan(_drift(features, table)))
    detailed = np.intersect1d(features.detailed, running)
    return replace(
        features,
        running=True,
        varying=np.intersect1d(features.varying, running),
        fixed=np.intersect1d(features.fixed, running),
        detailed=detailed,
        n_correlated=min(features.n_correlated, int((detailed < features.n_unlogged).sum())),
    )


def _drift(features: Features, table: Sets) -> np.ndarray:
    """Return `ColumnKind.drift` for the scaled measures. The logarithm of one that drifts does so unevenly."""
    no_rows = Cells.of(features.align(table[:0]))
    drift = np.concatenate([np.empty(0), *(kind.drift(no_rows) for kind in features.kinds)])
    of_logarithms = np.where(drift[features.scales.logged] == 0, 0, np.nan)
    return np.append(drift, of_logarithms) / features.scales.scale


class RunningView(TableView):
    """A table's statistics, from each history's rows as its latest set sees them. It is of no use for rows."""

    def __init__(self, features: Features, table: Sets, name: str) -> None:
        histories = Histories(table)
        super().__init__(features, Cells.of(features.align(histories.whole), name))
        self.sets = histories.prefixes(self.cells.sets.weights)
        cutoffs = table.cutoffs[:, None]  # type: ignore[index]
        self._of_sets = replace(self.cells, sets=self.sets, cutoffs=cutoffs)
        self._shifts = (cutoffs - self.cells.cutoffs[histories.owners]) * _drift(features, table)

    @property
    def is_in_order(self) -> bool:
        """Whether each history's times rise, as they do unless the sets were made by hand."""
        times, owners = self.cells.time, self.cells.sets.index
        if times is None:
            return True
        return not np.isnan(times).any() and bool((np.diff(times[:, 0]) >= 0)[np.diff(owners) == 0].all())

    @cached_property
    def _set_moments(self) -> Moments:
        found, shifts = self.moments, self._shifts
        return replace(found, mean=found.mean + shifts, low=found.low + shifts, high=found.high + shifts)

    def _each_of_sets(self, method: str) -> list[Named]:
        numbers = self.measures[self.features.numbers]
        return [kind.give(method, self._of_sets, numbers) for kind in self.features.kinds]
