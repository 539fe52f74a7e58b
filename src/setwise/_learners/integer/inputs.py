"""From a row's cells to inputs of 8 bits, by steps that give the same integers on every machine."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from setwise._arrays import Array, take
from setwise._columns.features import Features
from setwise._columns.kinds.category import Category
from setwise._columns.kinds.number import Number
from setwise._records import record

# An input is a *level* from -127 to 127, which stands for that many 32nds.
LARGEST, FRACTION = 127, 5
# The level of an indicator that is on.
ON = 64
# The share of a column's values that may saturate at either end.
_TAIL = 0.001
# The range is a little wider than that, so that round numbers do not fall on the edge between two levels.
_MARGIN = 1.0137


@dataclass(frozen=True, eq=False)
class Input:
    """One input, made from the cells of ``column``."""

    column: int

    def scaled(self, cells: np.ndarray) -> np.ndarray:
        """Return the input in levels, before it is rounded down and saturated."""
        return self.levels(cells)

    def levels(self, cells: Array) -> Array:
        """Return whole numbers, in float64."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Return how it is made, for a graph's metadata."""
        raise NotImplementedError


@record("linear_input", "column centre gain")
@dataclass(frozen=True, eq=False)
class Linear(Input):
    """``floor((x - centre) * gain)``, and 0 for a missing value. IEEE 754 fixes the result of both operations."""

    centre: float
    gain: float

    def scaled(self, cells: Array) -> Array:
        return np.where(np.isnan(cells), 0, (cells - self.centre) * self.gain)

    def levels(self, cells: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.floor(np.clip(self.scaled(cells), -LARGEST, LARGEST))

    def describe(self) -> dict[str, Any]:
        return {"kind": "linear", "centre": self.centre, "gain": self.gain}


@record("logarithmic_input", "column origin unit centre gain edges")
@dataclass(frozen=True, eq=False)
class Logarithmic(Input):
    """``floor((asinh((x - origin) / unit) - centre) * gain)``, and 0 for a missing value.

    Libraries differ in the last digit of a logarithm. So the level is defined by ``edges``, the least x of each from
    -126 to 127, and is found by bisection.
    """

    origin: float
    unit: float
    centre: float
    gain: float
    edges: np.ndarray

    def scaled(self, cells: np.ndarray) -> np.ndarray:
        return np.nan_to_num((np.arcsinh((cells - self.origin) / self.unit) - self.centre) * self.gain)

    def levels(self, cells: Array) -> Array:
        edges, passed = np.append(self.edges, np.nan), np.isnan(cells).astype(np.int64) * 0
        for stride in (128, 64, 32, 16, 8, 4, 2, 1):
            passed = passed + (cells >= take(edges, passed + (stride - 1))) * stride
        return np.where(np.isnan(cells), 0.0, passed.astype(np.float64) - LARGEST)

    def describe(self) -> dict[str, Any]:
        names = ("origin", "unit", "centre", "gain")
        return {"kind": "logarithmic", **{name: getattr(self, name) for name in names}, "edges": self.edges.tolist()}


@record("indicator_input", "column code")
@dataclass(frozen=True, eq=False)
class Indicator(Input):
    """`ON` where the cell holds the category ``code``, or is missing if that is None. Otherwise 0."""

    code: int | None

    def levels(self, cells: Array) -> Array:
        return (np.isnan(cells) if self.code is None else cells == self.code) * float(ON)

    def describe(self) -> dict[str, Any]:
        return {"kind": "missing", "on": ON} if self.code is None else {"kind": "category", "code": self.code, "on": ON}


def choose_inputs(features: Features, values: np.ndarray, *, amounts: bool) -> tuple[Input, ...]:
    """Return the inputs for a table of numbers and categories, given a sample of its rows.

    A number with a heavy tail gives its logarithm, which resolves small values. To predict ``amounts``, which are often
    its sum, it also gives itself.
    """
    scales, inputs = features.scales, list[Input]()
    logged = dict(zip(scales.logged.tolist(), zip(scales.log_origin, scales.log_unit, strict=True), strict=True))
    for kind in features.kinds:
        for place, column in enumerate(kind.columns.tolist()):
            present = values[~np.isnan(values[:, column]), column]
            if isinstance(kind, Category):
                inputs += [Indicator(column, code) for code in range(kind.n_hot[place])]
            elif isinstance(kind, Number) and len(present) and np.ptp(present) > 1e-290:
                inputs += [Linear(column, *_centre_and_gain(present))] if amounts or place not in logged else []
                inputs += [_logarithmic(column, present, *map(float, logged[place]))] if place in logged else []
            if features.seen.had_missing[column]:
                inputs.append(Indicator(column, None))
    # Rows with nothing to tell them apart can still be counted.
    return tuple(inputs) or (Indicator(0, None),)


def levels_of(inputs: tuple[Input, ...], values: Array) -> Array:
    """Return every input of every row, with the shape (rows, inputs)."""
    return np.hstack([each.levels(values[:, [each.column]]) for each in inputs])


def scaled_of(inputs: tuple[Input, ...], values: np.ndarray) -> np.ndarray:
    """Return `levels_of` as a float network takes them: not rounded, and saturated only far outside the range."""
    return np.clip(np.hstack([each.scaled(values[:, [each.column]]) for each in inputs]), -8 * LARGEST, 8 * LARGEST)


def _centre_and_gain(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    low, high = (low, high) if high - low > 1e-290 else (values.min(), values.max())
    gain = 2 * LARGEST / (_MARGIN * (high - low))
    return float((low + high) / 2 - 0.5 / gain), float(gain)


def _logarithmic(column: int, values: np.ndarray, origin: float, unit: float) -> Logarithmic:
    centre, gain = _centre_and_gain(np.arcsinh((values - origin) / unit))
    edges = origin + unit * np.sinh(centre + np.arange(1 - LARGEST, LARGEST + 1) / gain)
    return Logarithmic(column, origin, unit, centre, gain, edges)
