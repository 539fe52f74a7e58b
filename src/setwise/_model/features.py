"""From a table's columns to what the models see: scaled rows, and each set's summary statistics.

Everything is computed in float64 and within one set, so neither row order nor batch mates matter. The choices and
scales are made once, on a sample, by `setwise._estimators.preprocessing`.
"""

from dataclasses import dataclass, replace

import numpy as np

from setwise._model.moments import Moments, cross_moments, moments
from setwise._sets import Sets, offsets_from_sizes, rows_of

CLIP = 4.0
FARTHEST = 1e6
# Summaries are rounded to this grid, so that rounding noise in, say, the skew of two points is never learned from.
GRID = 2.0**-30
# Skew and correlation fade out in a set whose deviation is below this, where they would only magnify rounding.
LEAST_DEVIATION = 1e-5


def soft_clip(values: np.ndarray) -> np.ndarray:
    """Keep values within `CLIP`, compress the rest logarithmically, and turn NaN into zero: the training mean."""
    clipped = np.where(np.isnan(values), 0, values)
    beyond = np.abs(clipped) > CLIP
    far = clipped[beyond]
    clipped[beyond] = np.copysign(CLIP + np.log1p(np.abs(far) - CLIP), far)
    return clipped


@dataclass(frozen=True)
class Prepared:
    """Sets as the models see them. Rows of weight zero are gone.

    Attributes:
        rows: float32 (rows, features).
        codes: int64 (rows, embedded columns); 0 for a missing, rare or unseen category.
        positions: float32 (rows, axes), centred within each set.
        weights: float32 (rows,).
        summary: float32 (n_sets, statistics), NaN where undefined.
    """

    rows: np.ndarray
    codes: np.ndarray
    positions: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    summary: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, chosen: np.ndarray) -> "Prepared":
        rows, offsets = rows_of(self.offsets, chosen)
        return replace(self.with_rows(rows, offsets), summary=self.summary[chosen])

    def with_rows(self, rows: np.ndarray, offsets: np.ndarray) -> "Prepared":
        """Return only the given rows, grouped by ``offsets``."""
        parts = (np.take(part, rows, axis=0) for part in (self.rows, self.codes, self.positions, self.weights))
        return Prepared(*parts, offsets, self.summary)  # type: ignore[call-arg]


@dataclass(frozen=True)
class Numbers:
    """How numeric columns are scaled. The result is called z, and keeps NaN.

    z holds the ``numeric`` columns, then each row's distance from its set's centroid if there are ``positions``, then
    a second copy, asinh((x - origin) / unit), of those among these that are ``logged`` for their heavy tails.
    """

    numeric: np.ndarray
    positions: np.ndarray
    logged: np.ndarray
    log_origin: np.ndarray
    log_unit: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    def unscaled(self, sets: Sets, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return z before centring and scaling, and the positions relative to their set's centroid."""
        base, positions = np.take(sets.values, self.numeric, axis=1), np.take(sets.values, self.positions, axis=1)
        if len(self.positions):
            positions[np.isnan(positions).any(1)] = np.nan
            positions -= np.repeat(moments(positions, sets.offsets, weights).mean, sets.sizes, axis=0)
            # In single precision, radii that differ by rounding alone, as the two of any pair do, become equal.
            base = np.column_stack([base, np.linalg.norm(positions, axis=1).astype(np.float32)])
        if len(self.logged):
            base = np.hstack([base, np.arcsinh((base[:, self.logged] - self.log_origin) / self.log_unit)])
        return base, positions

    def scaled(self, sets: Sets, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return z and the centred positions."""
        base, positions = self.unscaled(sets, weights)
        return np.clip((base - self.centre) / self.scale, -FARTHEST, FARTHEST), positions


@dataclass(frozen=True)
class Features:
    """Which columns of z, and which categories, go where. Index arrays point into z unless said otherwise.

    Attributes:
        varying, fixed: Columns that vary within sets, and those that do not, which only the summary holds.
        absolute: Columns given to each row as they are.
        centred, spread: Columns given to each row less their set's mean, and what they are then divided by.
        flagged: Columns that had missing values. Rows get an indicator, and the summary its mean.
        detailed: Columns whose sum, range and skew join the summary. The first ``n_correlated`` also give correlations.
        categorical: Indices into the table's columns. Codes count from the most frequent category.
        n_hot: For each, how many categories get an indicator. One more indicator marks a missing value.
        n_embedded: For each, how many categories get a learned vector; 0 where indicators suffice.
        category_varies: For each, whether it varies within sets.
        length: The typical distance of a row from its set's centroid, by which positions are divided.
    """

    numbers: Numbers
    varying: np.ndarray
    fixed: np.ndarray
    absolute: np.ndarray
    centred: np.ndarray
    spread: np.ndarray
    flagged: np.ndarray
    detailed: np.ndarray
    n_correlated: int
    categorical: np.ndarray
    n_hot: np.ndarray
    n_embedded: np.ndarray
    category_varies: np.ndarray
    length: float

    @property
    def indicator_varies(self) -> np.ndarray:
        """For each indicator, of the categories and then of missing numbers, whether it varies within sets."""
        return np.concatenate([np.repeat(self.category_varies, self.n_hot + 1), np.isin(self.flagged, self.varying)])

    def prepare(self, sets: Sets) -> Prepared:
        """Transform sets whose columns are already in the model's order and codes."""
        sets, weights = without_zero_weights(sets)
        z, positions = self.numbers.scaled(sets, weights)
        positions = np.clip(np.nan_to_num(positions) / self.length, -FARTHEST, FARTHEST)
        stats = moments(z, sets.offsets, weights)
        hot, codes = self._categories(sets.values)
        indicators = np.hstack([hot, np.isnan(z[:, self.flagged])])
        deviations = z - np.repeat(stats.mean, sets.sizes, axis=0)
        numbers = np.hstack([z[:, self.absolute], deviations[:, self.centred] / self.spread], dtype=np.float32)
        rows = np.hstack([soft_clip(numbers), indicators[:, self.indicator_varies]], dtype=np.float32)
        if rows.shape[1] == 0:  # Elements with nothing to tell them apart can still be counted.
            rows = np.ones((len(rows), 1), np.float32)
        blocks = self._summaries(sets, weights, stats, deviations, indicators, positions)
        summary = (np.round(np.hstack(list(blocks.values())) / GRID) * GRID).astype(np.float32)
        return Prepared(rows, codes, positions.astype(np.float32), weights.astype(np.float32), sets.offsets, summary)

    @property
    def n_fixed(self) -> int:
        """The number of set-level statistics, which lead the summary. The logarithm of 1 + size comes next."""
        return len(self.fixed) + int((~self.indicator_varies).sum())

    def summary_layout(self, sets: Sets) -> np.ndarray:
        """Return the name of the block that each column of the summary belongs to."""
        empty, weights = without_zero_weights(sets[:0])
        z, positions = self.numbers.scaled(empty, weights)
        indicators = np.empty((0, len(self.indicator_varies)))
        blocks = self._summaries(empty, weights, moments(z, empty.offsets, weights), z, indicators, positions)
        return np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])

    def _categories(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hot, codes = [np.empty((len(values), 0), bool)], [np.empty((len(values), 0), np.int64)]
        for column, n_hot, n_embedded in zip(self.categorical, self.n_hot, self.n_embedded, strict=True):
            code = values[:, column, None]
            hot += [code == np.arange(n_hot), np.isnan(code)]
            if n_embedded:
                codes.append(np.where(code < n_embedded, code + 1, 0).astype(np.int64))
        return np.hstack(hot), np.hstack(codes)

    def _summaries(
        self,
        sets: Sets,
        weights: np.ndarray,
        stats: Moments,
        deviations: np.ndarray,
        indicators: np.ndarray,
        positions: np.ndarray,
    ) -> dict[str, np.ndarray]:
        size = np.bincount(sets.set_index, weights, len(sets))[:, None].astype(np.float64)
        shares = moments(indicators.astype(np.float64), sets.offsets, weights).mean
        varies = self.indicator_varies
        related = self.detailed[: self.n_correlated]
        covariance = cross_moments(deviations[:, related], sets.offsets, weights)
        first, second = np.triu_indices(len(related), 1)
        spread = np.hypot(stats.deviation, LEAST_DEVIATION)
        blocks = {
            "fixed": np.hstack([stats.mean[:, self.fixed], shares[:, ~varies]]),
            "size": np.log1p(size),
            "additive": np.nan_to_num(
                np.hstack([size, size * shares[:, varies], (stats.count * stats.mean)[:, self.detailed]])
            ),
            "shares": shares[:, varies],
            "moments": np.hstack(
                [part[:, self.varying] for part in (stats.mean, stats.deviation, stats.low, stats.high)]
            ),
            "range": (stats.high - stats.low)[:, self.detailed],
            "skew": (stats.third / spread**3)[:, self.detailed],
            "correlation": covariance[:, first, second] / (spread[:, related[first]] * spread[:, related[second]]),
        }
        if positions.shape[1] > 1:
            gyration = cross_moments(positions, sets.offsets, weights)
            gyration /= np.einsum("sii->s", gyration)[:, None, None] + GRID**2
            traces = np.einsum("sij,sji->s", gyration, gyration), np.einsum("sij,sji->s", gyration @ gyration, gyration)
            blocks["shape"] = np.column_stack(traces)
        return blocks


def without_zero_weights(sets: Sets) -> tuple[Sets, np.ndarray]:
    """Return the sets without their rows of weight zero, and a weight for every row that is left."""
    if sets.weights is None:
        return sets, np.ones(len(sets.values))
    kept = sets.weights > 0
    weights = np.asarray(sets.weights[kept])
    if not kept.all():
        offsets = offsets_from_sizes(np.bincount(sets.set_index[kept], minlength=len(sets)))
        sets = replace(sets, values=sets.values[kept], offsets=offsets, weights=weights)
    return sets, weights


@dataclass(frozen=True)
class SummaryScales:
    """Puts the summary statistics on a common scale.

    Attributes:
        additive: The statistics that are sums over rows. They are never clipped, so that sums extrapolate.
        context: The statistics that a network's head sees.
        knots: Quantiles of those, of shape (quantiles, len(context)).
    """

    centre: np.ndarray
    scale: np.ndarray
    additive: np.ndarray
    context: np.ndarray
    knots: np.ndarray

    def standard(self, summary: np.ndarray) -> np.ndarray:
        """Return every statistic standardised, in float64, with zero for an undefined one."""
        scaled = (summary - self.centre) / self.scale
        standard = soft_clip(scaled)
        standard[:, self.additive] = scaled[:, self.additive]
        return standard

    def ramps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the middle and the width of each interval between knots. A rank is the mean of ramps over these."""
        least = 2.0**-16 * self.scale[self.context]
        return (self.knots[1:] + self.knots[:-1]) / 2, np.maximum(np.diff(self.knots, axis=0), least)

    def ranked(self, summary: np.ndarray) -> np.ndarray:
        """Return the context, in float32: the mean of each statistic's standardised rank and its standardised value.

        The rank resolves crowded values; the value keeps growing past the range seen in training.
        """
        chosen = summary[:, self.context].astype(np.float64)
        middles, widths = self.ramps()
        ramps = np.clip((chosen[:, None] - middles) / widths, -0.5, 0.5)
        rank = np.nan_to_num(ramps.mean(1)) * 12**0.5
        return ((rank + soft_clip((chosen - self.centre[self.context]) / self.scale[self.context])) / 2).astype(
            np.float32
        )
