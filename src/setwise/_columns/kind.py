"""`ColumnKind`: what one kind of column adds to a model, and `Cells`, the table that it works on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from setwise._arrays import Array, Segments
from setwise._build.cells import sample_of
from setwise._columns.names import Name, Named, Names, labels, named, phrase
from setwise._sets import Column, Roles, Sets


@dataclass(frozen=True)
class Evidence:
    """What a kind is shown of a column that no flag names.

    Attributes:
        spelling: How the cells are written: as ``numbers``, ``dates``, ``words``, or typed ``categories``.
        cells: The cells as the source has them, or only the distinct ones. They stand for ``n_cells`` that are given.
    """

    spelling: str
    cells: pl.Series
    n_cells: int

    @cached_property
    def distinct(self) -> pl.Series:
        return self.cells.drop_nulls().unique(maintain_order=True)

    @property
    def sample(self) -> pl.Series:
        """Some distinct cells from all over the column."""
        return sample_of(self.distinct)


@dataclass(frozen=True)
class Tokens:
    """Integer ``keys``, one for each row, or else one for each entry of ``rows``, which occurs ``counts`` times there.

    A learner weighs the streams of one ``family`` together.
    """

    family: str
    keys: Array
    rows: Array = None
    counts: Array = None


@dataclass(frozen=True, eq=False)
class Cells:
    """One table in the model's columns and codes, as arrays or as a graph's tensors. Each set's rows are adjacent.

    Attributes:
        cutoffs: Each set's moment, of shape (sets, 1), if the model has them.
        declared: Whatever a graph cannot compute and takes as an input, by its name. For arrays, it is a cache.
        ids: In a sample that is being fitted, a number for each row's id, which several cutoffs may share.
        table: The table's name, which is "" for the main one.
        amounts: The rows as they were weighted, if ``sets`` holds their shares of each set instead.
        memory: During a fit, a place for what is dear to compute for a set, and is needed by several learners.
    """

    values: Array
    sets: Segments
    columns: tuple[Column, ...]
    roles: Roles
    cutoffs: Array = None
    declared: dict[str, Any] = field(default_factory=dict)
    ids: Array = None
    table: str = ""
    amounts: Segments | None = None
    memory: dict[Any, Any] | None = None

    @classmethod
    def of(cls, aligned: Sets, table: str = "") -> "Cells":
        """Return the rows whose weight is not zero, or all of them if each is to be predicted."""
        values, index = np.asarray(aligned.values), aligned.set_index
        weights = np.ones(len(index)) if aligned.weights is None else np.asarray(aligned.weights)
        if not (aligned.roles.per_element or (kept := weights > 0).all()):
            values, index, weights = values[kept], index[kept], weights[kept]
        cutoffs = aligned.cutoffs[:, None] if aligned.cutoffs is not None else None
        sets = Segments(index, len(aligned), weights[:, None])
        return cls(values, sets, aligned.columns, aligned.roles, cutoffs, table=table)

    def in_shares(self) -> "Cells":
        """Where a set stands for all its multiples, as a crystal's cell does, make its weights add up to one."""
        if not self.roles.repeats:
            return self
        totals = self.sets.spread(np.where(self.sets.size > 0, self.sets.size, 1))
        return replace(self, sets=replace(self.sets, weights=self.sets.weights / totals), amounts=self.sets)

    def names(self, places: Iterable[int]) -> Names:
        """Return the names of some columns, which in a further table are ``TABLE.COLUMN``."""
        prefix = f"{self.table}." if self.table else ""
        return Names(lambda: [Name(prefix + self.columns[k].name, (self.columns[k].name,), self.table) for k in places])

    def together(self, places: Iterable[int]) -> Names:
        """Return one name for several columns, such as ``x, y, z``."""
        return Names(lambda: [phrase(", ".join("{}" for _ in places), *self.names(places))])

    @property
    def rows_name(self) -> list[Name]:
        return [Name(self.table or "rows", table=self.table)]

    @property
    def time_name(self) -> Names:
        return self.names([k for k, column in enumerate(self.columns) if column.name == self.roles.time])

    @property
    def time(self) -> Array:
        """The column that places rows in time, or None."""
        places = [k for k, column in enumerate(self.columns) if column.name == self.roles.time]
        return self.values[:, places] if places else None

    def deviation_within(self, values: np.ndarray) -> np.ndarray:
        """Return each column's deviation from the means of its sets."""
        each = self.sets.moments(values)
        return np.sqrt(np.nansum(each.count * each.deviation**2, 0) / np.maximum(each.count.sum(0), 1e-300))

    @property
    def whole(self) -> Segments:
        """All rows as one set."""
        return Segments(self.sets.index * 0, 1, self.sets.weights)


@dataclass(frozen=True, eq=False)
class ColumnKind:
    """All of a table's columns of one kind, at the places ``columns``, with what was fitted to them.

    A kind overrides what it has to give. Methods that take `Cells` are written against `setwise._arrays`, in float64,
    and so are also the kind's export. They never look beyond a row's own set. Those that give columns return them
    `Named`. A plain array will do too: its columns are then numbered, as ``angle 1 of wind``.
    """

    columns: np.ndarray

    # Where its features stand among those of other kinds. Numbers must come first.
    order: ClassVar[int] = 100

    # The data flag that names its columns, and the `Column.kind` and `Column.meaning` that they then have.
    flag: ClassVar[str] = ""
    holds: ClassVar[str] = "numeric"
    meaning: ClassVar[str] = ""
    # What the user is told that a recognised column holds, if that is worth a word.
    recognised_as: ClassVar[str] = ""

    @staticmethod
    def recognises(evidence: Evidence) -> bool:
        """Return whether a column that no flag names is of this kind. One that no kind recognises holds categories."""
        return False

    @classmethod
    def claims(cls, column: Column, roles: Roles) -> bool:
        """Return whether the kind makes features of a column. Several kinds may."""
        return (column.kind, column.meaning) == (cls.holds, cls.meaning)

    @staticmethod
    def settle(column: Column, cells: np.ndarray, sample: Cells) -> Column:
        """Return the column as the model stores it, given its cells in a sample."""
        return column

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        """Choose scales and vocabularies from a sample. It holds no target."""
        return cls(columns)

    def for_reading(self) -> Self:
        """Return the kind without any large array that `declared` and `surprises` do not need."""
        return self

    def measures(self, cells: Cells) -> Array:
        """Return numbers for each row, NaN where missing. They are scaled, given to networks, and summarised."""
        return cells.values[:, :0]

    def drift(self, cells: Cells) -> np.ndarray:
        """Return how much each measure grows with a unit of the cutoff, or NaN for one that later rows change."""
        return np.zeros(self.give("measures", cells).shape[1])

    def indicators(self, cells: Cells) -> Array:
        """Return booleans for each row. Networks get them, and the summary their counts and shares."""
        return cells.values[:, :0] > 0

    @property
    def indicator_varies(self) -> np.ndarray:
        """For each indicator, whether it varies within sets."""
        return np.empty(0, bool)

    def codes(self, cells: Cells) -> Array:
        """Return integers for each row, which networks look up in learned tables. Code 0 is a vector of zeros."""
        return cells.values[:, :0].astype(np.int64)

    @property
    def n_codes(self) -> tuple[int, ...]:
        """The greatest code in each column of `codes`."""
        return ()

    def positions(self, cells: Cells) -> Array:
        """Return coordinates between which networks measure distances."""
        return cells.values[:, :0]

    def vectors(self, cells: Cells) -> Array:
        """Return many more features of each row, scaled and never missing. Only their means are summarised."""
        return cells.values[:, :0]

    def tokens(self, cells: Cells) -> dict[str, Callable[[], Tokens]]:
        """Return, by name, functions that give the streams of tokens."""
        return {}

    def statistics(self, cells: Cells, numbers: Named) -> Array:
        """Return further columns of each set's summary. ``numbers`` are a few of the table's numbers, scaled."""
        return cells.sets.size[:, :0]

    def details(self, cells: Cells, numbers: Named) -> Array:
        """Return statistics that are too many or too costly for a network's head, and go to the other learners."""
        return cells.sets.size[:, :0]

    def descriptors(self, cells: Cells) -> dict[str, Array]:
        """Return blocks of numbers for Matérn kernels, a row for each set, in which a target is likely smooth."""
        return {}

    def give(self, method: str, cells: Cells, *more: Named) -> Named:
        """Return the columns that one of the methods above gives, with names."""
        found = getattr(self, method)(cells, *more)
        if isinstance(found, Named):
            return found
        numbered = labels(range(1, found.shape[1] + 1))
        noun = type(self).__name__.lower() if method == "measures" else f"{type(self).__name__.lower()} {method}"
        return named(found, noun + " {} of {}", numbered, cells.together(self.columns))

    def declared(self, cells: Cells) -> dict[str, np.ndarray]:
        """Return what must be computed outside a graph: integer matrices whose first column is a row of the table.

        Or they are numbers, if `describe` gives their ``width``, and says that there is a row ``per`` row or set.
        """
        return {}

    def describe(self, columns: tuple[Column, ...]) -> dict[str, Any]:
        """Return, for a graph's metadata, how each of the `declared` inputs is made."""
        return {}

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        """Return masks of the cells that training did not prepare for, by the code of the finding about them."""
        span = high - low
        far = ((values < low - span) | (values > high + span)) & (span > 0)
        return {"far_outside": far}
