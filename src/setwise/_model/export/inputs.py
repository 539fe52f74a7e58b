"""The graph's inputs, and `Features.prepare` restated in ONNX. Each export is checked against the original."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from setwise._model.export.graph import F32, F64, I64, Graph, Segments, Value, concat
from setwise._model.features import CLIP, FARTHEST, GRID, LEAST_DEVIATION, Features, SummaryScales
from setwise._model.preprocessing import Preprocessing
from setwise._sets import Sets

UNSEEN, MISSING = -1, -2


def feeds(aligned: Sets, *, weighted: bool) -> dict[str, np.ndarray]:
    """Return the graph's inputs for sets in the model's columns and codes."""
    categorical = np.array([column.kind == "categorical" for column in aligned.columns], bool)
    given = {
        "values": aligned.values[:, ~categorical].astype(F32),
        "set_index": aligned.set_index,
        "sizes": aligned.sizes,
    }
    if categorical.any():
        given["categories"] = np.nan_to_num(aligned.values[:, categorical], nan=MISSING).astype(I64)
    if weighted:
        given["weights"] = (np.ones(len(aligned.values)) if aligned.weights is None else aligned.weights).astype(F32)
    return given


def soft_clip(values: Value) -> Value:
    values = values.or_zero()
    size = values.op("Abs")
    far = values.op("Sign") * ((size.op("Max", CLIP) - (CLIP - 1)).op("Log") + CLIP)
    return far.where(size > CLIP, values)


@dataclass(frozen=True)
class Statistics:
    count: Value
    mean: Value
    deviation: Value
    low: Value
    high: Value
    third: Value
    gaps: Value


class Table:
    """The tensors of `Prepared`. Rows are sorted by set, and those of weight zero are gone."""

    def __init__(self, graph: Graph, preprocessing: Preprocessing, *, weighted: bool) -> None:
        self.features: Features = preprocessing.features
        self.scales: SummaryScales = preprocessing.scales
        numeric = [k for k, column in enumerate(preprocessing.columns) if column.kind == "numeric"]
        values = graph.input("values", F32, ["rows", len(numeric)])
        index, sizes = graph.input("set_index", I64, ["rows"]), graph.input("sizes", I64, ["sets"])
        n_categorical = len(self.features.categorical)
        categories = graph.input("categories", I64, ["rows", n_categorical]) if n_categorical else None
        weights = graph.input("weights", F32, ["rows"]) if weighted else index.length().filled(1, F32)
        order = index.op("TopK", index.length(), take=1, largest=0)
        order = order.op("Compress", weights.rows(order) > 0, axis=0)
        self.sets = Segments(index.rows(order), sizes.length())
        self.weights = weights.rows(order).unsqueeze(1)
        self._mass = self.weights.cast(F64)
        self.size = self.sets.reduce(self._mass, 1)
        self._values, self._place = values.rows(order).cast(F64), {column: k for k, column in enumerate(numeric)}
        self._categories = None if categories is None else categories.rows(order)

    def statistics(self, values: Value, width: int) -> Statistics:
        """As `moments`."""
        absent, sets = values.is_nan(), self.sets
        mass = absent.op("Not").cast(F64) * self._mass
        count = sets.reduce(mass, width)
        low, high = (
            sets.reduce(values.unless(absent, far), width, how, far).where(count > 0, np.nan)
            for how, far in (("min", np.inf), ("max", -np.inf))
        )
        mean = low.where(low.equals(high), sets.reduce(values.or_zero() * mass, width) / count)
        gaps = (values - sets.spread(mean)).or_zero()
        second = mass * gaps * gaps
        deviation = (sets.reduce(second, width) / count).op("Sqrt")
        return Statistics(count, mean, deviation, low, high, sets.reduce(second * gaps, width) / count, gaps)

    def _products(self, values: Value, first: np.ndarray, second: np.ndarray) -> Value:
        terms = values.columns(first) * values.columns(second) * self._mass
        return (self.sets.reduce(terms, len(first)) / self.size).or_zero()

    @cached_property
    def _centred_positions(self) -> tuple[Value, Value]:
        """The positions about their centroid, zero where one is missing, and the radii, NaN there."""
        axes = self.features.numbers.positions
        given = self._values.columns([self._place[axis] for axis in axes])
        spoiled = given.total(1, keep=True).is_nan()
        centred = self.statistics(given.unless(spoiled, np.nan), len(axes)).gaps
        return centred, (centred * centred).total(1, keep=True).op("Sqrt").cast(F32).cast(F64).unless(spoiled, np.nan)

    @cached_property
    def positions(self) -> Value:
        return (self._centred_positions[0] / self.features.length).clip(-FARTHEST, FARTHEST)

    @cached_property
    def _z(self) -> Value:
        numbers = self.features.numbers
        parts = [self._values.columns([self._place[k] for k in numbers.numeric])] if len(numbers.numeric) else []
        base = concat(parts + ([self._centred_positions[1]] if len(numbers.positions) else []))
        if len(numbers.logged):
            x = (base.columns(numbers.logged) - numbers.log_origin) / numbers.log_unit
            base = concat([base, x.op("Sign") * (x.op("Abs") + (x * x + 1).op("Sqrt")).op("Log")])
        return ((base - numbers.centre) / numbers.scale).clip(-FARTHEST, FARTHEST)

    @cached_property
    def _stats(self) -> Statistics:
        return self.statistics(self._z, len(self.features.numbers.centre))

    @cached_property
    def _indicators(self) -> Value:
        parts = [self._code(k).equals([*range(n_hot), MISSING]) for k, n_hot in enumerate(self.features.n_hot)]
        if len(self.features.flagged):
            parts.append(self._z.columns(self.features.flagged).is_nan())
        return concat(parts).cast(F64)

    def _code(self, column: int) -> Value:
        assert self._categories is not None
        return self._categories.columns([column])

    @cached_property
    def codes(self) -> list[Value]:
        """For each embedded column, the rows of its table to look up, with shape (rows,)."""
        found = []
        for column, count in enumerate(self.features.n_embedded):
            if count:
                code = self._code(column)
                found.append((code + 1).unless(code < 0, 0).where(code < count, 0).reshape())
        return found

    @cached_property
    def rows(self) -> Value:
        features, parts = self.features, []
        if len(features.absolute):
            parts.append(soft_clip(self._z.columns(features.absolute).cast(F32)))
        if len(features.centred):
            parts.append(soft_clip((self._stats.gaps.columns(features.centred) / features.spread).cast(F32)))
        if features.indicator_varies.any():
            parts.append(self._indicators.columns(np.flatnonzero(features.indicator_varies)).cast(F32))
        return concat(parts) if parts else self.weights * 0 + 1

    @cached_property
    def summary(self) -> Value:
        features, size = self.features, self.size
        varies, detailed = features.indicator_varies, features.detailed
        shares = self.statistics(self._indicators, len(varies)).mean if len(varies) else size
        blocks = [self._stats.mean.columns(features.fixed)] if len(features.fixed) else []
        blocks += [shares.columns(np.flatnonzero(~varies))] if not varies.all() else []
        blocks += [(size + 1).op("Log"), size]
        shares = shares.columns(np.flatnonzero(varies))
        blocks += [(size * shares).or_zero()] if varies.any() else []
        blocks += [(self._stats.count * self._stats.mean).columns(detailed).or_zero()] if len(detailed) else []
        blocks += [shares] if varies.any() else []
        blocks += self._numeric_summaries() if len(features.varying) else []
        if (axes := len(features.numbers.positions)) > 1:
            gyration = self._products(self.positions, *np.indices((axes, axes)).reshape(2, -1))
            trace = gyration.columns(np.arange(axes) * (axes + 1)).total(1, keep=True)
            gyration = (gyration / (trace + GRID**2)).reshape(axes, axes)
            square = (gyration.unsqueeze(3) * gyration.unsqueeze(1)).total(2)
            blocks += [(power * gyration).reshape(axes * axes).total(1, keep=True) for power in (gyration, square)]
        return ((concat(blocks) / GRID).op("Round") * GRID).cast(F32)

    def _numeric_summaries(self) -> list[Value]:
        features, stats = self.features, self._stats
        blocks = [part.columns(features.varying) for part in (stats.mean, stats.deviation, stats.low, stats.high)]
        spread = (stats.deviation * stats.deviation + LEAST_DEVIATION**2).op("Sqrt")
        if len(features.detailed):
            shapes = stats.high - stats.low, stats.third / (spread * spread * spread)
            blocks += [part.columns(features.detailed) for part in shapes]
        if features.n_correlated > 1:
            first, second = (features.detailed[side] for side in np.triu_indices(features.n_correlated, 1))
            blocks.append(self._products(stats.gaps, first, second) / (spread.columns(first) * spread.columns(second)))
        return blocks

    @cached_property
    def scaled(self) -> Value:
        """The summary, centred and scaled but not clipped."""
        return (self.summary.cast(F64) - self.scales.centre) / self.scales.scale

    @cached_property
    def standard(self) -> Value:
        additive = np.isin(np.arange(len(self.scales.centre)), self.scales.additive)
        return self.scaled.where(self.scaled.graph.constant(additive, bool), soft_clip(self.scaled))

    @cached_property
    def context(self) -> Value:
        scales = self.scales
        middles, widths = scales.ramps()
        ramps = ((self.summary.cast(F64).columns(scales.context).unsqueeze(1) - middles) / widths).clip(-0.5, 0.5)
        rank = ramps.total(1).or_zero() * (12**0.5 / len(widths))
        return ((rank + soft_clip(self.scaled.columns(scales.context))) / 2).cast(F32)

    @cached_property
    def counts(self) -> Value:
        """Each set's size in float32, or 1 if it is empty: what a mean divides by."""
        return self.size.cast(F32).where(self.size > 0, 1)

    @cached_property
    def pairs(self) -> tuple[Segments, Value]:
        """Every ordered pair within a set: grouped by the first row, and the second row of each."""
        index, axis = self.sets.index, self.sets.index.indices(0)
        sizes = self.sets.reduce((index * 0 + 1).unsqueeze(1), 1).reshape()
        starts, partners = sizes.op("CumSum", axis, exclusive=1), sizes.rows(index)
        before, n_pairs = partners.op("CumSum", axis, exclusive=1), partners.total(0, keep=True)
        first = n_pairs.filled(0, I64).op("ScatterElements", before, index * 0 + 1, axis=0).op("CumSum", axis) - 1
        numbers = axis.op("Range", n_pairs.op("Squeeze"), 1)
        return Segments(first, index.length()), numbers + (starts.rows(index) - before).rows(first)
