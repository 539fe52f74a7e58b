"""Putting numbers on a common scale, so that no unit, heavy tail or typo decides a fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from setwise._arrays import Array, Segments
from setwise._arrays.operations import is_traced
from setwise._records import record

CLIP = 4.0
FARTHEST = 1e6
# Statistics are rounded to this grid, so that rounding noise in, say, the skew of two points is never learned from.
GRID = 2.0**-30
_MOST_SORTED = 50_000
_MOST_LOGGED_COLUMNS = 64
_QUANTILES = 13


def or_zero(values: Array) -> Array:
    return np.where(np.isnan(values), 0, values)


def soft_clip(values: Array) -> Array:
    """Keep values within `CLIP`, compress the rest logarithmically, and turn NaN into zero: the training mean."""
    values = or_zero(values)
    size = abs(values)
    if not is_traced(values):  # Few values are large, and logarithms are slow.
        large = size > CLIP
        values[large] = np.sign(values[large]) * (np.log(size[large] - (CLIP - 1)) + CLIP)
        return values
    return np.where(size > CLIP, np.sign(values) * (np.log(np.maximum(size, CLIP) - (CLIP - 1)) + CLIP), values)


def on_grid(statistics: Array) -> Array:
    return (np.rint(statistics / GRID) * GRID).astype(np.float32)


@record("measure_scales", "logged log_origin log_unit centre scale")
@dataclass(frozen=True, eq=False)
class MeasureScales:
    """Standardises measures, after adding asinh((x - origin) / unit) for those that are ``logged`` for heavy tails."""

    logged: np.ndarray
    log_origin: np.ndarray
    log_unit: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, measures: np.ndarray, weights: np.ndarray) -> Self:
        few = measures.shape[1] <= _MOST_LOGGED_COLUMNS
        tails = {k: tail for k in range(measures.shape[1]) if few and (tail := _heavy_tail(measures[:, k]))}
        logged, (origin, unit) = np.array(list(tails), np.int64), np.array(list(tails.values())).reshape(-1, 2).T
        both = np.hstack([measures, np.arcsinh((measures[:, logged] - origin) / unit)])
        return cls(logged, origin, unit, *location_and_scale(both, weights))

    def __call__(self, measures: Array) -> Array:
        both = np.hstack([measures, np.arcsinh((measures[:, self.logged] - self.log_origin) / self.log_unit)])
        return np.clip((both - self.centre) / self.scale, -FARTHEST, FARTHEST)


@record("summary_scales", "centre scale additive context knots")
@dataclass(frozen=True, eq=False)
class SummaryScales:
    """Puts statistics of sets on a common scale.

    Attributes:
        additive: The statistics that are sums over rows. They are never clipped, so that sums extrapolate.
        context: The statistics that `ranked` returns.
        knots: Quantiles of those, of shape (quantiles, len(context)).
    """

    centre: np.ndarray
    scale: np.ndarray
    additive: np.ndarray
    context: np.ndarray
    knots: np.ndarray

    @classmethod
    def fit(cls, summary: np.ndarray, additive: np.ndarray, context: np.ndarray) -> Self:
        centre, scale = location_and_scale(summary.astype(np.float64), np.ones((len(summary), 1)), floor=GRID * 16)
        known = np.where(np.isnan(summary[:, context]), centre[context], summary[:, context])
        return cls(centre, scale, additive, context, np.quantile(known, np.linspace(0.01, 0.99, _QUANTILES), axis=0))

    def standard(self, summary: Array) -> Array:
        """Return every statistic standardised, in float64, with zero for an undefined one."""
        scaled = (summary - self.centre) / self.scale
        return np.where(np.isin(np.arange(len(self.centre)), self.additive), scaled, soft_clip(scaled))

    def sums(self, summary: Array) -> Array:
        """Return the additive statistics, standardised."""
        return (summary[:, self.additive] - self.centre[self.additive]) / self.scale[self.additive]

    def ranked(self, summary: Array) -> Array:
        """Return the context, in float32: the mean of each statistic's standardised rank and its standardised value.

        The rank resolves crowded values; the value keeps growing past the range seen in training.
        """
        chosen, scale = summary[:, self.context].astype(np.float64), self.scale[self.context]
        middles, widths = (self.knots[1:] + self.knots[:-1]) / 2, np.maximum(np.diff(self.knots, axis=0), scale / 2**16)
        ramps = (np.clip((chosen - middle) / width, -0.5, 0.5) for middle, width in zip(middles, widths, strict=True))
        rank = or_zero(sum(ramps)) * (12**0.5 / len(widths))
        return ((rank + soft_clip((chosen - self.centre[self.context]) / scale)) / 2).astype(np.float32)


def location_and_scale(values: np.ndarray, weights: np.ndarray, floor: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and deviation, with the farthest 0.1% pulled in, so that no typo sets the scale."""
    ordered = np.sort(values[:: len(values) // _MOST_SORTED + 1], axis=0)
    present, whole = (~np.isnan(ordered)).sum(0), Segments(np.zeros(len(values), np.int64), 1, weights)
    plain = whole.moments(values)
    centre, scale = plain.mean[0], plain.deviation[0]
    if len(values):
        cut = np.minimum(present // 1000 + 1, np.maximum(present - 1, 0) // 20)
        low, high = (np.take_along_axis(ordered, place[None], 0)[0] for place in (cut, present - 1 - cut))
        tamed = whole.moments(np.clip(values, low, high))
        usable = tamed.deviation[0] > 0
        centre, scale = np.where(usable, tamed.mean[0], centre), np.where(usable, tamed.deviation[0], scale)
    return np.nan_to_num(centre), np.where((scale > floor) & np.isfinite(scale), scale, 1.0)


def _heavy_tail(values: np.ndarray) -> tuple[float, float] | None:
    """Return the origin and unit of a logarithm that tames the column, or None if it needs none."""
    values = values[~np.isnan(values)][:: len(values) // _MOST_SORTED + 1]
    if len(np.unique(values)) < 20:
        return None
    least, low, middle, high, most = np.quantile(values, [0.002, 0.25, 0.5, 0.75, 0.998])
    if max(most - middle, middle - least) < 6 * (high - low):
        return None
    one_sided = middle - least < 0.05 * (most - middle)
    origin = (0.0 if 0 <= least < high - low else least) if one_sided else middle
    gaps = np.abs(values - origin)
    return float(origin), float(np.quantile(gaps[gaps > 0], 0.05 if one_sided else 0.25))
