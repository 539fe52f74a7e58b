"""What pair layers see of four-vectors, against the textbook formulae, and the kernel against plain torch."""

import numpy as np
import polars as pl
import torch

from setwise import read_sets
from setwise._columns.kind import Cells
from setwise._columns.kinds.momentum import Momentum
from setwise._pooling.momentum import momentum_sum, plain
from setwise._pooling.pair_terms import pair_features

SIZES = [0, 1, 2, 19, 40]


def particles():
    """Whole events, so that pairs straddle ±π. Every other particle has a mass."""
    random, count = np.random.default_rng(0), sum(SIZES)
    pt, y, phi = random.uniform(5, 80, count), random.normal(1, 1, count), random.uniform(-np.pi, np.pi, count)
    transverse = np.hypot(pt, np.arange(count) % 2 * 30)
    vectors = np.column_stack([transverse * np.cosh(y), pt * np.cos(phi), pt * np.sin(phi), transverse * np.sinh(y)])
    frame = pl.DataFrame(vectors, ["E", "px", "py", "pz"]).with_columns(set_id=np.repeat(np.arange(5), SIZES))
    return Momentum(np.arange(4)).positions(Cells.of(read_sets(frame, momentum="E,px,py,pz"))), vectors, pt, y, phi


def test_pairs_get_their_angular_distance_relative_transverse_momentum_and_mass():
    kinematics, vectors, pt, y, phi = (part[-40:] for part in particles())
    i, j = np.triu_indices(40, 1)
    angle = np.sqrt((y[i] - y[j]) ** 2 + np.angle(np.exp(1j * (phi[i] - phi[j]))) ** 2 + 1e-4)
    relative = angle * (np.minimum(pt[i], pt[j]) / pt.sum() + 1e-4)
    mass = np.sqrt((vectors[i] + vectors[j]) ** 2 @ [1, -1, -1, -1] / pt.sum() ** 2 + 1e-8)
    found = np.exp(pair_features(kinematics[i], kinematics[j], np))
    np.testing.assert_allclose(found, np.column_stack([angle, relative, mass]), rtol=2e-3)


def test_the_kernel_has_the_values_and_gradients_of_plain_torch():
    random, offsets = torch.Generator().manual_seed(0), np.cumsum([0, *SIZES])
    kinematics = torch.tensor(particles()[0])
    kinematics[5], kinematics[6] = 0, kinematics[7]  # Padding, and a particle twice.
    messages, gate, asked = (torch.randn(rows, 20, generator=random) for rows in (offsets[-1], 4, offsets[-1]))

    def results(function, dtype):
        inputs = [each.to(dtype).requires_grad_() for each in (messages, gate)]
        out = function(kinematics.to(dtype), *inputs)
        return [each.double() for each in (out, *torch.autograd.grad(out, inputs, asked.to(dtype)))]

    expected = results(lambda *given: plain(offsets, *given), torch.float64)
    for dtype in (torch.float32, torch.float64):  # The kernel, and the tiles that other devices use.
        found = results(lambda *given: momentum_sum(*given, offsets), dtype)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-4)
