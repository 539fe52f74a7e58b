"""The HTML page of a fit."""

from setwise._columns.preprocessing import tables_of
from setwise._files import PathLike
from setwise._model.summary import FitSummary
from setwise._render.page import Page
from setwise._reports.database import add_database
from setwise._reports.decisions import add_decisions
from setwise._reports.fitted import Fit
from setwise._reports.importance import Importance
from setwise._reports.learners import add_learners
from setwise._reports.mattered import add_importances
from setwise._reports.residuals import add_coverage, add_residuals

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
    add_importances(page, Importance(fit.search), fit.model.schema)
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
