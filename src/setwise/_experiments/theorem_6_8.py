"""Theorems 6.7 and 6.8 of the thesis: recovery time against the information exponent."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from setwise import single_index
from setwise._experiments._experiment import (
    Check,
    Experiment,
    Tables,
    at_least,
    at_most,
    column,
    every,
)
from setwise._render.figures import new_figure, series_style

_N, _EXPONENTS, _OVERLAPS = 25, (1, 2, 3, 4, 5), (0.3, 0.1, 0.03, 0.01)


def measure(quick: bool, seed: int) -> Tables:
    fixed, random = [], []
    for s, r0 in product(_EXPONENTS, _OVERLAPS):
        found = single_index.recovery_time(s, r0)
        fixed.append({"exponent": s, "r0": r0, "time": found.time, "log10_printed_scale": found.log10_printed_scale})
    for s in _EXPONENTS:
        rate = single_index.recovery_rate(_N, s, runs=9 if quick else 100, horizon=1e9, seed=seed)
        low, middle, high = np.quantile(rate.times, (0.25, 0.5, 0.75), method="nearest")
        random.append(
            {"exponent": s, "runs": len(rate.times), "recovered": rate.rate, "standard_error": rate.standard_error}
            | {"lower_quartile": low, "median_time": middle, "upper_quartile": high}
        )
    return {"fixed_starts": fixed, "random_starts": random}


def check(tables: Tables) -> list[Check]:
    fixed = tables["fixed_starts"]
    times = column(fixed, "time").reshape(len(_EXPONENTS), len(_OVERLAPS))
    return [
        at_most("For s = 1 the start hardly matters: longest over shortest time", times[0].max() / times[0].min(), 1.5),
        every("From each start, the time grows with s from 2 on", (np.diff(times[1:], axis=0) > 0).flat),
        at_least("The share of random starts that recover", column(tables["random_starts"], "recovered"), 1 / 3),
        every("Their median time grows with s", np.diff(column(tables["random_starts"], "median_time")) > 0),
    ]


def draw(tables: Tables) -> Figure:
    figure, (left, right) = new_figure(2)
    for index, r0 in enumerate(_OVERLAPS):
        left.semilogy(
            _EXPONENTS, column(tables["fixed_starts"], "time", r0=r0), label=f"$r_0$ = {r0}", **series_style(index)
        )
    low, middle, high = (
        column(tables["random_starts"], key) for key in ("lower_quartile", "median_time", "upper_quartile")
    )
    right.semilogy(_EXPONENTS, middle, label="median", **series_style(0))
    right.fill_between(_EXPONENTS, low, high, color="0.85", label="middle half")
    for axis, title in ((left, "From cos sθ = 1/2"), (right, f"From random starts, N = {_N}")):
        axis.set(xlabel="information exponent s", ylabel="time to recover", xticks=_EXPONENTS, title=title)
        axis.legend(loc="upper left")
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Theorem 6.8: recovery time and the information exponent",
    claim="From an overlap r0 and a good phase, the flow recovers to within ε in time of order log(1 / ε) if the "
    "exponent s is 1, and 2^(s²) r0^(-4s) + log(1 / ε) otherwise. A random start succeeds about a third of the time or "
    "more.",
    method="The population flow is integrated until r and cos sθ pass 0.99 and v is below 0.01, from fixed starts and "
    "from random teachers, features and starts. The random starts lie outside Theorem 6.7's hypotheses. They use "
    "the setting of section 6.5, whose activation breaks Assumption 6.6(iv), and its 100 features, where the proof "
    "takes of order N³. The result theorem-6.7 runs inside them.",
    measure=measure,
    check=check,
    draw=draw,
    caption="The time grows geometrically with the exponent.",
    finding="The printed scale is an upper bound without a constant, and lies so many orders of magnitude above the "
    "measured times that no run could contradict it. It is shown as an illustration, and not checked. The result "
    "recovery-law gives the true order, and explains why far more than a third of the starts recover.",
    shown={
        "random_starts": "Random starts, followed up to time 1e9.",
        "fixed_starts": "Fixed starts, beside the logarithm of the printed scale.",
    },
)
