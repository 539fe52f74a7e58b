"""The sorting kernels of `pair_relu_sum`, for large float32 sets.

A pair is active when -v[j] < u[i]. So the 2N numbers u and -v of a channel are sorted together, and one sweep with
running sums W of w and S of -w v gives each u[i] its result, u[i] W - S. The gradient is a second sweep in the same
order. Sums run in float64.

A key is 64 bits: the float's bits, made monotone, above its position. Ties put u first, so a pair at exactly zero is
inactive, as in torch. Eight channels are sorted at once, one in each lane of a vector, by a bitonic network. That takes
N log^2 N comparisons rather than N log N, but has no branches.
"""

from typing import Any

import numpy as np

from setwise._jit import kernel
from setwise._pooling.simd import load, ordered, store

LANES = 8
_PADDING = np.iinfo(np.int64).max
_CACHED_ROWS = 256


@kernel(inline="always")
def _clean4(a: Any, b: Any, c: Any, d: Any) -> Any:
    a, c = ordered(a, c)
    b, d = ordered(b, d)
    a, b = ordered(a, b)
    c, d = ordered(c, d)
    return a, b, c, d


@kernel(inline="always")
def _load4(keys: np.ndarray, row: int, step: int) -> Any:
    return load(keys, row, 0), load(keys, row + step, 0), load(keys, row + 2 * step, 0), load(keys, row + 3 * step, 0)


@kernel(inline="always")
def _store4(keys: np.ndarray, row: int, step: int, vectors: Any) -> None:
    store(keys, row, 0, vectors[0])
    store(keys, row + step, 0, vectors[1])
    store(keys, row + 2 * step, 0, vectors[2])
    store(keys, row + 3 * step, 0, vectors[3])


@kernel(inline="always")
def _exchange8(keys: np.ndarray, low: int, high: int, step: int, mirrored: bool) -> None:
    """Three stages of the network on two groups of four rows, in registers."""
    a, b, c, d = _load4(keys, low, step)
    e, f, g, h = _load4(keys, high, step)
    if mirrored:
        (a, h), (b, g), (c, f), (d, e) = ordered(a, h), ordered(b, g), ordered(c, f), ordered(d, e)
    else:
        (a, e), (b, f), (c, g), (d, h) = ordered(a, e), ordered(b, f), ordered(c, g), ordered(d, h)
    _store4(keys, low, step, _clean4(a, b, c, d))
    _store4(keys, high, step, _clean4(e, f, g, h))


@kernel()
def _clean(keys: np.ndarray, start: int, stop: int, size: int, down_to: int) -> int:
    """Split bitonic blocks of ``size`` rows until they have at most ``down_to``, and return their size then."""
    while size > down_to:
        if size >= 8:
            step = size // 8
            for block in range(start, stop, size):
                for row in range(block, min(block + step, stop - step)):
                    _exchange8(keys, row, row + 4 * step, step, False)
            size = step
        elif size == 4:
            for row in range(start, stop, 4):
                a, b, c, d = _load4(keys, row, 1)
                _store4(keys, row, 1, _clean4(a, b, c, d))
            size = 1
        else:
            for row in range(start, stop, 2):
                a, b = ordered(load(keys, row, 0), load(keys, row + 1, 0))
                store(keys, row, 0, a)
                store(keys, row + 1, 0, b)
            size = 1
    return size


@kernel()
def _merge(keys: np.ndarray, block: int, size: int, count: int) -> None:
    """Merge the two sorted halves of a block. Rows from ``count`` on are padding, and already in place."""
    if block + size // 2 >= count:
        return
    step, stop = size // 8, min(block + size, count)
    for k in range(step):
        _exchange8(keys, block + k, block + 5 * step - 1 - k, step, True)
    step = _clean(keys, block, stop, step, _CACHED_ROWS)
    for start in range(block, stop, _CACHED_ROWS):
        _clean(keys, start, min(start + _CACHED_ROWS, stop), step, 1)


@kernel()
def _sort(keys: np.ndarray, count: int, padded: int) -> None:
    """Sort each lane of the first ``count`` rows, merging blocks as soon as they are complete and still in cache."""
    for start in range(0, padded, 8):
        if start < count:
            for row in (start, start + 4):
                a, b, c, d = _load4(keys, row, 1)
                (a, b), (d, c) = ordered(a, b), ordered(c, d)
                _store4(keys, row, 1, _clean4(a, b, c, d))
            _exchange8(keys, start, start + 4, 1, True)
        size = 16
        while (start + 8) & (size - 1) == 0:
            _merge(keys, start + 8 - size, size, count)
            size *= 2


@kernel(inline="always")
def _key(value: Any, position: int) -> Any:
    bits = np.int64(np.float32(value + np.float32(0)).view(np.int32))  # Adding zero turns -0 into 0.
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | position


@kernel()
def forward(
    u: np.ndarray, v: np.ndarray, w: np.ndarray, first: int, last: int, out: np.ndarray, order: np.ndarray
) -> None:
    """Fill ``out`` and ``order`` (channels by 2N) for one set, in blocks ``first`` to ``last`` of eight channels."""
    n = len(u)
    padded = 8
    while padded < 2 * n:
        padded *= 2
    room = np.empty((padded + 1) * LANES, np.int64)
    skip = np.int64(-room.ctypes.data % 64) // 8
    keys = room[skip : skip + padded * LANES].reshape(padded, LANES)
    keys[2 * n :] = _PADDING
    values = np.empty((2 * n, LANES), np.float32)
    results = np.empty((LANES, 2 * n + 16), np.float32)
    sources = np.zeros(2 * n, np.float64)
    sources[n:] = w
    poison = np.empty(LANES, np.float32)
    for block in range(first, last):
        c = np.uintp(block * LANES)
        for i in range(n):
            for lane in range(LANES):
                values[i, lane] = u[i, c + np.uintp(lane)]
            for lane in range(LANES):
                values[np.uintp(n + i), lane] = -v[i, c + np.uintp(lane)]
        flat_values, flat_keys = values.reshape(-1), keys.reshape(-1)
        for k in range(2 * n * LANES):
            flat_keys[k] = _key(flat_values[k], k >> 3)
        _sort(keys, 2 * n, padded)
        for lane in range(LANES):  # A number that is not finite sorts to an end, and makes the channel NaN.
            ends = values[keys[0, lane] & 0xFFFFFFFF, lane], values[keys[2 * n - 1, lane] & 0xFFFFFFFF, lane]
            poison[lane] = (ends[0] - ends[0]) + (ends[1] - ends[1])
        for k in range(2 * n):
            for lane in range(LANES):
                order[c + np.uintp(lane), k] = np.uint32(keys[k, lane])
                results[lane, k] = values[k, lane]
        for lane in range(LANES):
            _sweep(order[c + np.uintp(lane)], results[lane], sources, np.float64(poison[lane]))
        for i in range(n):
            for lane in range(LANES):
                out[i, c + np.uintp(lane)] = results[lane, i]


@kernel()
def _sweep(order: np.ndarray, values: np.ndarray, sources: np.ndarray, total: float) -> None:
    weight = 0.0
    for k in range(len(order)):
        position = order[k]
        value, source = np.float64(values[position]), sources[position]
        weight += source
        total += source * value
        values[position] = value * weight - total


@kernel()
def backward(
    order: np.ndarray, w: np.ndarray, grad: np.ndarray, first: int, last: int, grad_u: np.ndarray, grad_v: np.ndarray
) -> None:
    """Fill both gradients for one set, in blocks ``first`` to ``last`` of eight channels."""
    n = len(grad)
    sources = np.zeros(2 * n, np.float32)
    sources[n:] = w
    queries = np.zeros((LANES, 2 * n + 16), np.float32)
    below = np.empty((LANES, 2 * n + 16), np.float32)
    above = np.empty((LANES, 2 * n + 16), np.float32)
    for block in range(first, last):
        c = np.uintp(block * LANES)
        for i in range(n):
            for lane in range(LANES):
                queries[lane, i] = grad[i, c + np.uintp(lane)]
        for lane in range(LANES):
            _sweep_both_ways(order[c + np.uintp(lane)], sources, queries[lane], below[lane], above[lane])
        for i in range(n):
            for lane in range(LANES):
                grad_u[i, c + np.uintp(lane)] = queries[lane, i] * below[lane, i]
                grad_v[i, c + np.uintp(lane)] = w[i] * above[lane, np.uintp(n + i)]


@kernel()
def _sweep_both_ways(
    order: np.ndarray, sources: np.ndarray, queries: np.ndarray, below: np.ndarray, above: np.ndarray
) -> None:
    weight = gradient = 0.0
    for k in range(len(order)):
        rising, falling = order[k], order[np.uintp(len(order) - 1 - k)]
        weight += sources[rising]
        gradient += queries[falling]
        below[rising] = weight
        above[falling] = gradient
