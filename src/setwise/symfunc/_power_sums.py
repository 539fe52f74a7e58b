"""Power sums and multisymmetric power sums of batches of sets (Definitions 2.2 and 4.3)."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ._common import MAX_ENTRIES, array, whole, within

Index = tuple[int, ...]


def power_sums(x: ArrayLike, degree: int, *, normalised: bool = True) -> np.ndarray:
    """Return ``p_k = Σ_n x_n^k / √k`` for k = 1 to ``degree``: ``(..., elements)`` to ``(..., degree)``.

    With ``normalised=False`` the factor ``1 / √k`` is left out.

    Examples:
        >>> (power_sums([1, 2], 3) * np.sqrt([1, 2, 3])).round(9).tolist()
        [(3+0j), (5+0j), (9+0j)]
    """
    points = array("x", x, None)
    degree = whole("degree", degree)
    rows = points.reshape(math.prod(points.shape[:-1]), points.shape[-1])
    within(len(rows) * degree, MAX_ENTRIES, "power sums", "Pass fewer sets at a time.")
    sums = np.empty((len(rows), degree), complex)
    for start in range(0, len(rows), 512):  # Blocks stay in the cache.
        block = np.ascontiguousarray(rows[start : start + 512].T)
        power = np.ones_like(block)
        for k in range(degree):
            power *= block
            sums[start : start + 512, k] = power.sum(axis=0)
    if normalised:
        sums /= np.sqrt(np.arange(1, degree + 1))
    return sums.reshape(*points.shape[:-1], degree)


def multi_indices(dim: int, degree: int, *, min_degree: int = 1) -> list[Index]:
    """Return every multi-index of ``dim`` entries whose sum lies from ``min_degree`` to ``degree``, by that sum.

    Examples:
        >>> multi_indices(2, 2)
        [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    """
    dim, degree, min_degree = whole("dim", dim), whole("degree", degree, 0), whole("min_degree", min_degree, 0)
    count = math.comb(degree + dim, dim) - math.comb(min_degree - 1 + dim, dim)
    within(count, 10**6, "multi-indices", "Lower the degree or the dimension.")
    return [
        tuple(axes.count(axis) for axis in range(dim))
        for total in range(min_degree, degree + 1)
        for axes in combinations_with_replacement(range(dim), total)
    ]


def as_indices(indices: Iterable[Sequence[int]]) -> np.ndarray:
    """Return non-zero multi-indices of one length as the rows of an integer array."""
    rows = [
        [whole("Each exponent", entry, 0) for entry in index] if isinstance(index, Iterable) else []
        for index in indices
    ]
    if len({len(row) for row in rows}) != 1 or not all(any(row) for row in rows):
        raise InputError("Expected non-zero multi-indices of one length, such as [(1, 0), (2, 1)].")
    return np.array(rows)


def monomials(points: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Return ``x^α`` for each row α of ``exponents``: ``(..., dim)`` to ``(..., indices)``."""
    within(math.prod(points.shape[:-1]) * len(exponents), MAX_ENTRIES, "monomials", "Pass fewer sets at a time.")
    values = np.ones((*points.shape[:-1], len(exponents)), complex)
    for axis, column in enumerate(exponents.T):
        powers, places = np.unique(column, return_inverse=True)
        values *= (points[..., axis, None] ** powers)[..., places]
    return values


def multi_power_sums(x: ArrayLike, indices: Iterable[Sequence[int]], *, normalised: bool = True) -> np.ndarray:
    """Return ``p_α = Σ_n x_n^α / √|α|`` for each multi-index α: ``(..., elements, dim)`` to ``(..., indices)``.

    Examples:
        >>> multi_power_sums([[1, 2], [3, 4]], [(1, 0), (0, 1)]).tolist()
        [(4+0j), (6+0j)]
    """
    exponents = as_indices(indices)
    points = array("x", x, None, exponents.shape[1])
    within(math.prod(points.shape[:-2]) * len(exponents), MAX_ENTRIES, "power sums", "Pass fewer sets at a time.")
    sums = np.zeros((*points.shape[:-2], len(exponents)), complex)
    for element in np.moveaxis(points, -2, 0):
        sums += monomials(element, exponents)
    return sums / np.sqrt(exponents.sum(axis=1)) if normalised else sums
