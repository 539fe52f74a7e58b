"""The symmetric width at which DeepSets become universal, and the network that attains it (section 4.1)."""

import math
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..symfunc import Polynomial, multi_indices, multi_power_sums
from ..symfunc._common import array, whole, within
from ..symfunc._power_sums import Index


def universal_width(n_elements: int, dim: int = 1) -> int:
    """Return ``L* = binom(n_elements + dim, dim) - 1``, the number of power sums of degree 1 to ``n_elements``.

    Examples:
        >>> universal_width(5), universal_width(5, dim=2)
        (5, 20)
    """
    return math.comb(whole("n_elements", n_elements) + whole("dim", dim), dim) - 1


class PowerSumNetwork:
    """A DeepSets network of width ``L*`` that equals ``polynomial``, of any degree, on sets of ``n_elements``.

    Its features are the normalised power sums ``indices``. ``rho`` sees only these, and recovers those of higher degree
    from Newton's identities. Polynomials are dense in the analytic functions, which makes this width universal.
    """

    def __init__(self, polynomial: Polynomial, n_elements: int) -> None:
        if not isinstance(polynomial, Polynomial):
            raise InputError(f"Expected a setwise.symfunc.Polynomial, got {type(polynomial).__name__}.")
        self.polynomial, self.n_elements = polynomial, whole("n_elements", n_elements)
        self.indices = multi_indices(polynomial.dim or 1, n_elements)
        self.width = len(self.indices)
        high = [index for index in polynomial._indices() if sum(index) > n_elements]
        steps = sum(math.prod(math.comb(entry + 2, 2) for entry in index) for index in high)
        within(steps, 10**7, "terms of Newton's identities", "Use a polynomial of lower degree.")
        self._needed = sorted({lower for index in high for lower in _below(index)}, key=sum)

    def features(self, x: ArrayLike) -> np.ndarray:
        """Pool sets, shaped as the polynomial takes them, to ``(..., width)``."""
        size, dim = self.n_elements, self.polynomial.dim
        points = array("x", x, size)[..., None] if dim is None else array("x", x, size, dim)
        return multi_power_sums(points, self.indices)

    def rho(self, features: ArrayLike) -> np.ndarray:
        """Return the polynomial's value from ``(..., width)`` features alone."""
        pooled = array("features", features, self.width)
        sums = {index: pooled[..., place] * math.sqrt(sum(index)) for place, index in enumerate(self.indices)}
        # |α| e_α = Σ_{0<β≤α} ±multinomial(β) P_β e_(α-β), and the elementary e_α vanishes past degree n_elements.
        elementary: dict[Index, np.ndarray] = {}
        for index in self._needed:
            total = np.zeros(pooled.shape[:-1], complex)
            for part in _below(index):
                rest = tuple(a - b for a, b in zip(index, part, strict=True))
                if rest in elementary:
                    total += _signed_multinomial(part) * sums[part] * elementary[rest]
            if sum(index) <= self.n_elements:
                elementary[index] = (total + _signed_multinomial(index) * sums[index]) / sum(index)
            else:
                sums[index] = -total / _signed_multinomial(index)
        return self.polynomial._combine(sums, pooled.shape[:-1])

    def __call__(self, x: ArrayLike) -> np.ndarray:
        return self.rho(self.features(x))


def _below(index: Index) -> list[Index]:
    return list(product(*(range(entry + 1) for entry in index)))[1:]


def _signed_multinomial(index: Index) -> float:
    return (-1) ** (sum(index) - 1) * math.factorial(sum(index)) / math.prod(map(math.factorial, index))
