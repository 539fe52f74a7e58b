"""The antisymmetric function G* of Theorem 5.2, in its three forms, and the flattening of section 5.3."""

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import combinations
from numbers import Real

import mpmath
import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..symfunc import doubly_even_partitions, log_pfaffian
from ..symfunc._common import array, even, one_of, whole, within
from ..symfunc._partitions import partition_counts

Radius = float | Fraction | None


def as_radius(n_particles: int, r: Radius) -> Fraction:
    """Return ``r`` exactly; None stands for the thesis's ``1 - 1 / (8 N⁴ + 8)``."""
    if r is None:
        return 1 - Fraction(1, 8 * n_particles**4 + 8)
    if not isinstance(r, Real) or not 0 < abs(r) < 1:
        raise InputError(f"G* (5.18) assumes a real r with 0 < |r| < 1, got r={r!r}. Try r=0.9.")
    return r if isinstance(r, Fraction) else Fraction(float(r))


class HardWavefunction:
    """G* on an even number of particles on the unit circle, with unit norm under the uniform measure.

    ``G*(x) = C / √N! Pf[(y_i - y_j) / (1 - y_i² y_j²)]`` with ``y = r x`` and
    ``C² = r^(-N(N-1)) Π_{k ≤ N/2} (1 - r^(8k))``. The product stops at N/2, since longer partitions have no Schur
    polynomial. Inputs have shape ``(..., n_particles)``; for angles pass ``exp(1j * theta)``.

    Attributes:
        r: The radius, as a ``Fraction``. The default is the thesis's ``1 - 1 / (8 N⁴ + 8)``.
        log_normalisation: ``log C``.
    """

    def __init__(self, n_particles: int, r: Radius = None) -> None:
        size = self.n_particles = even("n_particles", n_particles, "Theorem 5.2")
        within(size, 2000, "particles", "Use fewer.")
        self.r, half = as_radius(size, r), size // 2
        self._log_r = math.log1p(abs(self.r) - 1) if abs(self.r) > 0.5 else math.log(abs(self.r))
        self._log_weight = sum(math.log(-math.expm1(8 * k * self._log_r)) for k in range(1, half + 1))
        self.log_normalisation = self._log_weight / 2 - math.comb(size, 2) * self._log_r
        # G* = _sign exp(_log_scale) Π_{i<j} (1 - r⁴ x_i² x_j²)^-1 det[orbitals]. The powers of r have cancelled C's.
        self._log_scale = (self._log_weight - math.lgamma(size + 1)) / 2
        self._sign = (-1) ** (math.comb(half, 2) + (self.r < 0) * math.comb(size, 2))
        self._powers = np.r_[size - 1 : 0 : -2, size - 2 : -1 : -2]
        self._steps = np.tile(4 * np.arange(half), 2)

    def __repr__(self) -> str:
        return f"HardWavefunction(n_particles={self.n_particles}, r={float(self.r)})"

    def _points(self, x: ArrayLike) -> np.ndarray:
        points = array("x", x, self.n_particles)
        if np.any(abs(points) > 1 + 1e-6):
            raise InputError("G* takes points on the unit circle. For angles, pass np.exp(1j * theta).")
        return points

    def orbitals(self, x: ArrayLike) -> np.ndarray:
        """Return the ``(..., particles, orbitals)`` matrix of (5.75), each orbital divided by its lowest power of r."""
        points = self._points(x)[..., None]
        return points**self._powers * (1 + (self._steps > 0) * (float(self.r) * points) ** self._steps)

    def log(self, x: ArrayLike, *, form: str = "jastrow") -> tuple[np.ndarray, np.ndarray]:
        """Return the phase and the log magnitude, from the ``"jastrow"`` product (5.18) or the ``"pfaffian"`` (5.15).

        The Pfaffian cancels down to ``r^(N(N-1)/2)``, so it loses digits at small r where the product does not.
        """
        one_of("form", form, ("jastrow", "pfaffian"))
        y = float(self.r) * self._points(x)
        denominators = 1 - (y[..., :, None] * y[..., None, :]) ** 2
        if form == "pfaffian":
            phase, magnitude = log_pfaffian((y[..., :, None] - y[..., None, :]) / denominators)
            return phase, magnitude + self.log_normalisation - math.lgamma(self.n_particles + 1) / 2
        return self._assemble(1 / denominators[..., *np.triu_indices(self.n_particles, 1)], self.orbitals(x))

    def _assemble(self, pair_factors: np.ndarray, orbitals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        jastrow = np.log(pair_factors).sum(axis=-1)
        phase, magnitude = np.linalg.slogdet(orbitals)
        return self._sign * phase * np.exp(1j * jastrow.imag), magnitude + jastrow.real + self._log_scale

    def __call__(self, x: ArrayLike) -> np.ndarray:
        phase, magnitude = self.log(x)
        return phase * np.exp(magnitude)

    def schur_series(self, x: ArrayLike, *, max_weight: int) -> np.ndarray:
        """Sum (5.18) over the doubly even partitions up to ``max_weight``: one Slater determinant each."""
        points, size = self._points(x), self.n_particles
        counts = partition_counts(whole("max_weight", max_weight, 0) // 4, size // 2)
        within(sum(counts), 10**6, "determinants", "Lower max_weight, or call the function itself.")
        total = np.zeros(points.shape[:-1], complex)
        for weight in range(0, max_weight + 1, 4):
            for parts in doubly_even_partitions(weight, max_parts=size):
                exponents = np.array(parts + (0,) * (size - len(parts))) + np.arange(size)[::-1]
                total += math.exp(weight * self._log_r + self._log_scale) * np.linalg.det(
                    points[..., None] ** exponents
                )
        return self._sign * (-1) ** math.comb(size // 2, 2) * total

    def flattening(self, *, max_power: int) -> np.ndarray:
        """Return ``M(G*)`` of Definition 5.4 exactly, indexed as in ``flatten``. It is diagonal (5.43)."""
        half = self.n_particles // 2
        weights = 2 * _even_powers(half, max_power).sum(axis=1) - 2 * half * (half - 1)
        return np.diag(self._sign * np.exp(self._log_scale + weights * self._log_r))

    def printed_log10_norm_squared(self) -> float:
        """Return ``log10 ‖G*‖²`` under the printed constant, whose product (5.25) runs on to infinity."""
        t = -8 * self._log_r
        if t < 1:  # The modular equation of Euler's product; what it leaves out is below exp(-39).
            full = math.log(2 * math.pi / t) / 2 - math.pi**2 / (6 * t) + t / 24
        else:
            full = float(mpmath.log(mpmath.qp(mpmath.exp(-t))))
        return (full - self._log_weight) / math.log(10)


def _even_powers(half: int, max_power: int) -> np.ndarray:
    choices = (whole("max_power", max_power, 2 * half - 1) + 1) // 2
    within(math.comb(choices, half), 5000, "rows", "Lower max_power.")
    return 2 * np.array(sorted((row[::-1] for row in combinations(range(choices), half)), key=sum))


def flatten(
    function: Callable[[np.ndarray], ArrayLike], n_particles: int, *, max_power: int, grid: int | None = None
) -> np.ndarray:
    """Return ``M(F)`` of Definition 5.4 for any function of ``(sets, n_particles)`` points on the circle.

    Entry (i, j) is the Fourier coefficient with the odd powers ``γ_i + 1`` on the first half of the particles and the
    even powers ``γ_j`` on the rest, up to ``max_power``, ordered by total. It is taken on ``grid`` points a particle
    (default ``max_power + 1``), and is exact if F has only the powers 0 to ``grid - 1``.

    Examples:
        >>> matrix = flatten(lambda x: x[:, 0] - x[:, 1], n_particles=2, max_power=1)
        >>> abs(matrix).round(6).tolist()
        [[1.0]]
    """
    size = even("n_particles", n_particles, "Definition 5.4")
    powers = _even_powers(size // 2, max_power)
    grid = max_power + 1 if grid is None else whole("grid", grid, max_power + 1)
    within(grid**size, 2**24, "grid points", "Use a smaller grid or fewer particles.")
    values = np.empty(grid**size, complex)
    for start in range(0, len(values), 2**14):
        cells = np.arange(start, min(start + 2**14, len(values)))
        points = np.exp(2j * np.pi / grid * np.stack(np.unravel_index(cells, (grid,) * size), axis=-1))
        values[cells] = array("The function's value", function(points), len(cells))
    spectrum = np.fft.fftn(values.reshape((grid,) * size), norm="forward")
    return spectrum[*(powers.T[:, :, None] + 1), *powers.T[:, None, :]]
