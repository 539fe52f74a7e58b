"""`Segments`: weighted rows that belong to sets, and the statistics of each set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from setwise._arrays.operations import Array, arange, is_traced, scatter, take
from setwise._jit import is_worth_compiling

# Up to this many cells, a list of all pairs costs NumPy about a hundredth of a second.
_MOST_LISTED_CELLS = 2**21
_SIGNS = {"max": 1, "min": -1}


@dataclass(frozen=True)
class Moments:
    """Statistics of shape (sets, columns) over the values that are present; NaN where a set has none.

    ``count`` is their weight, and ``third`` their mean cubed deviation.
    """

    count: Array
    mean: Array
    deviation: Array
    low: Array
    high: Array
    third: Array


@dataclass(frozen=True)
class Order:
    """For each row, the shares of its set's weight that lie ``below`` its value, at it, and in the row itself.

    ``previous`` is the next smaller value in the set. All but ``own`` are NaN where the value is missing.
    """

    below: Array
    equal: Array
    previous: Array
    own: Array

    @property
    def rank(self) -> Array:
        return self.below + self.equal / 2


@dataclass(frozen=True, eq=False)
class Segments:
    """Row ``r`` belongs to set ``index[r]`` of ``count``, and has the multiplicity ``weights[r, 0]``.

    ``growth`` is what each set's weights have been divided by, if they have.
    """

    index: Array
    count: Array
    weights: Array
    growth: Array = None

    @cached_property
    def size(self) -> Array:
        """Each set's weight, of shape (sets, 1)."""
        return scatter(self.weights, self.index, self.count)

    def total(self, values: Array) -> Array:
        """Return weighted sums, in which a missing value counts as zero."""
        if _runs_compiled(values, 3):
            from setwise._arrays import kernels

            out = np.zeros((self.count, values.shape[1]))
            kernels.add_present(*self._for_kernel(values), out)
            return out
        return scatter(np.where(np.isnan(values), 0, values) * self.weights, self.index, self.count)

    def mean(self, values: Array) -> Array:
        """Return `total` over `size`, which is zero for an empty set."""
        return self.total(values) / np.where(self.size > 0, self.size, 1)

    def per_row(self, totals: Array) -> Array:
        """Divide by each set's size. That is undefined for an empty one."""
        return totals / np.where(self.size > 0, self.size, np.nan)

    def extreme(self, values: Array, how: str) -> Array:
        """Return the ``min`` or ``max`` of the values that are present, or NaN."""
        far = np.inf if how == "min" else -np.inf
        if _runs_compiled(values, 3):
            from setwise._arrays import kernels

            found = np.full((self.count, values.shape[1]), far)
            kernels.fill_extremes(*self._for_kernel(values), _SIGNS[how], found)
        else:
            found = scatter(np.where(np.isnan(values) | (self.weights == 0), far, values), self.index, self.count, how)
        return np.where(found == far, np.nan, found)

    def quantiles(self, values: Array, order: Order, shares: np.ndarray) -> Array:
        """Return the least values of one column, whose `order` is given, up to which a set holds these shares."""
        reached = order.below + order.equal
        if not _runs_compiled(values, 3 * len(shares)):
            return self.extreme(np.where(reached >= shares, values, np.nan), "min")
        from setwise._arrays import kernels

        found = np.full((self.count, len(shares)), np.inf)
        kernels.fill_quantiles(values.ravel(), reached.ravel(), self.index, shares, found)
        return np.where(found == np.inf, np.nan, found)

    def spread(self, per_set: Array) -> Array:
        """Give each row its set's value."""
        return take(per_set, self.index)

    def covariance(self, a: Array, b: Array, mean_a: Array, mean_b: Array) -> Array:
        """Return the `mean` product of the distances of ``a`` and ``b`` from their sets' means."""
        return self.mean((a - self.spread(mean_a)) * (b - self.spread(mean_b)))

    def moments(self, values: Array) -> Moments:
        if is_traced(values) or not is_worth_compiling(10 * values.size):
            return self.plain_moments(values)
        from setwise._arrays import kernels

        out = np.zeros((6, self.count, values.shape[1]))
        kernels.fill_moments(np.ascontiguousarray(values, np.float64), self.index, self.weights.ravel(), out)
        return Moments(*out)

    def plain_moments(self, values: Array) -> Moments:
        """`moments` without its compiled loop, and with the same rounding."""
        count, low, high = self.total(~np.isnan(values) * 1.0), self.extreme(values, "min"), self.extreme(values, "max")
        divisor = np.where(count > 0, count, np.nan)
        mean = np.where(low == high, low, self.total(values) / divisor)
        gaps = values - self.spread(mean)
        gaps = np.where(np.isnan(gaps), 0, gaps)
        squares = self.weights * gaps * gaps
        second, third = (scatter(terms, self.index, self.count) / divisor for terms in (squares, squares * gaps))
        return Moments(count, mean, np.sqrt(second), low, high, third)

    def within(self, codes: Array, count: int) -> "Segments":
        """Split each set in ``count`` by its rows' codes. Rows with any other code get weight zero."""
        known = (codes >= 0) & (codes < count)
        index = self.index * count + np.where(known, codes, 0).astype(np.int64)[:, 0]
        return Segments(index, self.count * count, self.weights * known)

    def at_extreme(self, values: Array, by: Array, how: str) -> Array:
        """Return each column's mean where ``by`` is at its ``min`` or ``max``, among the rows that have a value."""
        if _runs_compiled(values, 10) and by.shape[1] == 1:
            from setwise._arrays import kernels

            cells, index, weights = self._for_kernel(values)
            out = np.zeros((4, self.count, values.shape[1]))
            kernels.fill_at_extreme(cells, by.ravel(), index, weights, _SIGNS[how], out)
            return out[0]
        by = np.where(np.isnan(values), np.nan, by)
        return self.moments(np.where(by == self.spread(self.extreme(by, how)), values, np.nan)).mean

    def order(self, values: Array) -> Order:
        """Sort one column, of shape (rows, 1), within each set. Equal values are treated alike."""
        if _runs_compiled(values, 30) and self._is_adjacent:
            from setwise._arrays import kernels

            out = np.empty((4, len(values)))
            kernels.fill_order(values.ravel(), self.weights.ravel(), self.offsets, out)
            return Order(*out[:, :, None])
        absent = np.isnan(values)
        present = np.where(absent, 0, self.weights)
        share = present / np.maximum(self.spread(scatter(present, self.index, self.count)), 1e-300)
        levels, level = np.unique(np.where(present > 0, values, np.inf)[:, 0], return_inverse=True)
        span = levels.shape[0] + 1
        keys, key = np.unique(self.index * span + level, return_inverse=True)
        equal = scatter(share, key, keys.shape[0])[:, 0]
        below = take(np.cumsum(equal) - equal, key)[:, None]
        below = below - self.spread(scatter(below, self.index, self.count, "min"))
        before = take(keys, np.maximum(key - 1, 0))
        follows = (key > 0) & (before // span == self.index)
        previous = np.where(follows, take(levels, before % span), np.nan)[:, None]
        parts = below, take(equal, key)[:, None], previous
        return Order(*(np.where(present > 0, part, np.nan) for part in parts), share)  # type: ignore[call-arg]

    def _for_kernel(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.ascontiguousarray(values), np.ascontiguousarray(self.index), self.weights.ravel()

    @cached_property
    def _is_adjacent(self) -> bool:
        return bool((np.diff(self.index) >= 0).all())

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each set's rows start, and the last set's end. They must be adjacent, and in no graph."""
        return np.searchsorted(self.index, np.arange(self.count + 1))

    def has_few_pairs(self, width: int) -> bool:
        """Return whether to list the `pairs`, with ``width`` cells each. A graph has no other way."""
        return is_traced(self.index) or (np.diff(self.offsets) ** 2.0).sum() * width <= _MOST_LISTED_CELLS

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The first and the second row of every ordered pair within a set. Each set's rows must be adjacent."""
        ones = self.index[:, None] * 0 + 1
        sizes = scatter(ones, self.index, self.count)[:, 0]
        partners = self.spread(sizes)
        before, n_pairs = np.cumsum(partners) - partners, np.sum(partners, axis=0)
        first = np.cumsum(scatter(ones, before, n_pairs)[:, 0]) - 1
        return first, arange(n_pairs) + take(self.spread(np.cumsum(sizes) - sizes) - before, first)


def _runs_compiled(values: Array, passes: int) -> bool:
    """Return whether to run a kernel in place of so many passes of NumPy, which give the same bits."""
    return not is_traced(values) and values.dtype == np.float64 and is_worth_compiling(passes * values.size)
