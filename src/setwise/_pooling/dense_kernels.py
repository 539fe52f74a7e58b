"""The steps before and after the layers of a tiled ReLU network, each one pass over a tile that is still in cache.

Widths are multiples of 16.
"""

import numpy as np

from setwise._jit import kernel
from setwise._pooling.simd import add, if_greater, load, multiply, relu, splat, store

LANES = 16


@kernel()
def pool_rows(
    hidden: np.ndarray, w: np.ndarray, index: np.ndarray, total: np.ndarray, peak: np.ndarray, ties: np.ndarray
) -> None:
    """Add each row to its set's sum, maximum and weight of rows at the maximum."""
    for row in range(len(hidden)):
        s, weight, counts = index[row], splat(hidden, w[row]), len(peak) > 0 and w[row] > 0
        for c in range(0, hidden.shape[1], LANES):
            h = load(hidden, row, c)
            store(total, s, c, add(load(total, s, c), multiply(weight, h)))
            if counts:
                best, tied = load(peak, s, c), load(ties, s, c)
                store(ties, s, c, if_greater(h, best, weight, if_greater(best, h, tied, add(tied, weight))))
                store(peak, s, c, if_greater(h, best, h, best))


@kernel()
def unpool_rows(
    hidden: np.ndarray,
    w: np.ndarray,
    index: np.ndarray,
    grad_total: np.ndarray,
    peak: np.ndarray,
    grad_per_tie: np.ndarray,
    grad: np.ndarray,
) -> None:
    """Write the gradient of `pool_rows`, taken back through the ReLU that gave ``hidden``."""
    zero = splat(grad, 0)
    for row in range(len(hidden)):
        s, weight = index[row], splat(grad, w[row])
        for c in range(0, hidden.shape[1], LANES):
            h, g = load(hidden, row, c), load(grad_total, s, c)
            if len(peak) > 0:
                g = if_greater(load(peak, s, c), h, g, add(g, load(grad_per_tie, s, c)))
            store(grad, row, c, if_greater(h, zero, multiply(weight, g), zero))


@kernel()
def fill_pairs(u: np.ndarray, v: np.ndarray, spans: np.ndarray, first: int, last: int, hidden: np.ndarray) -> None:
    """Write relu(u[i] + v[j]) for rows i from ``first`` to ``last``, and j in ``spans[i]``, the bounds of i's set."""
    pair = 0
    for i in range(first, last):
        for j in range(spans[i, 0], spans[i, 1]):
            for c in range(0, u.shape[1], LANES):
                store(hidden, pair, c, relu(add(load(u, i, c), load(v, j, c))))
            pair += 1


@kernel()
def pool_pairs(hidden: np.ndarray, w: np.ndarray, spans: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    """Sum the last layer over j."""
    base = 0
    for i in range(first, last):
        start, stop = spans[i, 0], spans[i, 1]
        for c in range(0, hidden.shape[1], LANES):
            total = splat(hidden, 0)
            for j in range(start, stop):
                total = add(total, multiply(splat(hidden, w[np.uintp(j)]), load(hidden, base + j - start, c)))
            store(out, i, c, total)
        base += stop - start


@kernel()
def unpool_pairs(
    hidden: np.ndarray, w: np.ndarray, spans: np.ndarray, first: int, last: int, grad_out: np.ndarray
) -> None:
    """Overwrite ``hidden`` with the gradient of `pool_pairs`, taken back through its ReLU."""
    pair, zero = 0, splat(hidden, 0)
    for i in range(first, last):
        for j in range(spans[i, 0], spans[i, 1]):
            weight = splat(hidden, w[np.uintp(j)])
            for c in range(0, hidden.shape[1], LANES):
                g = multiply(weight, load(grad_out, i, c))
                store(hidden, pair, c, if_greater(load(hidden, pair, c), zero, g, zero))
            pair += 1


@kernel()
def scatter_pairs(
    grad: np.ndarray, spans: np.ndarray, first: int, last: int, grad_u: np.ndarray, grad_v: np.ndarray
) -> None:
    """Take the gradient of each u[i] + v[j] apart: written to ``grad_u`` and added to ``grad_v``."""
    base = 0
    for i in range(first, last):
        start, stop = spans[i, 0], spans[i, 1]
        for c in range(0, grad.shape[1], LANES):
            total = splat(grad, 0)
            for j in range(start, stop):
                passed = load(grad, base + j - start, c)
                total = add(total, passed)
                store(grad_v, j, c, add(load(grad_v, j, c), passed))
            store(grad_u, i, c, total)
        base += stop - start
