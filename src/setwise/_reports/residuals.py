"""The part of a fit's page about quantities: errors on held-out sets, and the coverage of intervals."""

import numpy as np
from matplotlib.figure import Figure

from setwise._render.figures import label, panel, series_style
from setwise._render.page import Page
from setwise._reports.spreads import Calibration

_MOST_TARGETS = 4
_LEVELS = (0.5, 0.8, 0.9, 0.95)
_LEAST_ERRORS = 20
_MOST_POINTS = 5000
_DOTS = {"s": 9, "alpha": 0.5, "linewidths": 0, "color": series_style(0)["color"]}


def add_residuals(page: Page, y: np.ndarray, predicted: np.ndarray, names: list[str]) -> None:
    page.heading("Errors on held-out data")
    step = len(y) // _MOST_POINTS + 1
    for k, name in enumerate(names[:_MOST_TARGETS]):
        against, errors = _plots(y[::step, k], predicted[::step, k], label(name))
        skewed = (
            " The target is skewed, so the axes are logarithmic away from zero." if linear_below(y[::step, k]) else ""
        )
        page.figure(against, f"True against predicted {name}. A perfect model lies on the line.{skewed}")
        page.figure(errors, f"The errors in {name}, against the prediction.")
    if len(names) > _MOST_TARGETS:
        page.paragraph(f"These are the first {_MOST_TARGETS} of {len(names)} targets.", style="note")


def add_coverage(page: Page, calibration: Calibration, names: list[str]) -> None:
    page.heading("Prediction intervals")
    if (count := len(calibration.errors)) < _LEAST_ERRORS:
        page.paragraph(f"There are only {count} held-out errors, which is too few to judge intervals by.")
        return
    page.paragraph(
        f"With predict --interval, each prediction gets a range, sized by {count:,} held-out errors. "
        "On those, all intervals together cover their level by construction. The test is whether the third that the "
        "model is surest of, and the third that it is least sure of, are covered as often."
    )
    for k, name in enumerate(names[:_MOST_TARGETS]):
        errors, scales, predicted = calibration.errors[:, k], calibration.scales[:, k], calibration.predicted[:, k]
        thirds, rows = np.array_split(np.argsort(scales, kind="stable"), 3), []
        for level in _LEVELS:
            half = scales * calibration.spreads[k].multiples(predicted, level)
            covered = errors <= half * (1 + 1e-9)
            ends = (f"{covered[each].mean():.0%} within ± {np.median(half[each]):,.4g}" for each in thirds[::2])
            rows.append([f"{level:.0%}", f"{covered.mean():.0%}", *ends])
        page.table([f"level for {name}", "covered", "surest third", "least sure third"], rows)


def linear_below(values: np.ndarray) -> float | None:
    """If most values would crowd into a tenth of a linear axis, return where a logarithmic one should take over."""
    sizes, (low, high) = np.abs(values[values != 0]), np.quantile(values, [0.1, 0.8])
    if len(sizes) < 5 or high - low > np.ptp(values) / 6 or sizes.max() < 5 * np.median(sizes):
        return None
    return float(10 ** np.floor(np.log10(np.quantile(sizes, 0.2))))


def _plots(y: np.ndarray, predicted: np.ndarray, name: str) -> tuple[Figure, Figure]:
    (first, against), (second, errors) = panel(), panel()
    if linear := linear_below(y):
        for scale in (against.set_xscale, against.set_yscale, errors.set_xscale):
            scale("symlog", linthresh=linear)
        errors.set_yscale("symlog", linthresh=10 * linear)
    ends = [min(y.min(), predicted.min()), max(y.max(), predicted.max())]
    against.scatter(predicted, y, **_DOTS)
    against.plot(ends, ends, color="black", linewidth=0.8)
    against.set(xlabel=f"predicted {name}", ylabel=f"true {name}")
    errors.scatter(predicted, y - predicted, **_DOTS)
    errors.axhline(0, color="black", linewidth=0.8)
    errors.set(xlabel=f"predicted {name}", ylabel="true less predicted", xlim=against.get_xlim())
    return first, second
