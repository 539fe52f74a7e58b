"""How well sums of Slater determinants can approach G* (section 5.3, with the corrected multiplicities).

G* is a sum of orthonormal determinants, one for each partition μ of at most n = N/2 parts, with squared weight
``q^|μ| Q(q)``, where ``q = r⁸`` and ``Q(x) = Π_{k ≤ n} (1 - x^k)``. Let T(R) be the weight outside the R largest.

The levels |μ| that matter run into the billions, so they are not walked. Split ``1 / Q`` into its first K terms and
``x^K R_K / Q``. Then ``R_K = x^-K mod Q``, which repeated squaring gives exactly; level K has ``R_K(0)`` terms; and the
weight from level K on is ``q^K R_K(q)``. Working modulo ``(1 - x) Q`` gives the running count in the same way.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import mpmath
from flint import fmpz_poly

from ..symfunc._common import Result, even, real, whole, within
from ._wavefunction import Radius, as_radius


@dataclass(frozen=True)
class SlaterError(Result):
    """Bounds on the least ``‖F - G*‖²`` over sums F of L Slater determinants with any orbitals.

    The formulas below are those for G*; `slater_bounds` gives its own.

    Attributes:
        lower: ``T(L binom(N, N/2))``, from the rank of F's flattening.
        upper: ``T(L)``, the error of keeping the L largest determinants of G*.
        lower_factorial: ``T(L N!)``, from the looser rank that the thesis uses.
        log10_lower: The logarithm of ``lower``, which does not underflow.
        log10_upper: The same for ``upper``.
    """

    lower: float
    upper: float
    lower_factorial: float
    log10_lower: float
    log10_upper: float


@dataclass(frozen=True)
class DeterminantsNeeded(Result):
    """Fewer than ``necessary`` determinants cannot reach the error, and ``sufficient`` do.

    ``necessary_factorial`` is the first of these with the thesis's looser rank, N! a determinant.
    """

    necessary: int
    sufficient: int
    necessary_factorial: int


class _Spectrum:
    """The sorted weights of G*, searched up to a level of about ``level_bits`` bits."""

    def __init__(self, half: int, r: Fraction, level_bits: int) -> None:
        degree = half * (half + 1) // 2
        work = (degree * half + level_bits) * level_bits**2
        within(work, 3 * 10**8, "steps of exact counting", "Use fewer particles or determinants, or a smaller r.")
        self.q = r**8
        self.product = math.prod((1 - fmpz_poly([0] * k + [1]) for k in range(1, half + 1)), start=fmpz_poly([1]))
        self.modulus = self.product * fmpz_poly([1, -1])
        # R_K(q) is at least Q(q), and its coefficients at most 2^n K^n, which bounds the bits that can cancel.
        self.bits = 200 + (half + 1) * (level_bits + 2 + int(1 / (1 - self.q)).bit_length())

    def last_level(self, holds: Callable[[int, fmpz_poly], bool]) -> tuple[int, fmpz_poly]:
        """Return the largest K, with its remainder, for which a condition that starts true and turns false holds."""
        squares = [fmpz_poly((-self.modulus).coeffs()[1:]) % self.modulus]
        while holds(2 ** (len(squares) - 1), squares[-1]):
            squares.append(squares[-1] ** 2 % self.modulus)
        level, remainder = 0, fmpz_poly([1])
        for bit in reversed(range(len(squares) - 1)):
            candidate = remainder * squares[bit] % self.modulus
            if holds(level + 2**bit, candidate):
                level, remainder = level + 2**bit, candidate
        return level, remainder

    def terms_before(self, remainder: fmpz_poly) -> int:
        return int(remainder[0] - (remainder % self.product)[0])

    def weigh(self, level: int, polynomial: fmpz_poly) -> mpmath.mpf:
        """Return ``q^level polynomial(q)``."""
        with mpmath.workprec(self.bits):
            q = mpmath.mpf(self.q.numerator) / self.q.denominator
            return q**level * mpmath.polyval([int(c) for c in polynomial.coeffs()[::-1]], q)

    def tail(self, terms: int) -> mpmath.mpf:
        level, remainder = self.last_level(lambda _, remainder: self.terms_before(remainder) <= terms)
        return self.weigh(level, remainder % self.product - (terms - self.terms_before(remainder)) * self.product)

    def terms_for(self, error: float) -> int:
        level, remainder = self.last_level(lambda k, remainder: self.weigh(k, remainder % self.product) > error)
        with mpmath.workprec(self.bits):
            excess = self.weigh(level, remainder % self.product) - mpmath.mpf(repr(error))  # 0.3 means 3/10.
            return self.terms_before(remainder) + int(mpmath.ceil(excess / self.weigh(level, self.product)))


def slater_error(n_particles: int, r: Radius = None, n_determinants: int = 1) -> SlaterError:
    """Bound the least squared error of ``n_determinants`` Slater determinants against the unit-norm G*.

    ``r=None`` takes the thesis's ``1 - 1 / (8 N⁴ + 8)``. The counts are exact, the weights multiprecision, and the cost
    grows with the logarithm of ``n_determinants``.

    >>> round(slater_error(n_particles=6, r=0.95, n_determinants=16).upper, 6)
    0.354646
    """
    size, count = even("n_particles", n_particles, "Theorem 5.2"), whole("n_determinants", n_determinants, 0)
    within(size, 200, "particles", "Use fewer.")
    half, most = size // 2, count * math.factorial(size)
    # Below level K lie at least K^n / n!² terms.
    spectrum = _Spectrum(half, as_radius(size, r), (most * math.factorial(half) ** 2).bit_length() // half + 2)
    lower, upper, loose = (spectrum.tail(terms) for terms in (count * math.comb(size, half), count, most))
    return SlaterError(float(lower), float(upper), float(loose), float(mpmath.log10(lower)), float(mpmath.log10(upper)))


def determinants_needed(n_particles: int, r: Radius = None, *, error: float) -> DeterminantsNeeded:
    """Return how many Slater determinants a squared error of at most ``error`` against G* takes. Exact.

    Examples:
        >>> determinants_needed(6, error=0.3).necessary
        143203710
    """
    size, error = even("n_particles", n_particles, "Theorem 5.2"), real("error", error, 0, 1, strict=True)
    within(size, 200, "particles", "Use fewer.")
    radius = as_radius(size, r)
    level = int(2 * (size - Fraction(math.log(error))) / (1 - radius**8))
    terms = _Spectrum(size // 2, radius, level.bit_length() + 1).terms_for(error)
    return DeterminantsNeeded(-(-terms // math.comb(size, size // 2)), terms, -(-terms // math.factorial(size)))
