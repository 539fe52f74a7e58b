"""Vandermonde determinants, Schur polynomials and Pfaffians, on batches."""

import math
from collections.abc import Iterable
from typing import Any

import mpmath
import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ._common import array, within
from ._partitions import Partition, as_partition


def vandermonde(x: ArrayLike) -> np.ndarray:
    """Return ``Π_{i<j} (x_j - x_i)`` (2.7): ``(..., elements)`` to ``(...)``.

    Examples:
        >>> float(vandermonde([1, 2, 4]).real)
        6.0
    """
    points = array("x", x, None)
    first, second = np.triu_indices(points.shape[-1], 1)
    return np.prod(points[..., second] - points[..., first], axis=-1)


def _jacobi_trudi(parts: Partition, elements: Iterable[Any], zero: Any) -> list[list[Any]]:
    """Return the matrix ``h_(λ_i - i + j)`` of complete symmetric polynomials, whose determinant is ``s_λ``."""
    complete = [zero + 1] + [zero] * (parts[0] + len(parts))
    for element in elements:
        for k in range(1, len(complete)):
            complete[k] = complete[k] + element * complete[k - 1]
    return [
        [complete[part - i + j] if part + j >= i else zero for j in range(len(parts))] for i, part in enumerate(parts)
    ]


def schur(partition: Iterable[int], x: ArrayLike) -> np.ndarray:
    """Return the Schur polynomial ``det[x_i^(λ_j + N - j)] / Π_{i<j} (x_i - x_j)``: ``(..., N)`` to ``(...)``.

    The sign is the usual one, so that ``s_(1) = Σ x``. Nothing is divided, so points may coincide. Where the
    Jacobi-Trudi determinant would lose more than 6 digits, it is taken again in multiprecision.

    Examples:
        >>> round(float(schur((1, 1), [1, 2, 3]).real), 9)
        11.0
    """
    parts, points = as_partition(partition), array("x", x, None)
    if not parts or len(parts) > points.shape[-1]:
        return np.full(points.shape[:-1], 0j if parts else 1 + 0j)
    steps = parts[0] * points.shape[-1] + len(parts) ** 3
    within(steps, 10**6, "steps a set for a Schur polynomial", "Use a smaller partition.")
    rows = points.reshape(-1, points.shape[-1])
    matrix, bound = (
        np.moveaxis(np.array(_jacobi_trudi(parts, side.T, np.zeros(len(rows)))), -1, 0) for side in (rows, abs(rows))
    )
    values = np.linalg.det(matrix)
    sound = np.isfinite(values) & (values != 0)
    sound[sound] = np.einsum("bij,bji->b", abs(np.linalg.inv(matrix[sound])), bound[sound]) < 1e6
    for row in np.flatnonzero(~sound):
        values[row] = _precise_schur(parts, rows[row])
    return values.reshape(points.shape[:-1])


def _precise_schur(parts: Partition, points: np.ndarray) -> complex:
    sizes = abs(points[points != 0])
    if len(sizes) < len(parts):
        return 0j
    # On points scaled into the unit disc no entry exceeds the bound below, and the leading monomial is no smaller
    # than the least modulus raised to the weight.
    entries = math.log10(len(parts) * math.comb(parts[0] + len(parts) + len(points), len(points)))
    spread = math.log10(sizes.max()) - math.log10(sizes.min())
    with mpmath.workdps(40 + int(len(parts) * entries + sum(parts) * spread)):
        scale = mpmath.mpf(sizes.max())
        matrix = _jacobi_trudi(parts, [mpmath.mpc(point) / scale for point in points], mpmath.mpf(0))
        return complex(_eliminate(matrix) * scale ** sum(parts))


def _eliminate(rows: list[list[Any]]) -> Any:
    """Return a determinant by pivoted elimination; ``mpmath.det`` fails on a column of exact zeros."""
    value = 1
    while rows:
        place = max(range(len(rows)), key=lambda row: abs(rows[row][0]))
        pivot, *top = rows.pop(place)
        if not pivot:
            return 0
        value *= (-1) ** place * pivot
        rows = [
            [entry - first / pivot * above for entry, above in zip(rest, top, strict=True)] for first, *rest in rows
        ]
    return value


def log_pfaffian(matrix: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the phase and log magnitude of the Pfaffian of skew-symmetric ``(..., N, N)``, as ``slogdet`` does.

    Uses pivoted elimination, in N³ steps. An odd size or a zero pivot gives ``(0, -inf)``.

    Examples:
        >>> phase, size = log_pfaffian([[0, -2], [2, 0]])
        >>> round(float(phase * np.exp(size)), 9)
        -2.0
    """
    given = array("matrix", matrix, None, None)
    size, shape = given.shape[-1], given.shape[:-2]
    if given.shape[-2] != size or np.any(
        abs(given + given.swapaxes(-1, -2)) > 1e-10 * abs(given).max(axis=(-1, -2), keepdims=True, initial=0)
    ):
        raise InputError("A Pfaffian needs a square, skew-symmetric matrix. For a square A, pass (A - A.T) / 2.")
    if size % 2:
        return np.zeros(shape, complex), np.full(shape, -np.inf)
    work = given.reshape(math.prod(shape), size, size).copy()
    batch = np.arange(len(work))
    phase, magnitude = np.ones(len(work), complex), np.zeros(len(work))
    while work.shape[-1]:
        best = 1 + abs(work[:, 0, 1:]).argmax(axis=1)
        work[batch, 1], work[batch, best] = work[batch, best], work[batch, 1]
        work[batch, :, 1], work[batch, :, best] = work[batch, :, best], work[batch, :, 1]
        pivot = work[:, 0, 1]
        phase *= np.where(best == 1, 1, -1) * np.sign(pivot)
        with np.errstate(divide="ignore"):
            magnitude += np.log(abs(pivot))
        update = work[:, 1, 2:, None] * (work[:, 0, 2:] / np.where(pivot == 0, 1, pivot)[:, None])[:, None, :]
        work = work[:, 2:, 2:] + update - update.swapaxes(1, 2)
    return phase.reshape(shape), magnitude.reshape(shape)


def pfaffian(matrix: ArrayLike) -> np.ndarray:
    """Return the Pfaffian of skew-symmetric ``(..., N, N)``: for N = 4, ``a12 a34 - a13 a24 + a14 a23``.

    Examples:
        >>> round(float(pfaffian([[0, 3], [-3, 0]])), 9)
        3.0
    """
    phase, magnitude = log_pfaffian(matrix)
    return phase * np.exp(magnitude)
