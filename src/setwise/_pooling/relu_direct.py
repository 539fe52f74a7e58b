"""The O(N^2) kernels of `pair_relu_sum`, for small sets: four rows at a time, one vector of channels at a time.

The channel count must be a multiple of the vector's lanes. Sets larger than ``largest`` are left alone.
"""

import numpy as np

from setwise._jit import kernel
from setwise._pooling.simd import VECTOR_BYTES, add, if_greater, load, multiply, negate, relu, splat, store


@kernel()
def forward(u: np.ndarray, v: np.ndarray, w: np.ndarray, offsets: np.ndarray, largest: int, out: np.ndarray) -> None:
    for s in range(len(offsets) - 1):
        start, stop = offsets[s], offsets[s + 1]
        if stop - start > largest:
            continue
        for i0 in range(start, stop, 4):
            # The last block repeats the set's last row, which then gets the same result more than once.
            i1, i2, i3 = min(i0 + 1, stop - 1), min(i0 + 2, stop - 1), min(i0 + 3, stop - 1)
            for c in range(0, u.shape[1], VECTOR_BYTES // u.itemsize):
                u0, u1, u2, u3 = load(u, i0, c), load(u, i1, c), load(u, i2, c), load(u, i3, c)
                s0 = s1 = s2 = s3 = splat(u, 0)
                for j in range(start, stop):
                    vj, wj = load(v, j, c), splat(u, w[np.uintp(j)])
                    s0 = add(s0, multiply(wj, relu(add(u0, vj))))
                    s1 = add(s1, multiply(wj, relu(add(u1, vj))))
                    s2 = add(s2, multiply(wj, relu(add(u2, vj))))
                    s3 = add(s3, multiply(wj, relu(add(u3, vj))))
                store(out, i0, c, s0)
                store(out, i1, c, s1)
                store(out, i2, c, s2)
                store(out, i3, c, s3)


@kernel()
def backward(
    u: np.ndarray,
    v: np.ndarray,
    w: np.ndarray,
    grad: np.ndarray,
    offsets: np.ndarray,
    largest: int,
    grad_u: np.ndarray,
    grad_v: np.ndarray,
) -> None:
    lanes = VECTOR_BYTES // u.itemsize
    zero = splat(u, 0)
    for s in range(len(offsets) - 1):
        start, stop = offsets[s], offsets[s + 1]
        if stop - start > largest:
            continue
        for j in range(start, stop):
            for c in range(0, u.shape[1], lanes):
                store(grad_v, j, c, zero)
        for i0 in range(start, stop, 4):
            i1, i2, i3 = min(i0 + 1, stop - 1), min(i0 + 2, stop - 1), min(i0 + 3, stop - 1)
            for c in range(0, u.shape[1], lanes):
                t0, t1 = negate(load(u, i0, c)), negate(load(u, i1, c))
                t2, t3 = negate(load(u, i2, c)), negate(load(u, i3, c))
                # Repeated rows pass no gradient on, and are stored first so that the real row overwrites them.
                g0 = load(grad, i0, c)
                g1 = load(grad, i1, c) if i1 > i0 else zero
                g2 = load(grad, i2, c) if i2 > i1 else zero
                g3 = load(grad, i3, c) if i3 > i2 else zero
                n0 = n1 = n2 = n3 = zero
                for j in range(start, stop):
                    vj, wj = load(v, j, c), splat(u, w[np.uintp(j)])
                    n0, total = if_greater(vj, t0, add(n0, wj), n0), if_greater(vj, t0, g0, zero)
                    n1, total = if_greater(vj, t1, add(n1, wj), n1), if_greater(vj, t1, add(total, g1), total)
                    n2, total = if_greater(vj, t2, add(n2, wj), n2), if_greater(vj, t2, add(total, g2), total)
                    n3, total = if_greater(vj, t3, add(n3, wj), n3), if_greater(vj, t3, add(total, g3), total)
                    store(grad_v, j, c, add(load(grad_v, j, c), multiply(wj, total)))
                store(grad_u, i3, c, multiply(g3, n3))
                store(grad_u, i2, c, multiply(g2, n2))
                store(grad_u, i1, c, multiply(g1, n1))
                store(grad_u, i0, c, multiply(g0, n0))
