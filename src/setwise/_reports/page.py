"""The HTML page of a fit."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setwise._columns.preprocessing import tables_of
from setwise._files import PathLike
from setwise._learners.learner import Trained
from setwise._model.model import Model
from setwise._model.summary import FitSummary
from setwise._render.page import Page, Shaded
from setwise._reports.database import add_database
from setwise._reports.decisions import add_decisions
from setwise._reports.importance import HeldOut, Importance
from setwise._reports.learners import add_learners
from setwise._reports.residuals import add_coverage, add_residuals
from setwise._reports.rows import KEY, add_sets, spread_out
from setwise._reports.spreads import Calibration
from setwise._search.ledger import Job
from setwise._search.search import Search
from setwise.errors import SetwiseWarning

_MOST_COLUMNS = 15
_EXAMPLES, _CANDIDATES = 2, 20
_METRICS = {
    "auc": "an AUC",
    "accuracy": "an accuracy",
    "average_precision": "an average precision",
    "f1": "an F1 score",
    "rmse": "a root mean squared error",
    "mae": "a mean absolute error",
    "r2": "an R²",
    "poisson": "a Poisson deviance",
    "tweedie": "a Tweedie deviance",
}


@dataclass(frozen=True)
class Fit:
    """A model, the search that found it, its held-out predictions and decisions, and the jobs that were run."""

    model: Model
    search: Search
    predicted: np.ndarray
    decided: np.ndarray
    jobs: Sequence[tuple[Job, Trained]]
    calibration: Calibration | None


def write_report(fit: Fit, path: PathLike) -> None:
    """Write the result and its warnings, then the errors, what mattered, and how the learners compare."""
    summary, problem, truth = fit.model.summary, fit.search.problem, fit.search.chooser.truth
    sets, task, targets = problem.training.source.sets, problem.task, fit.model.roles.target
    subject = ", ".join(targets) if 0 < len(targets) <= 3 else f"{len(targets)} targets" if targets else "the target"
    page = Page(f"Predicting {subject}")
    page.paragraph(f"{_result(summary, problem.per_element)} {summary.verdict}", style="lead")
    stopped = () if summary.complete else ("Training was stopped early. This is the best model up to then.",)
    for warning in (*summary.warnings, *stopped):
        page.paragraph(f"Warning: {warning}", style="warning")
    rows = " and ".join(
        f"{table.offsets[-1]:,} rows" + (f" of {name}" if name else "") for name, table in tables_of(sets).items()
    )
    page.paragraph(
        f"{summary.task.capitalize()}, learned by setwise from {len(sets):,} sets with {rows}. "
        "The figure after ± is one standard error.",
        style="note",
    )
    names = task.output_names(targets)
    if task.labels:
        add_decisions(page, truth, fit.predicted, fit.decided, names)
    if task.is_amount:
        add_residuals(page, truth.y, fit.predicted, names)
    task.add_figures(page, truth, fit.predicted)
    if fit.calibration:
        add_coverage(page, fit.calibration, names)
    importance = Importance(fit.search)
    if importance.blocks:
        _add_columns(page, importance, task.loss.words)
    _add_rows(page, fit.model, importance.folds[0])
    add_learners(page, summary, fit.search, fit.jobs, task.loss.words)
    if fit.model.schema.nesting:
        add_database(page, fit.model.schema)
    page.write(path)


def _result(summary: FitSummary, per_element: bool) -> str:
    metric = _METRICS.get(summary.metric, f"a {summary.metric.replace('_', ' ')}")
    model, constant = (summary.scores[name][summary.metric] for name in ("model", "constant"))
    return (
        f"On {'the rows of ' if per_element else ''}{summary.n_sets:,} held-out sets the model has {metric} of "
        f"{model}, against {constant} for always giving the same answer."
    )


def _add_columns(page: Page, importance: Importance, loss: str) -> None:
    page.heading("Which columns mattered")
    ranked = importance.ranked()
    clear = [(name, rise) for name, rise in ranked if rise.value > rise.standard_error]
    page.paragraph(
        f"How much worse the model gets when a column is shuffled, on {importance.n_sets:,} held-out sets. "
        "Columns that copy each other can both look unimportant."
    )
    if shown := clear[:_MOST_COLUMNS]:
        rows = [[name, Shaded(str(rise), rise.value / shown[0][1].value, bar=True)] for name, rise in shown]
        page.table(["column", f"rise in {loss}"], rows, left=2)
    if rest := [name for name, rise in ranked if not rise.value > rise.standard_error]:
        more = f" and {len(rest) - _MOST_COLUMNS} more" if len(rest) > _MOST_COLUMNS else ""
        page.paragraph(f"No rise beyond one standard error: {'; '.join(rest[:_MOST_COLUMNS])}{more}.", style="note")


def _add_rows(page: Page, model: Model, fold: HeldOut) -> None:
    with warnings.catch_warnings(action="ignore", category=SetwiseWarning):  # Held-out sets may be novel.
        found = replace(model, _parts=fold.parts)._explained(fold.sets[:_CANDIDATES], None, "cpu")
    if len(shown := spread_out(found, _EXAMPLES)):
        page.heading("Which rows mattered")
        page.paragraph(f"Held-out sets with a high and a low prediction; setwise explain does this for any set. {KEY}")
        add_sets(page, found, shown, level=3)
