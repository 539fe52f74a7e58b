"""What happens to a set's rows before each passes through the element network: its cost and its forward pass.

``shape`` is an `Architecture`, and ``net`` a `Forward`. The weights of layer k are under ``encoder.k``.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from setwise._arrays import Array
from setwise._arrays.operations import linear, relu, silu, stored
from setwise._arrays.pairs import attended, distance_sums, momentum_sums, relu_sums
from setwise._pooling.pair_terms import SORTED_FROM, spline_basis

HEADS = 4


@dataclass(frozen=True)
class Cost:
    """An encoder's modelled work.

    Attributes:
        width: Of the rows that it hands on.
        products, passes: For each row, its multiply-adds in matrix products, and the cells that it otherwise touches.
        per_pair, per_step: Microseconds for each pair of rows, and for each step whatever the batch.
    """

    width: int
    products: float = 0.0
    passes: float = 0.0
    per_pair: np.ndarray | float = 0.0
    per_step: float = 0.0


class Encoder:
    """This base changes nothing, which gives DeepSets."""

    # Whether it gives rows, for the element network and the pooling. If not, it gives each set's outputs.
    is_pooled = True

    def visits_every_pair(self, shape: Any) -> bool:
        return False

    def cost(self, shape: Any, rows: np.ndarray) -> Cost:
        return Cost(shape.n_features)

    def forward(self, net: Any, rows: Array) -> Array:
        return rows


class Pairs(Encoder):
    """Each row beside its mean over the set of a function of two rows, in nearly linear time."""

    def visits_every_pair(self, shape: Any) -> bool:
        return bool(shape.coordinates)

    def cost(self, shape: Any, rows: np.ndarray) -> Cost:
        channels, added = shape.channels, shape.depth * shape.channels
        products = 2 * shape.n_features * added
        per_pair = added * 1e-4 * np.minimum(1, SORTED_FROM / np.maximum(rows, 1))
        if shape.coordinates:
            products += (shape.n_features + added + 3 * channels) * channels
            return Cost(channels, products, added, per_pair + channels * 2e-4, 1500)
        return Cost(shape.n_features + added + 2 * shape.waves, products, added + 4.5 * shape.waves, per_pair, 700)

    def forward(self, net: Any, rows: Array) -> Array:
        shape, sets, given = net.shape, net.sets, rows
        for name in (f"encoder.{depth}" for depth in range(shape.depth)):
            tied = linear(rows, net.matrix(f"{name}.own.weight", np.s_[: shape.channels // 2, :]))
            v = np.hstack([-tied, net.linear(rows, f"{name}.other")])
            rows = np.hstack([rows, relu_sums(sets, net.linear(rows, f"{name}.own"), v) / sets.spread(net.counts)])
        if shape.coordinates:
            rows = net.linear(rows, f"encoder.{shape.depth}")
            return _distance_layer(net, rows, given[:, list(shape.coordinates)], f"encoder.{shape.depth + 1}")
        if not shape.waves:
            return rows
        angles = linear(given, net.matrix(f"encoder.{shape.depth}.frequencies"))
        cos, sin = np.cos(angles), np.sin(angles)
        mean_cos, mean_sin = sets.spread(net.mean(cos)), sets.spread(net.mean(sin))
        return np.hstack([rows, cos * mean_cos + sin * mean_sin, sin * mean_cos - cos * mean_sin])


class _OnEveryPair(Encoder):
    """A linear map of each row, and then ``depth`` layers in which it meets every other."""

    def visits_every_pair(self, shape: Any) -> bool:
        return True

    def forward(self, net: Any, rows: Array) -> Array:
        rows = net.linear(rows, "encoder.0")
        for depth in range(net.shape.depth):
            rows = self.layer(net, rows, f"encoder.{depth + 1}")
        return rows

    def layer(self, net: Any, rows: Array, name: str) -> Array:
        raise NotImplementedError


class Distances(_OnEveryPair):
    """Messages between rows, gated by their distance."""

    # Modelled microseconds for one channel of one pair.
    per_cell = 2e-4

    def cost(self, shape: Any, rows: np.ndarray) -> Cost:
        channels, cells = shape.channels, shape.depth * shape.channels
        return Cost(channels, (shape.n_features + 3 * cells) * channels, cells, cells * self.per_cell, 2000)

    def layer(self, net: Any, rows: Array, name: str) -> Array:
        return _distance_layer(net, rows, net.view.main.positions, name)


class Momenta(Distances):
    """Messages between particles, gated by what their four-vectors say of each pair."""

    per_cell = 2.5e-4

    def layer(self, net: Any, rows: Array, name: str) -> Array:
        messages = net.linear(rows, f"{name}.message") * net.weights / net.shape.typical_size
        gate = net.matrix(f"{name}.gate.weight"), net.state[f"{name}.gate.bias"]
        return rows + _update(net, momentum_sums(net.sets, net.view.main.positions, messages, *gate), name, silu)


class Attention(_OnEveryPair):
    """Pre-norm transformer blocks."""

    def cost(self, shape: Any, rows: np.ndarray) -> Cost:
        channels, cells = shape.channels, shape.depth * shape.channels
        return Cost(channels, (shape.n_features + 8 * cells) * channels, 5 * cells, cells * 6e-4, 4000)

    def layer(self, net: Any, rows: Array, name: str) -> Array:
        width = net.shape.channels
        projected = net.linear(_normalised(net, rows, f"{name}.before_attention"), f"{name}.project")
        queries, keys, values = (projected[:, k * width : (k + 1) * width] for k in range(3))
        rows = rows + net.linear(attended(net.sets, queries, keys, values, HEADS), f"{name}.merge")
        return rows + _update(net, _normalised(net, rows, f"{name}.before_update"), name, relu)


class Measure(Encoder):
    """The measure networks S1, S2 and S3 of Zweig's thesis, beside a head that sees only the context."""

    is_pooled = False

    def cost(self, shape: Any, rows: np.ndarray) -> Cost:
        return Cost(0, shape.n_features * shape.channels, 2 * shape.channels)

    def forward(self, net: Any, rows: Array) -> Array:
        first, second, third = (net.matrix(f"measure.w{k}") for k in (1, 2, 3))
        hidden = relu(linear(np.hstack([rows, net.weights * 0 + 1]), first))
        return linear(relu(linear(net.mean(hidden * hidden), second)), third)


def _distance_layer(net: Any, rows: Array, positions: Array, name: str) -> Array:
    basis = spline_basis(net.state[f"{name}.gate.weight"].shape[1])
    table = linear(stored(rows, basis), net.matrix(f"{name}.gate.weight"))
    messages = net.linear(rows, f"{name}.message") * net.weights
    in_knots = positions * ((len(basis) - 4) / net.shape.reach)
    return rows + _update(net, distance_sums(net.sets, in_knots, messages, table, len(basis) - 4), name, silu)


def _update(net: Any, rows: Array, name: str, activation: Any) -> Array:
    return net.linear(activation(net.linear(rows, f"{name}.update.layers.0")), f"{name}.update.layers.1")


def _normalised(net: Any, rows: Array, name: str) -> Array:
    centred = rows - np.sum(rows, axis=1, keepdims=True) / rows.shape[1]
    deviation = np.sqrt(np.sum(centred * centred, axis=1, keepdims=True) / rows.shape[1] + 1e-5)
    return centred / deviation * net.state[f"{name}.weight"] + net.state[f"{name}.bias"]


ENCODERS = {
    "none": Encoder(),
    "pairs": Pairs(),
    "distances": Distances(),
    "momenta": Momenta(),
    "attention": Attention(),
}
ENCODERS |= dict.fromkeys(("S1", "S2", "S3"), Measure())
