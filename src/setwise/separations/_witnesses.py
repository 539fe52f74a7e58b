"""The functions f1 and f2 of Theorems 3.2 and 3.6, the measures that witness them, and explicit bounds.

Both theorems are printed up to unnamed constants. The bounds here follow their proofs with every sum computed, so
they hold as they stand. The hidden direction is the first coordinate axis.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from ..errors import InputError
from ..symfunc._common import MAX_ENTRIES, Result, real, whole, within
from ..symfunc._sampling import Seed, generator
from ._harmonics import harmonic_coefficient, harmonic_dimension, on_sphere, precise_coefficient


def _latitudes(d: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a quadrature for one coordinate of a uniform point on the d-sphere."""
    angles = np.pi * (np.arange(count) + 0.5) / count
    weights = np.sin(angles) ** (d - 1)
    return np.cos(angles), weights / weights.sum()


@dataclass(frozen=True, eq=False)
class ZonalMeasure(Result):
    """A probability on a sphere: ``weights[i]`` is spread evenly over the points with ``axis·x = heights[i]``."""

    axis: np.ndarray
    heights: np.ndarray
    weights: np.ndarray

    def sample(self, elements: int, *, seed: Seed = 0) -> np.ndarray:
        """Return a set of independent points, of shape ``(elements, d + 1)``."""
        rng, elements = generator(seed), whole("elements", elements)
        within(elements * len(self.axis), MAX_ENTRIES, "numbers", "Ask for fewer elements.")
        heights = rng.choice(self.heights, (elements, 1), p=self.weights)
        across = rng.standard_normal((elements, len(self.axis)))
        across -= np.outer(across @ self.axis, self.axis)
        return heights * self.axis + np.sqrt(1 - heights**2) * across / np.linalg.norm(across, axis=1, keepdims=True)


def _pairing(measure: ZonalMeasure | ArrayLike, test: Callable[[np.ndarray], np.ndarray]) -> tuple[int, np.ndarray]:
    """Return d, and the mean of a function of the first coordinate."""
    if not isinstance(measure, ZonalMeasure):
        points = on_sphere("The set", measure, None, None)
        return points.shape[-1] - 1, test(points[..., 0]).mean(axis=-1)
    d, along = len(measure.axis) - 1, measure.axis[0]
    across, shares = _latitudes(d - 1, 1 if abs(along) == 1 else 256)
    radius = np.sqrt((1 - measure.heights**2) * max(1 - along**2, 0))
    return d, measure.weights @ test(along * measure.heights[:, None] + radius[:, None] * across) @ shares


def f1(measure: ZonalMeasure | ArrayLike) -> np.ndarray:
    """Return ``relu(<h, μ>) / d`` (Theorem 3.2) on a witness, or on sets of shape ``(..., elements, d + 1)``.

    ``h`` is ``relu(x_1)²`` without its harmonics 0 and 2, which leaves ``x_1 |x_1| / 2``.

    Examples:
        >>> plus, minus = f1_witnesses(10)
        >>> bool(f1(plus) > f1(minus))
        True
    """
    d, mean = _pairing(measure, lambda t: t * abs(t) / 2)
    return np.maximum(mean, 0) / d


def f2(measure: ZonalMeasure | ArrayLike) -> np.ndarray:
    """Return ``relu(<λ_1 Y_11, μ>)`` (Theorem 3.6) on a witness, or on sets of shape ``(..., elements, d + 1)``.

    Examples:
        >>> axis = np.eye(4)[0]
        >>> bool(f2(f2_witness(axis)) > 0), float(f2(f2_witness(-axis)))
        (True, 0.0)
    """
    d, mean = _pairing(measure, lambda t: t)
    return np.maximum(mean, 0) * harmonic_coefficient(d, 1) * math.sqrt(d + 1)


def f1_witnesses(d: int) -> tuple[ZonalMeasure, ZonalMeasure]:
    """Return the two measures that f1 tells apart and S2 cannot: ``ν+`` and ``ν-`` of Theorem 3.2, on a fine grid.

    Their densities are the positive and negative parts of ``relu(x_1)²`` without its harmonics below degree d².

    Examples:
        >>> plus, minus = f1_witnesses(10)
        >>> plus.sample(7).shape
        (7, 11)
    """
    d = whole("d", d, 2)
    within(d, 40, "dimensions, where the witnesses differ by less than rounding", "Use f1_bound, which goes further.")
    heights, weights = _latitudes(d, 64 * max(d * d, 64))
    # The recurrence runs on orthonormal polynomials times the root of the weight, all of which stay below 1.
    root = np.sqrt(weights)
    tail, previous, current, last = root * heights * abs(heights) / 2, np.zeros_like(root), root, 0.0
    for k in range(1, d * d):
        link = math.sqrt(k * (k + d - 2) / ((2 * k + d - 1) * (2 * k + d - 3)))
        previous, current, last = current, (heights * current - last * previous) / link, link
        if k % 2:
            tail -= float(precise_coefficient(d, k, 2) * mpmath.sqrt(harmonic_dimension(d, k))) * current
    positive, axis = np.maximum(tail * root, 0), np.eye(d + 1)[0]
    positive /= positive.sum()
    return ZonalMeasure(axis, heights, positive), ZonalMeasure(axis, -heights, positive)


def f2_witness(beta: ArrayLike) -> ZonalMeasure:
    """Return ``μ*_β`` of Theorem 3.6, with density ``1 + β·x``, for a unit vector β of d + 1 coordinates.

    Examples:
        >>> f2_witness([1, 0, 0]).sample(5).shape
        (5, 3)
    """
    axis = on_sphere("beta", beta, None)
    if axis.ndim != 1:
        raise InputError(f"beta must be one vector, got shape {axis.shape}.")
    heights, weights = _latitudes(len(axis) - 1, 4096)
    return ZonalMeasure(axis / np.linalg.norm(axis), heights, weights * (1 + heights))


@dataclass(frozen=True)
class F1Bound(Result):
    """The quantities behind Theorem 3.2. The thesis gives no constant for any but Lemma 3.4's.

    Attributes:
        correlation: ``<g, g̃>`` of Lemma 3.3, printed as at least of order ``d^(-21/2)``.
        kernel_correlation: The largest ``<φ, g̃>`` with ``γ_2(φ) ≤ budget``. Lemma 3.4 prints ``budget d^(1/2 - d/3)``.
        s1_norm: The bound on the S1 norm of f1 that the proof of Lemma 3.5 gives.
        lower: No f with S2 norm within the budget comes closer to f1 in the sup norm.
        printed_scale: The positive part of ``d^-11 - d^(-d/3) budget`` (3.9): a scale, not a bound.
    """

    correlation: float
    kernel_correlation: float
    s1_norm: float
    lower: float
    printed_scale: float


def _odd_harmonics(d: int, first: int, count: int, power: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``λ_k²`` and ``λ_k² N(d, k)`` for ``count`` degrees in steps of 2, relative to those at ``first``."""
    k = first + 2.0 * np.arange(count - 1)
    decay = ((power - k) / (power + k + d + 1)) ** 2
    growth = (2 * k + d + 3) / (2 * k + d - 1) * (k + d - 1) * (k + d) / ((k + 1) * (k + 2))
    return np.cumprod(np.r_[1, decay]), np.cumprod(np.r_[1, decay * growth])


def f1_bound(d: int, budget: float) -> F1Bound:
    """Compute Lemmas 3.3 to 3.5, and the sup-norm error that they force on S2 at norm ``budget``, to 9 digits.

    Examples:
        >>> f1_bound(10, budget=1.0).lower > f1_bound(10, budget=10.0).lower
        True
    """
    d, budget = whole("d", d, 2), real("budget", budget, 0)
    within(d, 200, "dimensions, where Lemma 3.4's value underflows", "Use a smaller d.")
    first = d * d | 1
    squares, energies = _odd_harmonics(d, first, 100 * first, 2)
    coefficient = abs(precise_coefficient(d, first, 2))
    energy = coefficient**2 * harmonic_dimension(d, first)
    correlation = float(energy * energies.sum())
    kernel = float(budget * coefficient * mpmath.sqrt(energy * (squares @ energies)))
    return F1Bound(
        correlation=correlation,
        kernel_correlation=kernel,
        s1_norm=(2 + 2 * harmonic_dimension(d, 2) / d) / d,
        # Half of the gap across the witnesses, with the L1 norm of g̃ bounded by its L2 norm.
        lower=max(correlation / d - 2 * kernel, 0) / (2 * math.sqrt(correlation)),
        printed_scale=max(d**-11 - d ** (-d / 3) * budget, 0),
    )


def f2_bound(d: int, budget: float) -> float:
    """Return a sup-norm error against f2 that no f of S3 norm within ``budget`` can beat.

    Theorem 3.6 prints ``d^-2 budget^(-5/d)`` without a constant. On the witnesses, f2 is a multiple of ``relu(β_1)``
    and f lies in a ball of the ReLU kernel's space. This is their L² distance over β, from below, by Lagrange duality.

    Examples:
        >>> f2_bound(10, budget=1.0) > f2_bound(10, budget=100.0)
        True
    """
    d, budget = whole("d", d, 2), real("budget", budget, 0, 1e100)
    within(d, 1000, "dimensions", "Use a smaller d.")
    low = np.array([harmonic_coefficient(d, k, power=1) ** 2 for k in range(3)])
    squares, energies = _odd_harmonics(d, 2, 20_000, 1)
    squares = np.r_[low[:2], low[2] * squares]
    energies = np.r_[low[0], low[1] * (d + 1), low[2] * harmonic_dimension(d, 2) * energies]

    def negative_dual(exponent: float) -> float:
        multiplier = math.exp(exponent)
        return multiplier * (budget**2 - energies @ (1 / (squares + multiplier)))

    start = min(range(-690, 40, 3), key=negative_dual)
    best = minimize_scalar(negative_dual, bounds=(start - 3, start + 3), method="bounded").fun
    return harmonic_coefficient(d, 1) * math.sqrt(max(-best, 0) / (d + 1))
