"""Draws the figures of the pages on ideas and on the papers, into docs/figures/.

    python docs/paper_figures.py

The diagrams are computed here. The experiments' figures come from the quick runs that the tests keep.
"""

from fractions import Fraction
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from setwise import quantized, separations
from setwise._experiments._run import find_experiment, load_tables
from setwise._render.figures import new_figure, series_style

ROOT = Path(__file__).parents[1]
BLUE, ORANGE = (series_style(index)["color"] for index in range(2))


def pooling() -> Figure:
    figure, (axis,) = new_figure(width=9, height=2.8)

    def box(x: float, y: float, text: str, colour: str = "0.93") -> Any:
        style = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "0.4"}
        return axis.text(x, y, text, ha="center", va="center", bbox=style)

    def arrow(start: Any, end: Any) -> None:
        style = {"arrowstyle": "->", "color": "0.3"}
        axis.annotate(
            "", (0, 0.5), (1, 0.5), xycoords=end, textcoords=start, arrowprops=style | {"shrinkA": 7, "shrinkB": 7}
        )

    rows = (2, 5, 1)
    total = box(3, 1, f"{sum(rows)}, {sum(x * x for x in rows)}", "#fbe3c8")
    for y, x in zip((2, 1, 0), rows, strict=True):
        element, network, features = box(0, y, f"x = {x}"), box(1, y, "  ψ  ", "#d5e4f0"), box(2, y, f"{x}, {x * x}")
        for start, end in ((element, network), (network, features), (features, total)):
            arrow(start, end)
    head = box(4, 1, "  ρ  ", "#d5e4f0")
    arrow(total, head)
    arrow(head, box(5, 1, "prediction"))
    titles = (
        "rows, in\nany order",
        "one network\nfor all rows",
        "features:\nhere x and x²",
        "pooled\nby a sum",
        "a second\nnetwork",
    )
    for x, title in enumerate(titles):
        axis.text(x, 2.5, title, ha="center", va="bottom", color="0.3")
    axis.set(xlim=(-0.5, 5.5), ylim=(-0.4, 3.2))
    axis.axis("off")
    return figure


def width() -> Figure:
    figure, (left, right) = new_figure(2, width=4.5, height=3)
    for pair in ((0, 6), (1, 5), (3, 3), (0, 4), (2, 2)):
        point = sum(pair), sum(x * x for x in pair)
        left.plot(*point, "o", color=BLUE)
        left.annotate("{{{}, {}}}".format(*pair), point, (8, -3), textcoords="offset points")
    left.set(
        xlabel="first feature: Σ x", ylabel="second feature: Σ x²", xlim=(3, 7.5), title="One feature confuses sets"
    )
    function = separations.scalar_hard_function(12)
    right.plot(range(1, 9), [function.error(size).lower for size in range(1, 9)], **series_style(0))
    right.set(xlabel="symmetric width", ylabel="least squared error", title="A hard target on sets of 12 numbers")
    return figure


def pairs() -> Figure:
    figure, (left, middle, right) = new_figure(3, width=3.1, height=3)
    points = np.array([(0.05, 0.55), (0.3, 0.95), (0.75, 0.9), (0.95, 0.45), (0.7, 0.15), (0.2, 0.15)])
    for point in points:
        left.annotate("", (0.5, -0.25), point, arrowprops={"arrowstyle": "->", "color": "0.6", "shrinkB": 14})
    left.text(0.5, -0.25, "Σ ψ(x)", ha="center", va="center")
    for pair in combinations(points, 2):
        middle.plot(*np.transpose(pair), color="0.75", linewidth=1)
    middle.text(0.5, -0.25, "Σ ψ(x, x′)", ha="center", va="center")
    for axis, title in ((left, "DeepSets: each alone"), (middle, "Pairwise: each with each")):
        axis.plot(*points.T, "o", color=BLUE, markersize=9)
        axis.set(title=title, xlim=(-0.05, 1.05), ylim=(-0.35, 1.05))
        axis.axis("off")
    dims = (2, 4, 8, 12, 16)
    needed = [separations.pairwise_hard_function(2 * d * d, d).width_needed(Fraction(1, 12))[0] for d in dims]
    right.semilogy(dims, needed, label="DeepSets, at least", **series_style(0))
    right.semilogy(dims, [1] * len(dims), label="pairwise", **series_style(1))
    right.set(xlabel="columns of an element", ylabel="symmetric width needed", xticks=dims)
    right.legend()
    return figure


def antisymmetry() -> Figure:
    figure, axes = new_figure(3, width=3.1, height=3.1)
    first, second = np.meshgrid(*[np.linspace(-3, 3, 200)] * 2)
    determinant = (first - second) * np.exp(-(first**2 + second**2) / 2)
    factor = 1 - np.exp(-((first - second) ** 2) / 6)
    panels = {
        "A determinant": determinant,
        "× a symmetric pair factor": factor,
        "= still antisymmetric": determinant * factor,
    }
    for axis, (title, values) in zip(axes, panels.items(), strict=True):
        axis.imshow(values / abs(values).max(), cmap="RdBu_r", vmin=-1, vmax=1, origin="lower", extent=(-3, 3, -3, 3))
        axis.plot([-3, 3], [-3, 3], "k:", linewidth=1)
        axis.set(title=title, xlabel="particle 1")
        axis.grid(False)
    axes[0].set(ylabel="particle 2")
    for axis in axes[::2]:
        axis.text(1.9, -2.1, "+", fontsize=16)
        axis.text(-2.3, 1.8, "−", fontsize=16)
    return figure


def coincidence() -> Figure:
    figure, (left, right) = new_figure(2, width=4.5, height=3)
    x = np.arange(-1, 8)
    for index, network in enumerate(quantized.example_networks()):
        style = {"color": ("0.8", ORANGE, "k")[index], "linewidth": (9, 4, 1)[index]}
        left.plot(x, [float(network(int(at))) for at in x], label="-".join(map(str, network.layout)), **style)
    left.set(xlabel="x", ylabel="output", ylim=(-0.1, 1.5), title="Three networks, one function")
    left.legend(ncols=3, fontsize="small", loc="upper center", columnspacing=1)
    rows = quantized.census_table(depth=2, width=range(1, 9)).rows
    for index, name in enumerate(("networks", "functions")):
        right.semilogy(range(1, 9), [getattr(row, name) for row in rows], label=name, **series_style(index))
    right.set(xlabel="width", ylabel="exact count", title="One hidden layer, weights -1, 0, 1")
    right.legend()
    return figure


def depth_4() -> Figure:
    figure, (left, right) = new_figure(2, width=4.5, height=3)
    family, bits, s = quantized.families.Depth4Family(4), "10110", 3
    cells, x = 3 * family.order - 1, np.linspace(0, 1, 1321)
    late = dict(zip(family.points, map(int, bits), strict=True))
    starts = [n * cells // s + (1 if late[Fraction(n, s)] else -1) for n in range(1, s)]
    stairs = 1 + sum(np.clip(cells * x - start, 0, 1) for start in starts)
    left.plot(x, s * x, color=BLUE, label="the line 3x")
    left.plot(x, stairs, color="k", label="a staircase")
    left.fill_between(x, stairs, np.maximum(s * x, stairs), color=ORANGE, label="the neuron's output")
    left.set_xticks([0, 1 / 3, 2 / 3, 1], ["0", "1/3\nearly: bit 0", "2/3\nlate: bit 1", "1"])
    left.set(title="One neuron stores several bits")
    left.legend(fontsize="small")
    function = family.encode(bits).function()
    right.fill_between(x, [float(function(at)) for at in x], color=ORANGE)
    labels = [f"{point}\n{bit}" for point, bit in late.items()]
    right.set_xticks([float(point) for point in family.points], labels)
    right.set(title=f"The network for the bits {bits}", xlim=(0.15, 0.9), ylim=(0, None), ylabel="output")
    return figure


def main() -> None:
    folder = ROOT / "docs" / "figures"
    folder.mkdir(exist_ok=True)
    figures = {
        draw.__name__.replace("_", "-"): draw() for draw in (pooling, width, pairs, antisymmetry, coincidence, depth_4)
    }
    # Those of figure-3.1 and repulsive-inputs are copied from full runs of `setwise reproduce`.
    for name in ("figure-6.1", "recovery-law", "approximation"):
        figures[name] = find_experiment(name).draw(load_tables(ROOT / "tests/experiments/data" / f"{name}.result")[1])
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=90)


if __name__ == "__main__":
    main()
