"""The loops of `momentum_sum`. A row's pair features are worked out once, and then meet 16 channels at a time."""

import numpy as np

from setwise._jit import kernel
from setwise._pooling.pair_terms import LEAST_ANGLE, LEAST_MASS
from setwise._pooling.simd import add, if_greater, load, multiply, relu, splat, store

_TURN, _HALF, _LOG_2 = np.float32(2 * np.pi), np.float32(0.5), np.float32(np.log(2))


@kernel(fastmath=True, error_model="numpy")
def _halve_log(values: np.ndarray, exponents: np.ndarray) -> None:
    """Replace positive numbers by half their logarithm. Unlike the library's, this one runs on vectors."""
    bits, one = values.view(np.int32), np.float32(1)
    for j in range(len(bits)):
        exponents[j] = (bits[j] >> 23) - 127
        bits[j] = bits[j] & 0x7FFFFF | 0x3F800000
    for j in range(len(values)):
        t = (values[j] - one) / (values[j] + one)
        series = np.float32(0)
        for power in range(13, 0, -2):
            series = series * t * t + one / np.float32(power)
        values[j] = t * series + _HALF * _LOG_2 * exponents[j]


@kernel(fastmath=True)
def _fill_features(columns: np.ndarray, i: int, out: np.ndarray) -> None:
    """``columns`` holds one set's kinematics, transposed."""
    y, phi, log_pt, energy, rest = columns[0], columns[1], columns[2], columns[3], columns[4]
    u, v, w, angle, relative, mass = columns[5], columns[6], columns[7], out[0], out[1], out[2]
    for j in range(len(y)):
        turn = min(abs(phi[j] - phi[i]), _TURN - abs(phi[j] - phi[i]))
        angle[j] = (y[j] - y[i]) ** 2 + turn * turn + LEAST_ANGLE
    for j in range(len(y)):
        apart = (u[j] - u[i]) ** 2 + (v[j] - v[i]) ** 2 + (w[j] - w[i]) ** 2
        mass[j] = energy[i] * energy[j] * apart + (energy[i] + energy[j]) * (rest[i] + rest[j]) + LEAST_MASS
    _halve_log(angle, relative)
    _halve_log(mass, relative)
    for j in range(len(y)):
        relative[j] = angle[j] + min(log_pt[i], log_pt[j])


@kernel()
def gated_sums(
    kinematics: np.ndarray,
    gate: np.ndarray,
    offsets: np.ndarray,
    sent: np.ndarray,
    out: np.ndarray,
    partners: np.ndarray,
    grad_gate: np.ndarray,
) -> None:
    """Write the sum over j of ``gates[i, j] * sent[j]`` to ``out[i]``. The last row of ``gate`` is its bias.

    If ``partners`` has rows, add the gradient of the sum of ``partners * out`` to ``grad_gate``.
    """
    zero = splat(gate, 0)
    for s in range(len(offsets) - 1):
        first, size = offsets[s], offsets[s + 1] - offsets[s]
        columns, features = np.empty((8, size), np.float32), np.empty((3, size), np.float32)
        for j in range(size):
            for k in range(8):
                columns[k, j] = kinematics[first + j, k]
        for i in range(size):
            _fill_features(columns, i, features)
            for c in range(0, gate.shape[1], 16):
                w0, w1, w2, bias = load(gate, 0, c), load(gate, 1, c), load(gate, 2, c), load(gate, 3, c)
                total = g0 = g1 = g2 = g3 = zero
                for j in range(size):
                    f0, f1, f2 = splat(gate, features[0, j]), splat(gate, features[1, j]), splat(gate, features[2, j])
                    before = add(add(add(bias, multiply(w0, f0)), multiply(w1, f1)), multiply(w2, f2))
                    value = load(sent, first + j, c)
                    total = add(total, multiply(relu(before), value))
                    if len(partners):
                        value = if_greater(before, zero, value, zero)
                        g0, g1 = add(g0, multiply(value, f0)), add(g1, multiply(value, f1))
                        g2, g3 = add(g2, multiply(value, f2)), add(g3, value)
                store(out, first + i, c, total)
                if len(partners):
                    own = load(partners, first + i, c)
                    store(grad_gate, 0, c, add(load(grad_gate, 0, c), multiply(own, g0)))
                    store(grad_gate, 1, c, add(load(grad_gate, 1, c), multiply(own, g1)))
                    store(grad_gate, 2, c, add(load(grad_gate, 2, c), multiply(own, g2)))
                    store(grad_gate, 3, c, add(load(grad_gate, 3, c), multiply(own, g3)))
