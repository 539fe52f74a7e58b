"""Categories: indicators for the commonest, and learned vectors where there are many."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from setwise._arrays import Array, Segments
from setwise._arrays.prefixes import Prefixes
from setwise._build.buckets import FEWEST_HOLDERS, veiled
from setwise._columns.details import distinct
from setwise._columns.kind import Cells, ColumnKind, Tokens
from setwise._columns.names import Named, each_named, joined, labels, named, nothing
from setwise._records import record
from setwise._schema.columns import MISSING_CATEGORIES
from setwise._sets import Column, Roles
from setwise._sources.spelling.numbers import canonical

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
    flag = "categorical"
    holds = "categorical"

    @classmethod
    def claims(cls, column: Column, roles: Roles) -> bool:
        return column.kind == "categorical" and column.meaning != "element"

    @staticmethod
    def settle(column: Column, cells: np.ndarray, sample: Cells) -> Column:
        """Categories that the sample lacks are left out, and so later count as unseen. Rare ones are veiled."""
        holders = holders_of(cells, sample.sets.index, len(column.categories))
        order = sorted(np.flatnonzero(holders), key=lambda code: (-holders[code], column.categories[code]))
        is_rare = holders_of(cells, sample.ids, len(column.categories)) < FEWEST_HOLDERS
        stored = [column.categories[code] for code in order]
        for place in np.flatnonzero(is_rare[order]) if not column.hashed else ():
            if stored[place] not in MISSING_CATEGORIES:
                stored[place] = veiled(canonical(stored[place].strip()))
        return replace(column, categories=tuple(stored))

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        return cls.counted(columns, sample, np.array([len(sample.columns[k].categories) for k in columns]))

    @classmethod
    def counted(cls, columns: np.ndarray, sample: Cells, counts: np.ndarray) -> Self:
        """Fit, given how many categories the sample has in each column."""
        codes = sample.values[:, columns]
        common = np.array(
            [
                (holders_of(codes[:, k], sample.sets.index, count) >= _LEAST_HOLDERS).sum()
                for k, count in enumerate(counts)
            ]
        )
        return cls(
            columns,
            n_hot=np.where(counts <= _MOST_HOT, counts, np.minimum(common, _MOST_HOT)),
            n_embedded=np.where(common > _MOST_HOT, np.minimum(common, _MOST_EMBEDDED), 0),
            varies=(sample.sets.moments(np.nan_to_num(codes, nan=-2)).deviation > 0).any(0),
        )

    def seen_categories(self, cells: Cells, column: int) -> tuple[str, ...]:
        return cells.columns[column].categories

    def indicators(self, cells: Cells) -> Array:
        parts = []
        for column, n_hot in zip(self.columns, self.n_hot, strict=True):
            code = cells.values[:, [column]]
            name, categories = cells.names([column]), labels(cells.columns[column].categories[:n_hot])
            parts.append(named(code == np.arange(n_hot), "{} = {}", name, categories))
            parts.append(named(np.isnan(code), "{} missing", name))
        return joined(parts)

    @property
    def indicator_varies(self) -> np.ndarray:
        return np.repeat(self.varies, self.n_hot + 1)

    def codes(self, cells: Cells) -> Array:
        """Return 0 for a missing, rare or unseen category."""
        embedded = self.columns[self.n_embedded > 0]
        codes = cells.values[:, embedded]
        codes = np.where(codes < np.array(self.n_codes), codes + 1, 0).astype(np.int64)
        return named(codes, "rarity of {}", cells.names(embedded))

    @property
    def n_codes(self) -> tuple[int, ...]:
        return tuple(self.n_embedded[self.n_embedded > 0].tolist())

    def tokens(self, cells: Cells) -> dict[str, Callable[[], Tokens]]:
        return {f"category {k}": partial(_tokens, cells, k) for k in self.columns.tolist()}

    def details(self, cells: Cells, numbers: Named) -> Named:
        """Return how many categories a set has, the shares of further ones, and the numbers within the commonest."""
        sets, parts = cells.sets, [nothing(cells.sets.size)]
        columns = self.columns[self.varies].tolist()[:_MOST_DETAILED]
        for column in columns:
            codes, name = cells.values[:, [column]], cells.names([column])
            categories = self.seen_categories(cells, column)
            n_distinct, commonest = _variety(sets, codes)
            variety = {
                "number of distinct {}": n_distinct,
                "share of the commonest {}": commonest,
                "mean rarity of {}": sets.moments(codes).mean,
            }
            parts.append(each_named(variety, name))
            if (counted := min(len(categories), _COUNTED // len(columns))) > _MOST_HOT:
                shares = sets.per_row(sets.within(codes, counted).size.reshape(-1, counted)[:, _MOST_HOT:])
                parts.append(named(shares, "share of {} = {}", name, labels(categories[_MOST_HOT:counted])))
            each = max(numbers.shape[1], 1) * (3 if cells.time is None else 7)
            if compared := min(len(categories), _MOST_COMPARED, _COMPARED_CELLS // len(columns) // each):
                within = _within(cells, codes, compared, numbers)
                if within.shape[1]:
                    values = within.values.reshape(-1, compared * within.shape[1])
                    parts.append(
                        named(values, "{2} where {0} = {1}", name, labels(categories[:compared]), within.names)
                    )
        return joined(parts)

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        return {"unseen_category": values < 0}


def _variety(sets: Segments, codes: Array) -> tuple[Array, Array]:
    """Return each set's number of categories, and the share of its commonest."""
    if isinstance(sets, Prefixes):
        return sets.variety(codes)
    order = sets.order(codes)
    return distinct(sets, order), sets.extreme(order.equal, "max")


def _within(cells: Cells, codes: Array, count: int, numbers: Named) -> Named:
    """Return statistics with a row for each set and each of the first ``count`` categories."""
    inner = cells.sets.within(codes, count)
    stats, time = inner.moments(numbers.values), cells.time
    found = {"mean of {}": stats.mean, "minimum of {}": stats.low, "maximum of {}": stats.high}
    if time is None:
        return each_named(found, numbers.names)
    first, last = (inner.at_extreme(numbers.values, time, how) for how in ("min", "max"))
    found |= {"first {}": first, "last {}": last, "change in {}": last - first}
    now = cells.sets.extreme(time, "max") if cells.cutoffs is None else cells.cutoffs
    since = np.arcsinh(now - inner.extreme(time, "max").reshape(-1, count)).reshape(-1, 1)
    return joined([each_named(found, numbers.names), named(since, "time since the last {}", cells.time_name)])


def _tokens(cells: Cells, column: int) -> Tokens:
    codes = cells.values[:, column]
    return Tokens("categories", np.where(np.isnan(codes), -2, codes).astype(np.int64))


def holders_of(codes: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """Return how many of the rows' owners hold each category."""
    known, base = codes >= 0, max(count, 1)
    return np.bincount(np.unique(owners[known] * base + codes[known].astype(np.int64)) % base, minlength=count)
