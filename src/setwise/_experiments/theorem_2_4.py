"""Theorem 2.4 of the thesis: products of power sums are orthogonal up to weight N, and no further."""

import math
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from setwise import symfunc
from setwise._experiments._experiment import (
    Check,
    Experiment,
    Row,
    Tables,
    at_most,
    column,
    every,
    mean_and_error,
    where,
)
from setwise._render.figures import new_figure, series_style

_SAMPLED_N = 3


def _printed(lam: tuple[int, ...], mu: tuple[int, ...]) -> int:
    """Return the theorem's value for unnormalised power sums."""
    return math.prod(k ** lam.count(k) * math.factorial(lam.count(k)) for k in set(lam)) if lam == mu else 0


def _compare(n: int, weights: range) -> Row:
    shapes = [shape for weight in weights for shape in symfunc.partitions(weight)]
    gaps = [abs(symfunc.inner_product(lam, mu, n=n) - _printed(lam, mu)) for lam, mu in product(shapes, repeat=2)]
    return {"pairs": len(gaps), "least_gap": min(gaps), "largest_gap": max(gaps)}


def measure(quick: bool, seed: int) -> Tables:
    exact = [
        {"weight": name, "N": n} | _compare(n, weights)
        for n in range(2, 6 if quick else 9)
        for name, weights in (("up to N", range(1, n + 1)), ("N + 1", range(n + 1, n + 2)))
    ]
    n, sampled = _SAMPLED_N, []
    sums = symfunc.power_sums(symfunc.sample_v(n, 50_000 if quick else 400_000, seed=seed), 2 * n, normalised=False)
    for k in range(1, 2 * n + 1):
        for name, shape in (("p_k", (k,)), ("p_1^k", (1,) * k)):
            scale = _printed(shape, shape)
            mean, error = mean_and_error(abs(sums[:, np.array(shape) - 1].prod(axis=1)) ** 2 / scale)
            value = symfunc.inner_product(shape, shape, n=n) / scale
            sampled.append({"function": name, "k": k, "exact": value, "sampled": mean, "standard_error": error})
    return {"exact": exact, "sampled": sampled}


def check(tables: Tables) -> list[Check]:
    exact, sampled = tables["exact"], tables["sampled"]
    misses = abs(column(sampled, "sampled") - column(sampled, "exact")) / column(sampled, "standard_error")
    return [
        at_most("Largest gap to the theorem, up to weight N", column(exact, "largest_gap", weight="up to N"), 0),
        every(
            "At weight N + 1 every pair is off by exactly one",
            (row["least_gap"] == row["largest_gap"] == 1 for row in where(exact, weight="N + 1")),
        ),
        at_most("Sampled against exact norms, in standard errors", misses, 5),
    ]


def draw(tables: Tables) -> Figure:
    figure, (axis,) = new_figure(width=6.4)
    for index, (name, shown) in enumerate((("p_k", "$p_k$"), ("p_1^k", "$p_1^k$"))):
        rows, style = where(tables["sampled"], function=name), series_style(index)
        axis.plot(column(rows, "k"), column(rows, "exact"), label=f"{shown}, exact", **style | {"marker": ""})
        points = column(rows, "k"), column(rows, "sampled"), 2 * column(rows, "standard_error")
        axis.errorbar(*points, label=f"{shown}, sampled", **style | {"linestyle": ""})
    axis.axvline(_SAMPLED_N, color="0.5", linestyle=":", label=f"weight N = {_SAMPLED_N}")
    axis.set(xlabel="weight k", ylabel="squared norm / the theorem's value")
    axis.legend()
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Theorem 2.4: orthogonal power sums, and where that ends",
    claim="Under the law V of the eigenvalues of a random unitary N × N matrix, products of power sums of weight at "
    "most N are orthogonal, and their norms do not depend on N.",
    method="Every pair of products is integrated exactly, by characters of the symmetric group. Sampled sets give an "
    "independent estimate on both sides of the limit.",
    measure=measure,
    check=check,
    draw=draw,
    caption="The formula holds up to weight N and not beyond. Bars are two standard errors.",
    shown={"exact": "Exact gaps between the inner product of unnormalised power sums and the theorem's formula."},
)
