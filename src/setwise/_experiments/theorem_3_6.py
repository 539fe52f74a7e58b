"""Theorem 3.6 of the thesis: measures on which one S2 neuron is a ReLU that S3 approaches slowly."""

import math
from itertools import product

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
    mean_and_error,
)
from setwise._render.figures import new_figure, series_style

_D = 10


def measure(quick: bool, seed: int) -> Tables:
    rng, witnesses = np.random.default_rng(seed), []
    slope = separations.harmonic_coefficient(_D, 1) / math.sqrt(_D + 1)
    for first in np.linspace(-1, 1, 9):
        witness = separations.f2_witness(np.r_[first, math.sqrt(1 - first**2), np.zeros(_D - 1)])
        sets = np.stack([witness.sample(5000 if quick else 50_000, seed=rng) for _ in range(20)])
        mean, error = mean_and_error(separations.f2(sets) / slope)
        row = {"beta_1": first, "integrated": separations.f2(witness) / slope}
        witnesses.append(row | {"sampled": mean, "standard_error": error})
    bounds = [
        {
            "d": d,
            "budget": budget,
            "lower": separations.f2_bound(d, budget),
            "printed_scale": d**-2 * budget ** (-5 / d),
        }
        for d, budget in product((5, 10, 20), (10.0**k for k in range(1, 9, 2 if quick else 1)))
    ]
    return {"witnesses": witnesses, "bounds": bounds}


def check(tables: Tables) -> list[Check]:
    witnesses, bounds = tables["witnesses"], tables["bounds"]
    ramp, ratios = np.maximum(column(witnesses, "beta_1"), 0), []
    for d in distinct(bounds, "d"):
        ratio = column(bounds, "lower", d=d) / column(bounds, "printed_scale", d=d)
        ratios.append(ratio[-1] / ratio[-2])
    return [
        at_most(
            "On the witnesses f2 is a ReLU of β_1: largest miss", abs(column(witnesses, "integrated") - ramp), 1e-9
        ),
        at_most("The same on sampled sets", abs(column(witnesses, "sampled") - ramp), 0.06),
        every("Every S3 budget leaves an error", column(bounds, "lower") > 0),
        at_least("At large budgets the bound falls no faster than printed: growth of their ratio", ratios, 1),
    ]


def draw(tables: Tables) -> Figure:
    figure, (left, right) = new_figure(2)
    rows, bounds = tables["witnesses"], tables["bounds"]
    first = column(rows, "beta_1")
    left.plot(first, column(rows, "integrated"), label="on the measure", **series_style(0, markers=False))
    left.plot(first, column(rows, "sampled"), label="on sampled sets", **series_style(1) | {"linestyle": ""})
    left.set(xlabel="$β_1$", ylabel="f2 / its largest value", title=f"f2 on the witnesses, d = {_D}")
    for index, d in enumerate(distinct(bounds, "d")):
        right.loglog(
            column(bounds, "budget", d=d), column(bounds, "lower", d=d), label=f"d = {d}", **series_style(index)
        )
    right.set(xlabel="S3 norm allowed", ylabel="least sup error, from below", title="The cost of approaching f2")
    for axis in (left, right):
        axis.legend()
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Theorem 3.6: learning the second layer matters",
    claim="A function f2 of S2 norm at most 1 stays about d^-2 δ^(-5/d) away from every S3 network of norm δ, in which "
    "both hidden layers are frozen.",
    method="f2 is evaluated on the witnesses with density 1 + β·x, by quadrature and on sampled sets. The bound is the "
    "distance from that ReLU to a ball of the kernel's space. The theorem has no constant, so only the rate is "
    "checked.",
    measure=measure,
    check=check,
    draw=draw,
    caption="The higher the dimension, the less a larger norm helps.",
    shown={"witnesses": "f2 on the witnesses, over its largest value."},
)
