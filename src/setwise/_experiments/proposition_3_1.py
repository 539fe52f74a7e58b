"""Proposition 3.1 of the thesis: which set functions extend to measures."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from setwise import separations
from setwise._experiments._experiment import (
    Check,
    Experiment,
    Tables,
    at_least,
    at_most,
    column,
    distinct,
    every,
    where,
)
from setwise._render.figures import new_figure, series_style

# Each example, with whether it is uniformly continuous in the Wasserstein distance.
_EXAMPLES: dict[str, tuple[Callable[[np.ndarray], Any], bool]] = {
    "mean": (np.mean, True),
    "variance": (np.var, True),
    "mean pair interaction": (lambda x: np.exp(-((x[:, None] - x) ** 2)).mean(), True),
    "soft maximum": (lambda x: separations.soft_max(x, sharpness=3), True),
    "maximum": (np.max, False),
    "second largest": (lambda x: np.sort(x)[-2], False),
    "sum": (np.sum, False),
}


def measure(quick: bool, seed: int) -> Tables:
    examples, outlier, soft = [], [], []
    for name, (function, expected) in _EXAMPLES.items():
        found = separations.extends_to_measures(function, max_size=1024, trials=4 if quick else 24, seed=seed)
        row = {"function": name, "expected": expected, "extends": found.extends}
        examples.append(row | {"witness": found.reason, "distance": found.distance, "gap": found.gap})
    for name, size in product(("maximum", "soft maximum", "mean"), (2**k for k in range(1, 13))):
        function, zeros = _EXAMPLES[name][0], np.zeros(size)
        outlier.append({"function": name, "distance": 1 / size, "gap": function(np.r_[zeros[1:], 1]) - function(zeros)})
    rng = np.random.default_rng(seed)
    for size, sharpness in product((4, 64, 1024), (1, 10, 100)):
        sets = np.vstack([rng.uniform(size=(200, size)), np.eye(1, size)])
        gap = abs(sets.max(axis=1) - separations.soft_max(sets, sharpness=sharpness)).max()
        soft.append({"N": size, "sharpness": sharpness, "largest_gap": gap, "bound": math.log(size) / sharpness})
    return {"examples": examples, "outlier": outlier, "soft_maximum": soft}


def check(tables: Tables) -> list[Check]:
    outlier, soft = tables["outlier"], tables["soft_maximum"]
    return [
        every("The search agrees with each example", (row["extends"] == row["expected"] for row in tables["examples"])),
        at_least("One outlier moves the maximum at every size", column(outlier, "gap", function="maximum"), 1),
        at_most("Its effect on the soft maximum vanishes", column(outlier, "gap", function="soft maximum")[-1], 0.01),
        at_most(
            "The soft maximum's gap over log(N) / λ", column(soft, "largest_gap") / column(soft, "bound"), 1 + 1e-12
        ),
    ]


def draw(tables: Tables) -> Figure:
    figure, (axis,) = new_figure(width=6.4)
    for index, name in enumerate(distinct(tables["outlier"], "function")):
        rows = where(tables["outlier"], function=name)
        axis.loglog(column(rows, "distance"), column(rows, "gap"), label=name, **series_style(index))
    axis.set(xlabel="Wasserstein distance between the two sets, 1 / N", ylabel="difference in value")
    axis.legend()
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Proposition 3.1: from sets to measures",
    claim="A set function extends continuously to measures exactly when it is uniformly continuous in the Wasserstein "
    "distance. Moments and the soft maximum do; the maximum and the second largest value do not. The soft maximum of "
    "sharpness λ is within log(N) / λ of the maximum.",
    method="A search looks for two sets that are close as measures and far apart in value. Finding them refutes an "
    "extension; finding none is evidence, not proof. The sum is an example of our own.",
    measure=measure,
    check=check,
    draw=draw,
    caption="The thesis's pair of sets: N zeros, against the same with one zero moved to 1. Here λ = 3.",
    shown={"examples": "Each example, with the distance and gap of the witness found."},
)
