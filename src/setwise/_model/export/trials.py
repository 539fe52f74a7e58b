"""The sets on which an export is compared with `predict`. They look like the training data, and are not rounded."""

from dataclasses import replace

import numpy as np

from setwise._columns.features import Features
from setwise._columns.kinds.crystal import Crystal
from setwise._columns.kinds.text import Text
from setwise._model.export.inputs import UNSEEN
from setwise._model.parts import Fitted
from setwise._sets import Sets, offsets_from_sizes

_SIZES = ([3, 0, 1, 17, 2, 40, 5, 9, 0, *[1, 2, 3, 4, 6, 8] * 25], [6], [0, 0])


def trial_sets(model: Fitted) -> list[Sets]:
    """Return a few batches, with empty sets, missing cells, unseen categories and zero weights among them."""
    random, batches = np.random.default_rng(0), []
    for sizes in _SIZES:
        main, *others = (
            _table(features, np.minimum(sizes, 1 if features.seen.sizes[1] == 1 else 99), random)
            for features in model.preprocessing.tables.values()
        )
        times = [
            each.seen.high[k]
            for each in model.preprocessing.tables.values()
            for k, column in enumerate(each.columns)
            if column.name == each.roles.time
        ]
        cutoffs = np.full(len(sizes), np.nanmax([0, *times]) + 1) if model.preprocessing.main.timed else None
        batches.append(
            replace(main, tables=dict(zip(list(model.preprocessing.tables)[1:], others, strict=True)), cutoffs=cutoffs)
        )
    return batches


def _table(features: Features, sizes: np.ndarray, random: np.random.Generator) -> Sets:
    """In half of the sets each cell is a typical value. In the others, cells lie as close together as in training."""
    owner, columns = np.repeat(np.arange(len(sizes)), sizes), list(features.columns)
    values = np.empty((len(owner), len(columns)))
    typical, within = np.nan_to_num(features.seen.typical).T, np.nan_to_num(features.seen.within)
    words = {
        k: each
        for kind in features.kinds
        if isinstance(kind, Text)
        for k, each in zip(kind.columns, kind.words, strict=True)
    }
    for k, column in enumerate(columns):
        if column.kind == "text":
            texts = tuple(" ".join(random.choice([*words[k][:500], "unheard"], 8)) for _ in range(50))
            columns[k] = column = replace(column, categories=texts)
        if column.kind in ("categorical", "text"):
            values[:, k] = random.integers(
                UNSEEN if column.kind == "categorical" else 0, len(column.categories), len(owner)
            )
            continue
        step = _resolution(typical[k])
        near = random.normal(0, within[k], len(owner))
        near = random.choice(typical[k], len(sizes))[owner] + (np.rint(near / step) * step if step else near)
        values[:, k] = np.where((owner % 2 == 0) | (within[k] == 0), near, random.choice(typical[k], len(owner)))
    values[random.random(values.shape) < 0.01] = np.nan
    if features.roles.cell:
        _place_in_cubes(values, owner, features, random)
    # Thirds, since single precision would hold halves exactly.
    weights = random.integers(0, 7, len(owner)) / 3 if features.seen.weighted else None
    return Sets(values, offsets_from_sizes(sizes), weights=weights, columns=tuple(columns), roles=features.roles)


def _place_in_cubes(values: np.ndarray, owner: np.ndarray, features: Features, random: np.random.Generator) -> None:
    """Typical numbers make no cell. Scatter each set in a cube that gives its atoms their usual room."""
    (kind,) = (kind for kind in features.kinds if isinstance(kind, Crystal))
    sides = 1.2 * kind.lens.spacing * np.bincount(owner, minlength=1)[owner, None] ** (1 / 3)
    values[:, kind.vectors_at] = sides * np.eye(3).ravel()
    values[:, kind.axes] = sides * random.random((len(owner), 3))


def _resolution(values: np.ndarray) -> float:
    """Return the coarsest usual step that all the values are multiples of, or 0."""
    steps = (86_400, 3600, 60, *10.0 ** -np.arange(7))
    return next(
        (step for step in steps if np.allclose(values / step, np.rint(values / step), rtol=1e-13, atol=1e-9)), 0.0
    )
