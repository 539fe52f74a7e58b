"""The forward pass of a trained network, which predicts on arrays and exports on a graph's tensors."""

from typing import Any

import numpy as np

from setwise._arrays import Array, Segments, scatter
from setwise._arrays.operations import linear, relu, stored
from setwise._columns.view import TableView, View
from setwise._learners.networks.architecture import BRANCH


class Forward:
    """One `member.Network` on one view, in float32. Weights have the names that `module.TableNetwork` gives them."""

    def __init__(self, network: Any, view: View) -> None:
        self.network, self.shape, self.state = network, network.shape, network.state
        self.view, self.sets = view, view.main.sets
        self.weights, self.counts = self.sets.weights.astype(np.float32), counts(self.sets)

    def outputs(self) -> Array:
        """Return logits or standardised targets."""
        if not self.shape.kind.is_pooled:
            return self.head([]) + self.encoded()
        features = self.row_features()
        return self.head(self.pooled(features), features[0])

    def encoded(self) -> Array:
        return self.shape.kind.forward(self, self._embedded(self.view.main, "", self.shape.n_features))

    def row_features(self) -> dict[int, Array]:
        """Return, by the number of each pooled table, what its element network makes of its rows."""
        features = {0: self._elements(self.encoded(), "", len(self.shape.hidden))}
        for k, (width, _, _) in enumerate(self.shape.branches):
            if width:
                rows = self._embedded(self.view.tables[k + 1], f"branches.{k}.", width)
                features[k + 1] = self._elements(rows, f"branches.{k}.", len(BRANCH))
        return features

    def pooled(self, features: dict[int, Array]) -> list[Array]:
        """Return each table's sums, means and maxima, before they are divided as ``pooled_blocks`` says."""
        blocks = []
        for table, rows in features.items():
            sets = self.view.tables[table].sets
            total = scatter(rows * sets.weights.astype(np.float32), sets.index, sets.count)
            present = rows * (sets.weights > 0) if self.shape.per_element else rows
            each = {
                "sum": total,
                "mean": total / counts(sets),
                "max": scatter(present, sets.index, sets.count, "max", 0),
            }
            blocks += [each[kind] for kind in self.shape.pooling]
        return blocks

    def head(self, blocks: list[Array], rows: Array = None) -> Array:
        hidden, direct = (self.view.per_unit(self._read(blocks, name)) for name in ("head.0", "skip"))
        if self.shape.per_element:
            hidden = hidden + self.linear(rows, "own")
        for depth in range(len(self.shape.head)):
            hidden = self.linear(relu(hidden), f"head.{depth + 1}")
        return hidden + direct

    def matrix(self, name: str, part: tuple[slice, slice] = np.s_[:, :], gain: Any = 1.0) -> Array:
        """Return part of a matrix times ``gain``, which is one power of two if the matrix lies on a grid."""
        step = self.network.steps.get(name)
        grid = None if step is None else (step * np.ravel(gain)[0], self.network.bits)
        return stored(self.weights, self.state[name][part] * gain, grid)

    def linear(self, rows: Array, name: str) -> Array:
        bias = [self.state[f"{name}.bias"]] if f"{name}.bias" in self.state else []
        return linear(rows, self.matrix(f"{name}.weight"), *bias)

    def mean(self, rows: Array) -> Array:
        """Return each set's weighted mean of rows of the main table."""
        return scatter(rows * self.weights, self.sets.index, self.sets.count) / self.counts

    def _embedded(self, table: TableView, prefix: str, width: int) -> Array:
        count = table.codes.shape[1]
        vectors = [self.matrix(f"{prefix}embeddings.{k}.weight")[table.codes[:, k]] for k in range(count)]
        rows = table.rows[:, :width] if table.rows.shape[1] > width else table.rows
        return np.hstack([rows, *vectors]) if vectors else rows

    def _elements(self, rows: Array, prefix: str, depth: int) -> Array:
        for layer in range(depth):
            rows = relu(self.linear(rows, f"{prefix}elements.{layer}"))
        return rows

    def _read(self, blocks: list[Array], name: str) -> Array:
        """A layer on the pooled features and the context, with their standardisation folded in."""
        shape, start, parts, terms = self.shape, 0, [], []
        weight, gain, shift = self.state[f"{name}.weight"].astype(np.float64), self.state["gain"], self.state["shift"]
        bias = [self.state.get(f"{name}.bias", 0) - weight[:, : len(gain)] @ (gain.astype(np.float64) * shift)]
        for block, (width, divisor) in zip(blocks, shape.pooled_blocks, strict=False):
            parts.append((block, slice(start, start + width), gain[start : start + width] / divisor))
            start += width
        if shape.n_context:
            parts.append((self.view.context[:, : shape.n_context], slice(len(gain), None), np.ones(1)))
        for block, columns, factor in parts:
            terms.append(linear(block, self.matrix(f"{name}.weight", np.s_[:, columns], factor), *bias))
            bias = []
        return sum(terms[1:], terms[0])


def counts(sets: Segments) -> Array:
    """Return what a mean divides by: each set's size, or 1 if it is empty."""
    return np.where(sets.size > 0, sets.size.astype(np.float32), 1)
