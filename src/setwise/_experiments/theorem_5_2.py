"""Theorem 5.2 of the thesis: sums of Slater determinants against one determinant with a Jastrow factor."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from setwise import fermions, separations
from setwise._experiments._experiment import (
    Check,
    Correction,
    Experiment,
    Row,
    Tables,
    after_data,
    at_least,
    at_most,
    column,
    distinct,
    every,
    where,
)
from setwise._render.figures import new_figure, series_style

_THRESHOLD = 0.3
_FITTED_N, _FITTED_R = 4, 0.9
# For each N, a value of 1 - r at which the printed claim holds.
_RESTORING = {6: Fraction(3, 10**7), 8: Fraction(4, 10**9)}


def _radii(n: int) -> dict[str, Fraction]:
    return {"printed": Fraction(1, 8 * n**4 + 8), "corrected": _RESTORING[n]}


def _threshold_row(n: int, radius: str) -> Row:
    gap, claimed = _radii(n)[radius], math.exp(n * n)
    needed = separations.determinants_needed(n, 1 - gap, error=_THRESHOLD)
    row = {"radius": radius, "N": n, "one_minus_r": float(gap), "claimed": claimed}
    return row | {"necessary": needed.necessary, "sufficient": needed.sufficient}


def _fits(quick: bool, seed: int) -> Iterator[Row]:
    wave, ring = separations.HardWavefunction(_FITTED_N, _FITTED_R), fermions.ring(_FITTED_N)
    samples, steps = (20_000, 200) if quick else (80_000, 600)

    def fitted(model: fermions.Slater | fermions.Jastrow, steps: int) -> Row:
        fit = fermions.fit_function(
            model, lambda angles: wave(np.exp(1j * angles[..., 0])), steps=steps, samples=samples, seed=seed
        )
        return {"error": fit.error, "standard_error": fit.standard_error}

    for count in range(1, 3 if quick else 7):
        slater = fermions.Slater(ring, n_determinants=count, complex=True, n_basis=25, seed=seed)
        bound = separations.slater_error(_FITTED_N, _FITTED_R, count)
        row = {"ansatz": "Slater", "determinants": count, "lower": bound.lower, "upper": bound.upper}
        yield row | fitted(slater, steps)
    jastrow = fermions.Jastrow(ring, complex=True, n_basis=13, seed=seed)
    yield {"ansatz": "Jastrow", "determinants": 1, "lower": None, "upper": None} | fitted(jastrow, steps * 3 // 2)


def measure(quick: bool, seed: int) -> Tables:
    curves = []
    for (radius, gap), power in product(_radii(6).items(), range(8, 42)):
        count = round(10 ** (power / 2))
        bound = separations.slater_error(6, 1 - gap, count)
        curves.append({"radius": radius, "determinants": count, "lower": bound.lower, "upper": bound.upper})
    built = separations.JastrowConstruction(separations.HardWavefunction(_FITTED_N, _FITTED_R), terms=40)
    return {
        "thresholds": [_threshold_row(n, radius) for n in _RESTORING for radius in _radii(n)],
        "curves": curves,
        "construction": [{"terms": built.terms, "largest_error": built.measured_error(draws=20, seed=seed)}],
        "fits": list(_fits(quick, seed)),
    }


def check(tables: Tables) -> list[Check]:
    printed, corrected = (where(tables["thresholds"], radius=name) for name in ("printed", "corrected"))
    slater, (jastrow,) = where(tables["fits"], ansatz="Slater"), where(tables["fits"], ansatz="Jastrow")
    error, noise = column(slater, "error"), column(slater, "standard_error")
    return [
        every(
            "At the printed r, fewer than e^(N²) determinants reach 3/10",
            (row["sufficient"] < row["claimed"] for row in printed),
        ),
        at_least("A separation remains there: the determinants necessary", column(printed, "necessary"), 1e8),
        *after_data(
            every(
                "At the corrected r, picked to this end, e^(N²) determinants do not reach 3/10",
                (row["necessary"] > row["claimed"] for row in corrected),
            )
        ),
        every(
            "No fitted Slater sum beats the lower bound, within 4 standard errors",
            error + 4 * noise >= column(slater, "lower"),
        ),
        at_most(
            "Fitting works: the error less 4 standard errors, above the upper bound",
            error - 4 * noise - column(slater, "upper"),
            0.05,
        ),
        at_most(
            "One fitted Jastrow over the lower bound for one determinant",
            (jastrow["error"] + 4 * jastrow["standard_error"]) / slater[0]["lower"],
            1,
        ),
        at_most(
            "The error of Lemma 5.9's Jastrow of exp neurons", column(tables["construction"], "largest_error"), 1e-4
        ),
    ]


def draw(tables: Tables) -> Figure:
    figure, (left, right) = new_figure(2, height=3.9)
    for index, radius in enumerate(distinct(tables["curves"], "radius")):
        x, lower, upper = (column(tables["curves"], key, radius=radius) for key in ("determinants", "lower", "upper"))
        left.fill_between(
            x,
            lower,
            upper,
            facecolor=("0.75", "white")[index],
            edgecolor="0.2",
            hatch="///" * index,
            label=f"{radius} r",
        )
    left.plot(
        [x[0], math.exp(36), math.exp(36)],
        [_THRESHOLD, _THRESHOLD, 0],
        label="claimed floor",
        **series_style(1, markers=False),
    )
    left.set(
        xscale="log",
        xlabel="determinants L",
        ylabel="least squared error (within the band)",
        title="Exact bounds, N = 6",
    )
    slater = where(tables["fits"], ansatz="Slater")
    counts = column(slater, "determinants")
    right.fill_between(
        counts, column(slater, "lower"), column(slater, "upper"), color="0.85", label="bounds for Slater"
    )
    for index, name in enumerate(("Slater", "Jastrow")):
        x, y, noise = (column(tables["fits"], key, ansatz=name) for key in ("determinants", "error", "standard_error"))
        right.errorbar(
            x, y, 2 * noise, label=f"fitted {name}", **series_style(2 * index) | {"linestyle": "", "markersize": 6}
        )
    right.set(
        yscale="log",
        xlabel="determinants L",
        ylabel="squared error",
        xticks=counts,
        title=f"Fits, N = {_FITTED_N}, r = {_FITTED_R}",
    )
    for axis in (left, right):
        axis.legend(
            loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, frameon=False, columnspacing=1, handletextpad=0.4
        )
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Theorem 5.2: Slater against Jastrow",
    claim="One determinant with a small Jastrow network approximates a function G* of unit norm that no sum of up to "
    "e^(N²) Slater determinants approaches to within a squared error of 3/10.",
    method="The bounds count the terms of G* exactly. Slater sums and one Jastrow are then "
    "fitted by Adam and tested on fresh points. Fits use N = 4 and r = 0.9, where a few determinants matter; the "
    "bounds hold there too.",
    measure=measure,
    check=check,
    draw=draw,
    caption="At the printed r the band crosses the claimed floor; with r closer to 1 it clears it. Bars are two "
    "standard errors.",
    shown={
        "fits": "Squared errors against G*.",
        "thresholds": "The determinants that a squared error of 3/10 takes, beside the claimed e^(N²).",
    },
    correction=Correction(
        printed="With r = 1 - 1/(8N⁴ + 8), every sum of at most e^(N²) determinants has squared error at least 3/10.",
        corrected="Only partitions with at most N / 2 parts contribute to G*, so it has fewer large terms than the "
        "proof counts, and its own largest determinants reach 3/10 sooner. A very strong separation remains. An r "
        "exponentially close to 1 restores the lower bound of e^(N²). The series of Lemma 5.9 then has exponentially "
        "many terms, and theorem-5.2-repaired replaces it by a deeper network.",
        table="thresholds",
    ),
)
