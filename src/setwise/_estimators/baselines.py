"""Fits the baselines on summary statistics with scikit-learn, and turns them into plain arrays."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV

from setwise._model.baselines import Forest, Linear, Trees

# The logit of a class that the training sets lack, relative to the others.
_ABSENT = -10.0
_MOST_BOOSTED_TREES = 500
_MOST_BOOSTED_CLASSES = 100
_PENALTIES = np.logspace(-4, 5, 19)


def fit_constant(n_statistics: int, y: np.ndarray, weights: np.ndarray, n_classes: int, *, median: bool) -> Linear:
    """Return the best constant. ``y`` holds class numbers if ``n_classes``, and else has shape (sets, targets)."""
    if n_classes:
        bias = np.log(np.maximum(np.bincount(y, weights, n_classes) / weights.sum(), np.exp(_ABSENT)))
    elif median:
        bias = np.array([np.quantile(column, 0.5, weights=weights, method="inverted_cdf") for column in y.T])
    else:
        bias = np.average(y, axis=0, weights=weights)
    return Linear(np.zeros((n_statistics, len(bias))), bias)


def fit_ridge(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[Linear, np.ndarray, np.ndarray]:
    """Return a ridge fit, each target's penalty, and its leave-one-out squared error, which chose that penalty."""
    if len(x) < 3:
        return fit_constant(x.shape[1], y, weights, 0, median=False), np.ones(y.shape[1]), y.var(0)
    with np.errstate(all="ignore"):
        ridge = RidgeCV(alphas=_PENALTIES, alpha_per_target=True).fit(x, y, sample_weight=weights)
    fitted = Linear(ridge.coef_.reshape(y.shape[1], -1).T.copy(), np.ravel(ridge.intercept_))
    return fitted, np.ravel(ridge.alpha_), -np.ravel(ridge.best_score_)


def fit_linear(x: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> Linear:
    """Return ridge or logistic regression on standardised statistics."""
    if not n_classes:
        return fit_ridge(x, y, weights)[0]
    present = np.unique(y)
    if len(present) < 2:
        return fit_constant(x.shape[1], y, weights, n_classes, median=False)
    # The logistic loss curves about a tenth as much as the squared one, so ridge's penalty carries over scaled.
    penalties = fit_ridge(x, (y[:, None] == present[:32]).astype(np.float64), weights)[1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        penalty = max(0.1 * np.exp(np.log(penalties).mean()), 0.1)
        logistic = LogisticRegression(C=1 / penalty, max_iter=200).fit(x, y, sample_weight=weights)
    weight, bias = np.zeros((x.shape[1], n_classes)), np.full(n_classes, _ABSENT)
    bias[present] = 0
    modelled = present[-len(logistic.intercept_) :]
    weight[:, modelled], bias[modelled] = logistic.coef_.T, logistic.intercept_
    return Linear(weight, bias)


def fit_trees(
    summary: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int, *, median: bool, seed: int, threads: int
) -> Trees:
    """Return the mean of boosted trees and of extremely randomised ones, which are the steadier on few sets.

    The forest's class shares join the logits through the slope of the logistic function at its middle.
    """
    centre, unit = (0.0, np.ones(n_classes)) if n_classes else (y.mean(0), np.where(y.std(0) > 0, y.std(0), 1))
    y = y if n_classes else (y - centre) / unit
    targets = np.eye(n_classes, dtype=np.float32)[y] if n_classes else y
    extra = ExtraTreesRegressor(
        int(np.clip(min(40_000 // len(y), 3000 // len(unit)), 30, 100)),
        max_features=max(0.33 if not n_classes else 0.1, summary.shape[1] ** -0.5),
        min_samples_leaf=2,
        max_leaf_nodes=int(np.clip(10_000 // len(unit), 32, 512)),
        n_jobs=threads,
        random_state=seed,
    ).fit(summary, targets[:, 0] if targets.shape[1] == 1 else targets, sample_weight=weights)
    slope = 3.0 + np.log(n_classes / 2) if n_classes else 1.0
    randomised = [_extra_nodes(tree.tree_, 0.5 * slope * unit / len(extra)) for tree in extra]
    boosted, bias = _boost(summary, y, weights, n_classes, median=median, seed=seed)
    boosted = [tree | {"value": tree["value"] * unit[tree["column"]]} for tree in boosted]
    return Trees(tuple(_forest(trees) for trees in (randomised, boosted) if trees), centre + 0.5 * bias * unit)


def _boost(
    summary: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int, *, median: bool, seed: int
) -> tuple[list[dict[str, Any]], np.ndarray]:
    present = np.unique(y) if n_classes else np.arange(y.shape[1])
    usable = np.flatnonzero(np.nanmax(summary, 0, initial=-np.inf) > np.nanmin(summary, 0, initial=np.inf))
    if len(usable) == 0 or (n_classes and not 2 <= len(present) <= _MOST_BOOSTED_CLASSES):
        return [], fit_constant(0, y, weights, n_classes, median=median).bias
    per_round = 1 if n_classes and len(present) == 2 else len(present)
    rounds = int(np.clip(_MOST_BOOSTED_TREES // per_round, 10, 100 if len(y) < 1000 else 200))
    options = {
        "max_iter": rounds,
        "learning_rate": float(np.clip(10 / rounds, 0.08, 0.3)),
        "max_leaf_nodes": 15 if len(y) < 1000 else 31,
        "min_samples_leaf": int(np.clip(len(y) // 20, 1, 20)),
        "max_bins": int(np.clip(len(y) // 8, 16, 255)),
        "max_features": 0.3,
        "l2_regularization": 1.0,
        "early_stopping": False,
        "random_state": seed,
    }
    x, sample_weight = summary[:, usable], None if np.ptp(weights) == 0 else weights
    if n_classes:
        model = HistGradientBoostingClassifier(**options).fit(x, y, sample_weight=sample_weight)
        fitted, bias = [(model, present[-per_round:])], np.where(np.isin(np.arange(n_classes), present), 0, _ABSENT)
    else:
        regressors = (
            HistGradientBoostingRegressor(loss="absolute_error" if median else "squared_error", **options)
            for _ in present
        )
        fitted = [
            (model.fit(x, y[:, k], sample_weight=sample_weight), present[k : k + 1])
            for k, model in enumerate(regressors)
        ]
        bias = np.zeros(len(present))
    trees = []
    for model, columns in fitted:
        # scikit-learn has no public view of these trees; a test compares the copy with its predictions.
        bias[columns] = model._baseline_prediction.ravel()
        for predictors in model._predictors:
            trees += [_boosted_nodes(tree.nodes, usable, k) for tree, k in zip(predictors, columns, strict=True)]
    return trees, bias


def _extra_nodes(tree: Any, factor: np.ndarray) -> dict[str, Any]:
    return {
        "column": 0,
        "is_leaf": tree.children_left < 0,
        "feature": tree.feature,
        "threshold": tree.threshold,
        "missing_right": tree.missing_go_to_left == 0,
        "children": np.column_stack([tree.children_left, tree.children_right]),
        "value": tree.value[:, :, 0] * factor,
    }


def _boosted_nodes(nodes: np.ndarray, usable: np.ndarray, column: int) -> dict[str, Any]:
    return {
        "column": column,
        "is_leaf": nodes["is_leaf"] != 0,
        "feature": usable[nodes["feature_idx"]],
        "threshold": nodes["num_threshold"],
        "missing_right": nodes["missing_go_to_left"] == 0,
        "children": np.column_stack([nodes["left"], nodes["right"]]).astype(np.int64),
        "value": 0.5 * nodes["value"][:, None],
    }


def _forest(trees: list[dict[str, Any]]) -> Forest:
    def joined(key: str) -> np.ndarray:
        return np.concatenate([tree[key] for tree in trees])

    leaf, counts = joined("is_leaf"), [len(tree["is_leaf"]) for tree in trees]
    starts = np.cumsum(counts) - counts
    number = np.where(leaf, -np.cumsum(leaf), np.cumsum(~leaf) - 1).astype(np.int32)
    exact = joined("threshold")[~leaf]
    threshold = exact.astype(np.float32)
    # Rounding down keeps every comparison with a float32 statistic as it was.
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
    return Forest(
        roots=number[starts],
        columns=np.array([tree["column"] for tree in trees], np.int32),
        feature=joined("feature")[~leaf].astype(np.int32),
        threshold=threshold,
        missing_right=joined("missing_right")[~leaf],
        children=number[(joined("children") + np.repeat(starts, counts)[:, None])[~leaf]],
        leaves=joined("value")[leaf].astype(np.float32),
    )
