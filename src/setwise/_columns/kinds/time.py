"""The column that places rows in time. Rows of equal time are treated alike."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from setwise._arrays import Array
from setwise._arrays.prefixes import Prefixes
from setwise._build.selection import UNDECIDED
from setwise._columns.kind import Cells, ColumnKind
from setwise._columns.names import Name, Named, each_named, joined, named
from setwise._records import record
from setwise._sets import Column, Roles

# The recent windows hold these shares of the sample's rows.
_WINDOWS = (0.05, 0.2, 0.5)
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


@record("time", "columns latest windows recency longest_pause")
@dataclass(frozen=True, eq=False)
class Time(ColumnKind):
    """Ages count back from a set's cutoff or, in a model without cutoffs, from ``latest``. ``windows`` are ages.

    Attributes:
        recency: Under cutoffs, some quantiles of the age of a set's last row.
        longest_pause: The longest time without any row before a cutoff, or in the later half of the sample.
    """

    latest: float | None
    windows: np.ndarray
    recency: np.ndarray = field(default_factory=lambda: np.empty(0))
    longest_pause: float = 0.0

    order = 50
    flag = "time"
    holds = UNDECIDED  # Dates or numbers.

    @classmethod
    def claims(cls, column: Column, roles: Roles) -> bool:
        return column.name == roles.time

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        latest = float(np.nan_to_num(sample.whole.extreme(sample.time, "max")[0, 0]))
        kind = cls(columns, latest if sample.cutoffs is None else None, np.empty(0))
        ages = np.sort(kind._ages(sample), axis=None)
        ages = ages[~np.isnan(ages)]
        # Each window ends between two ages, so that rounding moves no row across its edge.
        ends = np.searchsorted(ages, np.quantile(ages, _WINDOWS), side="right") if len(ages) else np.empty(0, np.int64)
        ends = np.unique(ends[ends < len(ages)])
        kind = replace(kind, windows=0.53 * ages[ends - 1] + 0.47 * ages[ends])
        return kind if sample.cutoffs is None or not len(ages) else kind._with_pauses(sample)

    def _with_pauses(self, sample: Cells) -> Self:
        recency = (sample.cutoffs - sample.sets.extreme(sample.time, "max")).ravel()
        times = np.unique(sample.time[~np.isnan(sample.time)])
        moments = np.union1d(times[len(times) // 2 :], sample.cutoffs[sample.cutoffs > times[len(times) // 2]])
        quantiles = np.nanquantile(recency, np.linspace(0, 1, 41))
        return replace(self, recency=quantiles, longest_pause=float(np.diff(moments).max(initial=0)))

    def measures(self, cells: Cells) -> Array:
        """Return each row's age, how long before its set's last row it is, the gap before it, and its rank."""
        time, order = cells.time, cells.sets.order(cells.time)
        before_last = cells.sets.spread(cells.sets.extreme(time, "max")) - time
        # A rank is a sum of shares, whose last bits depend on the other sets in the batch.
        rank = np.rint(order.rank * 2**24) / 2**24
        measures = {
            "age of {}": self._ages(cells),
            "time from {} to the set's last": before_last,
            "gap before {}": time - order.previous,
            "rank of {}": rank,
        }
        return each_named(measures, cells.time_name)

    def drift(self, cells: Cells) -> np.ndarray:
        return np.array([1, np.nan, 0, np.nan])

    def statistics(self, cells: Cells, numbers: Named) -> Named:
        """Return the numbers' first and last values and trends, and the count, sums and means in each recent window."""
        sets, ages, values = cells.sets, self._ages(cells), numbers.values
        first, last = (sets.at_extreme(values, cells.time, how) for how in ("min", "max"))
        stats, when = sets.moments(values), sets.moments(ages)
        earlier = np.where(when.deviation > 0, 1 / np.maximum(when.deviation, 1e-300), np.nan)
        trend = -sets.covariance(values, ages, stats.mean, when.mean) * earlier
        parts = [each_named({"first {}": first, "last {}": last, "trend of {}": trend}, numbers.names)]
        for window in self.windows:
            count, means, sums = _in_window(cells, ages, values, window)
            span = [_span(cells, self.columns[0], float(window))]
            parts.append(named(count, "count of {} in the last {}", cells.rows_name, span))
            parts.append(named(means, "mean of {} in the last {}", numbers.names, span))
            parts.append(named(sums, "sum of {} in the last {}", numbers.names, span))
        return joined(parts)

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        return {} if self.latest is None else {"after_training": values > self.latest}

    def _ages(self, cells: Cells) -> Array:
        return (cells.sets.spread(cells.cutoffs) if self.latest is None else self.latest) - cells.time


def _in_window(cells: Cells, ages: Array, values: Array, window: float) -> tuple[Array, Array, Array]:
    """Return the count of each set's rows that are younger than ``window``, and their values' means and sums."""
    sets, width = cells.sets, values.shape[1]
    if isinstance(sets, Prefixes):
        terms = np.hstack([np.ones_like(ages), ~np.isnan(values), values])
        count, given, sums = np.split(sets.total_since(terms, cells.time, cells.cutoffs - window), [1, 1 + width], 1)
        return count, sums / np.where(given > 0, given, np.nan), sums
    recent = sets.moments(np.where(ages < window, np.hstack([ages * 0, values]), np.nan))
    return recent.count[:, :1], recent.mean[:, 1:], sets.total(np.where(ages < window, values, 0))


def _span(cells: Cells, column: int, window: float) -> Name:
    """Return a window's length in words, such as ``30 days``."""
    (name,) = cells.names([column])
    unit, length = f"of {name.text}", window
    if cells.columns[column].kind == "date":
        unit = next((unit for unit, seconds in _SECONDS.items() if window >= 2 * seconds), "seconds")
        length = window / _SECONDS[unit]
    return replace(name, text=f"{length:,.0f} {unit}" if length >= 10 else f"{length:.2g} {unit}", window=window)
