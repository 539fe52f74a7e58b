"""The true order of the recovery time in chapter 6 of the thesis. docs/thesis.md derives it."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from setwise import single_index
from setwise._experiments._experiment import Check, Experiment, Row, Tables, at_most, column, distinct, every, where
from setwise._render.figures import new_figure, series_style

_GUESSED_FROM, _OTHERS = (3, 4, 5, 6), (7, 8, 10)
_TIMES = (1e4, 1e6, 1e8, 1e10, 1e11)  # Starts are placed where the law gives these, short of the solver's horizon.


def _power(s: int) -> float:
    return 2 * (s - 1) * (s - 2) / s


def _start(s: int, time: float, cosine: float) -> float:
    return 0.1 * (single_index.recovery_law(s, 0.1, cosine=cosine) / time) ** (1 / _power(s))


def _bad_phase(s: int, cosine: float) -> Row:
    r0 = _start(s, 1e8, cosine)
    before, after = single_index.solve_flow(s, (r0, cosine, 1 - r0**2), (0.5e8, 1.5e8))
    return {
        "exponent": s,
        "cosine": cosine,
        "r0": r0,
        "r_before": before[0],
        "r_after": after[0],
        "cosine_after": after[1],
    }


def measure(quick: bool, seed: int) -> Tables:
    times = []
    settings = [*((0, law) for law in _TIMES), (0.004, _TIMES[-1])]
    for s, (delta, law) in product((*_GUESSED_FROM, *_OTHERS), settings):
        r0 = _start(s, law, 0.5)
        time = single_index.recovery_time(s, r0, delta=delta).time
        times.append({"exponent": s, "delta": delta, "r0": r0, "time": time, "over_law": time / law})
    slopes = []
    for s in distinct(times, "exponent"):
        exact, missing = (where(times, exponent=s, delta=delta) for delta in distinct(times, "delta"))
        slope = -np.diff(np.log(column(exact, "time")))[-1] / np.diff(np.log(column(exact, "r0")))[-1]
        slopes.append(
            {"exponent": s, "measured_power": slope, "law_power": _power(s), "printed_power": 4 * s}
            | {"time_over_law": exact[-1]["over_law"], "the_same_with_delta": missing[-1]["over_law"]}
        )
    phases = [_bad_phase(s, cosine) for s, cosine in product((3, 4, 6), (0, -0.5, -0.9, -0.99))]
    return {"powers": slopes, "times": times, "bad_phases": phases}


def check(tables: Tables) -> list[Check]:
    powers = tables["powers"]
    misses, new = abs(column(powers, "measured_power") / column(powers, "law_power") - 1), len(_GUESSED_FROM)
    return [
        at_most("The measured power against the law's, for s = 3 to 6: relative miss", misses[:new], 0.02),
        at_most("The same for s = 7, 8 and 10, which played no part in guessing the law", misses[new:], 0.02),
        at_most("The time itself, with nothing fitted: relative miss", abs(column(powers, "time_over_law") - 1), 0.1),
        at_most(
            "The same with δ = 0.004, which the proof leaves out", abs(column(powers, "the_same_with_delta") - 1), 0.1
        ),
        every(
            "Starts with a bad phase recover too, between half and one and a half of the law's time",
            (row["r_before"] < 0.5 and min(row["r_after"], row["cosine_after"]) > 0.99 for row in tables["bad_phases"]),
        ),
    ]


def draw(tables: Tables) -> Figure:
    figure, (left, right) = new_figure(2)
    for index, s in enumerate((3, 4, 6, 10)):
        rows, style = where(tables["times"], exponent=s, delta=0), series_style(index)
        r0, time = column(rows, "r0"), column(rows, "time")
        left.loglog(r0, time, label=f"s = {s}", **style | {"linestyle": ""})
        left.loglog(r0, time / column(rows, "over_law"), color=style["color"], linewidth=1)
    left.set(xlabel="first overlap $r_0$", ylabel="time to recover", title="Measured points, and the law's lines")
    powers = tables["powers"]
    exponents = column(powers, "exponent")
    right.plot(
        exponents, column(powers, "printed_power"), label="Theorem 6.8's bound", **series_style(1, markers=False)
    )
    right.plot(exponents, column(powers, "law_power"), label="the law", **series_style(0, markers=False))
    right.plot(exponents, column(powers, "measured_power"), label="measured", **series_style(2) | {"linestyle": ""})
    right.set(xlabel="information exponent s", ylabel="power of $1 / r_0$", ylim=(0, None))
    for axis in (left, right):
        axis.legend()
    return figure


EXPERIMENT = Experiment(
    title="Past Zweig's Theorem 6.8: the true recovery time",
    claim="For s ≥ 3 and a small first overlap r0, the flow of Theorem 6.5 recovers at a time close to "
    "C r0^(-2(s-1)(s-2)/s), where C is a known function of s and the first phase. The thesis bounds the power by 4s.",
    method="The flow is integrated from cos sθ = 1/2 until r and cos sθ pass 0.99 and v is below 0.01. The power is "
    "the slope between the two smallest starts. The law's power was first guessed from measurements at s = 3 to 6; its "
    "constant comes from the proof.",
    measure=measure,
    check=check,
    draw=draw,
    caption="The lines have no fitted parameter.",
    finding="The manual proves the law as r0 tends to 0, where the features miss nothing of the teacher (δ = 0). It "
    "holds from every phase but cos sθ = -1, so almost every start recovers, where Theorem 6.7 promises a third. Its "
    "accuracy at a given r0, and with δ > 0, is only measured.",
    shown={
        "powers": "The power of 1 / r0, and the time over the law's at the smallest start.",
        "bad_phases": "Starts that Theorem 6.8 leaves out, at half and at one and a half of the law's time.",
    },
    random=False,
)
