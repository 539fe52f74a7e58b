"""The networks that `fit` trains: an encoder of rows, a pooled ReLU network, and a head."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from setwise._model.features import Prepared, SummaryScales
from setwise._pooling.dense_rows import relu_network_pool
from setwise._pooling.reference import divide_or_zero
from setwise.errors import LimitError
from setwise.nn import DistanceLayer, MeasureNetwork, SelfAttention, SetBatch, pair_relu_sum

EMBEDDING = 16
# Distance layers and attention visit every pair. A set of this size has 2.5e9, and takes about a minute.
LARGEST_QUADRATIC = 50_000


def check_quadratic(sizes: np.ndarray) -> None:
    """Refuse sets too large for a network that visits every pair."""
    if sizes.max(initial=0) > LARGEST_QUADRATIC:
        raise LimitError(
            f"A set has {sizes.max():,} rows. Distances and attention visit every pair, and take at most "
            f"{LARGEST_QUADRATIC:,} rows a set. Thin the set out, or use --model deepsets."
        )


@dataclass(frozen=True)
class Architecture:
    """Everything that fixes a `TableNetwork`'s shape.

    Attributes:
        encoder: ``none`` (DeepSets), ``pairs``, ``distances``, ``attention``, or a measure network ``S1`` to ``S3``.
        n_features, n_embedded, n_context, n_outputs: Widths of the inputs and of the result. The head sees the
            first ``n_context`` statistics of the context: the set-level columns, then the size, then the rest.
        channels, depth: The encoder's width and number of layers.
        hidden: Widths of the ReLU network on each element. The last is the symmetric width.
        head: Hidden widths of the head.
        typical_size: What pooled sums are divided by.
        reach: Of the distance layers, in the units of `Prepared.positions`.
        pooling: Some of ``sum``, ``mean`` and ``max``.
        coordinates: Row features whose distances a ``pairs`` encoder also looks at, in a layer of its own.
    """

    encoder: str
    n_features: int
    n_embedded: tuple[int, ...]
    n_context: int
    n_outputs: int
    channels: int
    depth: int
    hidden: tuple[int, ...]
    head: tuple[int, ...]
    typical_size: float
    reach: float
    pooling: tuple[str, ...] = ("sum", "mean", "max")
    coordinates: tuple[int, ...] = ()

    @property
    def visits_every_pair(self) -> bool:
        return self.encoder in ("distances", "attention") or bool(self.coordinates)


@dataclass(frozen=True)
class Inputs:
    """`Prepared` sets as tensors, with their context."""

    batch: SetBatch
    codes: Tensor
    context: Tensor

    @classmethod
    def of(cls, sets: Prepared, context: np.ndarray, device: torch.device | str) -> "Inputs":
        rows, weights, positions, codes, context_ = (
            torch.from_numpy(array).to(device)
            for array in (sets.rows, sets.weights, sets.positions, sets.codes, context)
        )
        return cls(SetBatch(rows, sets.offsets, weights=weights, positions=positions), codes, context_)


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


class Projection(nn.Linear):
    """A linear map of each row."""

    def forward(self, batch: SetBatch) -> SetBatch:  # type: ignore[override]
        return batch.with_values(super().forward(batch.values))


class TableNetwork(nn.Module):
    """head([sum, mean and max over rows of relu_network(encoder(rows)), context]) plus a linear map of the same."""

    shift: Tensor
    gain: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.embeddings = nn.ModuleList(nn.Embedding(count + 1, EMBEDDING, padding_idx=0) for count in shape.n_embedded)
        for embedding in self.embeddings:
            next(embedding.parameters()).data.mul_(0.1)
        width = shape.n_features + EMBEDDING * len(shape.n_embedded)
        self.measure = None
        self.encoder = nn.Sequential()
        if shape.encoder in ("S1", "S2", "S3"):
            self.measure = MeasureNetwork(
                width, shape.n_outputs, kind=shape.encoder, widths=(shape.channels, shape.hidden[-1])
            )
        elif shape.encoder == "pairs":
            for _ in range(shape.depth):
                self.encoder.append(PairFeatures(width, shape.channels))
                width += shape.channels
            if shape.coordinates:
                self.encoder.extend(
                    [Projection(width, shape.channels), DistanceLayer(shape.channels, reach=shape.reach)]
                )
                width = shape.channels
        elif shape.encoder != "none":
            self.encoder.append(Projection(width, shape.channels))
            width = shape.channels
            for _ in range(shape.depth):
                by_distance = shape.encoder == "distances"
                self.encoder.append(DistanceLayer(width, reach=shape.reach) if by_distance else SelfAttention(width))
        hidden = shape.hidden if self.measure is None else ()
        self.elements = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise([width, *hidden]))
        pooled = len(shape.pooling) * hidden[-1] if hidden else 0
        if 0 < pooled < 16 * len(shape.pooling):  # So few neurons cannot afford a dead one.
            nn.init.ones_(list(self.elements.parameters())[-1])
        self.register_buffer("shift", torch.zeros(pooled))
        self.register_buffer("gain", torch.ones(pooled))
        seen = pooled + shape.n_context
        self.head = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise([seen, *shape.head, shape.n_outputs]))
        self.skip = nn.Linear(seen, shape.n_outputs, bias=False)
        for parameter in (*self.head[-1].parameters(), self.skip.weight):
            nn.init.zeros_(parameter)

    def embedded(self, inputs: Inputs) -> SetBatch:
        vectors = [embedding(inputs.codes[:, column]) for column, embedding in enumerate(self.embeddings)]
        return inputs.batch.with_values(torch.cat([inputs.batch.values, *vectors], 1)) if vectors else inputs.batch

    def pooled(self, inputs: Inputs) -> Tensor:
        """Return the sums, means and maxima, before they are standardised."""
        batch = self.embedded(inputs)
        if self.shape.coordinates:
            positions = inputs.batch.values[:, self.shape.coordinates]
            batch = SetBatch(batch.values, batch.offsets, weights=batch.weights, positions=positions)
        batch = self.encoder(batch)
        layers = [(layer.weight, layer.bias) for layer in self.elements]
        kinds, width = self.shape.pooling, self.shape.hidden[-1]
        both = relu_network_pool(batch.values, layers, batch.offsets, batch.weights, with_max="max" in kinds)  # type: ignore[arg-type]
        total, peak = both[:, :width], both[:, width:]
        each = {"sum": total / self.shape.typical_size, "mean": divide_or_zero(total, batch.counts), "max": peak}
        return torch.cat([each[kind] for kind in kinds], 1)

    def forward(self, inputs: Inputs, keep: Tensor | None = None) -> Tensor:
        """Return logits or standardised targets. ``keep`` is a dropout mask on the head's input."""
        features, extra = inputs.context[:, : self.shape.n_context], None
        if self.measure is None:
            features = torch.cat([(self.pooled(inputs) - self.shift) * self.gain, features], 1)
        else:
            extra = self.measure(self.embedded(inputs))
        hidden = features = features if keep is None else features * keep
        *inner, last = self.head
        for layer in inner:
            hidden = torch.relu(layer(hidden))
        out = last(hidden) + self.skip(features)
        return out if extra is None else out + extra


@dataclass(frozen=True)
class Network:
    """A trained `TableNetwork` as arrays. Its outputs are ``additive @ weight + bias + spread * network``.

    The first two terms are a ridge fit on the additive statistics, which the network only has to correct.
    With ``bits``, each matrix named in ``steps`` holds whole multiples of that power of two, of at most that many bits.
    """

    shape: Architecture
    state: dict[str, np.ndarray]
    weight: np.ndarray
    bias: np.ndarray
    spread: np.ndarray
    bits: int | None = None
    steps: dict[str, float] = field(default_factory=dict)

    @cached_property
    def module(self) -> TableNetwork:
        with torch.random.fork_rng([]):
            module = TableNetwork(self.shape)
        module.load_state_dict({name: torch.tensor(array) for name, array in self.state.items()})
        return module.float().requires_grad_(False)

    def offset(self, summary: np.ndarray, scales: SummaryScales) -> np.ndarray:
        chosen = scales.additive
        return (summary[:, chosen] - scales.centre[chosen]) / scales.scale[chosen] @ self.weight + self.bias

    def outputs(self, sets: Prepared, scales: SummaryScales, device: torch.device | str = "cpu") -> np.ndarray:
        if self.shape.visits_every_pair:
            check_quadratic(np.diff(sets.offsets))
        with torch.no_grad():
            out = self.module.to(device)(Inputs.of(sets, scales.ranked(sets.summary), device))
        return self.offset(sets.summary, scales) + self.spread * out.cpu().numpy()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "module"}
