"""The HTML page of a fit."""

from setwise._columns.preprocessing import tables_of
from setwise._files import PathLike
from setwise._model.summary import FitSummary
from setwise._render.page import Page
from setwise._reports.database import add_database, add_left_out, add_question
from setwise._reports.decisions import add_decisions
from setwise._reports.fitted import Fit
from setwise._reports.importance import Importance
from setwise._reports.learners import add_learners
from setwise._reports.mattered import add_importances
from setwise._reports.residuals import add_coverage, add_residuals
from setwise._reports.slices import add_slices
from setwise._schema.findings import Finding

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
    schema = fit.model.schema
    if schema.question:
        subject = f"the next {schema.horizon} for {schema.entity}"
    page = Page(f"Predicting {subject}")
    page.paragraph(f"{_result(summary, problem.per_element)} {summary.verdict}", style="lead")
    add_question(page, schema)
    stopped = () if summary.complete else ("Training was stopped early. This is the best model up to then.",)
    for warning in (*summary.warnings, *stopped):
        page.paragraph(f"Warning: {warning}", style="warning")
    rows = " and ".join(
        f"{table.offsets[-1]:,} rows" + (f" of {name}" if name else "") for name, table in tables_of(sets).items()
    )
    learnt = f"sets with {rows}"
    if schema.nesting:
        learnt = f"sets, each one row of {schema.entity}" + (" at one cutoff in time" if schema.nesting.timed else "")
    page.paragraph(
        f"{summary.task.capitalize()}, learned by setwise from {len(sets):,} {learnt}. "
        "The figure after ± is one standard error.",
        style="note",
    )
    names = task.output_names(targets)
    if schema.question and not task.labels:
        names = ["outcome" if name == "target" else name for name in names]
    if task.positive_class is not None:  # A bare 1 or true in a legend says nothing.
        names = [f"{'outcome' if schema.question else subject} = {name}" for name in names]
    if task.labels:
        add_decisions(page, truth, fit.predicted, fit.decided, names)
    if task.is_amount:
        add_residuals(page, truth.y, fit.predicted, names)
    task.add_figures(page, truth, fit.predicted)
    if fit.calibration:
        add_coverage(page, fit.calibration, names)
    add_slices(page, fit)
    add_importances(page, Importance(fit.search), fit.model.schema)
    add_learners(page, summary, fit.search, fit.jobs, task.loss.words)
    if schema.nesting:
        add_database(page, schema)
    add_left_out(page, schema)
    _add_findings(page, [*sets.findings, *problem.findings], summary)
    page.write(path)


def _add_findings(page: Page, findings: list[Finding], summary: FitSummary) -> None:
    """List what was noticed in the data, beyond the warnings at the top."""
    told = {str(finding.without_examples()): finding.rule.outcome for finding in findings}
    if others := [f"{outcome.capitalize()}: {text}" for text, outcome in told.items() if text not in summary.warnings]:
        page.heading("What else was noticed")
        for text in others:
            page.paragraph(text)


def _result(summary: FitSummary, per_element: bool) -> str:
    metric = _METRICS.get(summary.metric, f"a {summary.metric.replace('_', ' ')}")
    model, constant = (summary.scores[name][summary.metric] for name in ("model", "constant"))
    return (
        f"On {'the rows of ' if per_element else ''}{summary.n_sets:,} held-out sets the model has {metric} of "
        f"{model}, against {constant} for always giving the same answer."
    )
