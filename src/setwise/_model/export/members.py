"""Each kind of member restated in ONNX. A network's dense layers keep the plain form that ``shrink`` reads."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from setwise._model.baselines import Forest, Linear, Trees
from setwise._model.export.graph import F32, F64, I64, Value, concat
from setwise._model.export.inputs import Table
from setwise._model.model import Part
from setwise._model.network import Network


def part_outputs(part: Part, table: Table) -> Value:
    """Return the members' mean output over the temperature, in float64."""
    scale = 1 / (len(part.members) * part.temperature)
    linear = [member for member in part.members if isinstance(member, Linear)]
    trees = [member for member in part.members if isinstance(member, Trees)]
    if linear:
        return (
            table.standard @ sum(member.weight for member in linear) + sum(member.bias for member in linear)
        ) * scale
    if trees:
        bias, forests = np.sum([member.bias for member in trees], 0), [f for member in trees for f in member.forests]
        widths = sorted({forest.leaves.shape[1] for forest in forests})
        sums = [_descend([f for f in forests if f.leaves.shape[1] == width], table, len(bias)) for width in widths]
        return (sum(sums[1:], sums[0]) + bias) * scale
    first, *others = (_NetworkWriter(member, table).outputs() for member in part.members if isinstance(member, Network))
    return sum(others, first) * scale


def _descend(forests: Sequence[Forest], table: Table, n_outputs: int) -> Value:
    """Walk all trees at once, a level at a time. Leaves follow the inner nodes, and lead back to themselves."""
    inner, n_leaves = sum(len(f.feature) for f in forests), sum(len(f.leaves) for f in forests)
    roots: list[np.ndarray] = []
    children: list[np.ndarray] = []
    nodes_before, leaves_before = 0, inner
    for forest in forests:
        for target, numbers in ((roots, forest.roots), (children, forest.children)):
            target.append(np.where(numbers < 0, ~numbers + leaves_before, numbers + nodes_before))
        nodes_before, leaves_before = nodes_before + len(forest.feature), leaves_before + len(forest.leaves)
    links = np.concatenate([*children, np.repeat(np.arange(inner, inner + n_leaves)[:, None], 2, axis=1)])
    summary, graph = table.summary, table.summary.graph

    def stored(name: str, dtype: type) -> Value:
        return graph.constant(np.concatenate([*(getattr(f, name) for f in forests), np.zeros(n_leaves)]), dtype)

    feature, threshold, missing_right = (
        stored("feature", np.int32),
        stored("threshold", F32),
        stored("missing_right", np.int32),
    )
    following, level = graph.constant(links.ravel(), np.int32), np.concatenate(roots)
    node = graph.constant(level[None], np.int32).op(
        "Expand", concat([summary.length(), summary.indices([len(level)])], 0)
    )
    while len(level := level[level < inner]):
        value = summary.op("GatherElements", feature.rows(node), axis=1)
        right = missing_right.rows(node).where(value.is_nan(), (value > threshold.rows(node)).cast(np.int32))
        node, level = following.rows(node * 2 + right), links[level].ravel()
    leaves = graph.constant(np.concatenate([f.leaves for f in forests]), F32).rows(node - inner).cast(F64)
    columns = np.concatenate([f.columns for f in forests])
    if forests[0].leaves.shape[1] == n_outputs:
        return leaves.total(1)
    return leaves.reshape(len(columns)) @ np.eye(n_outputs)[columns]


class _NetworkWriter:
    def __init__(self, network: Network, table: Table) -> None:
        self.network, self.shape, self.state, self.table = network, network.shape, network.state, table
        self.graph = table.size.graph

    def outputs(self) -> Value:
        network, shape, table = self.network, self.shape, self.table
        vectors = [self.matrix(f"embeddings.{k}.weight").rows(code) for k, code in enumerate(table.codes)]
        rows, blocks, extra = concat([table.rows, *vectors]), [], None
        if "measure.w1" in self.state:
            extra = self.measure(rows)
        else:
            rows = self.encode(rows)
            for depth in range(len(shape.hidden)):
                rows = self.linear(rows, f"elements.{depth}").op("Relu")
            blocks = self.pool(rows)
        hidden = self.read(blocks, "head.0")
        for depth in range(len(shape.head)):
            hidden = self.linear(hidden.op("Relu"), f"head.{depth + 1}")
        out = hidden + self.read(blocks, "skip")
        out = (out if extra is None else out + extra).cast(F64) * network.spread + network.bias
        return out + table.scaled.columns(table.scales.additive) @ network.weight if network.weight.any() else out

    def matrix(self, name: str, part: tuple[slice, slice] = np.s_[:, :], gain: np.ndarray | float = 1.0) -> Value:
        """Store part of a matrix times ``gain``. On a grid, that is integers and a scale, and the gain is uniform."""
        weight, step = self.state[name][part], self.network.steps.get(name)
        if step is None:
            return self.graph.constant(weight * gain, F32)
        kind = TensorProto.INT4 if (self.network.bits or 8) <= 4 else TensorProto.INT8
        whole = self.graph.constant(np.round(weight / step), helper.tensor_dtype_to_np_dtype(kind))
        return whole.op("DequantizeLinear", self.graph.constant(step * np.ravel(gain)[0], F32), dtype=F32)

    def linear(self, rows: Value, name: str) -> Value:
        bias = [self.state[f"{name}.bias"]] if f"{name}.bias" in self.state else []
        return rows.op("Gemm", self.matrix(f"{name}.weight"), *bias, transB=1)

    def pool(self, rows: Value) -> list[Value]:
        table, width = self.table, self.shape.hidden[-1]
        total = table.sets.reduce(rows * table.weights, width)
        each = {"sum": total, "mean": total / table.counts, "max": table.sets.reduce(rows, width, "max")}
        return [each[kind] for kind in self.shape.pooling]

    def read(self, blocks: list[Value], name: str) -> Value:
        """A layer on the pooled features and the context, with their standardisation folded in."""
        shape, width, terms = self.shape, self.shape.hidden[-1], []
        weight, gain, shift = self.state[f"{name}.weight"].astype(F64), self.state["gain"], self.state["shift"]
        bias = [self.state.get(f"{name}.bias", 0) - weight[:, : len(gain)] @ (gain.astype(F64) * shift)]
        parts = []
        for index, (block, kind) in enumerate(zip(blocks, shape.pooling, strict=False)):
            columns = slice(index * width, (index + 1) * width)
            parts.append((block, columns, gain[columns] / (shape.typical_size if kind == "sum" else 1)))
        if shape.n_context:
            parts.append((self.table.context.columns(np.arange(shape.n_context)), slice(len(gain), None), np.ones(1)))
        for block, columns, factor in parts:
            terms.append(block.op("Gemm", self.matrix(f"{name}.weight", np.s_[:, columns], factor), *bias, transB=1))
            bias = []
        return sum(terms[1:], terms[0])

    def measure(self, rows: Value) -> Value:
        ones = self.table.weights * 0 + 1
        hidden = concat([rows, ones]).op("Gemm", self.matrix("measure.w1"), transB=1).op("Relu")
        mean = self.table.sets.reduce(hidden * hidden * self.table.weights, self.shape.channels) / self.table.counts
        return (
            mean.op("Gemm", self.matrix("measure.w2"), transB=1)
            .op("Relu")
            .op("Gemm", self.matrix("measure.w3"), transB=1)
        )

    def encode(self, rows: Value) -> Value:
        kind, depths = self.shape.encoder, range(self.shape.depth)
        if kind == "pairs":
            for depth in depths:
                rows = self.pair_features(rows, f"encoder.{depth}")
            if self.shape.coordinates:
                rows = self.distances(self.linear(rows, f"encoder.{len(depths)}"), len(depths) + 1)
        elif kind != "none":
            rows = self.linear(rows, "encoder.0")
            for depth in depths:
                rows = (self.distances if kind == "distances" else self.attention)(rows, depth + 1)
        return rows

    def pair_features(self, rows: Value, name: str) -> Value:
        (own, other), table, channels = self.table.pairs, self.table, self.shape.channels
        tied = rows.op("Gemm", self.matrix(f"{name}.own.weight", np.s_[: channels // 2, :]), transB=1).op("Neg")
        v = concat([tied, self.linear(rows, f"{name}.other")])
        terms = (own.spread(self.linear(rows, f"{name}.own")) + v.rows(other)).op("Relu") * table.weights.rows(other)
        return concat([rows, own.reduce(terms, channels) / table.sets.spread(table.counts)])

    def distances(self, rows: Value, index: int) -> Value:
        (own, other), name = self.table.pairs, f"encoder.{index}"
        basis = self.network.module.encoder[index].get_buffer("basis").cpu().numpy()
        gates = self.graph.constant(basis, F32).op("Gemm", self.matrix(f"{name}.gate.weight"), transB=1)
        coordinates = self.shape.coordinates
        positions = self.table.rows.columns(coordinates) if coordinates else self.table.positions.cast(F32)
        positions = positions * ((len(basis) - 4) / self.shape.reach)
        gaps = own.spread(positions) - positions.rows(other)
        distance = (gaps * gaps).total(1).op("Sqrt").op("Min", len(basis) - 4)
        knot = distance.op("Floor")
        t, first = (distance - knot).unsqueeze(1), knot.cast(I64)
        splines = (1 - t) * (1 - t) * (1 - t), (t * 3 - 6) * t * t + 4, ((3 - t * 3) * t + 3) * t + 1, t * t * t
        terms = [gates.rows(first + k) * (spline / 6) for k, spline in enumerate(splines)]
        messages = (self.linear(rows, f"{name}.message") * self.table.weights).rows(other)
        hidden = self.linear(
            own.reduce(sum(terms[1:], terms[0]) * messages, self.shape.channels), f"{name}.update.layers.0"
        )
        return rows + self.linear(hidden * hidden.op("Sigmoid"), f"{name}.update.layers.1")

    def attention(self, rows: Value, index: int) -> Value:
        (own, other), name, width = self.table.pairs, f"encoder.{index}", self.shape.channels
        heads: int = self.network.module.encoder[index].heads  # type: ignore[assignment]

        def normalised(rows: Value, layer: str) -> Value:
            return rows.op(
                "LayerNormalization", self.state[f"{name}.{layer}.weight"], self.state[f"{name}.{layer}.bias"]
            )

        projected = self.linear(normalised(rows, "before_attention"), f"{name}.project")
        queries, keys, values = (projected.columns(np.arange(width) + k * width) for k in range(3))
        scores = (own.spread(queries) * keys.rows(other)).reshape(heads, width // heads).total(2) / (
            width / heads
        ) ** 0.5
        scores = scores - own.spread(own.reduce(scores, heads, "max", -np.inf))
        shares = scores.op("Exp") * self.table.weights.rows(other)
        shares = (shares / own.spread(own.reduce(shares, heads))).columns(np.arange(width) // (width // heads))
        rows = rows + self.linear(own.reduce(shares * values.rows(other), width), f"{name}.merge")
        hidden = self.linear(normalised(rows, "before_update"), f"{name}.update.layers.0").op("Relu")
        return rows + self.linear(hidden, f"{name}.update.layers.1")
