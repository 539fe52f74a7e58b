"""The part of a fit's page about survival: curves by risk group, and calibration."""

import numpy as np

from setwise._render.figures import panel, series_style
from setwise._render.page import Page
from setwise._tasks.survival.hazards import Cohort, step_function
from setwise._tasks.task import WeightedTargets

_THIRDS = ("low risk", "middle", "high risk")
_N_GROUPS = 5


def add_curves(page: Page, truth: WeightedTargets, risk: np.ndarray, at: np.ndarray, survival: np.ndarray) -> None:
    """``survival`` has each held-out set's predicted chance of outliving each of the times ``at``."""
    page.heading("Survival of held-out sets")
    page.paragraph(
        f"Of {len(risk):,} held-out sets, {int(truth.y[:, 1].sum()):,} had the event, and the others were censored. "
        "Among the baselines, constant is the Kaplan-Meier curve, and linear is a ridge Cox model."
    )
    _add_risk_groups(page, truth, risk)
    _add_calibration(page, truth, risk, at, survival)


def _groups(risk: np.ndarray, count: int) -> dict[int, np.ndarray]:
    """Return the sets of each quantile of risk that has any. Equal risks stay together."""
    places = np.searchsorted(np.quantile(risk, np.arange(1, count) / count), risk)
    return {int(place): np.flatnonzero(places == place) for place in np.unique(places)}


def _add_risk_groups(page: Page, truth: WeightedTargets, risk: np.ndarray) -> None:
    figure, axes = panel()
    groups = _groups(risk, len(_THIRDS))
    for place, chosen in groups.items():
        cohort = Cohort.of(truth.y[chosen], truth.weights[chosen])
        survival, error = cohort.kaplan_meier()
        times, survival, error = np.append(0, cohort.times), np.append(1, survival), np.append(0, error)
        style = series_style(place, markers=False)
        name = _THIRDS[place] if len(groups) > 1 else "all"
        axes.step(times, survival, where="post", label=f"{name} ({len(chosen):,})", **style)
        band = survival - 2 * error, survival + 2 * error
        axes.fill_between(times, *band, step="post", color=style["color"], alpha=0.15, linewidth=0)
    axes.set(xlabel="time", ylabel="share without the event", ylim=(0, 1.02))
    axes.legend()
    page.figure(figure, "Kaplan-Meier curves for each third of predicted risk, with two standard errors.")


def _add_calibration(
    page: Page, truth: WeightedTargets, risk: np.ndarray, at: np.ndarray, survival: np.ndarray
) -> None:
    figure, axes = panel()
    points: list[list[tuple[float, float, float]]] = [[] for _ in at]
    for chosen in _groups(risk, _N_GROUPS).values():
        cohort = Cohort.of(truth.y[chosen], truth.weights[chosen])
        curve, errors = cohort.kaplan_meier()
        predicted = np.average(survival[chosen], 0, truth.weights[chosen])
        observed = step_function(cohort.times, curve, at, start=1.0)
        error = step_function(cohort.times, errors, at)
        for k in np.flatnonzero((at <= cohort.times[-1]) | (observed == 0)).tolist():
            points[k].append((predicted[k], observed[k], 2 * error[k]))
    for k, time in enumerate(at):
        if points[k]:
            axes.errorbar(*np.transpose(points[k]), label=f"at {time:g}", elinewidth=0.8, **series_style(k))
    axes.axline((1, 1), slope=1, color="black", linewidth=0.8)
    axes.set(xlabel="predicted survival", ylabel="observed survival")
    if any(points):
        axes.legend()
    page.figure(
        figure,
        "Calibration: predicted against Kaplan-Meier survival for each fifth of risk, with two standard errors. The "
        "curves' common level was fitted on these sets, so the test is whether every fifth lies on the line.",
    )
