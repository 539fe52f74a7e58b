"""`monitor`: how a batch differs from training, ranked by what that does to the predictions."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from setwise._audit.batch import find_faults
from setwise._audit.changes import check_size, compare
from setwise._audit.profiles import observed_in
from setwise._columns.preprocessing import chunks, tables_of
from setwise._explain.facts import Wording, values_of
from setwise._explain.sources import Source
from setwise._explain.tables import taken_apart
from setwise._model.backtest import Period, backtest, is_in_training, read_scored
from setwise._model.model import Model
from setwise._model.summary import Evaluation
from setwise._reading.database import read_watched
from setwise._reading.database_watch import Inflow
from setwise._reading.read import read_sets
from setwise._schema.findings import Finding, Observations, Refusal
from setwise._schema.flags import DataFlags
from setwise._sets import Sets
from setwise.errors import InputError, SetwiseWarning

# In deviations of the predictions in training: what one drift, and all together, must move their mean by to matter.
_LARGE_EFFECT, _LARGE_SHIFT = 0.25, 0.75
# A model has gone stale if it clearly keeps less than this part of its lead over a constant.
_LEAD_KEPT = 0.25
_MOST_SETS = 20_000
# Faults of the data that leave nothing to predict from.
_BROKEN_IN_READING = ("repeated_key", "targets_mostly_unknown")


@dataclass(frozen=True)
class Change:
    """``effect`` estimates how far the mean prediction has moved through the table or column, since training."""

    finding: Finding
    effect: float | None
    matters: bool

    def to_dict(self) -> dict[str, Any]:
        table, column = _place_of(self.finding)
        described = {"code": self.finding.code, "table": table, "column": column, "message": self.message}
        return described | {"effect": self.effect, "matters": self.matters, "figures": self.finding.figures}

    @property
    def message(self) -> str:
        """The finding's words, without the advice to force a prediction."""
        return re.sub(r"[,;] or pass --force\.$", ".", str(self.finding))


@dataclass(frozen=True)
class Monitoring:
    """``predictions`` has each output's ``mean``, and the ``low`` and ``high`` of the means in training's periods."""

    n_sets: int
    changes: list[Change]
    inflows: list[Inflow]
    predictions: dict[str, dict[str, float]]
    periods: list[Period]

    @property
    def matters(self) -> bool:
        return any(change.matters for change in self.changes)

    @property
    def verdict(self) -> str:
        count = sum(change.matters for change in self.changes)
        if count:
            return (
                f"Do not rely on these predictions: {count} of the changes since training matter{'s' * (count == 1)}."
            )
        return f"Nothing that matters has changed since training, in {self.n_sets:,} sets."

    def to_dict(self) -> dict[str, Any]:
        return {
            "matters": self.matters,
            "sets": self.n_sets,
            "changes": [change.to_dict() for change in self.changes],
            "tables": [asdict(inflow) for inflow in self.inflows],
            "predictions": self.predictions,
            "scores": [period.to_dict() for period in self.periods],
        }


def monitor(model: Any, data: Any, reading: Mapping[str, Any]) -> Monitoring:
    """Compare the tables, the predictions and, where outcomes are known, the scores with those of training."""
    if not isinstance(model, Model):
        raise InputError("monitor needs the model file, and not its exported graph.")
    if model._how_trained is None:
        raise InputError("This model is from an earlier release, which kept nothing to compare with. Fit it anew.")
    with warnings.catch_warnings(action="ignore", category=SetwiseWarning):  # The changes say the same, and more.
        findings = Observations()
        try:
            sets, inflows = _read(model, data, reading, findings)
        except Refusal as refusal:
            if refusal.finding.code not in _BROKEN_IN_READING:
                raise
            return Monitoring(0, [Change(each, None, True) for each in (*findings, refusal.finding)], [], {}, [])
        if not len(sets):
            findings.add("nothing_to_predict")
        findings[:] = _without_symptoms(findings)
        some = sets[np.arange(0, len(sets), len(sets) // _MOST_SETS + 1)]
        predictions, shifts = _predictions(model, some)
        changes = _ranked(model, some, findings)
        periods, falls = ([], []) if any(each.matters for each in changes) else _scores(model, data, reading)
    return Monitoring(
        len(sets), sorted([*changes, *shifts, *falls], key=lambda each: not each.matters), inflows, predictions, periods
    )


def _read(model: Model, data: Any, reading: Mapping[str, Any], findings: Observations) -> tuple[Sets, list[Inflow]]:
    flags = {name: value for name, value in reading.items() if name != "target"}
    if model.schema.nesting:
        return read_watched(data, DataFlags(**flags), model.schema, findings)
    sets = read_sets(data, like=model, **flags)
    find_faults(model._preprocessing, sets, findings)
    for name, table in tables_of(sets).items():
        if len(table) and (profile := model.schema.profiles.get(name)):
            compare(profile, observed_in(table), name, findings)
            check_size(profile, table.sizes, name, findings)
    return sets, []


def _without_symptoms(findings: Observations) -> list[Finding]:
    """Leave out the drift of a place that has a fault."""
    broken = {_place_of(finding) for finding in findings if finding.rule.outcome == "refused"}
    return [finding for finding in findings if finding.rule.outcome == "refused" or _place_of(finding) not in broken]


def _predictions(model: Model, sets: Sets) -> tuple[dict[str, dict[str, float]], list[Change]]:
    if model._usual is None or not len(sets):
        return {}, []
    means, spread = model._expected(sets, "cpu").mean(0), model._usual.spread
    lows, highs = model._usual.means.min(0), model._usual.means.max(0)
    names = model._task.output_names(model.roles.target)
    shown = np.unique(model._task.questions(np.eye(len(means)), model._class_factors)).tolist()
    described = {names[k]: {"mean": float(means[k]), "low": float(lows[k]), "high": float(highs[k])} for k in shown}
    beyond = means - np.clip(means, lows, highs)
    allowed = (_LARGE_SHIFT + 3 / len(sets) ** 0.5) * spread + 1e-9 * np.abs(means)
    moved = [k for k in shown if abs(beyond[k]) > allowed[k]]
    findings = [Finding("predictions_shifted", names[k], described[names[k]]) for k in moved]
    return described, [Change(finding, float(beyond[k]), True) for finding, k in zip(findings, moved, strict=True)]


def _ranked(model: Model, sets: Sets, findings: Observations) -> list[Change]:
    """A fault always matters, and a drift if the facts that come from its place have moved the predictions far."""
    usual = model._usual
    if usual is None or not len(sets) or not findings:
        return [Change(finding, None, finding.rule.outcome == "refused") for finding in findings]
    values = np.vstack([values_of(usual.facts, taken_apart(model._preprocessing, sets[part])) for part in chunks(sets)])
    moves, wording = usual.mean_contributions(values), Wording(model._preprocessing, model.schema)
    sources, changes = [wording.source(fact) for fact in usual.facts], []
    for finding in findings:
        move = moves[[_is_touched(source, finding) for source in sources]].sum(0)
        relative = np.abs(move) / np.maximum(usual.spread, 1e-300)
        output = int(model._task.main_question(np.eye(len(move))[[relative.argmax()]], model._class_factors)[0])
        is_large = relative.max() > _LARGE_EFFECT + 2 / len(sets) ** 0.5
        changes.append(Change(finding, float(move[output]), bool(is_large or finding.rule.outcome == "refused")))
    return sorted(changes, key=lambda change: -abs(change.effect or 0))


def _place_of(finding: Finding) -> tuple[str, str]:
    """Return the table and the column, or link, that a finding is about. Either may be empty."""
    if finding.code in ("table_has_stopped", "table_is_empty"):
        return finding.place, ""
    is_column = finding.code not in ("feed_stopped", "empty_table", "predictions_shifted", "score_fell")
    return finding.figures.get("table", ""), finding.place if is_column else ""


def _is_touched(source: Source, finding: Finding) -> bool:
    table, column = _place_of(finding)
    if column and finding.code != "join_broken":
        return (source.table, source.column) == (table, column)
    return table in (source.table, *source.through)


def _scores(model: Model, data: Any, reading: Mapping[str, Any]) -> tuple[list[Period], list[Change]]:
    """Score the sets whose outcomes are known by now, and that the model did not learn from."""
    try:
        sets = read_scored(model, data, {**reading, "force": True}, until_cutoff=True)
    except InputError:
        if "target" in reading:
            raise
        return [], []  # No window has closed, or the batch has no target.
    sets = sets if sets.cutoffs is None else sets[~is_in_training(model, sets.cutoffs)]
    if not len(sets):
        return [], []
    now = model.evaluate(sets)
    periods = backtest(model, sets) or [Period(None, len(sets), False, now.main_scores)]
    score, constant = now.main_scores["model"], now.main_scores["constant"]
    kept = _lead(model, now) + 3 * np.hypot(score.standard_error, constant.standard_error)
    if not (_lead(model, model.summary) > 0 and kept < _LEAD_KEPT * _lead(model, model.summary)):
        return periods, []
    finding = Finding("score_fell", now.metric, {"score": str(score), "constant": str(constant)})
    return periods, [Change(finding, None, True)]


def _lead(model: Model, scored: Evaluation) -> float:
    lead = scored.main_scores["model"].value - scored.main_scores["constant"].value
    return -lead if scored.metric in model._task.lower_is_better else lead
