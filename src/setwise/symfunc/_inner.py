"""Exact inner products of products of unnormalised power sums, and characters of the symmetric group.

A Schur polynomial in n variables is stored as n beads at the positions ``ν_j + n - j``, the bits of an integer.
Multiplying by ``P_k`` moves one bead k places, with a minus for each bead that it jumps (the Murnaghan-Nakayama
rule). With n beads no partition of more than n rows can arise, which is what ends Theorem 2.4 at weight n.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from operator import add

from ..errors import InputError
from ._common import whole, within
from ._partitions import Partition, as_partition, partition_counts
from ._power_sums import Index

Term = tuple[Index, ...]

_MAX_MOVES = 10**8
_CURE = "Use fewer factors or a smaller n, or estimate the value from samples."


def _move_beads(states: dict[int, int], step: int) -> dict[int, int]:
    moved: dict[int, int] = defaultdict(int)
    jumped = (1 << (abs(step) - 1)) - 1
    for beads, coefficient in states.items():
        free = beads & ~(beads >> step) if step > 0 else (beads >> -step & ~beads) << -step
        while free:
            bead = free & -free
            free ^= bead
            target = bead << step if step > 0 else bead >> -step
            between = beads >> min(bead, target).bit_length() & jumped
            moved[beads ^ bead ^ target] += -coefficient if between.bit_count() % 2 else coefficient
    return {beads: coefficient for beads, coefficient in moved.items() if coefficient}


def _check_moves(parts: Partition, rows: int) -> None:
    within(sum(parts), 10**5, "boxes in a partition", "Use a lower degree.")
    if rows ** min(len(parts), 64) * len(parts) <= _MAX_MOVES:
        return
    counts, states, moves = partition_counts(sum(parts), rows), 1, 0
    for part, weight in zip(parts, accumulate(parts), strict=True):
        # A diagram has fewer than sqrt(2 weight) + 1 corners, and each gives at most `part` moves.
        branches = min(rows, part * (math.isqrt(2 * (weight - part)) + 1))
        moves += states * branches
        states = min(states * branches, counts[weight])
    within(moves, _MAX_MOVES, "steps of the Murnaghan-Nakayama rule", _CURE)


@lru_cache(maxsize=256)
def _schur_expansion(parts: Partition, n: int) -> dict[int, int]:
    states = {(1 << n) - 1: 1}
    for part in parts:
        states = _move_beads(states, part)
    return states


def character(shape: Iterable[int], cycle_type: Iterable[int]) -> int:
    """Return the irreducible character ``χ^shape`` of the symmetric group at a permutation of ``cycle_type``. Exact.

    Examples:
        >>> [character((2, 1), cycles) for cycles in [(1, 1, 1), (2, 1), (3,)]]
        [2, 0, -1]
    """
    rows, cycles = as_partition(shape), as_partition(cycle_type)
    if sum(rows) != sum(cycles):
        raise InputError(f"shape and cycle_type must have equal weights, got {sum(rows)} and {sum(cycles)}.")
    within(sum(rows), 10**5, "boxes in a partition", "Use a lower degree.")
    inside = [1] * (max(rows, default=0) + 1)  # Counts the diagrams inside the shape, row by row from the top.
    for row in rows[1:]:
        inside = list(accumulate(reversed(inside)))[::-1][: row + 1]
    reachable = min(sum(inside), len(rows) ** min(len(cycles), 64))
    within(reachable * len(rows), _MAX_MOVES, "steps of the Murnaghan-Nakayama rule", "Use a smaller shape.")
    states = {sum(1 << (row + place) for place, row in enumerate(reversed(rows))): 1}
    for cycle in cycles:
        states = _move_beads(states, -cycle)
    return sum(states.values())


def inner_product(lam: Iterable[int], mu: Iterable[int], n: int) -> int:
    """Return ``E[P_lam conj(P_mu)]`` under V, the law of the eigenvalues of a Haar unitary n × n matrix.

    ``P_lam`` is the product of the unnormalised power sums ``Σ x^k`` over the parts k. The value is exact in every
    degree: ``Σ χ^ν(lam) χ^ν(mu)`` over partitions ν of at most n rows. Divide by the root of the product of all parts
    for the thesis's ``<p_lam, p_mu>_V``, which Theorem 2.4 gives up to weight n.

    >>> inner_product((1, 1, 1), (1, 1, 1), n=2)
    5
    """
    left, right, n = as_partition(lam), as_partition(mu), whole("n", n)
    if sum(left) != sum(right):
        return 0
    if sum(left) <= n:
        return math.prod(left) * _repeats(left) if left == right else 0
    _check_moves(left, n)
    _check_moves(right, n)
    return _dot(_schur_expansion(left, n), _schur_expansion(right, n))


def _repeats(items: Iterable[object]) -> int:
    return math.prod(map(math.factorial, Counter(items).values()))


def _dot(left: dict, right: dict) -> int:
    return sum(value * right.get(key, 0) for key, value in left.items())


def _plus(left: Index, right: Index) -> Index:
    return tuple(map(add, left, right))


@lru_cache(maxsize=4096)
def _partial_sums(term: Term) -> dict[Index, int]:
    """Expand ``Π (q^α + r^α)``, keyed by the exponent of q."""
    box = math.prod(sum(column) + 1 for column in zip(*term, strict=True))
    within(min(box, math.prod(count + 1 for count in Counter(term).values())), 10**6, "monomials", _CURE)
    sums = Counter({(0,) * len(term[0]): 1})
    for index in term:
        sums += Counter({_plus(total, index): count for total, count in sums.items()})
    return sums


@lru_cache(maxsize=256)
def _orbit_expansion(term: Term, n: int) -> dict[Term, int]:
    """Expand a product of power sums into monomials, adding the coefficients over each orbit of the permutations."""
    ways = [1]  # Stirling numbers: the groupings of the factors onto at most n elements.
    for _ in term:
        ways = [blocks * same + fewer for blocks, (same, fewer) in enumerate(zip([*ways, 0], [0, *ways], strict=True))]
        ways = ways[: n + 1]
    degree = sum(map(sum, term))
    scalar = len(term[0]) == 1 and degree <= 1000
    within(min(sum(ways), partition_counts(degree, n)[-1]) if scalar else sum(ways), 10**6, "monomials", _CURE)
    states: dict[Term, int] = {(): 1}
    for index in term:
        grown: dict[Term, int] = defaultdict(int)
        for orbit, total in states.items():
            if len(orbit) < n:
                grown[tuple(sorted((*orbit, index)))] += total * (n - len(orbit))
            for place, used in enumerate(orbit):
                grown[tuple(sorted((*orbit[:place], _plus(used, index), *orbit[place + 1 :])))] += total
        states = grown
    return states


def term_product(left: Term, right: Term, n: int, measure: str) -> int:
    """Return the inner product of two products of power sums whose multi-indices have equal totals."""
    if not left:
        return -1 if measure == "*" else 1
    if measure == "S1":
        other = _orbit_expansion(right, n)
        return sum(
            total * other.get(orbit, 0) * _repeats(orbit) // math.perm(n, len(orbit))
            for orbit, total in _orbit_expansion(left, n).items()
        )
    radial = inner_product(map(sum, left), map(sum, right), n)
    if measure in ("V", "A0") or radial == 0:
        return radial
    return radial * (_dot(_partial_sums(left), _partial_sums(right)) - 2 * (measure == "*"))
