"""What the experiments on Milanta's three theorems share: counts, bounds and families, in bits."""

import math
from typing import Any

import numpy as np

from setwise import quantized
from setwise._experiments._experiment import Check, Row, Tables, column, every
from setwise._render.figures import series_style


def census_row(*, counted: bool, **family: Any) -> Row:
    """Return the exact counts of a family, where ``counted``, and its proven bounds."""
    found = quantized.census(bounds_only=not counted, **family)
    counts = {"networks": found.networks, "functions": found.functions}
    network_bits = found.bounds.upper["Proposition 1" if found.depth else "networks"]
    return counts | {
        "network_bits": network_bits,
        "lower_bits": found.bounds.lower_bits,
        "upper_bits": found.bounds.upper_bits,
    }


def family_row(family: Any) -> Row:
    """Build every member of a family, and count the functions that differ and those that decode to their choice."""
    networks = {choice: family.encode(choice) for choice in family.choices()}
    functions = {choice: network.function() for choice, network in networks.items()}
    return {
        "depth": max(network.depth for network in networks.values()),
        "width": max(network.width for network in networks.values()),
        "connections": max(network.connections for network in networks.values()),
        "members": family.size,
        "different": len(set(functions.values())),
        "decoded": sum(family.decode(function) == choice for choice, function in functions.items()),
    }


def check_counts(tables: Tables) -> list[Check]:
    """Check the table ``counts`` against its bounds, and the table ``families`` against its sizes."""
    counted = [row for row in tables["counts"] if row["functions"] is not None]
    return [
        every(
            "Each exact count lies between its proven bounds",
            (row["lower_bits"] <= math.log2(row["functions"]) <= row["upper_bits"] for row in counted),
        ),
        every(
            "In each family all members differ, and decode from the function alone",
            (row["members"] == row["different"] == row["decoded"] for row in tables["families"]),
        ),
    ]


def draw_counts(axis: Any, rows: list[Row], size: str, *, log: bool = True) -> None:
    """Plot networks, functions and bounds against the column ``size``."""
    x = column(rows, size)
    axis.fill_between(
        x, column(rows, "lower_bits"), column(rows, "upper_bits"), color="0.85", label="functions, proven"
    )
    axis.plot(x, column(rows, "network_bits"), label="networks", **series_style(2, markers=False))
    axis.plot(x, np.log2(column(rows, "functions")), label="functions, counted", **series_style(0))
    axis.set(xlabel=size, ylabel="bits: log2 of the count")
    if log:
        axis.set(xscale="log", yscale="log")
