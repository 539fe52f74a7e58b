"""Categories: indicators for the commonest, and learned vectors where there are many."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from setwise._arrays import Array, Segments
from setwise._columns.details import distinct
from setwise._columns.kind import Cells, ColumnKind, Tokens
from setwise._records import record
from setwise._sets import Column, Roles

_MOST_HOT = 32
_MOST_EMBEDDED = 50_000
# Nothing can be learned about a category that fewer sets hold.
_LEAST_HOLDERS = 3
# Bounds on a table's details: its columns, the categories whose shares are given, the categories in one column within
# which numbers are summarised, and all such summaries together.
_MOST_DETAILED, _COUNTED, _MOST_COMPARED, _COMPARED_CELLS = 16, 200, 40, 400


@record("category", "columns n_hot n_embedded varies")
@dataclass(frozen=True, eq=False)
class Category(ColumnKind):
    """Codes count from the category that the most sets hold. Each attribute has one entry a column.

    Attributes:
        n_hot: How many categories get an indicator. One more indicator marks a missing value.
        n_embedded: How many categories get a learned vector; 0 where indicators suffice.
        varies: Whether the column varies within sets.
    """

    n_hot: np.ndarray
    n_embedded: np.ndarray
    varies: np.ndarray

    order = 30

    @staticmethod
    def claims(column: Column, roles: Roles) -> bool:
        return column.kind == "categorical"

    @staticmethod
    def settle(column: Column, cells: np.ndarray, sets: Segments) -> Column:
        """Categories that the sample lacks are left out, so that at prediction they count as unseen."""
        holders = _holders(cells, sets, len(column.categories))
        order = sorted(np.flatnonzero(holders), key=lambda code: (-holders[code], column.categories[code]))
        return replace(column, categories=tuple(column.categories[code] for code in order))

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        codes, counts = sample.values[:, columns], np.array([len(sample.columns[k].categories) for k in columns])
        common = np.array(
            [(_holders(codes[:, k], sample.sets, count) >= _LEAST_HOLDERS).sum() for k, count in enumerate(counts)]
        )
        return cls(
            columns,
            n_hot=np.where(counts <= _MOST_HOT, counts, np.minimum(common, _MOST_HOT)),
            n_embedded=np.where(common > _MOST_HOT, np.minimum(common, _MOST_EMBEDDED), 0),
            varies=(sample.sets.moments(np.nan_to_num(codes, nan=-2)).deviation > 0).any(0),
        )

    def indicators(self, cells: Cells) -> Array:
        parts = []
        for column, n_hot in zip(self.columns, self.n_hot, strict=True):
            code = cells.values[:, [column]]
            parts += [code == np.arange(n_hot), np.isnan(code)]
        return np.hstack(parts)

    @property
    def indicator_varies(self) -> np.ndarray:
        return np.repeat(self.varies, self.n_hot + 1)

    def codes(self, cells: Cells) -> Array:
        """Return 0 for a missing, rare or unseen category."""
        codes = cells.values[:, self.columns[self.n_embedded > 0]]
        return np.where(codes < np.array(self.n_codes), codes + 1, 0).astype(np.int64)

    @property
    def n_codes(self) -> tuple[int, ...]:
        return tuple(self.n_embedded[self.n_embedded > 0].tolist())

    def tokens(self, cells: Cells) -> dict[str, Callable[[], Tokens]]:
        return {f"category {k}": partial(_tokens, cells, k) for k in self.columns.tolist()}

    def details(self, cells: Cells, numbers: Array) -> Array:
        """Return how many categories a set has, the shares of further ones, and the numbers within the commonest."""
        sets, time, parts = cells.sets, cells.time, [super().details(cells, numbers)]
        columns = self.columns[self.varies].tolist()[:_MOST_DETAILED]
        for column in columns:
            codes, count = cells.values[:, [column]], len(cells.columns[column].categories)
            order = sets.order(codes)
            parts += [distinct(sets, order), sets.extreme(order.equal, "max"), sets.moments(codes).mean]
            if (counted := min(count, _COUNTED // len(columns))) > _MOST_HOT:
                sizes = sets.within(codes, counted).size.reshape(-1, counted)
                parts.append(sets.per_row(sizes[:, _MOST_HOT:]))
            each = max(numbers.shape[1], 1) * (3 if time is None else 7)
            if (compared := min(count, _MOST_COMPARED, _COMPARED_CELLS // len(columns) // each)) < 1:
                continue
            inner = sets.within(codes, compared)
            stats = inner.moments(numbers)
            found = [stats.mean, stats.low, stats.high]
            if time is not None:
                first, last = (inner.at_extreme(numbers, time, how) for how in ("min", "max"))
                now = sets.extreme(time, "max") if cells.cutoffs is None else cells.cutoffs
                found += [first, last, last - first, np.arcsinh(inner.extreme(sets.spread(now) - time, "min"))]
            if (within := np.hstack(found)).shape[1]:
                parts.append(within.reshape(-1, compared * within.shape[1]))
        return np.hstack(parts)

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        return {"of a category that training did not see, and taken as none of the known ones.": values < 0}


def _tokens(cells: Cells, column: int) -> Tokens:
    codes = cells.values[:, column]
    return Tokens("categories", np.where(np.isnan(codes), -2, codes).astype(np.int64))


def _holders(codes: np.ndarray, sets: Segments, count: int) -> np.ndarray:
    """Return how many sets hold each category."""
    known, base = codes >= 0, max(count, 1)
    return np.bincount(np.unique(sets.index[known] * base + codes[known].astype(np.int64)) % base, minlength=count)
