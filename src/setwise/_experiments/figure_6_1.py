"""Figure 6.1 of the thesis: descent on one symmetric neuron, beside the flow of Theorem 6.5."""

import numpy as np
from matplotlib.figure import Figure

from setwise import single_index, symfunc
from setwise._experiments._experiment import (
    Check,
    Experiment,
    Row,
    Tables,
    at_least,
    at_most,
    column,
    distinct,
    where,
)
from setwise._render.figures import new_figure

_N, _RATE, _STEPS = 25, 0.25, 200
_KEPT_STEPS = np.r_[0:40, 40 : _STEPS + 1 : 2]
_STATISTICS = {"r": "overlap r", "cosine": "phase cos 3θ", "v": "orthogonal part v"}


def _rise_times(path: np.ndarray, step: float, s: int, delta: float) -> Row:
    """Time the climb of r to 0.9, from its last value below 0.2: in descent, and in the ODE restarted there."""
    start = max(np.flatnonzero(path[:, 0] < 0.2), default=0)
    times = np.arange(len(path) - start) * step
    climbs = {"rise": path[start:], "ODE_rise": single_index.solve_flow(s, path[start], times, delta=delta)}
    return {name: next(iter(times[climb[:, 0] > 0.9]), None) for name, climb in climbs.items()}


def measure(quick: bool, seed: int) -> Tables:
    paths, runs = [], []
    for run in range(3 if quick else 10):
        rng = np.random.default_rng([seed, run])
        teacher, student = single_index.Teacher(_N, seed=rng), single_index.Student(_N, seed=rng)
        sums, s = symfunc.sample_v_power_sums(_N, 50_000, student.degree, seed=rng), teacher.exponent
        y, delta = teacher.from_power_sums(sums), student.delta(teacher)
        directions = single_index.descend(student, sums, y, teacher.link, rate=_RATE, steps=_STEPS, seed=rng)
        path, times = teacher.summary(directions), np.arange(_STEPS + 1) * _RATE * s * abs(teacher.link[s])
        flow = single_index.solve_flow(s, path[0], times, delta=delta)
        keys = ("time", *_STATISTICS, *(f"flow_{key}" for key in _STATISTICS))
        paths += [
            {"run": run} | dict(zip(keys, row, strict=True))
            for row in np.column_stack([times, path, flow])[_KEPT_STEPS]
        ]
        runs.append(
            {"run": run, "delta": delta, "first_r": path[0, 0], "first_cosine": path[0, 1]}
            | {f"last_{key}": value for key, value in zip(_STATISTICS, path[-1], strict=True)}
            | _rise_times(path, times[1], s, delta)
        )
    return {"runs": runs, "paths": paths}


def check(tables: Tables) -> list[Check]:
    runs = tables["runs"]
    recovered = (column(runs, "last_r") > 0.9) & (column(runs, "last_cosine") > 0.9)
    gaps = abs(column(runs, "rise") / column(runs, "ODE_rise") - 1)
    return [
        at_least("The share of runs that end with r and cos 3θ above 0.9", recovered.mean(), 0.6),
        at_most("The median of v at the end", np.median(column(runs, "last_v")), 0.05),
        at_most(
            "Descent follows the ODE: the median relative gap in rise time", np.median(np.nan_to_num(gaps, nan=1)), 0.25
        ),
        at_most("The features miss little of the teacher: the median δ", np.median(column(runs, "delta")), 0.002),
    ]


def draw(tables: Tables) -> Figure:
    figure, axes = new_figure(3, width=3.6)
    for axis, (key, name) in zip(axes, _STATISTICS.items(), strict=True):
        for run in distinct(tables["paths"], "run"):
            rows = where(tables["paths"], run=run)
            axis.plot(column(rows, "time"), column(rows, key), color="#8fb4d4", linewidth=2.2, label="descent")
            axis.plot(column(rows, "time"), column(rows, f"flow_{key}"), "k--", linewidth=0.8, zorder=3, label="ODE")
        axis.set_xscale("symlog", linthresh=5, linscale=0.7)
        axis.set_xticks([0, 5, 10, 20, 40, 80], ["0", "5", "10", "20", "40", "80"])
        axis.set(xlabel="time (logarithmic from 5)", ylabel=name, xlim=(0, None))
    axes[-1].legend(handles=axes[-1].lines[:2])
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Figure 6.1: learning one symmetric neuron",
    claim="With N = 25, 100 frozen features and 50,000 sets, preconditioned descent recovers the teacher's direction: "
    "r and cos 3θ rise to 1 and v falls to 0, as in the ODE of Theorem 6.5.",
    method="Each of 10 runs (quick: 3) draws its own teacher, features, data and start. It takes 200 steps at rate "
    "0.25, in place of 20,000 at 0.0025. The ODE starts from the same point and has no fitted parameter. Recovery is "
    "up to a cube root of unity, and an unlucky start can take longer than the run.",
    measure=measure,
    check=check,
    draw=draw,
    caption="Where r is small, sampling noise shifts the time of escape, so a run can lead or trail its ODE. "
    "The first large step overshoots in v.",
    shown={"runs": "Each run's start and end. A rise is the time from r = 0.2 to 0.9; the ODE restarts for it."},
)
