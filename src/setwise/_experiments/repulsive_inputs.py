"""Figure 3.1 of the thesis on sets whose elements repel each other, which section 3.6 leaves open."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from setwise import separations, symfunc
from setwise._experiments._experiment import (
    Check,
    Experiment,
    Row,
    Tables,
    at_least,
    at_most,
    column,
    mean_and_error,
    where,
)
from setwise._experiments._planted import DIM, SIZES, TRAIN_SIZE, draw_errors, medians, run
from setwise._render.figures import new_figure

_M = 100
_TARGETS = ("neuron", "smooth neuron")


def _on_curve(angles: np.ndarray) -> np.ndarray:
    """Carry the circle into the cube by its first five harmonics, scaled to the variance of the cube's own law."""
    multiples = angles[..., None] * np.arange(1, DIM // 2 + 1)
    return np.sqrt(6) * np.concatenate([np.cos(multiples), np.sin(multiples)], axis=-1)


def independent(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    return _on_curve(rng.uniform(-np.pi, np.pi, (count, size)))


def repulsive(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Return sets whose elements have the squared Vandermonde density on the circle."""
    return _on_curve(rng.permuted(np.angle(symfunc.sample_v(size, count, seed=rng)), axis=1))


_LAWS = {"independent": independent, "repulsive": repulsive}


def _close_pairs(name: str, size: int, rng: np.random.Generator) -> Row:
    """Count each set's pairs within a quarter of the mean spacing, over what independent elements give."""
    sets, reach = _LAWS[name](rng, 20_000 // size, size), np.pi / (2 * size)
    points = sets[..., 0] + 1j * sets[..., DIM // 2]
    first, second = np.triu_indices(size, 1)
    shares = (abs(np.angle(points[:, first] / points[:, second])) < reach).mean(1) / (reach / np.pi)
    gaps = (np.arange(1000) + 0.5) / 1000 * reach
    correlation = (1 - (np.sin(size * gaps / 2) / (size * np.sin(gaps / 2))) ** 2) * size / (size - 1)
    measured, error = mean_and_error(shares)
    exact = correlation.mean() if name == "repulsive" else 1.0
    return {"law": name, "size": size, "close_pairs": measured, "standard_error": error, "exact": exact}


def measure(quick: bool, seed: int) -> Tables:
    runs, spreads = [], []
    for target, number in product(_TARGETS, range(2 if quick else 3)):
        rng = np.random.default_rng([seed, _TARGETS.index(target), number])
        smooth = target == _TARGETS[1]
        neuron = (
            separations.smooth_neuron(DIM, width=_M, seed=rng) if smooth else separations.planted_neuron(DIM, seed=rng)
        )
        for name, law in _LAWS.items():
            case, twin = {"target": target, "law": name, "run": number}, np.random.default_rng([seed, number])
            runs += [case | row for row in run(neuron, _M, quick, twin, law=law)]
            for size in (TRAIN_SIZE, SIZES[-1]):
                spreads.append(case | {"size": size, "variance": neuron(law(rng, 6400 // size + 200, size)).var()})
    shares = [
        {"target": target, "size": size}
        | {
            "repulsive_over_independent": np.median(
                np.divide(*(column(spreads, "variance", target=target, size=size, law=law) for law in reversed(_LAWS)))
            )
        }
        for target, size in product(_TARGETS, (TRAIN_SIZE, SIZES[-1]))
    ]
    summary = [
        medians(runs, target=target, law=law, test_size=size)
        for target, law, size in product(_TARGETS, _LAWS, (TRAIN_SIZE, SIZES[-1]))
    ]
    pairs = [
        _close_pairs(name, size, np.random.default_rng([seed, size])) for name in _LAWS for size in (TRAIN_SIZE, 16)
    ]
    return {"runs": runs, "pairs": pairs, "variances": shares, "medians": summary}


def check(tables: Tables) -> list[Check]:
    rows = where(tables["medians"], law="repulsive")
    rough, smooth = where(rows, target=_TARGETS[0]), where(rows, target=_TARGETS[1], test_size=TRAIN_SIZE)
    close, error, exact = (column(tables["pairs"], key) for key in ("close_pairs", "standard_error", "exact"))
    return [
        at_most("Close pairs are as rare as the sine kernel says: standard errors off", abs(close - exact) / error, 4),
        at_most(
            "Repulsion makes the planted neuron vary less: the ratio of its variances",
            column(tables["variances"], "repulsive_over_independent", target=_TARGETS[0]),
            1,
        ),
        at_most(
            "Repulsive, neuron: the error of S1 over the better of S2 and S3",
            [row["S1"] / min(row["S2"], row["S3"]) for row in rough],
            1,
        ),
        at_least(
            "Repulsive, smooth neuron, N = 4: S3 over the worse of S1 and S2",
            [row["S3"] / max(row["S1"], row["S2"]) for row in smooth],
            1,
        ),
    ]


def draw(tables: Tables) -> Figure:
    figure, axes = new_figure(4, width=2.8)
    for index, (target, law) in enumerate(product(_TARGETS, _LAWS)):
        if index % 2:
            axes[index].sharey(axes[index - 1])
        draw_errors(axes[index], tables["runs"], f"{target}, {law}", target=target, law=law)
    axes[0].set(ylabel="squared error / variance at N = 4")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=4, frameon=False)
    return figure


EXPERIMENT = Experiment(
    title="Past Zweig's section 3.6: planted neurons on repulsive sets",
    claim="The thesis notes that functions of independent elements concentrate, and asks what happens under a "
    "repulsive law such as the squared Vandermonde density. The checks ask whether Figure 3.1's order carries over.",
    method="That density lives on a circle, which its first five harmonics carry into the 10 dimensions. The angles "
    "are independent under one law and repel under the other, so only the dependence differs. Training and testing are "
    "those of figure-3.1 at m = 100, without a penalty, on the same neurons for both laws.",
    measure=measure,
    check=check,
    draw=draw,
    caption="Errors are relative to the variance under their own law. Lines are medians, and bands span the runs.",
    finding="Repulsion does not undo the concentration, but adds to it: evenly spread elements give a steadier mean. "
    "At N = 4 the order of the classes is that of independent sets. This is measured for one way of carrying the "
    "density to vectors, and not proven.",
    revision=2,
    shown={
        "pairs": "Pairs within a quarter of the mean spacing, over the number that independent elements give.",
        "variances": "The target's variance on repulsive sets over that on independent ones: medians over the neurons.",
        "medians": "Median squared error on fresh sets, over the target's variance at N = 4.",
    },
)
