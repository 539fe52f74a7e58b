"""The three matrix products of a ReLU layer, with its bias, ReLU and mask applied while the sums are in registers.

A BLAS would need another pass over memory for each of those, and the one that torch ships leaves AVX-512 unused on AMD
processors. Each product takes six rows at a time against a panel of columns copied into the first-level cache.

Arrays are float32 and C-contiguous. The width of every result is a multiple of 16, and a bias has shape (1, width).
"""

from typing import Any

import numpy as np

from setwise._jit import kernel
from setwise._pooling.simd import add, if_greater, load_like, multiply, relu, splat, splat_like, store, widest_zero

# NumPy integers, because Numba compiles a callee afresh for each plain constant.
_RELU, _MASK, _PLAIN, _ADD = np.arange(4)
_CHUNK = 96


@kernel()
def layer(rows: np.ndarray, transposed: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Return relu(rows @ transposed + bias)."""
    out = np.empty((len(rows), transposed.shape[1]), np.float32)
    _product(rows, transposed, bias, _RELU, out)
    return out


@kernel()
def input_gradient(grad: np.ndarray, weight: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Return grad @ weight where ``hidden`` is positive and zero elsewhere, or all of it if ``hidden`` has no rows."""
    out = np.empty((len(grad), weight.shape[1]), np.float32)
    _product(grad, weight, hidden, _MASK if len(hidden) else _PLAIN, out)
    return out


@kernel()
def add_parameter_gradients(rows: np.ndarray, grad: np.ndarray, transposed: np.ndarray, bias: np.ndarray) -> None:
    """Add rows.T @ grad to ``transposed``, and the column sums of ``grad`` to ``bias``."""
    for first in range(0, len(rows), _CHUNK):
        part = grad[first : first + _CHUNK]
        for c in range(0, part.shape[1], 16):
            total = splat(part, 0)
            for row in range(len(part)):
                total = add(total, load_like(total, part, row, c))
            store(bias, 0, c, add(total, load_like(total, bias, 0, c)))
        _product(rows[first : first + _CHUNK].T, part, transposed, _ADD, transposed)


@kernel()
def _product(a: np.ndarray, b: np.ndarray, other: np.ndarray, mode: np.intp, out: np.ndarray) -> None:
    zero, lanes = widest_zero()
    room = np.empty(len(b) * lanes + 16, np.float32)
    aligned = room[-np.intp(room.ctypes.data) % 64 // 4 :]
    whole = b.shape[1] // lanes * lanes
    for column in range(0, whole, lanes):
        _panel_product(zero, a, b, aligned[: len(b) * lanes].reshape(len(b), lanes), column, other, mode, out)
    for column in range(whole, b.shape[1], 16):
        _panel_product(splat(b, 0), a, b, aligned[: len(b) * 16].reshape(len(b), 16), column, other, mode, out)


@kernel()
def _panel_product(
    zero: Any,
    a: np.ndarray,
    b: np.ndarray,
    panel: np.ndarray,
    c: int,
    other: np.ndarray,
    mode: np.intp,
    out: np.ndarray,
) -> None:
    for k in range(len(b)):
        store(panel, k, 0, load_like(zero, b, k, c))
    last = len(a) - 1
    for i0 in range(0, len(a), 6):
        # The last block repeats the last row, which then gets the same result more than once.
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        i4, i5 = min(i0 + 4, last), min(i0 + 5, last)
        s0 = s1 = s2 = s3 = s4 = s5 = load_like(zero, other, 0, c) if mode == _RELU else zero
        for k in range(len(b)):
            row, place = load_like(zero, panel, k, 0), np.uintp(k)
            s0 = add(s0, multiply(splat_like(zero, a[np.uintp(i0), place]), row))
            s1 = add(s1, multiply(splat_like(zero, a[np.uintp(i1), place]), row))
            s2 = add(s2, multiply(splat_like(zero, a[np.uintp(i2), place]), row))
            s3 = add(s3, multiply(splat_like(zero, a[np.uintp(i3), place]), row))
            s4 = add(s4, multiply(splat_like(zero, a[np.uintp(i4), place]), row))
            s5 = add(s5, multiply(splat_like(zero, a[np.uintp(i5), place]), row))
        if mode == _RELU:
            s0, s1, s2, s3, s4, s5 = relu(s0), relu(s1), relu(s2), relu(s3), relu(s4), relu(s5)
        elif mode == _MASK:
            s0 = if_greater(load_like(zero, other, i0, c), zero, s0, zero)
            s1 = if_greater(load_like(zero, other, i1, c), zero, s1, zero)
            s2 = if_greater(load_like(zero, other, i2, c), zero, s2, zero)
            s3 = if_greater(load_like(zero, other, i3, c), zero, s3, zero)
            s4 = if_greater(load_like(zero, other, i4, c), zero, s4, zero)
            s5 = if_greater(load_like(zero, other, i5, c), zero, s5, zero)
        elif mode == _ADD:
            s0, s1 = add(s0, load_like(zero, other, i0, c)), add(s1, load_like(zero, other, i1, c))
            s2, s3 = add(s2, load_like(zero, other, i2, c)), add(s3, load_like(zero, other, i3, c))
            s4, s5 = add(s4, load_like(zero, other, i4, c)), add(s5, load_like(zero, other, i5, c))
        store(out, i0, c, s0)
        store(out, i1, c, s1)
        store(out, i2, c, s2)
        store(out, i3, c, s3)
        store(out, i4, c, s4)
        store(out, i5, c, s5)
