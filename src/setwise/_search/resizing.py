"""Chooses how a model treats sets that are larger or smaller than any in training.

A weight is a multiplicity, so any set can be brought to a familiar size by scaling its weights. That is right for a
target like a mean, and, once the prediction is scaled back, for one like a total. The largest held-out sets, brought to
the size of the smallest, show which holds. If neither does, members extrapolate as they are.
"""

from dataclasses import replace

import numpy as np

from setwise._columns.features import Resizing
from setwise._columns.preprocessing import Preprocessing, chunks
from setwise._model.parts import blended
from setwise._schema.schema import MAIN
from setwise._search.search import Search
from setwise._training.options import Options
from setwise._training.samples import cells_of

_LEAST_SETS, _MOST_SETS, _MOST_CELLS = 5, 200, 300_000
_MOST_FOLDS = 3
# Resizing a mean may lose this share of what the model gains over a constant, since not resizing can lose it all.
_MOST_LOST = 0.1
# Sums extrapolate by themselves, so resizing a total may only raise the loss by this share.
_MOST_RAISED = 0.5


def for_other_sizes(found: Search, options: Options) -> Preprocessing:
    """Return the problem's preprocessing, with the `Resizing` that held-out sets bear out, if any."""
    problem = found.problem
    if problem.preprocessing.main.roles.repeats:
        return problem.preprocessing
    # Validation sets were scored as they are, and so count as seen.
    masses = np.concatenate([part.source.masses for part in (problem.training, problem.validation) if part])
    # A network with one pooling promises to carry over as that does, and a small one is exported as it is.
    if problem.per_element or options.resolved().wants_network or problem.training.source.sizes.max() <= 1:
        return problem.preprocessing
    filled = masses[masses > 0]
    least, most = float(filled.min()), float(filled.max())
    small, large = np.quantile(filled, [0.2, 0.75])
    trials = [None, Resizing(least, small), *([Resizing(least, small, True)] if problem.task.is_amount else [])]
    if most < 1.01 * least:  # Training cannot tell a mean from a total, and the first is the less wild.
        return under(problem.preprocessing, Resizing(least / 1.01, most * 1.01))
    losses = _held_out_losses(found, trials, max(large, np.nextafter(small, np.inf)))
    if losses.shape[1] < _LEAST_SETS:
        return problem.preprocessing
    constant, as_given, *resized = losses
    is_total = bool(np.argmin([each.sum() for each in resized]))
    rise = resized[is_total] - as_given
    allowed = _MOST_RAISED * as_given.mean() if is_total else _MOST_LOST * max((constant - as_given).mean(), 0)
    if rise.mean() > allowed + rise.std() / len(rise) ** 0.5:
        return problem.preprocessing
    return under(problem.preprocessing, Resizing(least, most, is_total))


def under(preprocessing: Preprocessing, resizing: Resizing | None) -> Preprocessing:
    return replace(preprocessing, tables=preprocessing.tables | {MAIN: replace(preprocessing.main, resizing=resizing)})


def _held_out_losses(found: Search, trials: list[Resizing | None], least_size: float) -> np.ndarray:
    """Return the losses of a constant, and then under each trial, on some held-out sets of at least that size."""
    problem, task = found.problem, found.problem.task
    splits = found.splits[: 1 if problem.validation else _MOST_FOLDS]
    losses = [np.empty((len(trials) + 1, 0))]
    for fold, split in enumerate(splits):
        source = split.scored.source
        large = np.random.default_rng(0).permutation(split.held_out[source.masses[split.held_out] >= least_size])
        affordable = np.searchsorted(np.cumsum(cells_of(source.sets[large])), _MOST_CELLS / len(splits))
        chosen = np.sort(large[: min(max(int(affordable), _LEAST_SETS), _MOST_SETS // len(splits))])
        if not len(chosen):
            continue
        parts = [replace(part, members=(found.members(part.name)[fold],)) for part in found.parts()]
        predictions = [np.tile(task.link(found.members("constant")[fold].value), (len(chosen), 1))]
        for trial in trials:
            views = (
                under(problem.preprocessing, trial).view(source.sets[some]) for some in chunks(source.sets, chosen)
            )
            predictions.append(np.concatenate([blended(parts, task, view) for view in views]))
        y, weights = split.scored.truth.y[chosen], split.scored.loss_weights[chosen]
        losses.append(np.array([task.losses(predicted, y) * weights for predicted in predictions]))
    return np.hstack(losses)
