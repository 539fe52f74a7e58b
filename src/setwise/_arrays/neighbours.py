"""Sums over each row's neighbours, by kind, distance and direction."""

import numpy as np

from setwise._arrays.operations import Array, scatter, take
from setwise._arrays.segments import Segments


def neighbour_sums(
    sets: Segments, positions: Array, kinds: Array, n_kinds: int, shells: np.ndarray, powers: np.ndarray
) -> Array:
    """Return the sum over a row's neighbours of each kind of bump(distance) times monomial(direction).

    The shape is (rows, n_kinds * shells, monomials). Time is quadratic in a set's size, and memory linear.

    Args:
        kinds: Each row's kind, from 0 to ``n_kinds - 1``.
        shells: The reach, at which neighbours have faded out, and then each bump's centre and inverse width.
        powers: For each monomial, the axes whose components of the unit vector it multiplies, padded with -1.
    """
    if sets.has_few_pairs(len(shells) // 2 * len(powers)):
        return plain_neighbour_sums(sets, positions, kinds, n_kinds, shells, powers)
    from setwise._arrays import kernels

    out = np.zeros((len(positions), n_kinds, len(shells) // 2, len(powers)))
    arrays = map(np.ascontiguousarray, (positions, kinds, sets.weights[:, 0], sets.index, shells, powers))
    kernels.add_neighbours(*arrays, out)
    return out.reshape(-1, n_kinds * (len(shells) // 2), len(powers))


def plain_neighbour_sums(
    sets: Segments, positions: Array, kinds: Array, n_kinds: int, shells: np.ndarray, powers: np.ndarray
) -> Array:
    """The same from a list of all pairs."""
    (own, other), reach, n_shells = sets.pairs, shells[0], len(shells) // 2
    gaps = take(positions, other) - take(positions, own)
    square = np.sum(gaps * gaps, axis=1, keepdims=True)
    near = ((square < reach * reach) & (square >= 1e-12))[:, 0]
    own, other, gaps, square = own[near], other[near], gaps[near], square[near]
    distance, fade = np.sqrt(square), 1 - square / reach**2
    gap = (distance - shells[1::2]) * shells[2::2]
    bump = np.maximum(1 - gap * gap / 8, 0)
    heights = take(sets.weights, other) * fade * fade / (distance + 0.5) * bump * bump * bump * bump
    unit = np.hstack([gaps / distance, distance * 0 + 1])
    monomials = unit[:, powers[:, 0] % unit.shape[1]]
    for axes in powers.T[1:]:
        monomials = monomials * unit[:, axes % unit.shape[1]]
    terms = (heights[:, :, None] * monomials[:, None]).reshape(-1, n_shells * len(powers))
    sums = scatter(terms, own * n_kinds + take(kinds, other), positions.shape[0] * n_kinds)
    return sums.reshape(-1, n_kinds * n_shells, len(powers))
