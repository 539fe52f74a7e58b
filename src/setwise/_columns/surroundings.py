"""What lies around each row: the distances to its neighbours, and the angles between them.

The angular part is Janossy pooling of order three within a radius: for row i, the sum over neighbours j and k of
f(r_ij) g(r_ik) cos^l(angle jik). A power of a cosine is a sum of products of monomials in the two directions, so the
double sum is a product of two single ones, and costs no more than the pairs.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import factorial, prod
from typing import Self

import numpy as np

from setwise._arrays import Array, Segments
from setwise._arrays.neighbours import neighbour_sums
from setwise._columns.kind import Cells
from setwise._records import record

_MOST_KINDS = 6
_MOST_AXES = 3
_MOST_PAIRS_PER_ROW = 2_000
_SAMPLE_ROWS = 12_000
_DEGREES = (1, 2, 3)
# For distances and for angles: the reach, in typical distances to the nearest row; the number of shells; and the
# number of principal components that are kept.
_RADIAL, _ANGULAR = (5.0, 22, 88), (2.8, 4, 104)


@record("surroundings", "column n_kinds radial angular centres projections")
@dataclass(frozen=True, eq=False)
class Surroundings:
    """Neighbours are told apart by the ``n_kinds - 1`` commonest categories in ``column``, if that is not None.

    ``radial`` and ``angular`` are shells as `neighbour_sums` takes them. Each of the two parts is centred, and
    projected on its principal components.
    """

    column: int | None
    n_kinds: int
    radial: np.ndarray
    angular: np.ndarray
    centres: tuple[np.ndarray, ...] = ()
    projections: tuple[np.ndarray, ...] = ()

    @classmethod
    def fit(cls, positions: np.ndarray, sample: Cells) -> Self | None:
        """Return None for sets that have no pairs, or too many."""
        sizes = np.bincount(sample.sets.index, minlength=1).astype(np.float64)
        if positions.shape[1] > _MOST_AXES or not sizes.sum() < sizes @ sizes <= _MOST_PAIRS_PER_ROW * sizes.sum():
            return None
        rows = sample.sets.index % (len(positions) // _SAMPLE_ROWS + 1) == sample.sets.index[0] % (
            len(positions) // _SAMPLE_ROWS + 1
        )
        positions, sets = (
            positions[rows],
            Segments(sample.sets.index[rows], sample.sets.count, sample.sets.weights[rows]),
        )
        sample, unit = replace(sample, values=sample.values[rows], sets=sets), _nearest_distance(positions, sets.index)
        varies = (sets.moments(sample.values).deviation > 0).any(0)
        column = next((k for k, each in enumerate(sample.columns) if each.kind == "categorical" and varies[k]), None)
        n_kinds = 1 if column is None else min(int(np.nanmax(sample.values[:, column])) + 1, _MOST_KINDS)
        blank = cls(column, n_kinds, _shells(unit, *_RADIAL[:2]), _shells(unit, *_ANGULAR[:2]))
        parts = blank._parts(positions, sample)
        projections = (
            principal_axes(part - part.mean(0), size[2]) for part, size in zip(parts, (_RADIAL, _ANGULAR), strict=True)
        )
        return replace(blank, centres=tuple(part.mean(0) for part in parts), projections=tuple(projections))

    def __call__(self, positions: Array, cells: Cells) -> Array:
        parts = zip(self._parts(positions, cells), self.centres, self.projections, strict=True)
        return np.hstack(
            [part @ projection.astype(np.float64) - centre @ projection for part, centre, projection in parts]
        )

    def _parts(self, positions: Array, cells: Cells) -> list[Array]:
        kinds = cells.sets.index * 0
        if self.column is not None:
            codes = cells.values[:, self.column]
            kinds = np.where((codes >= 0) & (codes < self.n_kinds), codes, self.n_kinds - 1).astype(np.int64)
        distances = neighbour_sums(cells.sets, positions, kinds, self.n_kinds, self.radial, np.array([[-1]]))
        terms = [axes for n in _DEGREES for axes in combinations_with_replacement(range(positions.shape[1]), n)]
        powers = np.array([axes + (-1,) * (_DEGREES[-1] - len(axes)) for axes in terms])
        sums = neighbour_sums(cells.sets, positions, kinds, self.n_kinds, self.angular, powers)
        width, angles = sums.shape[1], []
        first, second = np.triu_indices(width)
        for degree in _DEGREES:
            chosen = [k for k, axes in enumerate(terms) if len(axes) == degree]
            ways = [factorial(degree) / prod(map(factorial, Counter(terms[k]).values())) for k in chosen]
            part = sums[:, :, chosen[0] : chosen[-1] + 1] * np.sqrt(ways)
            angles.append((part @ np.swapaxes(part, 1, 2)).reshape(-1, width * width)[:, first * width + second])
        return [distances.reshape(-1, distances.shape[1]), np.hstack(angles)]


def _shells(unit: float, reach: float, count: int) -> np.ndarray:
    """Return bumps that widen with distance, since near neighbours are the ones whose exact distance matters."""
    centres = unit * np.geomspace(0.8, 0.85 * reach, count)
    return np.append(unit * reach, np.column_stack([centres, 1.3 / (centres * np.log(centres[1] / centres[0]))]))


def _nearest_distance(positions: np.ndarray, index: np.ndarray) -> float:
    """Return the median distance from a row to the nearest other place in its set."""
    nearest = []
    for row in range(0, len(index), len(index) // 500 + 1):
        distances = np.linalg.norm(positions[index == index[row]] - positions[row], axis=1)
        nearest += sorted(distances[distances > 1e-6])[:1]
    return float(np.median(nearest)) if nearest else 1.0


def principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """Return the leading principal axes, whitened halfway, so that the fine ones are neither lost nor dominant."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    variances, axes = np.maximum(variances[::-1][:count], 1e-12), axes[:, ::-1][:, :count]
    return (axes * (variances[0] * (variances + 1e-6 * variances[0])) ** -0.25).astype(np.float32)
