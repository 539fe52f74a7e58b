"""Proven bounds on the number of functions, at any size, in bits (logarithms to base 2)."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from math import comb, e, isqrt, log2
from typing import Any

import numpy as np

from setwise._exact.numbers import whole
from setwise.quantized._census.networks import count_networks, parameters
from setwise.quantized._census.scope import Scope
from setwise.quantized._grid import TERNARY, Grid, check_grid

# Each formula adds and multiplies a few positive floats, so its relative error is far below this.
_ROUNDING = 1e-13
_SIEVE = 100_000


@dataclass(frozen=True)
class Bounds:
    """Proven: ``lower_bits <= log2(functions) <= upper_bits``, rounded outwards.

    ``lower`` and ``upper`` hold every bound that applies, by its source in Milanta's paper.
    """

    lower: dict[str, float]
    upper: dict[str, float]

    @property
    def lower_bits(self) -> float:
        return max(self.lower.values())

    @property
    def upper_bits(self) -> float:
        return min(self.upper.values())

    def to_dict(self) -> dict[str, Any]:
        return {"lower_bits": self.lower_bits, "upper_bits": self.upper_bits} | asdict(self)


def find_bounds(scope: Scope) -> Bounds:
    """Return every bound that applies to the family."""
    lower, upper = _sparse_bounds(scope) if scope.sparse else _layered_bounds(scope)
    # A whole number of bits is exact, and needs no rounding while a float holds it.
    return Bounds(
        {name: bits * (1.0 if type(bits) is int and bits < 2**53 else 1 - _ROUNDING) for name, bits in lower.items()},
        {name: bits * (1 + _ROUNDING) for name, bits in upper.items()},
    )


def sumset_bound(*, generators: int, terms: int, grid: Grid = TERNARY) -> float:
    """Return Lemma 1's upper bound, in bits, on the sums of ``terms`` grid multiples of ``generators`` vectors.

    With q the size of the grid, there are at most min((2 q generators)^terms, (2 q terms)^generators).

    Examples:
        >>> round(sumset_bound(generators=4, terms=2), 2)
        9.17
    """
    generators, terms = whole(generators, "generators", 1), whole(terms, "terms", 1)
    double = 2 * check_grid(grid).size
    return min(terms * log2(double * generators), generators * log2(double * terms)) * (1 + _ROUNDING)


def networks_bits(scope: Scope) -> float:
    """Return an upper bound on log2 of the number of networks: the number itself, where it is known."""
    exact, size = count_networks(scope), scope.grid.size
    if exact is not None:
        return log2(exact)
    if scope.sparse:
        return _proposition_6(scope)
    # Each neuron fewer saves 3 parameters or more, and each layer fewer 2 or more: the layouts sum geometrically.
    slack = (scope.depth if scope.width > 1 else 0) * 2 / size**3 + 2 / size**2
    return parameters(scope.depth, scope.width) * log2(size) + slack


def _layered_bounds(scope: Scope) -> tuple[dict[str, float], dict[str, float]]:
    depth, width, size = scope.depth, scope.width, scope.grid.size
    lower, upper = {"affine maps": 2 * log2(size)}, {"Proposition 1": networks_bits(scope)}
    shallow = size**2 * log2(2 * size * (width + 1))
    if depth == 2:
        upper["Proposition 2"] = shallow
    if depth == 3:
        upper["Proposition 3"] = (width + 1) * (log2(2 * size) + shallow)
    if width == 1 and size == 3:
        lower["Theorem 1, ternary width 1"] = log2(depth)
        # A constant, or a sign, an intercept and two ends that may be infinite, all integers of size up to the depth.
        upper["Theorem 1, ternary width 1"] = log2(2 * depth + 1) + log2(1 + 2 * (2 * depth + 2) ** 2)
    else:
        lower["Theorem 1"] = depth - 1
    if depth >= 2:
        lower["Proposition 2"] = log2(width)
    if depth >= 3 and width >= 2:
        lower["Proposition 3"] = _binomial_bits(_coprime_pairs(width // 2), width // 2)
    if depth >= 4 and width >= 9:
        lower["depth-4 family"] = (_coprime_pairs((width + 3) // 6) - 1) // 2
    if depth >= 5 and width >= 5:
        lower["Proposition 4"] = (width // 5) ** 2
    return lower, upper


def _sparse_bounds(scope: Scope) -> tuple[dict[str, float], dict[str, float]]:
    connections, size = scope.connections, scope.grid.size
    lower = {"affine maps": log2([1, 2 * size - 1, size**2][min(connections, 2)])}
    # A bit of Theorem 1's chain costs 2 connections, and the output 1; with ternary weights 6, and 2 less in all.
    lower["Theorem 1"] = (connections + 1) // 6 if size == 3 else max(connections - 1, 0) // 2
    order = isqrt((connections // (1 if scope.grid.int_bits >= 2 else 25) + 1) // 6)
    if order >= 2 and scope.constant_neurons:
        lower["Proposition 5"] = _binomial_bits(order**3, order**2)
    return lower, {"networks": networks_bits(scope), "Proposition 6": _proposition_6(scope)}


def _proposition_6(scope: Scope) -> float:
    connections = scope.connections
    return connections * log2(max(connections, 1) * (connections + 1) * e * scope.grid.size)


def _binomial_bits(n: int, k: int) -> float:
    """Return log2 of n choose k; for large k, the lower bound (n / k)^k on it."""
    return log2(comb(n, k)) if k <= 2000 else k * log2(n / k)


@lru_cache(maxsize=64)
def _coprime_pairs(limit: int) -> int:
    """Return the number of coprime pairs in 1..limit; for a large limit, a lower bound."""
    if limit > _SIEVE:
        return limit**2 // 2  # A prime p divides at most limit^2 / p^2 pairs, and the sum of 1 / p^2 is below 1/2.
    totients = np.arange(limit + 1, dtype=np.int64)
    for p in range(2, limit + 1):
        if totients[p] == p:
            totients[p::p] -= totients[p::p] // p
    return 2 * int(totients.sum()) - 1
