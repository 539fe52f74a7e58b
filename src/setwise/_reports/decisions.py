"""The part of a fit's page about labels: curves, calibration, thresholds and confusions, on held-out sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from setwise._render.figures import label, panel, series_style
from setwise._render.page import Page, Shaded
from setwise._tasks.metrics import positive_or_nan
from setwise._tasks.task import WeightedTargets

_MOST_CURVES = 6
_MOST_CLASSES = 20
_PER_BIN = 20
_TOPS = (0.01, 0.05, 0.1)


@dataclass(frozen=True)
class Question:
    """Whether each set ``has`` one label, and the ``chance`` that it was given."""

    name: str
    has: np.ndarray
    chance: np.ndarray
    weights: np.ndarray

    @property
    def positives(self) -> float:
        return float(self.weights @ self.has)

    def gains(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of all, and of the positives, down to each probability. Equal ones are taken together."""
        ranks = np.unique(-self.chance, return_inverse=True)[1] + 1
        flagged, found = (np.cumsum(np.bincount(ranks, self.weights * part)) for part in (1, self.has))
        return flagged / flagged[-1], found / found[-1]

    def at(self, threshold: float) -> tuple[float, float, float, float]:
        """Return the share that is flagged at this threshold, and the precision, the recall and the lift."""
        flagged, total = self.weights * (self.chance >= threshold), self.weights.sum()
        precision = flagged @ self.has / flagged.sum()
        return flagged.sum() / total, precision, flagged @ self.has / self.positives, precision * total / self.positives


def add_decisions(
    page: Page, truth: WeightedTargets, predicted: np.ndarray, decided: np.ndarray, names: list[str]
) -> None:
    """``names`` are those of the classes, or of the labels."""
    task, several = truth.task, truth.y.ndim == 2
    has = truth.y > 0 if several else truth.y[:, None] == np.arange(len(names))
    asked = np.argsort(-has.sum(0), kind="stable")
    if task.positive_class is not None:
        asked = np.array([task.labels.index(task.positive_class)])
    questions = [Question(names[k], has[:, k], predicted[:, k], truth.signed) for k in asked]
    questions = [each for each in questions if each.positives > 0 and each.weights @ ~each.has > 0][:_MOST_CURVES]
    page.heading("Errors on held-out data")
    if questions:
        which = "" if len(asked) == 1 else " Each curve is one label against the rest."
        which += f" These are the {len(questions)} commonest." if len(asked) > _MOST_CURVES else ""
        roc, precision_recall = _ranking(questions)
        page.figure(roc, f"ROC curve: the nearer the top left, the better. Guessing follows the diagonal.{which}")
        page.figure(precision_recall, "Precision and recall: how many flags are right, as more positives are found.")
        page.figure(_calibration(questions), "Calibration: on the diagonal, a probability can be taken at face value.")
    if not several:
        _add_confusion(page, truth.y, decided, names)
    if questions and (several or len(asked) == 1):
        page.heading("Choosing a threshold")
        page.figure(_gains(questions), "Gains: working down the list from the highest probability finds this many.")
        for question in questions:
            header = [f"top of the list for {question.name}", "precision", "recall", "lift"]
            page.table(header, [_top_row(question, share) for share in _TOPS])
        page.paragraph(
            "With predict --threshold, whatever has at least that probability is flagged. Precision is the share of "
            "the flags that are right, recall the share of the positives that are flagged, and lift the precision "
            "over that of flagging at random."
        )
        for question in questions:
            page.table([f"threshold for {question.name}", "flagged", "precision", "recall", "lift"], _rows(question))


def _top_row(question: Question, share: float) -> list[str]:
    recall = float(np.interp(share, *question.gains()))
    precision = recall * question.positives / (share * question.weights.sum())
    return [f"{share:.0%}", f"{precision:.1%}", f"{recall:.1%}", f"{recall / share:.2f}"]


def _gains(questions: list[Question]) -> Figure:
    figure, axis = panel()
    for index, each in enumerate(questions):
        axis.plot(*each.gains(), label=label(each.name, longest=24), **series_style(index, markers=False))
    _square(axis, "share of all, from the top of the list", "share of the positives found", "lower right")
    for side in (axis.xaxis, axis.yaxis):
        side.set_major_formatter("{x:.0%}")
    return figure


def _rows(question: Question) -> list[list[str]]:
    """Round thresholds, and those that flag the top 1% to 50%, since a rare label seldom reaches a round one."""
    tops = [float(f"{each:.2g}") for each in np.quantile(question.chance, [0.5, 0.8, 0.9, 0.95, 0.99])]
    thresholds = sorted({0.1, 0.2, 0.3, 0.5, 0.7, 0.9, *(each for each in tops if 1e-4 <= each < 0.1)})
    rows = []
    for threshold in thresholds:
        if question.weights @ (question.chance >= threshold) > 0:
            *shares, lift = question.at(threshold)
            rows.append([f"{threshold:g}", *(f"{share:.1%}" for share in shares), f"{lift:.2f}"])
    return rows


def _ranking(questions: list[Question]) -> tuple[Figure, Figure]:
    from sklearn.metrics import roc_curve

    (first, roc), (second, other) = panel(), panel()
    for index, each in enumerate(questions):
        style = series_style(index, markers=False) | {"label": label(each.name, longest=24)}
        false, recall, _ = roc_curve(each.has, each.chance, sample_weight=each.weights, drop_intermediate=False)
        roc.plot(false, recall, **style)
        # Signed weights may cancel among the flagged sets, which then have no precision.
        found, wrong = recall * each.positives, false * (each.weights @ ~each.has)
        other.plot(recall, found / positive_or_nan(found + wrong), drawstyle="steps-pre", **style)
    _square(roc, "false positive rate", "true positive rate (recall)", "lower right")
    _square(other, "recall", "precision", "best", diagonal=False)
    return first, second


def _calibration(questions: list[Question]) -> Figure:
    figure, axis = panel()
    for index, each in enumerate(questions):
        count = int(np.clip(len(each.has) // _PER_BIN, 2, 10))
        # Bins of equal numbers show the crowded end, and the middle is split too, where a sure model puts few.
        edges = np.union1d(np.quantile(each.chance, np.arange(1, count) / count), [0.2, 0.5, 0.8])
        bins = np.searchsorted(edges, each.chance)
        mass, chance, found = (np.bincount(bins, each.weights * part) for part in (1, each.chance, each.has))
        shown = (np.bincount(bins) >= 5) & (mass > 0)
        points = chance[shown] / mass[shown], found[shown] / mass[shown]
        axis.plot(*points, label=label(each.name, longest=24), **series_style(index))
    _square(axis, "predicted probability", "share that had the label", "upper left")
    return figure


def _square(axis: Any, across: str, up: str, corner: str, *, diagonal: bool = True) -> None:
    lines = list(axis.get_lines())
    axis.legend(lines, [line.get_label() for line in lines], loc=corner, frameon=False, fontsize=9)
    if diagonal:
        axis.plot([0, 1], [0, 1], color="#999999", linewidth=0.8, zorder=0)
    axis.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _add_confusion(page: Page, y: np.ndarray, decided: np.ndarray, names: list[str]) -> None:
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, (y, decided), 1)
    shown = np.sort(np.argsort(-counts.sum(1), kind="stable")[:_MOST_CLASSES])
    rows = [
        [names[k], *(Shaded(f"{count:,}", count / max(counts[k].sum(), 1)) for count in counts[k, shown])]
        for k in shown
    ]
    page.table(["true ↓ predicted →", *(names[k] for k in shown)], rows)
    few = f" These are the {len(shown)} largest classes." if len(shown) < len(names) else ""
    page.paragraph(f"Counts, shaded by their share of the true class.{few}", style="note")
