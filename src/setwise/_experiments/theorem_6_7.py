"""Theorem 6.7 of the thesis inside its own hypotheses."""

import math

import numpy as np
from matplotlib.figure import Figure

from setwise import single_index
from setwise._experiments._experiment import Check, Experiment, Row, Tables, at_least, at_most, column, every, where
from setwise._render.figures import new_figure, series_style

_EPSILON = 0.01
# The exponent s and the set size. Assumption 6.3 needs N ≥ s², and a direction with a choice needs N ≥ 4.
_SETTINGS = ((1, 4), (2, 4), (3, 9), (4, 16))


def _start(s: int, n: int, rng: np.random.Generator) -> Row:
    teacher = single_index.Teacher(n, {s: 1}, seed=rng)
    student = single_index.Student(n, width=n**3, degree=12 * n, activation="arctan", seed=rng)
    r0, cosine, _ = teacher.summary(student.start(seed=rng)).tolist()
    delta = student.delta(teacher)
    is_covered = cosine >= 0.5 and delta <= min(_EPSILON / 2, s**-s * r0**4)
    row: Row = {"exponent": s, "r0": r0, "cosine": cosine, "delta": delta, "covered": is_covered}
    if not is_covered:
        return row | {"time": None, "log10_scale_6_8": None}
    found = single_index.recovery_time(s, r0, cosine=cosine, delta=delta, epsilon=_EPSILON)
    return row | {"time": found.time, "log10_scale_6_8": found.log10_printed_scale}


def measure(quick: bool, seed: int) -> Tables:
    rng, runs = np.random.default_rng(seed), 30 if quick else 120
    starts, hypotheses, bounds = [], [], []
    for s, n in _SETTINGS[: 3 if quick else None]:
        starts += (own := [_start(s, n, rng) for _ in range(runs)])
        covered, activation = where(own, covered=True), single_index.check_activation("arctan", n=n)
        lemma = activation.sigma_minus / (activation.sigma_plus * n**1.5)
        hypotheses.append(
            {"exponent": s, "N": n, "features": n**3, "conditions_failed": len(activation.failed), "runs": runs}
            | {"largest_delta": column(own, "delta").max(), "least_r0_over_lemma": column(own, "r0").min() / lemma}
            | {"covered": len(covered) / runs}
        )
        rate = single_index.recovery_rate(n, s, runs=runs, width=n**3, activation="arctan", horizon=1e9, seed=rng)
        times = column(covered, "time")
        bounds.append(
            {"exponent": s, "N": n, "recovered": rate.rate, "median_time": np.median(times), "longest": times.max()}
            | {"over_6_7": times.max() / 10**rate.log10_printed_scale}
            | {"over_6_8": (times / 10 ** column(covered, "log10_scale_6_8")).max()}
        )
    return {"starts": starts, "hypotheses": hypotheses, "bounds": bounds}


def check(tables: Tables) -> list[Check]:
    hypotheses, slow = tables["hypotheses"], tables["bounds"][1:]
    errors = (column(hypotheses, "covered") - 1 / 3) / np.sqrt(2 / 9 / column(hypotheses, "runs"))
    return [
        at_most("Conditions of Assumption 6.6 that fail", column(hypotheses, "conditions_failed"), 0),
        every(
            "Lemma 6.13: the features miss at most exp(-√N) of the teacher",
            (row["largest_delta"] <= math.exp(-math.sqrt(row["N"])) for row in hypotheses),
        ),
        at_most("A third of the starts meet Theorem 6.8's hypotheses: standard errors off", abs(errors), 3),
        at_most("Each of those recovers: the longest time", column(tables["bounds"], "longest"), 1e12),
        at_least("The share of all starts that recover", column(tables["bounds"], "recovered"), 1 / 3),
        at_most("For s > 1, the time over Theorem 6.7's scale", column(slow, "over_6_7"), 1),
        at_most("For s > 1, the time over Theorem 6.8's scale", column(slow, "over_6_8"), 1),
    ]


def draw(tables: Tables) -> Figure:
    figure, (axis,) = new_figure(1, width=5)
    for index, row in enumerate(tables["bounds"]):
        r0, time = (column(tables["starts"], key, exponent=row["exponent"], covered=True) for key in ("r0", "time"))
        style = series_style(index) | {"linestyle": ""}
        axis.loglog(r0, time, label=f"s = {row['exponent']}, N = {row['N']}", **style)
    axis.set(xlabel="overlap at the start, $r_0$", ylabel="time to recover")
    axis.legend()
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Theorem 6.7 inside its hypotheses",
    claim="With N³ random features, an activation that meets Assumption 6.6 and a Gaussian start, the flow recovers "
    "the teacher about a third of the time or more, in time of order log(1 / ε) if the exponent s is 1, and 2^(s²) "
    "N^(7s) + log(1 / ε) otherwise.",
    method="Each exponent runs at the smallest N that the assumptions allow, with the arctan activation of section "
    "6.4. The exact flow is followed to ε = 0.01 from 120 random teachers, students and starts (quick: 30, and no s = "
    "4). The theorem has no constants, so each is taken as 1.",
    measure=measure,
    check=check,
    draw=draw,
    caption="The starts that meet the hypotheses of Theorem 6.8.",
    finding="The column over_6_7 is the longest time over the theorem's scale. For s = 1 it is the constant that the "
    "theorem leaves open. For s > 1 it says how loose the bound is.",
    shown={
        "hypotheses": "The settings. Covered is the share of starts that meet Theorem 6.8's hypotheses.",
        "bounds": "The share of all starts that recover, and the times of the covered ones.",
    },
)
