"""The part of a fit's page that compares its learners: scores against time, and learning curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from setwise._learners.learner import Trained
from setwise._model.summary import FitSummary
from setwise._render.figures import panel, series_style
from setwise._render.page import Page
from setwise._search.ledger import Job
from setwise._search.search import Search

_MARKERS = "os^Dv<>pPX"


def add_learners(
    page: Page, summary: FitSummary, found: Search, jobs: Sequence[tuple[Job, Trained]], loss: str
) -> None:
    page.heading("Learners")
    page.paragraph(summary.choice)
    page.table(*summary.table())
    page.paragraph(summary.method, style="note")
    if summary.sizes:
        page.table(*summary.size_table())
    if "integer" in summary.sizes:
        page.table(*summary.format_table())
        page.paragraph(" ".join(summary.size_notes()), style="note")
    page.figure(
        _against_time(summary, found, jobs),
        "Each learner's score, with one standard error, against the modelled time of one fold on one core. "
        "Filled points are in the model.",
    )
    if networks := [name for name, each in found.results.items() if each[0].steps and name in found.chooser.outputs]:
        page.figure(
            _curves(found, networks, loss), "The networks' learning curves. A ring marks the stage that was kept."
        )


def _against_time(summary: FitSummary, found: Search, jobs: Sequence[tuple[Job, Trained]]) -> Figure:
    figure, axis = panel()
    n_train = float(np.mean([len(split.train) for split in found.splits]))
    for index, name in enumerate(name for name in found.results if name != "constant"):
        own = [
            (job, result) for job, result in jobs if any(result.stages is each.stages for each in found.results[name])
        ]
        seconds = np.mean([job.candidate.seconds(found.problem, n_train) * result.effort for job, result in own])
        score, style = summary.scores[name][summary.metric], series_style(index) | {"linestyle": "", "markersize": 7}
        style["marker"] = _MARKERS[index % len(_MARKERS)]
        fill = "full" if name in summary.blend else "none"
        axis.errorbar(max(seconds, 0.01), score.value, score.standard_error, label=name, fillstyle=fill, **style)
    axis.axhline(summary.scores["model"][summary.metric].value, color="black", linewidth=0.8, label="model")
    better = "lower" if summary.metric in found.problem.task.lower_is_better else "higher"
    axis.set(xscale="log", xlabel="seconds", ylabel=f"{summary.metric} ({better} is better)")
    figure.legend(loc="outside right upper", frameon=False, fontsize=9, handlelength=1)
    return figure


def _curves(found: Search, networks: list[str], loss: str) -> Figure:
    (figure, axis), chooser = panel(), found.chooser
    curves = {name: np.average(each, 2, chooser.weights).min(1) for name, each in chooser.losses.items()}
    for index, name in enumerate(networks):
        # A fold that stopped early has fewer stages, and its last one stands in for the rest.
        steps = max((each.steps for each in found.results[name][: len(found.splits)]), key=len)
        kept = found.choice.stage[name]
        axis.plot(steps, curves[name], label=name, **series_style(index))
        axis.plot(steps[kept], curves[name][kept], "o", markersize=11, fillstyle="none", color="black")
    if others := [name for name in curves if name not in networks]:
        best = min(others, key=lambda name: curves[name].min())
        axis.axhline(curves[best].min(), label=best, color="#777777", linestyle=":")
    positive = all(curve.min() > 0 for curve in curves.values())
    axis.set(xlabel="step", ylabel=f"held-out {loss}", yscale="log" if positive else "linear")
    axis.legend(framealpha=1, edgecolor="none", fontsize=9)  # Opaque, since the baseline runs the whole width.
    return figure
