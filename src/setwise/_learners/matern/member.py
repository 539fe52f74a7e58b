"""What a Matérn kernel machine stores, and how it predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from setwise._arrays import Array
from setwise._columns.scaling import or_zero, soft_clip
from setwise._columns.view import View
from setwise._learners.learner import Member
from setwise._records import record

_LARGEST_EXPONENT = 80.0


def block_of(view: View, name: str) -> Array:
    """Return the kinds' descriptors of that name, or all statistics if there are none.

    The set-level columns and the size join any descriptors but a spectrum.
    """
    offered = [kind.descriptors(view.main.cells) for kind in view.main.features.kinds if name != "all"]
    parts = [each[name] for each in offered if name in each]
    if not parts or view.per_element:
        return view.statistics.astype(np.float64)
    if name != "spectrum":
        parts += [table.blocks["fixed"].values for table in view.tables] + [view.main.sets.size]
    return np.hstack(parts)


@record("chart", "block centre scale projection points")
@dataclass(frozen=True, eq=False)
class Chart:
    """Places sets by one block of numbers, scaled and perhaps projected. ``points`` are those of training."""

    block: str
    centre: np.ndarray
    scale: np.ndarray
    projection: np.ndarray | None
    points: np.ndarray

    def __call__(self, block: Array) -> Array:
        scaled = or_zero((block - self.centre) / self.scale)
        if self.projection is not None:
            return scaled @ self.projection.astype(np.float64)
        # Counts and shares have long tails, which would decide every distance.
        return np.arcsinh(scaled / 1.5) if self.block == "all" else soft_clip(scaled)


@record("matern_fit", "is_smooth metric dual mean power slope bias")
@dataclass(frozen=True, eq=False)
class Solution:
    """One fold's function: ``kernel(x, points) @ dual + mean``, taken back from a ``power`` of the target.

    Power 0 is the logarithm. ``metric`` is a matrix that multiplies places, or a factor for each of their columns.
    """

    is_smooth: bool
    metric: np.ndarray
    dual: np.ndarray
    mean: np.ndarray
    power: float
    slope: np.ndarray
    bias: np.ndarray

    def __call__(self, places: Array, stretched_points: np.ndarray) -> Array:
        similar = kernel(distances(stretched(places, self.metric), stretched_points), self.is_smooth)
        return from_power(similar @ self.dual + self.mean, self.power) * self.slope + self.bias


@record("matern", "chart solutions")
@dataclass(frozen=True, eq=False)
class Matern(Member):
    """The mean of some solutions on one chart."""

    chart: Chart
    solutions: tuple[Solution, ...]

    def outputs(self, view: View) -> Array:
        return self.at(view.shared(("chart", self.chart.block), lambda: self.chart(block_of(view, self.chart.block))))

    def at(self, places: Array) -> Array:
        first, *others = (each(places, points) for each, points in zip(self.solutions, self._points, strict=True))
        return sum(others, first) / len(self.solutions)

    @cached_property
    def _points(self) -> list[np.ndarray]:
        return [stretched(self.chart.points.astype(np.float64), each.metric) for each in self.solutions]

    @classmethod
    def merged(cls, members: Sequence[Self]) -> tuple[Member, ...]:
        return (replace(members[0], solutions=tuple(each for member in members for each in member.solutions)),)


def stretched(places: Array, metric: np.ndarray) -> Array:
    return places * metric if metric.ndim == 1 else places @ metric.astype(np.float64)


def distances(places: Array, points: np.ndarray) -> Array:
    """A small constant under the root keeps rounding noise from being magnified near zero."""
    squares = np.sum(places * places, axis=1, keepdims=True) + places @ (-2 * points.T) + (points**2).sum(1)
    return np.sqrt(np.maximum(squares, 0) + 1e-8)


def kernel(distance: Array, is_smooth: bool) -> Array:
    """Return the Matérn kernel of order 3/2, or else that of order 1/2, which is Laplace's."""
    return np.exp(-distance) * (distance + 1) if is_smooth else np.exp(-distance)


def to_power(y: np.ndarray, power: float) -> np.ndarray:
    return np.log(y) if power == 0 else y**power


def from_power(fitted: Array, power: float) -> Array:
    if power == 0:
        return np.exp(np.minimum(fitted, _LARGEST_EXPONENT))
    return fitted if power == 1 else np.maximum(fitted, 0) * fitted
