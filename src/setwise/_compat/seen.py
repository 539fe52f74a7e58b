"""What format 1 did not store of the training data, and exports and explanations need, estimated from what it did."""

from dataclasses import replace
from typing import Any

import numpy as np


def with_typical_values(preprocessing: Any, parts: Any) -> Any:
    """Return the preprocessing with each column's ``typical`` values and its deviation ``within`` sets."""
    features = preprocessing.main
    seen, scales = features.seen, features.scales
    plain = [each.kind == "numeric" and each.name not in features.roles.positions for each in features.columns]
    numbers = np.flatnonzero(plain)
    low, span = np.nan_to_num(seen.low), np.nan_to_num(seen.high - seen.low)
    within = span / 4
    for kind in features.kinds:
        within[kind.columns] = getattr(kind, "length", within[kind.columns])
    spreads = dict(zip(features.centred, features.spread, strict=True)) | dict.fromkeys(features.fixed, 0)
    values = list((low + np.random.default_rng(1).random((24, 1)) * span).T)
    for measure, column in enumerate(numbers):
        if measure in spreads:
            within[column] = spreads[measure] * scales.scale[measure]
        values[column] = np.append(values[column], _at_thresholds(preprocessing, parts, measure))
    typical = np.column_stack([np.resize(each, 2 * max(map(len, values))) for each in values])
    # The middle row stands for the medians. Only the means of numbers are known.
    typical[len(typical) // 2] = np.nan
    typical[len(typical) // 2, numbers] = scales.centre[: len(numbers)]
    features = replace(features, seen=replace(seen, typical=typical, within=within))
    return replace(preprocessing, tables={"": features})


def _at_thresholds(preprocessing: Any, parts: Any, measure: int) -> np.ndarray:
    """Return the round values of a number on which trees' thresholds sit, and which rounding may carry across."""
    features = preprocessing.main
    # The summary starts with the set-level numbers. Later it holds the means, deviations, minima and maxima.
    start = preprocessing.scales.additive[-1] + 1 + features.indicator_varies.sum()
    varying = start + np.flatnonzero(features.varying == measure)[:, None] + len(features.varying) * np.array([0, 2, 3])
    statistics = np.append(np.flatnonzero(features.fixed == measure), varying)
    forests = [forest for part in parts for member in part.members for forest in getattr(member, "forests", ())]
    cuts = np.concatenate([np.empty(0), *(each.threshold[np.isin(each.feature, statistics)] for each in forests)])
    raw = cuts[np.isfinite(cuts)] * features.scales.scale[measure] + features.scales.centre[measure]
    short = np.array([float(f"{value:.5g}") for value in raw])
    return short[np.abs(short - raw) < 3e-7 * features.scales.scale[measure]]
