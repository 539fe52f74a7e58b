"""Section 2 of Milanta's paper: three different networks with one function."""

from fractions import Fraction

import numpy as np
from matplotlib.figure import Figure

from setwise import quantized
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

_TENTS = {0: 1, 1: -2, 2: 1, 4: 1, 5: -2, 6: 1}


def measure(quick: bool, seed: int) -> Tables:
    networks, tents = quantized.example_networks(), quantized.PiecewiseLinear(jumps=_TENTS)
    rows = [
        {"network": f"Φ{number}", "layout": "-".join(map(str, network.layout)), "connections": network.connections}
        | {"equals_two_tents": network.function() == tents}
        for number, network in enumerate(networks, 1)
    ]
    values = [
        {"network": row["network"], "x": float(x), "value": float(network(x))}
        for row, network in zip(rows, networks, strict=True)
        for x in (Fraction(k, 4) for k in range(-4, 29))
    ]
    return {"networks": rows, "values": values}


def check(tables: Tables) -> list[Check]:
    rows, x = tables["networks"], column(tables["values"], "x")
    tents = np.maximum(1 - abs(x - 1), 0) + np.maximum(1 - abs(x - 5), 0)
    return [
        at_least("The networks have different layouts", len(distinct(rows, "layout")), 3),
        every("Each is two unit tents, on the whole line", (row["equals_two_tents"] for row in rows)),
        at_most("Evaluated layer by layer, the largest miss", abs(column(tables["values"], "value") - tents), 0),
    ]


def draw(tables: Tables) -> Figure:
    figure, axes = new_figure(3, width=3.5, height=2.4)
    for axis, row in zip(axes, tables["networks"], strict=True):
        values = where(tables["values"], network=row["network"])
        axis.plot(column(values, "x"), column(values, "value"), **series_style(0, markers=False))
        axis.set(xlabel="x", ylabel="output", title=f"{row['network']}: {row['layout']}")
    return figure


EXPERIMENT = Experiment(
    title="Milanta, section 2: three networks, one function",
    claim="Three different ReLU networks compute the same function.",
    method="The printed matrices are reduced to a canonical form in rational arithmetic. In the formulas beside the "
    "first and third, we read -2r(x - 4) as -2r(x - 5), as the matrices do.",
    measure=measure,
    check=check,
    draw=draw,
    caption="Each title gives the sizes of the layers.",
    shown={"networks": "The three networks."},
    random=False,
)
