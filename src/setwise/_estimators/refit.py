"""`refit`: a model's question and blend, trained on newer data and scored beside the old model."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setwise._model.backtest import cutoff_text, is_in_training
from setwise._model.explanation import set_names
from setwise._model.model import Model
from setwise._model.parts import Part
from setwise._model.summary import Evaluation
from setwise._reading.database import read_anew
from setwise._reading.read import read_sets
from setwise._reports.fitted import model_of
from setwise._schema.findings import warn_of
from setwise._schema.flags import DataFlags
from setwise._search.again import train_again
from setwise._search.budget import within_budget
from setwise._search.extensive import for_one_atom, with_growth_decided
from setwise._search.portfolio import DEFAULT_BUDGET
from setwise._search.totals import in_totals
from setwise._sets import Sets, schema_of
from setwise._training.control import controlled
from setwise._training.options import Options
from setwise._training.problem import Problem
from setwise._training.setup import make_problem
from setwise._training.timeline import period_starts
from setwise.errors import InputError, SetwiseWarning


@dataclass(frozen=True)
class Refitted:
    """The new ``model``, and a ``comparison`` of the ``old`` one with the ``new`` blend, trained without those sets.

    Attributes:
        since: The first cutoff of the compared sets, if they are a period.
        is_fair: Whether the old model is known not to have learnt from them.
    """

    model: Model
    comparison: Evaluation
    since: str | None
    is_fair: bool

    @property
    def method(self) -> str:
        count = f"{self.comparison.n_sets:,}"
        which = f"the {count} sets from {self.since} on" if self.since else f"{count} held-out sets"
        if self.is_fair:
            caveat = "The old model did not learn from them either."
        elif self.since:
            caveat = "The old model's score is optimistic: no window has opened and closed since its training."
        else:
            caveat = "The old model's score is optimistic if it was fitted on them."
        return (
            f"On {which}. The new blend was scored before it learnt from them, and then trained on all sets. {caveat}"
        )

    def to_dict(self) -> dict[str, Any]:
        comparison = self.comparison.to_dict() | {"since": self.since, "fair": self.is_fair}
        return self.model.summary.to_dict() | {"comparison": comparison}


def refit(old: Any, data: Any, reading: Mapping[str, Any], *, verbose: bool = True, **limits: Any) -> Refitted:
    """``reading`` holds the data flags of a call, and ``limits`` the device and the threads."""
    if not isinstance(old, Model):
        raise InputError("refit needs the model file, and not its exported graph.")
    if (how := old._how_trained) is None:
        raise InputError("This model is from an earlier release, which did not keep its settings. Fit it anew.")
    began, options, sets = time.monotonic(), Options(**how.options), _read(old, data, reading)
    with controlled("Refitting", verbose=verbose, time_limit=None, began=began, processes=None, **limits) as control:
        problem = make_problem(
            sets,
            None,
            old.task,
            options.seed,
            metric=old.summary.metric,
            class_weight=how.class_weight,
            split=options.split,
            effort=float(np.clip(2 * (options.budget or DEFAULT_BUDGET) / DEFAULT_BUDGET, 1, 20)),
        )
        problem = within_budget(with_growth_decided(problem), options)
        warn_of(finding for finding in problem.findings if finding not in sets.findings)
        earlier, later = _latest_unseen(old, problem)
        whole, partial, ledger = train_again(for_one_atom(problem), how, old.summary.blend, earlier, control)
        whole, learnt = in_totals(whole, problem), problem.training.source.sets
        model = model_of(whole, schema_of(learnt), how, ledger.state.entries).model
    # The old model may read columns that the audit has now left out, so the sets are taken as they were read.
    compared = sets[np.isin(_names(sets), _names(learnt[whole.splits[0].held_out if later is None else later]))]
    with warnings.catch_warnings(action="ignore", category=SetwiseWarning):
        before, after = old.evaluate(compared), _as_calibrated_before(model, partial.parts(), old).evaluate(compared)
    scores = {"model": after.scores["model"], "old": before.scores["model"], "constant": after.scores["constant"]}
    is_period = problem.timeline is not None and compared.cutoffs is not None
    since = cutoff_text(compared[[int(np.argmin(compared.cutoffs))]]) if is_period else None
    return Refitted(model, replace(after, scores=scores), since, later is not None)


def _as_calibrated_before(model: Model, parts: tuple[Part, ...], old: Model) -> Model:
    """Return a model of these parts with the old calibration, since the new one has seen the sets to be compared on."""
    if old._task.labels != model._task.labels:
        return replace(model, _parts=parts)
    members = {part.name: part.members for part in parts}
    parts = tuple(replace(part, members=members[part.name]) for part in old._parts)
    return replace(model, _parts=parts, _class_factors=old._class_factors)


def _read(old: Model, data: Any, reading: Mapping[str, Any]) -> Sets:
    roles = old.roles
    if not roles.target and "target" not in reading:
        raise InputError("This model was fitted on a target that was not a column. Name the column with --target.")
    stored = {"target": roles.target, "group": roles.group, "sample_weight": roles.sample_weight}
    flags = {name: value for name, value in stored.items() if value} | dict(reading)
    if old.schema.nesting:
        return read_anew(data, DataFlags(**flags), old.schema)
    return old._batch(read_sets(data, like=old, **flags), {"force": reading.get("force")})


def _latest_unseen(old: Model, problem: Problem) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the sets to learn from and to compare on: the latest period that the old model did not see, if any."""
    timeline, cutoffs = problem.timeline, problem.training.source.sets.cutoffs
    if timeline is None or cutoffs is None or is_in_training(old, cutoffs).all():
        return None, None
    start = max(cutoffs[~is_in_training(old, cutoffs)].min(), period_starts(cutoffs, 1)[0])
    is_closed = cutoffs < start if timeline.ends is None else timeline.ends <= start
    if not is_closed.any():
        return None, None
    return np.flatnonzero(is_closed), np.flatnonzero(cutoffs >= start)


def _names(sets: Sets) -> np.ndarray:
    """Return a text for each set, of its id and its cutoff."""
    names = set_names(sets).astype(str)
    return names if sets.cutoffs is None else np.char.add(np.char.add(names, "@"), sets.cutoffs.astype(str))
