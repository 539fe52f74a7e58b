"""The number of networks in a family, in closed form. Neurons are ordered, and every smaller layout counts too."""

from functools import lru_cache
from math import comb, log2

from setwise.quantized._census.scope import Scope

_MOST_BITS = 13_000  # Python refuses to print integers much longer than this.
_MOST_CONNECTIONS = 64


def parameters(depth: int, width: int) -> int:
    """Return the number of weights and biases of the full scalar network (Proposition 1, corrected)."""
    return 2 if depth == 1 else (depth - 2) * width**2 + (depth + 1) * width + 1


@lru_cache(maxsize=64)
def count_networks(scope: Scope) -> int | None:
    """Return the exact number, or ``None`` where it has about 4,000 digits or more, or past 64 connections."""
    size = scope.grid.size
    if scope.sparse:
        small = scope.connections <= _MOST_CONNECTIONS and scope.connections * log2(size * 64**2) <= _MOST_BITS
        return _count_sparse(scope) if small else None
    if parameters(scope.depth, scope.width) * log2(size) > _MOST_BITS:
        return None
    # The sum over layouts of size^parameters. ending[n] counts the hidden stacks whose last layer has n neurons.
    ending, total = {1: 1}, size**2
    for _ in range(scope.depth - 1):
        ending = {m: sum(ways * size ** (m * (n + 1)) for n, ways in ending.items()) for m in range(1, scope.width + 1)}
        total += sum(ways * size ** (n + 1) for n, ways in ending.items())
    return total


def _count_sparse(scope: Scope) -> int:
    """Sum the same way over polynomials whose coefficient k counts networks of k connections.

    No hidden neuron may have an empty row. Inclusion and exclusion over the columns removes those that nothing reads.
    """
    from flint import fmpz_poly

    length = scope.connections + 1
    entry = fmpz_poly([1, scope.grid.size - 1])
    widths = range(1, scope.connections // 2 + 1)
    empty = fmpz_poly([1]) if scope.constant_neurons else entry
    # filled[k][m]: m rows that are not empty, over k columns and a bias.
    filled = [{m: (entry ** (k + 1) - empty).pow_trunc(m, length) for m in widths} for k in range(len(widths) + 1)]
    links = {
        (n, m): sum(((-1) ** (n - k) * comb(n, k) * filled[k][m] for k in range(n + 1)), fmpz_poly())
        for n in widths
        for m in widths
        if n + max(n, m) + m < length  # Into the n, between the layers, and out of the m.
    }
    total = entry**2
    ending = {m: filled[1][m] for m in widths}
    while any(ways != 0 for ways in ending.values()):
        total += sum(ways.mul_low((entry - 1) ** n * entry, length) for n, ways in ending.items())
        previous, ending = ending, dict.fromkeys(widths, fmpz_poly())
        for (n, m), link in links.items():
            ending[m] = ending[m] + previous[n].mul_low(link, length)
    return sum(int(coefficient) for coefficient in total.coeffs()[:length])
