"""Spherical harmonics of ReLU powers, and the norms and kernels of sections 3.1 and 3.3.

``d`` is the dimension of the sphere: its points have d + 1 coordinates.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import mpmath
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import eval_gegenbauer, poch

from ..errors import InputError
from ..symfunc._common import Result, array, one_of, real, whole, within
from ..symfunc._sampling import Seed, generator


def harmonic_dimension(d: int, k: int) -> int:
    """Return ``N(d, k)``, the number of independent spherical harmonics of degree k on the d-sphere.

    Examples:
        >>> [harmonic_dimension(2, k) for k in range(4)]
        [1, 3, 5, 7]
    """
    d, k = whole("d", d, 2), whole("k", k, 0)
    return math.comb(k + d, d) - math.comb(k + d - 2, d)


def precise_coefficient(d: int, k: int, power: int) -> mpmath.mpf:
    """Return ``λ_k`` as a number that cannot underflow."""
    with mpmath.workdps(30):
        ratio = mpmath.gammaprod([(d + 1) / 2, power + 1], [(power - k + 2) / 2, (power + k + d + 1) / 2])
        return ratio / 2 ** (power + 1)


def harmonic_coefficient(d: int, k: int, *, power: int = 2) -> float:
    """Return ``λ_k = E[relu(t)^power P_k(t)]`` in closed form, for t a coordinate of a uniform point on the d-sphere.

    ``P_k`` is the Gegenbauer polynomial with ``P_k(1) = 1``. For the square, ``λ_1`` has order ``d^(-3/2)``.

    Examples:
        >>> round(harmonic_coefficient(2, 0), 6)  # Half the mean of t², which is 1/3.
        0.166667
    """
    return float(precise_coefficient(whole("d", d, 2), whole("k", k, 0), whole("power", power, 0)))


def kernel_norm(d: int, harmonic_norms: Mapping[int, float], *, power: int = 2) -> float:
    """Return ``γ_2(g) = sqrt(Σ ‖g_k‖² / λ_k²)`` (3.2), given the L² norm of each harmonic ``g_k`` by its degree k.

    The norm is infinite if g has a harmonic that the activation lacks.

    Examples:
        >>> round(kernel_norm(2, {0: 1.0}), 6)
        6.0
    """
    d, power, total = whole("d", d, 2), whole("power", power, 0), mpmath.mpf(0)
    for k, norm in harmonic_norms.items():
        coefficient = precise_coefficient(d, whole("A degree", k, 0), power)
        if real("A harmonic's norm", norm, 0):
            total += (norm / coefficient) ** 2 if coefficient else mpmath.inf
    return float(mpmath.sqrt(total))


def _arc_cosine(cosine: ArrayLike, size: int, power: int) -> np.ndarray:
    """Return the ReLU kernel of two unit vectors with ``size`` coordinates: a radial moment times an arc integral."""
    angle = np.arccos(np.clip(cosine, -1, 1))[..., None]
    nodes, weights = np.polynomial.legendre.leggauss(2 * power + 16)
    half = (np.pi - angle) / 2
    arc = (half * (np.cos(half * nodes + angle / 2) * np.cos(half * nodes - angle / 2)) ** power) @ weights
    return arc / (2 * np.pi) * math.factorial(power) / poch(size / 2, power)


def relu_kernel(x: ArrayLike, y: ArrayLike, *, power: int = 2) -> np.ndarray:
    """Return the kernel of F2, ``E[relu(w·x)^power relu(w·y)^power]`` over the sphere, for ``(..., d + 1)`` inputs.

    Examples:
        >>> round(float(relu_kernel([1, 0, 0], [1, 0, 0])), 6)  # Half the mean of t⁴, which is 1/5.
        0.1
    """
    left = array("x", x, None, dtype=float)
    right, power = array("y", y, left.shape[-1], dtype=float), whole("power", power, 0)
    within(power, 100, "as the power of the ReLU", "Use a lower power.")
    scale = np.linalg.norm(left, axis=-1) * np.linalg.norm(right, axis=-1)
    cosine = (left * right).sum(axis=-1) / np.where(scale > 0, scale, 1)
    return (scale > 0) * scale**power * _arc_cosine(cosine, left.shape[-1], power)


def on_sphere(name: str, x: ArrayLike, *trailing: int | None) -> np.ndarray:
    """Return ``x`` as an array of unit vectors."""
    points = array(name, x, *trailing, dtype=float)
    if points.shape[-1] < 3 or not points.size or not np.allclose(np.linalg.norm(points, axis=-1), 1, atol=1e-6):
        raise InputError(f"{name} must hold points of a sphere with 3 or more coordinates. Divide each by its norm.")
    return points


@dataclass(frozen=True)
class KernelEstimate(Result):
    """A value of `s3_kernel` with its standard error, which is 0 where nothing was sampled."""

    value: float
    standard_error: float


def s3_kernel(
    x: ArrayLike, y: ArrayLike, *, spectrum: Mapping[int, float] | None = None, draws: int = 100_000, seed: Seed = 0
) -> KernelEstimate:
    """Return the kernel of S3, ``E[relu(<φ, μ>) relu(<φ, μ'>)]``, for two sets of shape ``(elements, d + 1)``.

    The test function is ``φ = Σ_k λ_k c_k α_k·Y_k`` with each ``α_k`` uniform on its sphere (section 3.5).
    ``spectrum`` maps each degree k ≥ 1 to ``c_k``, with squares that sum to 1; the default is ``{1: 1}``. One degree
    has a closed form and standard error 0. For several, only the two pairings are sampled, never the harmonics.

    Examples:
        >>> points = np.eye(3)
        >>> s3_kernel(points, points, draws=200).value > 0
        True
    """
    left = on_sphere("x", x, None, None)
    right, d = on_sphere("y", y, None, left.shape[-1]), left.shape[-1] - 1
    if left.ndim + right.ndim != 4:
        raise InputError(f"Expected one set each, of shape (elements, d + 1), got {left.shape} and {right.shape}.")
    within(max(len(left), len(right)), 10_000, "elements in a set", "Take a sample of each set.")
    shares = {
        whole("A degree", k): real("A share", c, 0) for k, c in ({1: 1} if spectrum is None else spectrum).items()
    }
    if not math.isclose(sum(c * c for c in shares.values()), 1, rel_tol=1e-6):
        raise InputError("Section 3.5 assumes that the squares of the spectrum sum to 1. Divide it by its norm.")
    rng, draws = generator(seed), whole("draws", draws, 2)
    within(draws, 10**8, "draws", "Ask for fewer.")
    pairings = np.zeros((2, draws))
    for k, share in shares.items():
        size = harmonic_dimension(d, k)
        scale = share**2 * float(precise_coefficient(d, k, 2) ** 2 * size) / eval_gegenbauer(k, (d - 1) / 2, 1)
        xx, xy, yy = (
            scale * eval_gegenbauer(k, (d - 1) / 2, a @ b.T).mean()
            for a, b in ((left, left), (left, right), (right, right))
        )
        norms = np.sqrt(np.maximum([xx, yy], 0))
        cosine = np.clip(xy / norms.prod(), -1, 1) if norms.all() else 0.0
        if len(shares) == 1:
            return KernelEstimate(float(norms.prod() * _arc_cosine(cosine, size, 1)), 0.0)
        plane = rng.standard_normal((2, draws))
        plane /= np.sqrt((plane**2).sum(axis=0) + rng.chisquare(float(size - 2), draws))
        pairings += norms[:, None] * (np.array([[1, 0], [cosine, math.sqrt(1 - cosine**2)]]) @ plane)
    products = np.maximum(pairings, 0).prod(axis=0)
    return KernelEstimate(float(products.mean()), float(products.std(ddof=1) / math.sqrt(draws)))


def path_norm(w1: ArrayLike, w2: ArrayLike, w3: ArrayLike, *, space: str) -> float:
    """Return the norm of ``w3 · relu(w2 mean relu(w1 x)²)`` in ``"S1"``, ``"S2"`` or ``"S3"`` (section 3.6).

    These are ``|w3| |w2| ‖rows of w1‖²``, ``|w3| ‖rows of w2‖`` (not squared) and ``‖w3‖``. Frozen layers are taken
    to have unit rows.

    Examples:
        >>> round(path_norm([[3, 4]], [[2]], [1], space="S1"), 6)
        50.0
    """
    one_of("space", space, ("S1", "S2", "S3"))
    first = array("w1", w1, None, None, dtype=float)
    second = array("w2", w2, None, len(first), dtype=float)
    third = array("w3", w3, len(second), dtype=float).ravel()
    if space == "S3":
        return float(np.linalg.norm(third))
    return float(
        abs(third) @ (abs(second) @ (first**2).sum(axis=1) if space == "S1" else np.linalg.norm(second, axis=1))
    )
