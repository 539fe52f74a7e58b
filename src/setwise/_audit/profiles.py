"""Describing a table's rows: in training for a `TableProfile`, and later to hold them against it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Self

import numpy as np
import polars as pl

from setwise._build.buckets import veiled
from setwise._columns.features import magnitudes_of
from setwise._columns.preprocessing import chunks
from setwise._schema.profile import ColumnProfile, TableProfile
from setwise._sets import Sets

PERIODS = 12  # Training's latest rows are parted into at most so many.
FEWEST_ROWS = 30  # Fewer of the newest rows are not judged by themselves.
_MOST_CATEGORIES, _MOST_COLUMNS = 50, 100


@dataclass(frozen=True, eq=False)
class Observed:
    """Some rows of a table, the oldest first.

    Attributes:
        cells: Numbers as floats, and categories as text.
        prints: A hash of each row without its key.
        times: None if the rows have no order in time.
        unlinked: For each link, whether each row leads to no parent.
    """

    cells: pl.DataFrame
    prints: np.ndarray
    times: np.ndarray | None
    unlinked: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.prints)

    def between(self, start: int, stop: int) -> Self:
        times = None if self.times is None else self.times[start:stop]
        unlinked = {link: rows[start:stop] for link, rows in self.unlinked.items()}
        return replace(
            self, cells=self.cells[start:stop], prints=self.prints[start:stop], times=times, unlinked=unlinked
        )

    def start_of_latest(self, count: int) -> int:
        """Return where the latest ``count`` rows start, with all the rows of the same time as the first."""
        if self.times is None or not 0 < count < len(self):
            return 0
        return int(np.searchsorted(self.times, self.times[-count]))

    def periods(self, length: int) -> list[Self]:
        """Part the rows into runs of at least about this length."""
        count = max(len(self) // length, 1) if length else 1
        edges = sorted({0, len(self), *(self.start_of_latest(k * length) for k in range(1, count))})
        return [self.between(start, stop) for start, stop in pairwise(edges)]

    def ends(self, length: int) -> Iterator[Self]:
        """Yield the latest period, its latest quarter, and so on, since a fault may be only days old."""
        yield self.between(self.start_of_latest(length), len(self))
        length = min(length, len(self))
        while (length := length // 4) >= FEWEST_ROWS and self.times is not None:
            yield self.between(self.start_of_latest(length), len(self))

    def doubled(self) -> tuple[int, int]:
        """Return how many distinct rows stand an even number of times, and how many there are."""
        counts = np.unique(self.prints, return_counts=True)[1]
        return int((counts % 2 == 0).sum()), len(counts)


def profile_of(rows: Observed, period: int) -> TableProfile:
    periods = rows.periods(period)
    columns = {cells.name: _column_profile(cells, [part.cells[cells.name] for part in periods]) for cells in rows.cells}
    doubled = max(even / distinct for even, distinct in (part.doubled() for part in periods))
    unlinked = {link: max(float(part.unlinked[link].mean()) for part in periods) for link in rows.unlinked}
    return TableProfile(period, columns, doubled, unlinked, {})


def _column_profile(cells: pl.Series, periods: list[pl.Series]) -> ColumnProfile:
    missing = [part.null_count() / len(part) for part in periods]
    profile, given = ColumnProfile((min(missing), max(missing))), [part for part in periods if part.count()]
    if not given:
        return profile
    if cells.dtype == pl.String:
        common, each = list(shares_of(cells))[:_MOST_CATEGORIES], [shares_of(part) for part in given]
        least = {veiled(label): min(shares.get(label, 0.0) for shares in each) for label in common}
        others = max(1 - sum(shares.get(label, 0.0) for label in common) for shares in each)
        return replace(profile, categories=least, others=others)
    medians = [float(np.nanmedian(part.to_numpy())) for part in given]
    quartiles = np.nanquantile(cells.to_numpy(), [0.25, 0.5, 0.75]).tolist()
    sizes = magnitudes_of(cells.to_numpy()[:, None])[:, 0]
    magnitudes = () if np.isnan(sizes).any() else tuple(sizes.tolist())
    return replace(profile, magnitudes=magnitudes, quartiles=tuple(quartiles), medians=(min(medians), max(medians)))


def shares_of(labels: pl.Series) -> dict[str, float]:
    """Return each category's share of the cells that are given, the largest first."""
    counts = labels.drop_nulls().alias("label").value_counts(normalize=True, name="share")
    return dict(counts.sort("share", "label", descending=[True, False]).iter_rows())


def observed_in(table: Sets) -> Observed:
    """Return the rows of a bounded number of sets. Under cutoffs, they are ordered by their age at the cutoff."""
    shuffled = np.random.default_rng(0).permutation(len(table))
    some = table[np.sort(np.concatenate(list(islice(chunks(table, shuffled), 2))))]
    values, cells, times = some.values, [], None
    for column, own in zip(some.columns[:_MOST_COLUMNS], values.T, strict=False):
        numbers = pl.Series(column.name, own, nan_to_null=True)
        if column.name == some.roles.time and some.cutoffs is not None:
            times = np.nan_to_num(own - some.cutoffs[some.set_index], nan=-np.inf)
        elif column.kind == "numeric":
            cells.append(numbers)
        elif column.kind == "categorical" and not column.hashed:
            codes = pl.Series(np.where(own >= 0, own, np.nan), nan_to_null=True).cast(pl.Int64)
            cells.append(pl.Series(column.name, column.categories, pl.String).gather(codes))
    order = np.arange(len(values)) if times is None else np.argsort(times, kind="stable")
    prints = pl.DataFrame(np.column_stack([some.set_index, values[:, :_MOST_COLUMNS]]), orient="row").hash_rows()
    frame = pl.DataFrame([column.gather(order) for column in cells])
    return Observed(frame, prints.to_numpy()[order], None if times is None else times[order])


def profile_of_elements(table: Sets) -> TableProfile | None:
    """Return the profile of one table of some sets, or None if it has no rows."""
    rows = observed_in(table)
    if not len(rows):
        return None
    period = 0 if rows.times is None else max(len(rows) // PERIODS, 2 * FEWEST_ROWS)
    return replace(profile_of(rows, period), size=(float(table.sizes.mean()), float(table.sizes.std())))
