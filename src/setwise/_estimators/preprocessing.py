"""Chooses the features and their scales from a bounded sample of sets. It never sees a target."""

from dataclasses import replace

import numpy as np

from setwise._model.features import GRID, Features, Numbers, SummaryScales, without_zero_weights
from setwise._model.moments import moments
from setwise._model.preprocessing import Preprocessing, check_finite, chunks
from setwise._sets import Column, Sets
from setwise._tables import align_columns

_MOST_HOT = 32
_MOST_EMBEDDED = 50_000
_FEW_COLUMNS = 16
_MOST_CORRELATED = 6
_QUANTILES = 13


def fit_preprocessing(sample: Sets) -> Preprocessing:
    """Choose everything that stands between a table and the models."""
    check_finite(sample)
    columns, common = ordered_columns(sample)
    sample, weights = without_zero_weights(align_columns(sample, columns))
    features = fit_features(sample, common)
    summary = np.concatenate([features.prepare(sample[chunk]).summary for chunk in chunks(sample)])
    whole = moments(sample.values, np.array([0, len(weights)]), weights)
    sizes = np.bincount(sample.set_index, weights, len(sample))
    return Preprocessing(
        columns,
        features,
        fit_summary_scales(summary, features.summary_layout(sample)),
        whole.low[0],
        whole.high[0],
        np.isnan(sample.values).any(0),
        (float(sizes.min()), float(sizes.max())),
        sample.weights is not None,
    )


def ordered_columns(sample: Sets) -> tuple[tuple[Column, ...], np.ndarray]:
    """Return the columns with categories in order of how many sets hold them, and how many are held by three or more.

    Categories that the sample lacks are left out, so that at prediction they count as unseen.
    """
    sample, _ = without_zero_weights(sample)
    columns, common = [], []
    for index, column in enumerate(sample.columns):
        if column.kind == "categorical":
            codes = sample.values[:, index]
            known, count = codes >= 0, max(len(column.categories), 1)
            held = np.unique(sample.set_index[known] * count + codes[known].astype(np.int64)) % count
            holders = np.bincount(held, minlength=len(column.categories))
            order = sorted(np.flatnonzero(holders), key=lambda code: (-holders[code], column.categories[code]))
            column = replace(column, categories=tuple(column.categories[code] for code in order))
            common.append(int((holders >= 3).sum()))
        columns.append(column)
    return tuple(columns), np.array(common, np.int64)


def fit_features(sample: Sets, common: np.ndarray) -> Features:
    """Choose the features for sets whose categories are coded as `ordered_columns` says."""
    sample, weights = without_zero_weights(sample)
    numbers = _fit_numbers(sample, weights)
    z, positions = numbers.scaled(sample, weights)
    stats, whole = moments(z, sample.offsets, weights), moments(z, np.array([0, len(z)]), weights)
    informative = (whole.deviation[0] > 0) | (np.isnan(z).any(0) & (whole.count[0] > 0))
    partly_missing = (stats.count > 0) & (
        stats.count < np.bincount(sample.set_index, weights, len(sample))[:, None] * (1 - GRID)
    )
    varies = (stats.deviation > 0).any(0) | partly_missing.any(0)
    varying = np.flatnonzero(varies)

    # Where sets lie far apart compared with their extent, a network sees their shape only once they are centred.
    within = np.nansum(stats.count * stats.deviation**2, 0) / np.maximum(whole.count[0], GRID)
    share = within / np.maximum(np.nan_to_num(whole.deviation[0]) ** 2, GRID**2)
    few = len(varying) <= _FEW_COLUMNS
    centred = np.flatnonzero(varies & (share < 0.7) & (within > 0) & few)
    absolute = np.setdiff1d(varying, centred[share[centred] < 0.01])

    categorical = np.array([k for k, column in enumerate(sample.columns) if column.kind == "categorical"], np.int64)
    counts = np.array([len(sample.columns[k].categories) for k in categorical], np.int64)
    codes = moments(np.nan_to_num(sample.values[:, categorical], nan=-2), sample.offsets, weights)
    radii = np.linalg.norm(np.nan_to_num(positions), axis=1)
    return Features(
        numbers=numbers,
        varying=varying,
        fixed=np.flatnonzero(informative & ~varies),
        absolute=absolute,
        centred=centred,
        spread=np.sqrt(within[centred]),
        flagged=np.flatnonzero(np.isnan(z).any(0) & informative),
        detailed=varying if few else varying[:0],
        n_correlated=min(_MOST_CORRELATED, int((varying < z.shape[1] - len(numbers.logged)).sum())) if few else 0,
        categorical=categorical,
        n_hot=np.where(counts <= _MOST_HOT, counts, np.minimum(common, _MOST_HOT)),
        n_embedded=np.where(common > _MOST_HOT, np.minimum(common, _MOST_EMBEDDED), 0),
        category_varies=np.count_nonzero(codes.deviation > 0, axis=0) > 0,
        length=float(np.average(radii, weights=weights)) if radii.any() else 1.0,
    )


def fit_summary_scales(summary: np.ndarray, layout: np.ndarray) -> SummaryScales:
    """Scale the summary statistics, and give the head all of them unless there are too many for so few sets."""
    centre, scale = _location_and_scale(summary.astype(np.float64), np.ones(len(summary)), floor=GRID * 16)
    all_fit = len(layout) <= max(64, len(summary) // 4)
    context = np.flatnonzero(np.isin(layout, ["size", "fixed"]) | all_fit)
    known = np.where(np.isnan(summary[:, context]), centre[context], summary[:, context])
    knots = np.quantile(known, np.linspace(0.01, 0.99, _QUANTILES), axis=0)
    return SummaryScales(centre, scale, np.flatnonzero(layout == "additive"), context, knots)


def _fit_numbers(sample: Sets, weights: np.ndarray) -> Numbers:
    names = [column.name for column in sample.columns]
    positions = np.array([names.index(name) for name in sample.roles.positions], np.int64)
    numeric = np.setdiff1d([k for k, column in enumerate(sample.columns) if column.kind == "numeric"], positions)
    none = np.empty(0)
    numbers = Numbers(numeric.astype(np.int64), positions, none.astype(np.int64), none, none, none, none)
    base, _ = numbers.unscaled(sample, weights)
    tails = {
        k: tail for k in range(base.shape[1]) if base.shape[1] <= 4 * _FEW_COLUMNS and (tail := _heavy_tail(base[:, k]))
    }
    origin, unit = np.array(list(tails.values())).reshape(-1, 2).T
    numbers = replace(numbers, logged=np.array(list(tails), np.int64), log_origin=origin, log_unit=unit)
    centre, scale = _location_and_scale(numbers.unscaled(sample, weights)[0], weights)
    return replace(numbers, centre=centre, scale=scale)


def _heavy_tail(values: np.ndarray) -> tuple[float, float] | None:
    """Return the origin and unit of a logarithm that tames the column, or None if it needs none."""
    values = values[~np.isnan(values)][:: len(values) // 50_000 + 1]
    if len(np.unique(values)) < 20:
        return None
    least, low, middle, high, most = np.quantile(values, [0.002, 0.25, 0.5, 0.75, 0.998])
    if max(most - middle, middle - least) < 6 * (high - low):
        return None
    one_sided = middle - least < 0.05 * (most - middle)
    origin = (0.0 if 0 <= least < high - low else least) if one_sided else middle
    gaps = np.abs(values - origin)
    return float(origin), float(np.quantile(gaps[gaps > 0], 0.05 if one_sided else 0.25))


def _location_and_scale(values: np.ndarray, weights: np.ndarray, floor: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and deviation, with the farthest 0.1% pulled in, so that no typo sets the scale."""
    rows = slice(None, None, len(values) // 50_000 + 1)
    ordered = np.sort(values[rows], axis=0)
    present = (~np.isnan(ordered)).sum(0)
    bounds = np.array([0, len(values)])
    plain = moments(values, bounds, weights)
    centre, scale = plain.mean[0], plain.deviation[0]
    if len(values):
        cut = np.minimum(present // 1000 + 1, np.maximum(present - 1, 0) // 20)
        low, high = (np.take_along_axis(ordered, place[None], 0)[0] for place in (cut, present - 1 - cut))
        tamed = moments(np.clip(values, low, high), bounds, weights)
        usable = tamed.deviation[0] > 0
        centre, scale = np.where(usable, tamed.mean[0], centre), np.where(usable, tamed.deviation[0], scale)
    return np.nan_to_num(centre), np.where((scale > floor) & np.isfinite(scale), scale, 1.0)
