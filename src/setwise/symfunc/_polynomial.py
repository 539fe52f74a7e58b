"""Symmetric polynomials in the power-sum basis."""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from numbers import Complex, Integral, Rational
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ._common import array, one_of, whole, within
from ._inner import Term, term_product
from ._power_sums import Index, as_indices, multi_power_sums


class Polynomial:
    """A linear combination of products of unnormalised power sums ``P_α = Σ_n x_n^α``.

    ``terms`` maps each product to its coefficient. A product is a tuple of degrees for sets of scalars, or of
    multi-indices for sets of vectors. Integer and ``Fraction`` coefficients stay exact under every operation.

    >>> p1, p2 = Polynomial.power_sum(1), Polynomial.power_sum(2)
    >>> (p1**2 - p2) / 2 == Polynomial({(1, 1): Fraction(1, 2), (2,): Fraction(-1, 2)})
    True
    """

    __array_ufunc__ = None  # A NumPy scalar on the left defers to the reflected operators.

    def __init__(self, terms: Mapping[Any, Any]) -> None:
        merged: dict[Any, Any] = defaultdict(int)
        dims: set[int | None] = set()
        for product, coefficient in terms.items():
            if not isinstance(product, tuple):
                raise InputError(f"A product of power sums is a tuple such as (2, 1), got {product!r}.")
            if not isinstance(coefficient, Complex) or not (
                isinstance(coefficient, Rational) or cmath.isfinite(complex(coefficient))
            ):
                raise InputError(f"The coefficient of {product} must be a finite number, got {coefficient!r}.")
            factors = [_factor(factor) for factor in product]
            dims.update(len(factor) if isinstance(factor, tuple) else None for factor in factors)
            _same_dim(dims)
            number = coefficient.item() if isinstance(coefficient, np.generic) else coefficient
            merged[tuple(sorted(factors, reverse=True))] += number
        self.terms: Mapping[Any, Any] = MappingProxyType({key: value for key, value in merged.items() if value})

    @classmethod
    def power_sum(cls, index: int | Sequence[int], *, normalised: bool = False) -> "Polynomial":
        """Return ``P_index``, or with ``normalised`` the thesis's ``p = P / √degree``, whose coefficient is a float."""
        factor = _factor(index)
        return cls({(factor,): sum(_vector(factor)) ** -0.5 if normalised else 1})

    @property
    def dim(self) -> int | None:
        """The length of each element of a set; None for sets of scalars and for constants."""
        return next(iter(self._dims()), None)

    @property
    def degree(self) -> int:
        """The largest total degree of a term."""
        return max((sum(map(sum, term)) for term in self._products()), default=0)

    def _dims(self) -> set[int | None]:
        return {len(term[0]) if isinstance(term[0], tuple) else None for term in self.terms if term}

    def _products(self) -> dict[Term, Any]:
        """Return the terms with every factor as a multi-index."""
        return {tuple(map(_vector, term)): value for term, value in self.terms.items()}

    def _indices(self) -> list[Index]:
        return sorted({index for term in self._products() for index in term})

    def _combine(self, sums: Mapping[Index, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        total = np.zeros(shape, complex)
        for term, coefficient in self._products().items():
            total += complex(coefficient) * math.prod(sums[index] for index in term)
        return total

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Evaluate on ``(..., elements)``, or on ``(..., elements, dim)`` for sets of vectors."""
        points = array("x", x, None)[..., None] if self.dim is None else array("x", x, None, self.dim)
        indices = self._indices()
        sums = np.moveaxis(multi_power_sums(points, indices, normalised=False), -1, 0) if indices else np.empty(0)
        return self._combine(dict(zip(indices, sums, strict=True)), points.shape[:-2])

    def project(self, *, factors: int, n: int) -> "Polynomial":
        """Project onto the products of ``factors`` power sums, each of degree at most n / 2.

        These are the thesis's P1 and P2 (sections 4.2.1 and 4.4.1), orthogonal under both V and A.
        """
        if whole("factors", factors) > 2:
            raise InputError(f"Only products of 1 or 2 factors are orthogonal to all others, got factors={factors}.")
        half = whole("n", n) // 2
        return Polynomial(
            {
                term: value
                for term, value in self.terms.items()
                if len(term) == factors and all(sum(_vector(factor)) <= half for factor in term)
            }
        )

    def inner(self, other: "Polynomial", *, n: int, measure: str = "V") -> Any:
        """Return ``E[self conj(other)]``, exact in every degree: an int or ``Fraction`` if the coefficients are.

        ``measure`` is one of:

        - ``"V"``: the n eigenvalues y of a Haar unitary matrix (2.6).
        - ``"S1"``: n elements with independent entries, uniform on the circle (2.9).
        - ``"A"``: the 2n elements ``y_j q`` and ``y_j r``, with q and r uniform on the torus (4.41).
        - ``"A0"``: the same with r = 0 (4.131).
        - ``"*"``: A minus twice A0 (4.132), an inner product on the range of ``project(factors=2)`` only.
        """
        one_of("measure", measure, ("V", "S1", "A", "A0", "*"))
        if not isinstance(other, Polynomial):
            raise InputError(f"Expected a Polynomial, got {type(other).__name__}. For a constant c pass {{(): c}}.")
        n = whole("n", n)
        _same_dim(self._dims() | other._dims())
        if measure == "V" and (self.dim or other.dim or 1) > 1:
            raise InputError("V is a law on sets of scalars. For sets of vectors pass measure='A' or 'S1'.")
        if measure == "*" and any(side != side.project(factors=2, n=n) for side in (self, other)):
            raise InputError("Theorem 4.14 defines * on the range of P2. Apply project(factors=2, n=n) first.")
        left, right = self._by_total(), other._by_total()  # Unequal totals are orthogonal under every measure.
        within(sum(len(left[total]) * len(right[total]) for total in left), 10**7, "pairs of terms", "Use fewer terms.")
        return sum(
            a * b.conjugate() * term_product(first, second, n, measure)
            for total in left
            for first, a in left[total]
            for second, b in right[total]
        )

    def _by_total(self) -> dict[Index, list[tuple[Term, Any]]]:
        groups = defaultdict(list)
        for term, value in self._products().items():
            groups[tuple(map(sum, zip(*term, strict=True)))].append((term, value))
        return groups

    def __add__(self, other: Any) -> "Polynomial":
        total = dict(self.terms)
        for term, value in _coerce(other).terms.items():
            total[term] = total.get(term, 0) + value
        return Polynomial(total)

    def __mul__(self, other: Any) -> "Polynomial":
        right = _coerce(other).terms
        within(len(self.terms) * len(right), 10**6, "products of terms", "Use fewer terms.")
        total: dict[Any, Any] = defaultdict(int)
        for first, a in self.terms.items():
            for second, b in right.items():
                total[first + second] += a * b
        return Polynomial(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Polynomial":
        return self * -1

    def __sub__(self, other: Any) -> "Polynomial":
        return self + -_coerce(other)

    def __rsub__(self, other: Any) -> "Polynomial":
        return -self + other

    def __truediv__(self, number: Any) -> "Polynomial":
        return self * (Fraction(1, int(number)) if isinstance(number, Integral) else 1 / number)

    def __pow__(self, exponent: int) -> "Polynomial":
        exponent = whole("The exponent", exponent, 0)
        most = math.comb(len(self.terms) + exponent, exponent)
        within(most * exponent, 10**7, "products of terms", "Use a lower power or fewer terms.")
        return math.prod([self] * exponent, start=Polynomial({(): 1}))

    def __eq__(self, other: object) -> bool:
        return self.terms == other.terms if isinstance(other, Polynomial) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __reduce__(self) -> tuple[type, tuple[dict]]:
        return Polynomial, (dict(self.terms),)

    def __repr__(self) -> str:
        return f"Polynomial({dict(self.terms)!r})"


def _factor(index: Any) -> Any:
    if isinstance(index, Iterable):
        return tuple(as_indices([tuple(index)])[0].tolist())
    return whole("The degree of a power sum", index)


def _vector(factor: Any) -> Index:
    return factor if isinstance(factor, tuple) else (factor,)


def _coerce(value: Any) -> Polynomial:
    return value if isinstance(value, Polynomial) else Polynomial({(): value})


def _same_dim(dims: set[int | None]) -> None:
    if len(dims) > 1:
        raise InputError("These power sums act on elements of different lengths. Use multi-indices of one length.")
