"""Kernels for messages filtered by a spline of the distance. Each unordered pair is visited once and serves both ends.

Positions arrive in units of the knot spacing. Widths are multiples of 16.
"""

from typing import Any

import numpy as np

from setwise._jit import kernel
from setwise._pooling.simd import add, load, multiply, splat, store

LANES = 16


@kernel(fastmath={"contract", "arcp"})
def _splines(positions: np.ndarray, start: int, i: int, reach: int, knots: np.ndarray, basis: np.ndarray) -> None:
    """For j from ``start`` to i: the first knot, and the four cubic B-splines, at the distance between i and j."""
    count, squared = i + 1 - start, basis[4]
    squared[:count] = 0
    for axis in range(len(positions)):
        others, here = positions[axis, start : i + 1], positions[axis, i]
        for j in range(count):
            squared[j] += (others[j] - here) ** 2
    b0, b1, b2, b3 = basis[0], basis[1], basis[2], basis[3]
    one, sixth = np.float32(1), np.float32(1 / 6)
    for j in range(count):
        distance = np.sqrt(squared[j])
        knot = np.int32(distance) if distance < reach else np.int32(reach)  # NaN also lands on a valid knot.
        t = np.float32(0) if distance >= reach else distance - np.float32(knot)
        knots[j] = knot
        b0[j], b3[j] = (one - t) * (one - t) * (one - t) * sixth, t * t * t * sixth
        b1[j] = (np.float32(0.5) * t - one) * t * t + np.float32(2 / 3)
        b2[j] = one - b0[j] - b1[j] - b3[j]


@kernel(inline="always")
def _weights(basis: np.ndarray, j: int) -> Any:
    return splat(basis, basis[0, j]), splat(basis, basis[1, j]), splat(basis, basis[2, j]), splat(basis, basis[3, j])


@kernel(inline="always")
def _filter(table: np.ndarray, knot: int, c: int, b: Any) -> Any:
    low = add(multiply(b[0], load(table, knot, c)), multiply(b[1], load(table, knot + 1, c)))
    return add(add(low, multiply(b[2], load(table, knot + 2, c))), multiply(b[3], load(table, knot + 3, c)))


@kernel(inline="always")
def _accumulate(array: np.ndarray, row: int, c: int, a: Any, b: Any) -> None:
    store(array, row, c, add(load(array, row, c), multiply(a, b)))


@kernel()
def forward(positions: np.ndarray, h: np.ndarray, table: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Add to ``out``. ``positions`` has shape (axes, rows)."""
    longest = offsets[-1] - offsets[0]
    knots, basis = np.empty(longest, np.int32), np.empty((5, longest), np.float32)
    for s in range(len(offsets) - 1):
        start = offsets[s]
        for i in range(start, offsets[s + 1]):
            _splines(positions, start, i, len(table) - 4, knots, basis)
            basis[:4, i - start] *= np.float32(0.5)  # The pair (i, i) is added from both ends.
            for j in range(start, i + 1):
                knot, b = knots[j - start], _weights(basis, j - start)
                for c in range(0, h.shape[1], LANES):
                    gate = _filter(table, knot, c, b)
                    _accumulate(out, i, c, gate, load(h, j, c))
                    _accumulate(out, j, c, gate, load(h, i, c))


@kernel()
def backward(
    positions: np.ndarray,
    h: np.ndarray,
    table: np.ndarray,
    offsets: np.ndarray,
    grad: np.ndarray,
    grad_h: np.ndarray,
    grad_table: np.ndarray,
) -> None:
    """Add to ``grad_h`` and ``grad_table``."""
    longest = offsets[-1] - offsets[0]
    knots, basis = np.empty(longest, np.int32), np.empty((5, longest), np.float32)
    for s in range(len(offsets) - 1):
        start = offsets[s]
        for i in range(start, offsets[s + 1]):
            _splines(positions, start, i, len(table) - 4, knots, basis)
            basis[:4, i - start] *= np.float32(0.5)
            for j in range(start, i + 1):
                knot, b = knots[j - start], _weights(basis, j - start)
                for c in range(0, h.shape[1], LANES):
                    gate, gi, gj = _filter(table, knot, c, b), load(grad, i, c), load(grad, j, c)
                    grad_gate = add(multiply(gi, load(h, j, c)), multiply(gj, load(h, i, c)))
                    _accumulate(grad_h, j, c, gate, gi)
                    _accumulate(grad_h, i, c, gate, gj)
                    _accumulate(grad_table, knot, c, b[0], grad_gate)
                    _accumulate(grad_table, knot + 1, c, b[1], grad_gate)
                    _accumulate(grad_table, knot + 2, c, b[2], grad_gate)
                    _accumulate(grad_table, knot + 3, c, b[3], grad_gate)
