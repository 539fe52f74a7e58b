"""Figure 3.1 of the thesis: S1, S2 and S3 networks trained on planted neurons."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from setwise import separations
from setwise._experiments._experiment import (
    Check,
    Experiment,
    Row,
    Tables,
    after_data,
    at_least,
    at_most,
    column,
    where,
)
from setwise._experiments._planted import DIM, KINDS, SIZES, TRAIN_SIZE, draw_errors, medians, run
from setwise._render.figures import new_figure

_PENALTY = 0.01
_ALIKE = 3  # The largest factor between two errors that are called alike.
_ROUGH, _SMOOTH, _SHRUNK, _GROWN = "neuron", "smooth neuron", "neuron, small norm", "initial law, large norm"
# The target, m and the penalty. The first four are the thesis's panels.
_CASES = (
    *((target, m, 0) for m in (100, 200) for target in (_ROUGH, _SMOOTH)),
    *((target, 100, _PENALTY) for target in (_ROUGH, _SMOOTH)),
    *((target, 100, 0) for target in (_SHRUNK, _GROWN)),
)
# The root mean square norms of a row under the networks' initial law, and under the planted law.
_SMALL_NORM, _LARGE_NORM = 3**-0.5, (1.25 * (DIM + 1)) ** 0.5


def _neuron(target: str, m: int, rng: np.random.Generator) -> separations.Neuron:
    if target == _SMOOTH:
        return separations.smooth_neuron(DIM, width=m, seed=rng)
    if target == _GROWN:
        row = rng.uniform(-1, 1, (1, DIM + 1))
        return separations.Neuron(row * _LARGE_NORM / np.linalg.norm(row), np.array([0.5]))
    return separations.planted_neuron(DIM, norm=_SMALL_NORM if target == _SHRUNK else None, seed=rng)


def measure(quick: bool, seed: int) -> Tables:
    runs = []
    for (target, m, penalty), number in product(_CASES, range(2 if quick else 3)):
        # Cases that differ in the penalty or the norm alone share their data and their starting weights.
        rng = np.random.default_rng([seed, m, target == _SMOOTH, number])
        case = {"target": target, "m": m, "penalty": penalty, "run": number}
        runs += [case | row for row in run(_neuron(target, m, rng), m, quick, rng, penalty=penalty)]
    summary = [
        medians(runs, target=target, m=m, penalty=penalty, test_size=size)
        for (target, m, penalty), size in product(_CASES, (TRAIN_SIZE, SIZES[-1]))
    ]
    return {"runs": runs, "medians": summary, "order": [_order_row(runs, size) for size in SIZES]}


def _order_row(runs: list[Row], size: int) -> Row:
    s1, s2, s3 = (column(runs, "test_error", target=_SMOOTH, penalty=0, test_size=size, network=k) for k in KINDS)
    factors = np.maximum(s1 / s2, s2 / s1)
    holds = (factors <= _ALIKE) & (s3 > np.maximum(s1, s2))
    return {"test_size": size, "runs": len(holds), "as_claimed": holds.sum(), "largest_factor_S1_S2": factors.max()}


def _behind(row: Row) -> float:
    return row["S3"] / max(row["S1"], row["S2"])


def check(tables: Tables) -> list[Check]:
    plain, runs = where(tables["medians"], penalty=0), where(tables["runs"], penalty=0, test_size=TRAIN_SIZE)
    groups = [where(runs, target=target, m=m, network=kind) for (target, m, _), kind in product(_CASES[:4], KINDS)]
    ratios = [np.median(column(group, "train_error") / column(group, "test_error")) for group in groups]
    rough, smooth = where(plain, target=_ROUGH), where(plain, target=_SMOOTH, test_size=TRAIN_SIZE)
    small = where(tables["medians"], m=100, test_size=TRAIN_SIZE)
    free, held = (where(small, target=_SMOOTH, penalty=penalty)[0] for penalty in (0, _PENALTY))
    lead = {row["target"]: row["S2"] / row["S1"] for row in where(small, penalty=0)}
    return [
        at_most("Training works: the largest median of training over test error", ratios, 0.5),
        at_most(
            "Neuron: the error of S1 over the better of S2 and S3", [r["S1"] / min(r["S2"], r["S3"]) for r in rough], 1
        ),
        *after_data(
            at_least("Smooth neuron, at N = 4 only: S3 over the worse of S1 and S2", list(map(_behind, smooth)), 1),
            at_most(
                "Smooth neuron, at N = 4 only: the factor between S1 and S2",
                [max(r["S1"] / r["S2"], r["S2"] / r["S1"]) for r in smooth],
                _ALIKE,
            ),
            at_least(
                "There S3 loses to a constant: its error over the constant's",
                [r["S3"] / r["constant"] for r in smooth],
                1,
            ),
            at_most("The penalty narrows the gap of S3 there, to this share", _behind(held) / _behind(free), 1),
            at_least(
                "The lead of S1 over S2 follows the norm: its least at the large norm, over that at the small one",
                min(lead[_ROUGH], lead[_GROWN]) / lead[_SHRUNK],
                1,
            ),
        ),
    ]


def draw(tables: Tables) -> Figure:
    figure, axes = new_figure(4, rows=2, width=2.8, height=2.9)
    for axis, (target, m, penalty) in zip(axes, _CASES, strict=True):
        title = f"{target}, {'penalty' if penalty else f'm = {m}'}"
        draw_errors(axis, tables["runs"], title, target=target, m=m, penalty=penalty)
    for axis in axes[::4]:
        axis.set(ylabel="squared error / variance at N = 4")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=4, frameon=False)
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Figure 3.1: planted neurons",
    claim="S1 trains all three layers of a network, S2 freezes the first, and S3 the first two. Trained on sets of "
    "four, S1 learns a planted neuron that S2 and S3 cannot, though their frozen layers are ten times as wide, because "
    "its weights follow another law than theirs. On a smooth neuron that S2 can represent, S1 and S2 are alike and S3 "
    "is worse.",
    method="Each run draws its own neuron, networks and 100 training sets in [-3, 3]^10; there are 3 runs (quick: 2). "
    "S1 has m neurons a layer. Adam takes the thesis's 5,000 steps at rate 0.0005 (quick: 200 larger ones). The thesis "
    "adds a penalty on the path norm, and gives no weight for it; we train without one, and with 0.01. "
    "Two more targets exchange the norms of the planted law and of the "
    "networks' initial law.",
    measure=measure,
    check=check,
    draw=draw,
    caption="Top: the thesis's four panels, without a penalty. Bottom, at m = 100: with the penalty, and with the "
    "norms exchanged. Lines are medians over the runs, and bands span all of them.",
    finding="The first half holds: S1 is far ahead on the planted neuron. But its lead comes from the size of the "
    "planted weights, not from their law. The second half is dependable only near the training size, and is checked "
    "only there. The last table counts the runs that show it at each size. S3 falls behind by overfitting: it loses "
    "to a constant, and the penalty narrows its gap.",
    shown={
        "medians": "Median squared error on fresh sets, over the target's variance at N = 4.",
        "order": "The smooth neuron without a penalty: runs with S1 and S2 within a factor of 3, and S3 behind both.",
    },
    revision=3,
)
