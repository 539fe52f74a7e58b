"""The encoders as torch trains them. `encoders` has their costs and their forward passes."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from setwise._learners.networks.architecture import Architecture
from setwise._learners.networks.encoders import HEADS
from setwise._pooling.momentum import momentum_sum
from setwise._pooling.pair_terms import MIDDLES
from setwise._pooling.reference import divide_or_zero, segment_sum, weighted
from setwise.nn import MLP, DistanceLayer, SelfAttention, SetBatch, pair_relu_sum

# The slowest and the fastest wave at the start, in radians for one deviation of the rows.
_FREQUENCIES = (0.7, 4.0)

# Modules from `SetBatch` to `SetBatch`, and the width of the rows that they leave.
Layers = tuple[list[nn.Module], int]


class Projection(nn.Linear):
    """A linear map of each row."""

    def forward(self, batch: SetBatch) -> SetBatch:  # type: ignore[override]
        return batch.with_values(super().forward(batch.values))


class PairFeatures(nn.Module):
    """Appends to each row the mean over its set of relu(u_i + v_j).

    In half of the channels v = -u for good, so that they are functions of a difference; the others are free.
    """

    def __init__(self, in_features: int, channels: int) -> None:
        super().__init__()
        self.own = nn.Linear(in_features, channels)
        self.other = nn.Linear(in_features, channels - channels // 2, bias=False)
        self.tied = channels // 2
        with torch.no_grad():
            self.own.weight[: self.tied] = nn.functional.normalize(torch.randn(self.tied, in_features), dim=1)
            self.own.bias[: self.tied] = torch.linspace(-1.5, 1.5, self.tied)

    def forward(self, batch: SetBatch) -> SetBatch:
        rows = batch.values
        v = nn.functional.linear(rows, torch.cat([-self.own.weight[: self.tied], self.other.weight]))
        sums = pair_relu_sum(self.own(rows), v, batch.offsets, batch.weights)
        return batch.with_values(torch.cat([rows, divide_or_zero(sums, batch.counts[batch.index])], 1))


class WaveFeatures(nn.Module):
    """Appends to each row the mean over its set of cos and sin of w.(x_i - x_j), for learned frequencies w.

    Any smooth function of a difference is a sum of these, and they take linear time, since the angles subtract. Sums of
    relu(u_i + v_j) see closeness only along single directions, and learn it slowly. Only the first ``in_features``
    columns are looked at.
    """

    def __init__(self, in_features: int, waves: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(nn.functional.normalize(torch.randn(waves, in_features), dim=1))
        lowest, highest = np.log10(_FREQUENCIES)
        self.frequencies.data *= torch.logspace(lowest, highest, waves)[:, None]

    def forward(self, batch: SetBatch) -> SetBatch:
        angles = batch.values[:, : self.frequencies.shape[1]] @ self.frequencies.T
        cos, sin = angles.cos(), angles.sin()
        sums = segment_sum(torch.cat([cos, sin], 1), batch.index, batch.n_sets, batch.weights)
        mean_cos, mean_sin = divide_or_zero(sums, batch.counts).index_select(0, batch.index).chunk(2, 1)
        waves = torch.addcmul(cos * mean_cos, sin, mean_sin), torch.addcmul(sin * mean_cos, cos, mean_sin, value=-1)
        return batch.with_values(torch.cat([batch.values, *waves], 1))


class MomentumLayer(nn.Module):
    """x_i + g(sum over j of relu(W pair_features(i, j) + b) * (A x_j + a), over the typical size of a set)."""

    def __init__(self, channels: int, typical_size: float) -> None:
        super().__init__()
        self.message, self.gate, self.typical_size = nn.Linear(channels, channels), nn.Linear(3, channels), typical_size
        self.update = MLP(channels, channels, hidden=(channels,), activation="silu")

    def forward(self, batch: SetBatch) -> SetBatch:
        assert batch.positions is not None
        weight, messages = self.gate.weight.T, weighted(self.message(batch.values), batch.weights)
        gate = torch.vstack([weight, self.gate.bias - weight.new_tensor(MIDDLES) @ weight]) / self.typical_size
        return batch.with_values(
            batch.values + self.update(momentum_sum(batch.positions, messages, gate, batch.offsets))
        )


def _pairs(shape: Architecture, width: int) -> Layers:
    channels, last = shape.channels, width + shape.depth * shape.channels
    layers: list[nn.Module] = [PairFeatures(each, channels) for each in range(width, last, channels)]
    if shape.coordinates:
        return [*layers, Projection(last, channels), DistanceLayer(channels, reach=shape.reach)], channels
    if shape.waves:
        layers.append(WaveFeatures(width, shape.waves))
    return layers, last + 2 * shape.waves


def _projected(layer: Callable[[Architecture], nn.Module], shape: Architecture, width: int) -> Layers:
    return [Projection(width, shape.channels), *(layer(shape) for _ in range(shape.depth))], shape.channels


# For each encoder that has layers, what builds them for rows of a given width.
LAYERS: dict[str, Callable[[Architecture, int], Layers]] = {
    "pairs": _pairs,
    "distances": partial(_projected, lambda shape: DistanceLayer(shape.channels, reach=shape.reach)),
    "momenta": partial(_projected, lambda shape: MomentumLayer(shape.channels, shape.typical_size)),
    "attention": partial(_projected, lambda shape: SelfAttention(shape.channels, heads=HEADS)),
}
