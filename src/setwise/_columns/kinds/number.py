"""Numbers, which are their own measures."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from setwise._columns.kind import Cells, ColumnKind, Evidence
from setwise._columns.names import Named, named
from setwise._records import record
from setwise._sets import Column, Roles

# A column is rounded if its typical value is at most this many deviations from zero. That loses a millionth of one.
_MOST_DEVIATIONS = 16


@record("number", "columns rounded")
@dataclass(frozen=True, eq=False)
class Number(ColumnKind):
    """The columns in ``rounded`` lose nothing in single precision, and are first rounded to it.

    An exported graph, whose inputs are rounded already, then falls on the same side of every threshold as `predict`.
    """

    rounded: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    order = 10
    flag = "numeric"

    @staticmethod
    def recognises(evidence: Evidence) -> bool:
        return evidence.spelling == "numbers"

    @classmethod
    def claims(cls, column: Column, roles: Roles) -> bool:
        return super().claims(column, roles) and column.name not in (*roles.geometry, roles.time)

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        values = sample.values[:, columns]
        within, whole, size = (
            sample.deviation_within(values),
            sample.whole.moments(values),
            sample.whole.moments(abs(values)),
        )
        deviation = np.where(within > 0, within, whole.deviation[0])
        representable = (size.high[0] < 1e30) & (deviation > 1e-30)
        return cls(columns, columns[representable & (size.mean[0] <= _MOST_DEVIATIONS * deviation)])

    def measures(self, cells: Cells) -> Named:
        values = cells.values[:, self.columns]
        if len(self.rounded):
            single = np.clip(values, -3e38, 3e38).astype(np.float32).astype(np.float64)
            values = np.where(np.isin(self.columns, self.rounded), single, values)
        return named(values, "{}", cells.names(self.columns))
