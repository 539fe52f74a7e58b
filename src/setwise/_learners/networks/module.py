"""The torch module that `fit` trains: an encoder of rows, a pooled ReLU network for each table, and a head."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from setwise._learners.networks.architecture import BRANCH, EMBEDDING, Architecture
from setwise._learners.networks.batches import Batch, Rows
from setwise._learners.networks.layers import LAYERS
from setwise._pooling.dense_rows import relu_network_pool
from setwise._pooling.reference import divide_or_zero, segment_max, segment_sum
from setwise.nn import MeasureNetwork, SetBatch


@dataclass(frozen=True)
class Inputs:
    """A `Batch` as tensors: the main table's rows and codes, the context, and the further tables' rows and codes."""

    batch: SetBatch
    codes: Tensor
    context: Tensor
    further: tuple[tuple[SetBatch, Tensor], ...] = ()

    @classmethod
    def of(cls, sets: Batch, device: str) -> "Inputs":
        def tensors(table: Rows) -> tuple[SetBatch, Tensor]:
            arrays = table.values, table.weights, table.positions, table.codes
            rows, weights, positions, codes = (torch.from_numpy(array).to(device) for array in arrays)
            return SetBatch(rows, table.offsets, weights=weights, positions=positions), codes

        main, *further = map(tensors, sets.tables)
        return cls(*main, torch.from_numpy(sets.context).to(device), tuple(further))


class Branch(nn.Module):
    """The embeddings and the element network of a further table."""

    def __init__(self, n_features: int, n_embedded: tuple[int, ...]) -> None:
        super().__init__()
        self.embeddings = _embeddings(n_embedded)
        self.elements = _layers(n_features + EMBEDDING * len(n_embedded), *BRANCH)


class TableNetwork(nn.Module):
    """head([sum, mean and max over rows of relu_network(encoder(rows)), context]) plus a linear map of the same."""

    shift: Tensor
    gain: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, self.embeddings = shape, _embeddings(shape.n_embedded)
        width = shape.n_features + EMBEDDING * len(shape.n_embedded)
        self.measure = None
        if not shape.kind.is_pooled:
            widths = shape.channels, shape.hidden[-1]
            self.measure = MeasureNetwork(width, shape.n_outputs, kind=shape.encoder, widths=widths)
        layers, width = LAYERS[shape.encoder](shape, width) if shape.encoder in LAYERS else ([], width)
        self.encoder = nn.Sequential(*layers)
        self.elements = _layers(width, *(shape.hidden if self.measure is None else ()))
        self.branches = nn.ModuleDict({str(k): Branch(*each[:2]) for k, each in enumerate(shape.branches) if each[0]})
        pooled = sum(width for width, _ in shape.pooled_blocks) if self.measure is None else 0
        if pooled and shape.hidden[-1] < 16:  # So few neurons cannot afford a dead one.
            nn.init.ones_(list(self.elements.parameters())[-1])
        self.register_buffer("shift", torch.zeros(pooled))
        self.register_buffer("gain", torch.ones(pooled))
        self.head = _layers(pooled + shape.n_context, *shape.head, shape.n_outputs)
        self.skip = nn.Linear(pooled + shape.n_context, shape.n_outputs, bias=False)
        for parameter in (*self.head[-1].parameters(), self.skip.weight):
            nn.init.zeros_(parameter)
        self.own = nn.Linear(shape.hidden[-1], shape.head[0], bias=False) if shape.per_element else None

    @classmethod
    def holding(cls, shape: Architecture, state: dict[str, Any]) -> "TableNetwork":
        """Return a frozen module with a member's weights."""
        with torch.random.fork_rng([]):
            module = cls(shape)
        module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        return module.float().requires_grad_(False)

    def embedded(self, inputs: Inputs) -> SetBatch:
        batch, width = inputs.batch, self.shape.n_features
        batch = batch.with_values(batch.values[:, :width]) if batch.values.shape[1] > width else batch
        return _embedded(batch, inputs.codes, self.embeddings)

    def pooled(self, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """Return the sums, means and maxima before they are standardised, and the rows' features if needed."""
        batch, rows = self.embedded(inputs), None
        if self.shape.coordinates:
            positions = inputs.batch.values[:, self.shape.coordinates]
            batch = SetBatch(batch.values, batch.offsets, weights=batch.weights, positions=positions)
        batch = self.encoder(batch)
        if self.shape.per_element:
            rows = batch.values
            for layer in self.elements:
                rows = layer(rows).relu()
        blocks = self._pool(batch, self.elements, self.shape.typical_size, rows)
        for k, branch in self.branches.items():
            batch = _embedded(*inputs.further[int(k)], branch.embeddings)
            blocks += self._pool(batch, branch.elements, self.shape.branches[int(k)][2])
        return torch.cat(blocks, 1), rows

    def forward(self, inputs: Inputs, keep: Tensor | None = None) -> Tensor:
        """Return logits or standardised targets. ``keep`` is a dropout mask on the head's input."""
        features, rows, extra = inputs.context[:, : self.shape.n_context], None, 0
        if self.measure is None:
            pooled, rows = self.pooled(inputs)
            features = torch.cat([(pooled - self.shift) * self.gain, features], 1)
        else:
            extra = self.measure(self.embedded(inputs))
        features = features if keep is None else features * keep
        first, *others = self.head
        hidden, direct = first(features), self.skip(features)
        if self.own is not None:
            hidden, direct = (part.index_select(0, inputs.batch.index) for part in (hidden, direct))
            hidden = hidden + self.own(rows)
        for layer in others:
            hidden = layer(hidden.relu())
        return hidden + direct + extra

    def _pool(self, batch: SetBatch, elements: Any, typical_size: float, rows: Tensor | None = None) -> list[Tensor]:
        kinds, width = self.shape.pooling, elements[-1].out_features
        if rows is None:
            layers = [(layer.weight, layer.bias) for layer in elements]
            both = relu_network_pool(batch.values, layers, batch.offsets, batch.weights, with_max="max" in kinds)
            total, peak = both[:, :width], both[:, width:]
        else:
            total, peak = (pool(rows, batch.index, batch.n_sets, batch.weights) for pool in (segment_sum, segment_max))
        each = {"sum": total / typical_size, "mean": divide_or_zero(total, batch.counts), "max": peak}
        return [each[kind] for kind in kinds]


def _layers(*widths: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))


def _embeddings(counts: tuple[int, ...]) -> nn.ModuleList:
    embeddings = nn.ModuleList(nn.Embedding(count + 1, EMBEDDING, padding_idx=0) for count in counts)
    for parameter in embeddings.parameters():
        parameter.data.mul_(0.1)
    return embeddings


def _embedded(batch: SetBatch, codes: Tensor, embeddings: Any) -> SetBatch:
    vectors = [embedding(codes[:, column]) for column, embedding in enumerate(embeddings)]
    return batch.with_values(torch.cat([batch.values, *vectors], 1)) if vectors else batch
