"""The functions of Theorems 4.6, 4.15 and 4.8, which DeepSets of small symmetric width cannot approach.

Each is ``g = Σ g_α p_α²`` with orthogonal terms. Keeping the L largest terms is a network of width L, and the rank
argument shows that no other does much better. So both bounds follow from the sorted ``g_α²``, which take few distinct
values and are counted by value, in integers.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, product

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..symfunc import Polynomial, multi_indices, power_sums
from ..symfunc._common import MAX_ENTRIES, Result, array, even, real, whole, within
from ..symfunc._sampling import Seed, sample_a, sample_v


@dataclass(frozen=True)
class WidthError(Result):
    """Bounds on the least squared error of analytic DeepSets of one symmetric width, against a unit-norm function.

    ``upper`` is the error of keeping the largest terms. ``printed`` is the thesis's lower bound, which can be negative.
    """

    width: int
    lower: float
    upper: float
    printed: float


class HardFunction(ABC):
    """A hard function of unit norm. Call it on sets shaped like ``sample``'s.

    Attributes:
        n: The thesis's N. A set has N elements under V and 2N under A.
        dim: The length of an element; None for scalars.
        measure: ``"V"`` or ``"A"``.
        terms: The number of terms, and so the width at which the error is zero.
        norm_squared: The exact squared norm of the sum before it is normalised.
    """

    def __init__(self, n: int, dim: int | None, terms: int, squares: Fraction) -> None:
        self.n, self.dim, self.terms = n, dim, terms
        self.measure = "V" if dim is None else "A"
        self.norm_squared = squares * (2 if dim is None else 12)
        self._share = Fraction(1, 1 if dim is None else 3)  # Of the truncation's error, that every network must make.

    def __repr__(self) -> str:
        return f"HardFunction(n={self.n}, dim={self.dim}, measure={self.measure!r}, terms={self.terms})"

    def __call__(self, x: ArrayLike) -> np.ndarray:
        points = array("x", x, self.n) if self.dim is None else array("x", x, 2 * self.n, self.dim)
        return self._evaluate(points) / math.sqrt(self.norm_squared)

    def sample(self, draws: int, *, seed: Seed = 0) -> np.ndarray:
        """Draw sets from the function's measure: ``(draws, n)`` under V, ``(draws, 2 n, dim)`` under A."""
        if self.dim is None:
            return sample_v(self.n, draws, seed=seed)
        return sample_a(self.n, self.dim, draws, seed=seed)

    def polynomial(self, *, normalised: bool = True) -> Polynomial:
        """List every term. With ``normalised=False`` the coefficients are exact, and ``norm_squared`` applies."""
        within(self.terms, 200_000, "terms", "Use error() or call the function: neither lists them.")
        scale = 1 / math.sqrt(self.norm_squared) if normalised else 1
        return Polynomial({(index, index): scale * value for index, value in self._coefficients()})

    def error(self, width: int) -> WidthError:
        """Bound the least squared error at symmetric width ``width``. Exact until the final rounding."""
        width = left = whole("width", width, 0)
        kept = 0
        for square, count in self._levels():
            kept += square * min(count, left)
            left -= count
            if left <= 0:
                break
        tail = 1 - Fraction(kept, self._total())
        return WidthError(width, float(tail * self._share), float(tail), float(self.printed_bound(width)))

    def width_needed(self, error: float | Fraction) -> tuple[int, int]:
        """Return the width that is necessary for a squared error of at most ``error``, and one that is sufficient."""
        real("error", error, 0)
        target = error if isinstance(error, Fraction) else Fraction(str(error))
        return self._terms_for(target / self._share), self._terms_for(target)

    def _terms_for(self, tail: Fraction) -> int:
        missing, width = math.ceil((1 - tail) * self._total()), 0
        for square, count in self._levels():
            if missing <= square * count:
                break
            missing, width = missing - square * count, width + count
        return width + max(-(-missing // square), 0)

    def _levels(self) -> Iterator[tuple[int, int]]:
        """Yield each value of ``g_α²`` with its count, largest first, on the scale at which they sum to ``_total``."""
        yield 1, self.terms

    def _total(self) -> int:
        return self.terms

    @abstractmethod
    def printed_bound(self, width: int) -> Fraction:
        """Return the lower bound as the thesis prints it: (4.34), (4.144) or (4.160)."""

    @abstractmethod
    def _coefficients(self) -> Iterator[tuple[object, Fraction]]:
        """Yield each index with the coefficient of its squared, unnormalised power sum."""

    @abstractmethod
    def _evaluate(self, points: np.ndarray) -> np.ndarray: ...


class _Scalar(HardFunction):
    def printed_bound(self, width: int) -> Fraction:
        return 1 - Fraction(2 * whole("width", width, 0), self.n)

    def _coefficients(self) -> Iterator[tuple[object, Fraction]]:
        return ((k, Fraction(1, k)) for k in range(1, self.terms + 1))

    def _evaluate(self, points: np.ndarray) -> np.ndarray:
        return (power_sums(points, self.terms) ** 2).sum(axis=-1)


class _Flat(HardFunction):
    dim: int

    def printed_bound(self, width: int) -> Fraction:
        return Fraction(self.terms - whole("width", width, 0), 6 * self.terms)

    def _coefficients(self) -> Iterator[tuple[object, Fraction]]:
        degree = self.n // 2
        return ((index, Fraction(1, degree)) for index in multi_indices(self.dim, degree, min_degree=degree))

    def _evaluate(self, points: np.ndarray) -> np.ndarray:
        # The sum over α of (x ∘ x')^α is a complete symmetric polynomial in the entries of x ∘ x'.
        degree, total = self.n // 2, np.zeros(points.shape[:-2], complex)
        within(points[..., 0].size * (degree + 1), MAX_ENTRIES, "numbers", "Pass fewer sets at a time.")
        for element in np.moveaxis(points, -2, 0):
            complete = np.zeros((degree + 1, *points.shape[:-1]), complex)
            complete[0] = 1
            for entry in np.moveaxis(points * element[..., None, :], -1, 0):
                for k in range(1, degree + 1):
                    complete[k] += entry * complete[k - 1]
            total += complete[degree].sum(axis=-1)
        return total / degree


class Pairwise(HardFunction):
    """Theorem 4.8's function. It reads the first ``used_dim`` entries of each element, through the map ``mobius``."""

    def __init__(self, n: int, dim: int, used_dim: int) -> None:
        d = self.used_dim = used_dim
        self.mobius = [Fraction(1, 4), *(Fraction(-15, 4 ** (a + 1)) for a in range(1, d)), Fraction(-4, 4**d)]
        m0, m1, m2 = (sum(a**j * m * m for a, m in enumerate(self.mobius)) for j in range(3))
        super().__init__(n, dim, (d + 1) ** d - 1, Fraction((d * m2 * m0 + d * (d - 1) * m1**2) * m0 ** (d - 2)))

    def printed_bound(self, width: int) -> Fraction:
        return Fraction(1, 6) - 2 * whole("width", width, 0) * self.n**2 * Fraction(15, 16) ** (2 * self.used_dim)

    def _coefficients(self) -> Iterator[tuple[object, Fraction]]:
        padding = (0,) * ((self.dim or 0) - self.used_dim)
        for index in product(range(self.used_dim + 1), repeat=self.used_dim):
            if any(index):
                yield index + padding, math.prod((self.mobius[a] for a in index), start=Fraction(1))

    def _evaluate(self, points: np.ndarray) -> np.ndarray:
        d, points = self.used_dim, points[..., : self.used_dim]
        coefficients = np.array(self.mobius[::-1], dtype=float)
        total = np.full(points.shape[:-2], -4 * self.n**2 * 0.25**d, complex)
        for element in np.moveaxis(points, -2, 0):
            total += np.polyval(coefficients, points * element[..., None, :]).prod(axis=-1).sum(axis=-1)
        return total

    @cached_property
    def _classes(self) -> list[tuple[int, int, int]]:
        """Return sorted ``(odd, shift, count)``, for the ``count`` indices with ``|g_α| 4^(d²) = odd << shift``.

        ``g_α`` depends only on how many entries of α are 0, how many are d, and the sum of the others.
        """
        d = self.used_dim
        within(d, 48, "dimensions to sort the coefficients", "Use a smaller dim; printed_bound has no such limit.")
        classes, ways = [], [1]  # ways[e]: choices of `middle` entries from 1 to d - 1 that sum to middle + e
        for middle in range(d + 1):
            for top in range(d - middle + 1):
                places, factor = math.comb(d, middle) * math.comb(d - middle, top), 15**middle
                shift = 2 * ((d - 1) * (d - middle - top) + top + (d - 2) * middle)
                classes += [((middle + e + d * top) * factor, shift - 2 * e, places * w) for e, w in enumerate(ways)]
            running = [0] * (d - 1) + list(accumulate(ways + [0] * (d - 2)))
            ways = [high - low for low, high in zip(running, running[d - 1 :], strict=False)]
        # Comparing by bit length and then leading bits is exact, and spares building every long integer.
        return sorted(
            classes[1:], key=lambda c: (c[0].bit_length() + c[1], c[0] << 256 - c[0].bit_length()), reverse=True
        )

    def _levels(self) -> Iterator[tuple[int, int]]:
        return ((odd * odd << 2 * shift, count) for odd, shift, count in self._classes)

    def _total(self) -> int:
        return int(self.norm_squared / 12 * 16 ** (self.used_dim**2))


def scalar_hard_function(n: int) -> HardFunction:
    """Return ``Σ_{t ≤ n/2} p_t²`` on n scalars, normalised. Its least error is exactly ``1 - 2L/n`` (Theorem 4.6).

    Examples:
        >>> float(scalar_hard_function(8).error(1).lower)
        0.75
    """
    half = even("n", n, "Theorem 4.6") // 2
    return _Scalar(2 * half, None, half, Fraction(half))


def flat_hard_function(n: int, dim: int) -> HardFunction:
    """Return ``Σ_{|α| = n/2} p_α²`` on 2n vectors, normalised (Theorem 4.15). All its terms weigh the same.

    Examples:
        >>> g = flat_hard_function(4, dim=3)
        >>> round(float(g.error(1).lower), 4)
        0.2778
    """
    n, dim = even("n", n, "Theorem 4.15"), whole("dim", dim)
    if min(n // 2, dim - 1) < 2:
        raise InputError(f"Theorem 4.15 assumes min(N/2, D - 1) >= 2, got n={n}, dim={dim}. Use n >= 4 and dim >= 3.")
    terms = math.comb(n // 2 + dim - 1, n // 2)
    return _Flat(n, dim, terms, Fraction(terms))


def pairwise_hard_function(n: int, dim: int) -> HardFunction:
    """Return (4.44) on 2n vectors, normalised: one pairwise feature computes it, but no few DeepSets features do.

    Theorem 4.8 needs ``dim ≤ √(n/2)``. Past that, as in its Remark 1, the function reads only the first
    ``used_dim = floor(√(n/2))`` entries of each element.

    Examples:
        >>> str(pairwise_hard_function(8, dim=2).norm_squared)
        '210483/4096'
    """
    n, dim = whole("n", n), whole("dim", dim)
    used = min(dim, math.isqrt(n // 2))
    if used < 2:
        raise InputError(f"Theorem 4.8 assumes min(D, sqrt(N/2)) >= 2, got n={n}, dim={dim}. Use n >= 8 and dim >= 2.")
    within(used, 400, "dimensions", "Use a smaller dim.")
    return Pairwise(n, dim, used)
