"""A model's scores at each cutoff, beside those of the answers that need no model."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from setwise._build.identity import identity_columns
from setwise._model.predictor import Predictor
from setwise._reading.read import read_sets
from setwise._schema.horizon import Horizon
from setwise._sets import Sets
from setwise._tasks.metrics import Score
from setwise.errors import InputError, SetwiseWarning

_FEWEST_SCORED = 10


@dataclass(frozen=True)
class Period:
    """The sets of one cutoff. ``in_training`` says whether the model learnt from their window, if known."""

    cutoff: str | None
    n_sets: int
    in_training: bool | None
    scores: dict[str, Score]

    def to_dict(self) -> dict[str, Any]:
        baselines = {name: score.to_dict() for name, score in self.scores.items() if name != "model"}
        described = {"cutoff": self.cutoff, "sets": self.n_sets, "in_training": self.in_training}
        return described | self.scores["model"].to_dict() | {"baselines": baselines}


def read_scored(model: Predictor, data: Any, reading: Mapping[str, Any], *, until_cutoff: bool = False) -> Sets:
    """Read sets with their targets. With ``until_cutoff``, a question's ``cutoff`` is the present, and no set's own."""
    if model.roles.set and not model.roles.target and "target" not in reading:
        raise InputError("This model was fitted on a target that was not a column. Name the column with --target.")
    flags = {"target": model.roles.target or "target", **reading}
    if not (until_cutoff and model.schema.question and "cutoff" in flags and "targets" not in flags):
        return read_sets(data, like=model, **flags)
    present = np.asarray(read_sets(data, like=model, **{**flags, "target": None}).cutoffs)
    sets = read_sets(data, like=model, **{**flags, "cutoff": None})
    return sets[Horizon.parse(model.schema.horizon).after(np.asarray(sets.cutoffs)) <= np.max(present, initial=-np.inf)]


def last_cutoff(model: Any) -> float | None:
    """Return the latest cutoff that the model learnt from, if it knows."""
    if getattr(model, "_how_trained", None):
        return model._how_trained.last_cutoff
    return model.schema.nesting.last_cutoff if model.schema.nesting else None


def is_in_training(model: Predictor, cutoffs: np.ndarray) -> np.ndarray:
    """Return whether each cutoff comes before the end of the last window that the model learnt from."""
    last = last_cutoff(model)
    if last is None:
        return np.zeros(len(cutoffs), bool)
    if not model.schema.horizon:
        return cutoffs <= last
    return cutoffs < Horizon.parse(model.schema.horizon).after(np.array([last]))


def caveat(model: Predictor, sets: Sets) -> str:
    """Say whether scores on these sets are optimistic."""
    if sets.cutoffs is None or last_cutoff(model) is None:
        return "They are optimistic if it was fitted on them."
    if seen := int(is_in_training(model, sets.cutoffs).sum()):
        return f"They are optimistic: the windows of {seen:,} of those sets began within the time of training."
    return "All their windows began after those of training had closed."


def backtest(model: Predictor, sets: Sets, device: str = "cpu") -> list[Period]:
    """Score each cutoff that enough sets share."""
    if sets.cutoffs is None:
        return []
    cutoffs, counts = np.unique(sets.cutoffs, return_counts=True)
    cutoffs, periods = cutoffs[counts >= _FEWEST_SCORED], []
    with warnings.catch_warnings(action="ignore", category=SetwiseWarning):  # They were raised for all the sets.
        for cutoff, is_known in zip(cutoffs, is_in_training(model, cutoffs).tolist(), strict=True):
            own = sets[sets.cutoffs == cutoff]
            scores = model.evaluate(own, device=device).main_scores
            periods.append(Period(cutoff_text(own), len(own), None if last_cutoff(model) is None else is_known, scores))
    return periods


def cutoff_text(sets: Sets) -> str:
    """Return the first set's cutoff as predictions spell it."""
    cutoffs = list(identity_columns(sets[:1]).values())[-1]
    return str(np.datetime_as_string(cutoffs, "auto")[0] if cutoffs.dtype.kind == "M" else cutoffs[0])


def backtest_table(periods: Sequence[Period], metric: str) -> tuple[list[str], list[list[str]]]:
    """Return a header and rows of text."""
    names = list(periods[0].scores) if periods else []
    header = ["cutoff", "sets", *(f"{metric} of model" if name == "model" else name for name in names)]
    rows = [[each.cutoff or "all", f"{each.n_sets:,}", *(str(each.scores[name]) for name in names)] for each in periods]
    if not any(each.in_training for each in periods):
        return header, rows
    marks = ["yes" if each.in_training else "no" for each in periods]
    return [*header, "in training"], [[*row, mark] for row, mark in zip(rows, marks, strict=True)]
