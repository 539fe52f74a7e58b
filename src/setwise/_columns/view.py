"""What learners see of some sets: each table's scaled rows, and each set's statistics, worked out when first asked for.

Everything is computed in float64 and within one set, so neither row order nor batch mates matter.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from setwise._arrays import Array, Moments, Segments, arange
from setwise._arrays.operations import is_traced
from setwise._arrays.segments import Order
from setwise._columns.details import ordered_statistics
from setwise._columns.embedding import ScaledRows, scaled
from setwise._columns.features import Features, measures_of
from setwise._columns.kind import Cells
from setwise._columns.scaling import SummaryScales, on_grid, or_zero, soft_clip

# Skew and correlation fade out in a set whose deviation is below this, where they would only magnify rounding.
_LEAST_DEVIATION = 1e-5


def _in_single_precision(weights: Array) -> Array:
    """Round as an exported graph's inputs are. Shares that sum to about one would else differ in their rank."""
    single = np.clip(weights, 0, 1e30).astype(np.float32).astype(np.float64)
    return np.where((weights > 1e-30) & (weights < 1e30), single, weights)


class TableView:
    """One table under its `Features`."""

    def __init__(self, features: Features, cells: Cells) -> None:
        if features.rich and features.seen.weighted:
            cells = replace(cells, sets=replace(cells.sets, weights=_in_single_precision(cells.sets.weights)))
        self.features, self.cells, self.sets = features, cells, cells.sets

    @property
    def _compiled(self) -> bool:
        return self.features.is_embedding and not is_traced(self.cells.values)

    @cached_property
    def z(self) -> Array:
        """The scaled measures, NaN where missing."""
        if self._compiled:
            return scaled(self.features, self.cells.values, np.empty(self.cells.values.shape))
        return self.features.scales(measures_of(self.features.kinds, self.cells))

    @cached_property
    def moments(self) -> Moments:
        return self.sets.moments(self.z)

    @cached_property
    def indicators(self) -> Array:
        return np.hstack([*self._each("indicators"), np.isnan(self.z[:, self.features.flagged])])

    @cached_property
    def codes(self) -> Array:
        return np.hstack([self.z[:, :0].astype(np.int64), *self._each("codes")])

    @cached_property
    def positions(self) -> Array:
        return np.hstack([self.cells.values[:, :0], *self._each("positions")], dtype=np.float32)

    @cached_property
    def rows(self) -> Array:
        """What a network is given of each row, in float32."""
        features = self.features
        if self._compiled:
            every = np.arange(len(self.cells.values))
            return ScaledRows(features, self.cells.values, every).take(every)
        numbers = np.hstack(
            [self.z[:, features.absolute], self._gaps(features.centred) / features.spread], dtype=np.float32
        )
        indicators = self.indicators[:, np.flatnonzero(features.indicator_varies)]
        rows = np.hstack([soft_clip(numbers), indicators, soft_clip(self.vectors.astype(np.float32))], dtype=np.float32)
        # Elements with nothing to tell them apart can still be counted.
        return rows if rows.shape[1] else (self.sets.weights * 0 + 1).astype(np.float32)

    @cached_property
    def vectors(self) -> Array:
        return np.hstack([self.cells.values[:, :0], *self._each("vectors")])

    @cached_property
    def details(self) -> Array:
        """Statistics of each set beyond the summary."""
        features, sets, parts = self.features, self.sets, [self.sets.size[:, :0]]
        if features.rich:
            parts += [ordered_statistics(sets, self.z[:, [k]], order) for k, order in self._orders.items()]
            parts += [*self._each("details", self.z[:, features.numbers]), sets.mean(self.vectors)]
        return np.hstack(parts)

    @cached_property
    def in_context(self) -> Array:
        """Each row as a learner on statistics takes it: by itself, and by its place in its set."""
        orders = [
            part
            for order in self._orders.values()
            for part in (order.rank, order.below * self.sets.spread(self.sets.size))
        ]
        gaps = self._gaps(self.features.varying)
        relative = gaps / self.sets.spread(self.moments.deviation[:, self.features.varying] + _LEAST_DEVIATION)
        rounded = [np.rint(part * 2**16) / 2**16 for part in orders]
        return np.hstack([self.z, gaps, relative, *rounded, self.indicators, self.codes, self.vectors], dtype=float)

    @cached_property
    def _orders(self) -> dict[int, Order]:
        chosen = self.features.detailed[self.features.detailed < self.features.n_unlogged]
        return {k: self.sets.order(self.z[:, [k]]) for k in chosen.tolist()}

    @cached_property
    def blocks(self) -> dict[str, Array]:
        """The summary statistics, in named groups."""
        features, stats, size = self.features, self.moments, self.sets.size
        varies, detailed = features.indicator_varies, features.detailed
        shares = self.sets.moments(self.indicators.astype(np.float64)).mean
        changing, constant = shares[:, np.flatnonzero(varies)], shares[:, np.flatnonzero(~varies)]
        first, second = (detailed[side] for side in np.triu_indices(features.n_correlated, 1))
        spread = np.sqrt(stats.deviation * stats.deviation + _LEAST_DEVIATION**2)
        covariance = self.sets.mean(self._gaps(first) * self._gaps(second))
        return {
            "fixed": np.hstack([stats.mean[:, features.fixed], constant]),
            "size": np.log1p(size),
            "additive": or_zero(np.hstack([size, size * changing, (stats.count * stats.mean)[:, detailed]])),
            "shares": changing,
            "moments": np.hstack(
                [part[:, features.varying] for part in (stats.mean, stats.deviation, stats.low, stats.high)]
            ),
            "range": (stats.high - stats.low)[:, detailed],
            "skew": (stats.third / (spread * spread * spread))[:, detailed],
            "correlation": covariance / (spread[:, first] * spread[:, second]),
            "own": np.hstack([size[:, :0], *self._each("statistics", self.z[:, features.numbers])]),
        }

    def _gaps(self, chosen: np.ndarray) -> Array:
        return self.z[:, chosen] - self.sets.spread(self.moments.mean[:, chosen])

    def _each(self, method: str, *more: Array) -> list[Array]:
        return [getattr(kind, method)(self.cells, *more) for kind in self.features.kinds]


class View:
    """The same sets in every table, the main one first."""

    def __init__(self, tables: Sequence[TableView], scales: SummaryScales) -> None:
        self.tables, self.main, self.scales = tuple(tables), tables[0], scales
        self._shared: dict[Any, Any] = {}

    @cached_property
    def summary(self) -> Array:
        """float32 statistics of each set, NaN where undefined. Set-level columns come first, and then the sizes."""
        return summary_of(self.tables)

    @cached_property
    def statistics(self) -> Array:
        """What the learners that take a flat table see, in float32: a row for each set, or for each element."""
        if not self.per_element:
            return np.hstack([self.summary, on_grid(np.hstack([table.details for table in self.tables]))])
        return np.hstack([on_grid(self.main.in_context), self.main.sets.spread(self.summary)])

    @property
    def per_element(self) -> bool:
        return self.main.features.roles.per_element

    @cached_property
    def units(self) -> Segments:
        """The main table's rows, grouped by what is predicted: their sets, or each by itself."""
        sets, rows = self.main.sets, self.main.cells.values.shape[0]
        return Segments(arange(rows), rows, sets.weights * 0 + 1) if self.per_element else sets

    def per_unit(self, per_set: Array) -> Array:
        return self.main.sets.spread(per_set) if self.per_element else per_set

    @cached_property
    def context(self) -> Array:
        """The statistics that a network's head sees."""
        return self.scales.ranked(self.summary)

    def shared(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Compute once what several members need."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]


def summary_of(tables: Sequence[TableView]) -> Array:
    return on_grid(np.hstack([table.blocks[name] for name in tables[0].blocks for table in tables]))


def summary_layout(tables: Sequence[TableView]) -> np.ndarray:
    """Return the name of the block that each column of the summary belongs to."""
    return np.repeat(
        list(tables[0].blocks), [sum(t.blocks[name].shape[1] for t in tables) for name in tables[0].blocks]
    )
