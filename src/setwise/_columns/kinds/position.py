"""Coordinates, seen only in ways that moving, rotating or reflecting a set leaves unchanged."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from setwise._arrays import Array
from setwise._columns.kind import Cells, ColumnKind
from setwise._columns.names import Named, each_named, labels, named
from setwise._columns.scaling import FARTHEST, GRID, or_zero
from setwise._columns.surroundings import Surroundings
from setwise._records import record
from setwise._sets import Column, Roles


@record("position", "columns length surroundings")
@dataclass(frozen=True, eq=False)
class Position(ColumnKind):
    """``length`` is the typical distance of a row from its set's centroid, and the unit of `positions`."""

    length: float = 1.0
    surroundings: Surroundings | None = None

    order = 20
    flag = "positions"

    @classmethod
    def claims(cls, column: Column, roles: Roles) -> bool:
        return column.name in roles.positions and not roles.cell

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        radii = np.linalg.norm(or_zero(cls(columns)._centred(sample)), axis=1)
        kind = cls(columns, float(np.average(radii, weights=sample.sets.weights[:, 0])) if radii.any() else 1.0)
        return replace(kind, surroundings=Surroundings.fit(kind.positions(sample), sample))

    def vectors(self, cells: Cells) -> Array:
        if not self.surroundings:
            return super().vectors(cells)
        found = self.surroundings(self.positions(cells), cells)
        numbered = labels(range(1, found.shape[1] + 1))
        return named(found, "neighbourhood feature {} of {}", numbered, cells.together(self.columns))

    def measures(self, cells: Cells) -> Array:
        """Return each row's distance from the centroid."""
        centred = self._centred(cells)
        # In single precision, radii that differ by rounding alone, as the two of any pair do, become equal.
        radii = np.sqrt(np.sum(centred * centred, axis=1, keepdims=True)).astype(np.float32).astype(np.float64)
        return named(radii, "distance from the centroid of {}", cells.together(self.columns))

    def positions(self, cells: Cells) -> Array:
        return np.clip(or_zero(self._centred(cells)) / self.length, -FARTHEST, FARTHEST)

    def statistics(self, cells: Cells, numbers: Named) -> Array:
        """Return the traces of the square and the cube of the gyration tensor, which tell a rod from a ball."""
        if (axes := len(self.columns)) < 2:
            return super().statistics(cells, numbers)
        positions, (first, second) = self.positions(cells), np.indices((axes, axes)).reshape(2, -1)
        flat = cells.sets.mean(positions[:, first] * positions[:, second])
        flat = flat / (np.sum(flat[:, np.arange(axes) * (axes + 1)], axis=1, keepdims=True) + GRID**2)
        square = (flat.reshape(-1, axes, axes) @ flat.reshape(-1, axes, axes)).reshape(-1, axes * axes)
        traces = {
            "anisotropy of {}": np.sum(flat * flat, axis=1, keepdims=True),
            "elongation of {}": np.sum(square * flat, axis=1, keepdims=True),
        }
        return each_named(traces, cells.together(self.columns))

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def _centred(self, cells: Cells) -> Array:
        given = cells.values[:, self.columns]
        given = np.where(np.isnan(np.sum(given, axis=1, keepdims=True)), np.nan, given)
        return given - cells.sets.spread(cells.sets.moments(given).mean)
