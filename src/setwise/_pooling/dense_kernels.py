"""The steps between the matrix products of a tiled ReLU network, each one pass over a tile that is still in cache.

Widths are multiples of 16. A bias or its gradient has shape (1, width).
"""

import numpy as np

from setwise._jit import kernel
from setwise._pooling.simd import add, if_greater, load, multiply, relu, splat, store

LANES = 16


@kernel()
def bias_relu(z: np.ndarray, bias: np.ndarray) -> None:
    for row in range(len(z)):
        for c in range(0, z.shape[1], LANES):
            store(z, row, c, relu(add(load(z, row, c), load(bias, 0, c))))


@kernel()
def mask_gradient(grad: np.ndarray, hidden: np.ndarray, grad_bias: np.ndarray) -> None:
    """Take ``grad`` back through the ReLU that gave ``hidden``, and add its column sums to ``grad_bias``."""
    zero = splat(grad, 0)
    for row in range(len(grad)):
        for c in range(0, grad.shape[1], LANES):
            passed = if_greater(load(hidden, row, c), zero, load(grad, row, c), zero)
            store(grad, row, c, passed)
            store(grad_bias, 0, c, add(load(grad_bias, 0, c), passed))


@kernel()
def pool_rows(
    z: np.ndarray,
    bias: np.ndarray,
    w: np.ndarray,
    index: np.ndarray,
    total: np.ndarray,
    peak: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Finish the last layer in place; add each row to its set's sum, maximum and weight of rows at the maximum."""
    for row in range(len(z)):
        s, weight, counts = index[row], splat(z, w[row]), len(peak) > 0 and w[row] > 0
        for c in range(0, z.shape[1], LANES):
            h = relu(add(load(z, row, c), load(bias, 0, c)))
            store(z, row, c, h)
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
    grad_bias: np.ndarray,
) -> None:
    """The gradient of `pool_rows` with respect to ``z`` and the bias."""
    zero = splat(grad, 0)
    for row in range(len(hidden)):
        s, weight = index[row], splat(grad, w[row])
        for c in range(0, hidden.shape[1], LANES):
            h, g = load(hidden, row, c), load(grad_total, s, c)
            if len(peak) > 0:
                g = if_greater(load(peak, s, c), h, g, add(g, load(grad_per_tie, s, c)))
            passed = if_greater(h, zero, multiply(weight, g), zero)
            store(grad, row, c, passed)
            store(grad_bias, 0, c, add(load(grad_bias, 0, c), passed))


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
def pool_pairs(
    z: np.ndarray, bias: np.ndarray, w: np.ndarray, spans: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """Sum the last layer over j."""
    base = 0
    for i in range(first, last):
        start, stop = spans[i, 0], spans[i, 1]
        for c in range(0, z.shape[1], LANES):
            total, shift = splat(z, 0), load(bias, 0, c)
            for j in range(start, stop):
                h = relu(add(load(z, base + j - start, c), shift))
                total = add(total, multiply(splat(z, w[np.uintp(j)]), h))
            store(out, i, c, total)
        base += stop - start


@kernel()
def unpool_pairs(
    z: np.ndarray,
    bias: np.ndarray,
    w: np.ndarray,
    spans: np.ndarray,
    first: int,
    last: int,
    grad_out: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    """Overwrite ``z`` with the gradient of `pool_pairs`."""
    base, zero = 0, splat(z, 0)
    for i in range(first, last):
        start, stop = spans[i, 0], spans[i, 1]
        for c in range(0, z.shape[1], LANES):
            total, shift, g = zero, load(bias, 0, c), load(grad_out, i, c)
            for j in range(start, stop):
                h = add(load(z, base + j - start, c), shift)
                passed = if_greater(h, zero, multiply(splat(z, w[np.uintp(j)]), g), zero)
                store(z, base + j - start, c, passed)
                total = add(total, passed)
            store(grad_bias, 0, c, add(load(grad_bias, 0, c), total))
        base += stop - start


@kernel()
def scatter_pairs(
    grad: np.ndarray,
    hidden: np.ndarray,
    spans: np.ndarray,
    first: int,
    last: int,
    grad_u: np.ndarray,
    grad_v: np.ndarray,
) -> None:
    """The gradient of `fill_pairs`: written to ``grad_u`` and added to ``grad_v``."""
    base, zero = 0, splat(grad, 0)
    for i in range(first, last):
        start, stop = spans[i, 0], spans[i, 1]
        for c in range(0, grad.shape[1], LANES):
            total = zero
            for j in range(start, stop):
                pair = base + j - start
                passed = if_greater(load(hidden, pair, c), zero, load(grad, pair, c), zero)
                total = add(total, passed)
                store(grad_v, j, c, add(load(grad_v, j, c), passed))
            store(grad_u, i, c, total)
        base += stop - start
