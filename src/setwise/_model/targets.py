"""Checks on what comes with each set: its target, its weight and its group."""

import numpy as np
from numpy.typing import ArrayLike

from setwise._sets import Sets
from setwise._tables import match_labels
from setwise.errors import InputError


def target_of(sets: Sets, y: ArrayLike | None) -> np.ndarray:
    """Return ``y``, or else the sets' own target, with one entry a set."""
    if y is None and sets.target is None:
        raise InputError(
            "This requires y to be passed, but the target y is None and the sets have none. "
            "Name the target's column with --target, or a file of targets with --targets."
        )
    target = np.asarray(sets.target if y is None else y)
    if target.ndim not in (1, 2) or len(target) != len(sets):
        raise InputError(f"y needs one entry for each of the {len(sets):,} sets, got shape {target.shape}.")
    if len(sets) == 0:
        raise InputError("Got 0 sets. Give at least one.")
    return target


def checked_numbers(target: np.ndarray, n_targets: int | None = None) -> np.ndarray:
    """Return numeric targets with shape (sets, targets)."""
    try:
        if np.iscomplexobj(target):
            raise TypeError("Complex data not supported")
        numbers = target.astype(np.float64).reshape(len(target), -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"Regression needs numbers as targets ({error}). For labels, use classification.") from error
    if not np.isfinite(numbers).all():
        index = int(np.flatnonzero(~np.isfinite(numbers).all(1))[0])
        raise InputError(f"The target of set number {index} is NaN or infinity. Give it one, or leave that set out.")
    if n_targets is not None and numbers.shape[1] != n_targets:
        raise InputError(f"The model predicts {n_targets} targets, got {numbers.shape[1]}. Give the same ones.")
    return numbers


def in_order(target: np.ndarray, names: tuple[str, ...], wanted: tuple[str, ...]) -> np.ndarray:
    """Put several targets in the ``wanted`` order, if ``names`` are the same ones in another."""
    if target.shape[1:] == (len(wanted),) and sorted(names) == sorted(wanted):
        return target[:, [names.index(name) for name in wanted]]
    return target


def class_numbers(target: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's place among the classes."""
    if target.size != len(target):
        raise InputError(f"Classification takes one target, got {target.shape[1]}. Name one column.")
    numbers = match_labels(target.ravel(), classes)
    if (numbers < 0).any():
        raise InputError(
            f"The label {target.ravel()[numbers < 0].tolist()[0]!r} is not among the training classes "
            f"({', '.join(map(repr, classes.tolist()[:8]))}{', ...' if len(classes) > 8 else ''}). "
            "Correct it, or leave those sets out."
        )
    return numbers


def checked_sample_weights(weights: ArrayLike | None, n_sets: int) -> np.ndarray:
    """Return one weight a set."""
    array = np.ones(n_sets) if weights is None else np.asarray(weights, np.float64)
    if array.shape != (n_sets,):
        raise InputError(f"sample_weight needs one entry for each of the {n_sets:,} sets, got shape {array.shape}.")
    if not (np.isfinite(array) & (array >= 0)).all() or not array.any():
        raise InputError("Every sample weight must be finite and 0 or more, and not all of them zero.")
    return array


def checked_groups(groups: ArrayLike | None, n_sets: int) -> np.ndarray:
    """Return a group number a set, counted in order of first appearance. Without groups each set is its own."""
    if groups is None:
        return np.arange(n_sets)
    array = np.asarray(groups)
    if array.shape != (n_sets,):
        raise InputError(f"groups needs one entry for each of the {n_sets:,} sets, got shape {array.shape}.")
    _, first, numbers = np.unique(array.astype(str), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers]
