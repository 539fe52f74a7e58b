"""What learners see of some sets: each table's scaled rows, and each set's statistics, worked out when first asked for.

Everything is computed in float64 and within one set, so neither row order nor batch mates matter.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from setwise._arrays import Array, Moments, Segments, arange
from setwise._arrays.operations import is_traced
from setwise._arrays.segments import Order
from setwise._columns.details import ordered_statistics
from setwise._columns.embedding import ScaledRows, scaled
from setwise._columns.features import Features, measures_of
from setwise._columns.kind import Cells
from setwise._columns.names import Name, Named, Names, each_named, joined, named, nothing, pairs
from setwise._columns.scaling import SummaryScales, on_grid, or_zero, soft_clip
from setwise._jit import cached_property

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
        self.given_sizes = cells.sets.size
        if features.resizing:
            bounded = np.clip(self.given_sizes, features.resizing.least, features.resizing.most)
            growth = np.where(self.given_sizes > 0, self.given_sizes / bounded, 1.0)
            weights = cells.sets.weights / cells.sets.spread(growth)
            cells = replace(cells, sets=replace(cells.sets, weights=weights, growth=growth))
        cells = cells.in_shares()
        self.features, self.cells, self.sets = features, cells, cells.sets

    @property
    def _compiled(self) -> bool:
        return self.features.is_embedding and not is_traced(self.cells.values)

    @cached_property
    def z(self) -> Array:
        """The scaled measures, NaN where missing."""
        if self._compiled:
            return scaled(self.features, self.cells.values, np.empty(self.cells.values.shape))
        return self.features.scales(measures_of(self.features.kinds, self.cells).values)

    @property
    def measures(self) -> Named:
        return Named(self.z, Names(partial(self.features.scaled_names, self.cells)))

    @cached_property
    def moments(self) -> Moments:
        return self.sets.moments(self.z)

    @property
    def _set_moments(self) -> Moments:
        """The moments of the measures as each set sees them at its own cutoff, which here is how ``z`` has them."""
        return self.moments

    @cached_property
    def _indicators(self) -> Named:
        flagged = self.measures[self.features.flagged]
        return joined([*self._each("indicators"), named(np.isnan(flagged.values), "{} missing", flagged.names)])

    @cached_property
    def _codes(self) -> Named:
        return joined([nothing(self.z[:, :0].astype(np.int64)), *self._each("codes")])

    @property
    def codes(self) -> Array:
        return self._codes.values

    @cached_property
    def positions(self) -> Array:
        return np.hstack(
            [self.cells.values[:, :0], *(each.values for each in self._each("positions"))], dtype=np.float32
        )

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
        indicators = self._indicators.values[:, np.flatnonzero(features.indicator_varies)]
        rows = np.hstack([soft_clip(numbers), indicators, soft_clip(self.vectors.astype(np.float32))], dtype=np.float32)
        # Elements with nothing to tell them apart can still be counted.
        return rows if rows.shape[1] else (self.sets.weights * 0 + 1).astype(np.float32)

    @cached_property
    def _vectors(self) -> Named:
        return joined([nothing(self.cells.values), *self._each("vectors")])

    @property
    def vectors(self) -> Array:
        return self._vectors.values

    @cached_property
    def details(self) -> Named:
        """Statistics of each set beyond the summary."""
        parts = [nothing(self.sets.size)]
        if self.features.rich:
            parts += [ordered_statistics(self.sets, self.measures[[k]], order) for k, order in self._orders.items()]
            parts += self._each_of_sets("details")
            parts.append(named(self.sets.mean(self.vectors), "mean of {}", self._vectors.names))
        return joined(parts)

    @cached_property
    def in_context(self) -> Named:
        """Each row as a learner on statistics takes it: by itself, and by its place in its set."""
        names, varying = self.measures.names, self.features.varying
        gaps = self._gaps(varying)
        relative = gaps / self.sets.spread(self.moments.deviation[:, varying] + _LEAST_DEVIATION)
        centred = {"{} less its set's mean": gaps, "{} in deviations from its set's mean": relative}
        parts = [self.measures, each_named(centred, names[varying])]
        for k, order in self._orders.items():
            rank, below = order.rank, order.below * self.sets.spread(self.sets.size)
            parts.append(named(np.rint(rank * 2**16) / 2**16, "rank of {} in its set", names[[k]]))
            parts.append(named(np.rint(below * 2**16) / 2**16, "count of rows with smaller {}", names[[k]]))
        return joined([*parts, self._indicators, self._codes, self._vectors])

    @cached_property
    def _orders(self) -> dict[int, Order]:
        if self.features.running:
            return {}
        chosen = self.features.detailed[self.features.detailed < self.features.n_unlogged]
        return {k: self.sets.order(self.z[:, [k]]) for k in chosen.tolist()}

    @cached_property
    def blocks(self) -> dict[str, Named]:
        """The summary statistics, in groups."""
        features, stats, size, names = self.features, self._set_moments, self.sets.size, self.measures.names
        detailed, rows = features.detailed, self.cells.rows_name
        shares = Named(self.sets.moments(self._indicators.values.astype(np.float64)).mean, self._indicators.names)
        changing = shares[np.flatnonzero(features.indicator_varies)]
        constant = shares[np.flatnonzero(~features.indicator_varies)]
        first, second = (detailed[side] for side in np.triu_indices(features.n_correlated, 1))
        spread = np.sqrt(stats.deviation * stats.deviation + _LEAST_DEVIATION**2)
        means = self.moments.mean
        covariance = self.sets.covariance(self.z[:, first], self.z[:, second], means[:, first], means[:, second])
        correlation = covariance / (spread[:, first] * spread[:, second])

        def of(template: str, values: Array, chosen: np.ndarray) -> Named:
            return named(values[:, chosen], template, names[chosen])

        additive = [
            named(size, "count of {}", rows),
            named(or_zero(size * changing.values), "count of {}", changing.names),
            of("sum of {}", or_zero(stats.count * stats.mean), detailed),
        ]
        moments = {"mean": stats.mean, "deviation": stats.deviation, "minimum": stats.low, "maximum": stats.high}
        return {
            "fixed": joined([of("{}", stats.mean, features.fixed), constant]),
            "size": named(np.log1p(size), "log of count of {}", rows),
            "additive": joined(additive),
            "shares": named(changing.values, "share of {}", changing.names),
            "moments": joined([of(word + " of {}", part, features.varying) for word, part in moments.items()]),
            "range": of("range of {}", stats.high - stats.low, detailed),
            "skew": of("skew of {}", stats.third / (spread * spread * spread), detailed),
            "correlation": named(correlation, "correlation of {}", pairs("{} and {}", names[first], names[second])),
            "own": joined([nothing(size), *self._each_of_sets("statistics")]),
        }

    def _gaps(self, chosen: np.ndarray) -> Array:
        return self.z[:, chosen] - self.sets.spread(self.moments.mean[:, chosen])

    def _each(self, method: str) -> list[Named]:
        return [kind.give(method, self.cells) for kind in self.features.kinds]

    def _each_of_sets(self, method: str) -> list[Named]:
        numbers = self.measures[self.features.numbers]
        return [kind.give(method, self.cells, numbers) for kind in self.features.kinds]


class View:
    """The same sets in every table, the main one first."""

    def __init__(self, tables: Sequence[TableView], scales: SummaryScales) -> None:
        self.tables, self.main, self.scales = tuple(tables), tables[0], scales
        self._shared: dict[Any, Any] = {}

    @cached_property
    def _summary(self) -> Named:
        return summary_of(self.tables)

    @property
    def summary(self) -> Array:
        """float32 statistics of each set, NaN where undefined. Set-level columns come first, and then the sizes."""
        return self._summary.values

    @cached_property
    def _statistics(self) -> Named:
        if self.per_element:
            of_sets = Named(self.main.sets.spread(self.summary), self._summary.names)
            return joined([_on_grid(self.main.in_context), of_sets])
        return joined([self._summary, _on_grid(joined([table.details for table in self.tables]))])

    @property
    def statistics(self) -> Array:
        """What the learners that take a flat table see, in float32: a row for each set, or for each element."""
        return self._statistics.values

    @cached_property
    def names(self) -> tuple[Name, ...]:
        """The name of each column of `statistics`. Those of measures are of their scaled values. No sets are needed."""
        return tuple(self._statistics.names)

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

    def at_given_size(self, per_set: Array) -> Array:
        """Return predictions for the sets as they were given, from those for the sets as they are seen."""
        resizing, extensive = self.main.features.resizing, self.main.features.roles.extensive
        if extensive:
            return per_set * ((self.main.given_sizes - 1) * np.array(extensive, np.float64) + 1)
        return per_set * self.main.sets.growth if resizing and resizing.is_total else per_set

    @cached_property
    def context(self) -> Array:
        """The statistics that a network's head sees."""
        return self.scales.ranked(self.summary)

    def shared(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Compute once what several members need."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]


def _on_grid(statistics: Named) -> Named:
    return Named(on_grid(statistics.values), statistics.names)


def summary_of(tables: Sequence[TableView]) -> Named:
    return _on_grid(joined([table.blocks[name] for name in tables[0].blocks for table in tables]))


def summary_layout(tables: Sequence[TableView]) -> np.ndarray:
    """Return the name of the block that each column of the summary belongs to."""
    return np.repeat(
        list(tables[0].blocks), [sum(t.blocks[name].shape[1] for t in tables) for name in tables[0].blocks]
    )
