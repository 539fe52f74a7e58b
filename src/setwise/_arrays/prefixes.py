"""`Prefixes`: sets that are the first rows of shared histories, as a customer's purchases are at several cutoffs.

A history is cut where each of its sets ends. The pieces do not overlap, so `Segments` summarises them, and a set's
statistics follow from its last piece's and the next shorter set's. The cost is rows plus sets.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from setwise._arrays.segments import Moments, Segments
from setwise._build.cutoffs import first_from

# The ways in which `kernels.carry_forward` joins a shorter set's value with that of the further piece.
_JOINS = {"add": 0, "max": 1, "min": 2, "first": 3, "last": 4}


@dataclass(frozen=True, eq=False, kw_only=True)
class Prefixes(Segments):
    """Set ``i`` is the rows from ``starts[i]`` to ``stops[i]``. A row's ``index`` is the shortest set that holds it.

    It gives the statistics of `Segments` that have a running form, and so has no `order`, `quantiles` or `pairs`.

    Attributes:
        links: Pairs of a set and the next shorter one of its history, from short to long.
        longest: For each row, the longest set that holds it.
    """

    starts: np.ndarray
    stops: np.ndarray
    links: np.ndarray
    longest: np.ndarray

    @classmethod
    def of(cls, starts: np.ndarray, stops: np.ndarray, weights: np.ndarray, longest: np.ndarray) -> Self:
        """Sets that have rows either start together or do not overlap, and each row is in some set."""
        filled = np.flatnonzero(stops > starts)
        rising = filled[np.argsort(stops[filled], kind="stable")]
        index = np.repeat(rising, np.diff(stops[rising], prepend=0))
        neighbours = np.column_stack([rising[1:], rising[:-1]])
        links = neighbours[starts[rising[1:]] == starts[rising[:-1]]]
        return cls(index, len(starts), weights, starts=starts, stops=stops, links=links, longest=longest)

    @cached_property
    def _pieces(self) -> Segments:
        return Segments(self.index, self.count, self.weights)

    @cached_property
    def size(self) -> np.ndarray:
        return _carried(self._pieces.size.copy(), self.links, "add")

    def total(self, values: np.ndarray) -> np.ndarray:
        return _carried(self._pieces.total(values), self.links, "add")

    def extreme(self, values: np.ndarray, how: str) -> np.ndarray:
        return _carried(self._pieces.extreme(values, how), self.links, how)

    def at_extreme(self, values: np.ndarray, by: np.ndarray, how: str) -> np.ndarray:
        """``by`` must rise from each piece to the next, as time does."""
        return _carried(self._pieces.at_extreme(values, by, how), self.links, "first" if how == "min" else "last")

    def moments(self, values: np.ndarray) -> Moments:
        from setwise._arrays import kernels

        out = np.zeros((6, self.count, values.shape[1]))
        kernels.fill_moments(np.ascontiguousarray(values, np.float64), self.index, self.weights.ravel(), out)
        kernels.carry_moments(out, self.links)
        return Moments(*out)

    def spread(self, per_set: np.ndarray) -> np.ndarray:
        """Give each row the value of its history's longest set."""
        return per_set[self.longest]

    def covariance(self, a: np.ndarray, b: np.ndarray, mean_a: np.ndarray, mean_b: np.ndarray) -> np.ndarray:
        products = a * b
        found = total = self.total(products)
        if np.isnan(products).any():
            both = products * 0 + 1
            found = found - mean_a * self.total(b * both) - mean_b * (self.total(a * both) - mean_a * self.total(both))
        else:
            found = found - mean_a * mean_b * self.size
        # Where a column is constant, only rounding is left.
        return np.where(np.abs(found) > 1e-13 * np.abs(total), found, 0) / np.where(self.size > 0, self.size, 1)

    def within(self, codes: np.ndarray, count: int) -> Self:
        """The result has no ranges of rows, and so no `total_since` or `variety`."""
        pieces = self._pieces.within(codes, count)
        links = (self.links[:, None] * count + np.arange(count)[:, None]).reshape(-1, 2)
        return replace(self, index=pieces.index, count=pieces.count, weights=pieces.weights, links=links)

    def total_since(self, values: np.ndarray, times: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Return `total` over the rows that are later than their set's moment. Times rise within a history."""
        firsts = first_from(times.ravel(), self.starts, self.stops, np.nextafter(moments.ravel(), np.inf))
        # A history's sums start anew, so that no other history's rounding enters them.
        later = np.flatnonzero(self.longest[1:] == self.longest[:-1]) + 1
        terms = np.vstack([np.where(np.isnan(values), 0, values) * self.weights, np.zeros(values.shape[1])])
        running = _carried(terms, np.column_stack([later, later - 1]), "add")

        def before(rows: np.ndarray) -> np.ndarray:
            return running[np.where(rows > self.starts, rows - 1, -1)]

        return before(self.stops) - before(firsts)

    def variety(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how many different codes each set holds, and the share of the commonest among the rows with one."""
        given = np.flatnonzero(~np.isnan(codes[:, 0]))
        rows = given[np.lexsort((codes[given, 0], self.longest[given]))]
        repeats = (np.diff(codes[rows, 0]) == 0) & (np.diff(self.longest[rows]) == 0)
        links = np.column_stack([rows[1:], rows[:-1]])[repeats]
        is_first = codes * 0 + 1
        is_first[links[:, 0]] = 0
        weight_so_far = _carried(self.weights + codes * 0, links, "add")
        distinct = replace(self, weights=np.ones_like(self.weights)).total(is_first)
        return distinct, self.extreme(weight_so_far, "max") / np.maximum(self.total(codes * 0 + 1), 1e-300)


def _carried(values: np.ndarray, links: np.ndarray, how: str) -> np.ndarray:
    """Join each link's second row of ``values`` into its first, in order and in place."""
    if len(links):
        from setwise._arrays import kernels

        kernels.carry_forward(values, links, _JOINS[how])
    return values
