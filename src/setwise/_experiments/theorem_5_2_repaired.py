"""Both halves of the thesis's Theorem 5.2 at one r, with a Jastrow network that squares again and again."""

import math
from fractions import Fraction

import numpy as np
from matplotlib.figure import Figure

from setwise import separations
from setwise._experiments._experiment import Check, Experiment, Row, Tables, at_least, at_most, column
from setwise._render.figures import new_figure, series_style

_ERROR = 1e-6
_SIZES = (6, 8, 12, 16, 24, 32)


def _network(n: int, gap: Fraction | None = None) -> separations.SquaringJastrow:
    wave = separations.HardWavefunction(n, 1 - (gap or Fraction(1, 16 * n * 8**n)))
    return separations.SquaringJastrow(wave, error=_ERROR)


def _run(n: int, radius: str, points: str, rng: np.random.Generator) -> Row:
    network = _network(n, Fraction(1, 8 * n**4 + 8) if radius == "printed" else None)
    gap = float(1 - network.target.r)
    # G* is largest, and its series slowest, where every pair lies within about 1 - r of a pole.
    angles = rng.uniform(-np.pi, np.pi, n) if points == "random" else rng.normal(0, gap, n)
    size = abs(network.target(np.exp(1j * angles)))
    return {"N": n, "radius": radius, "points": points, "size_of_G": size, "error": network.error_at(angles.tolist())}


def measure(quick: bool, seed: int) -> Tables:
    rng, sizes = np.random.default_rng(seed), []
    cases = [(6, "repaired", "random"), (6, "repaired", "at a pole"), (6, "printed", "at a pole")]
    cases += [] if quick else [*cases, *cases, (8, "repaired", "random"), (8, "repaired", "at a pole")]
    for n in _SIZES:
        network = _network(n)
        row = {"N": n, "one_minus_r": float(1 - network.target.r), "depth": network.factors + 2}
        sizes.append(row | {"width": 3 * network.neurons, "bits": network.bits, "bound": network.error_bound})
    floors = [
        {"N": n, "least_error": separations.slater_error(n, _network(n).target.r, math.ceil(math.exp(n * n))).lower}
        for n in _SIZES[: 1 if quick else 2]
    ]
    return {"errors": [_run(*case, rng) for case in cases], "sizes": sizes, "floors": floors}


def check(tables: Tables) -> list[Check]:
    n = column(tables["sizes"], "N")

    errors = column(tables["errors"], "error") / np.minimum(column(tables["errors"], "size_of_G"), 1)

    def powers(key: str) -> np.ndarray:
        return np.diff(np.log(column(tables["sizes"], key))) / np.diff(np.log(n))

    return [
        at_most("The network's error against the Pfaffian; relative, where G* is below 1", errors, _ERROR),
        at_least(
            "At the same r, the squared error of e^(N²) determinants", column(tables["floors"], "least_error"), 0.3
        ),
        at_most("The depth grows as a power of N, which is", powers("depth"), 1.1),
        at_most("The width grows as a power of N, which is", powers("width"), 3),
    ]


def draw(tables: Tables) -> Figure:
    figure, (axis,) = new_figure(1, width=5)
    n = column(tables["sizes"], "N")
    for index, key in enumerate(("bits", "width", "depth")):
        axis.loglog(n, column(tables["sizes"], key), label=key, **series_style(index))
    axis.set(xlabel="particles N", ylabel="size of the pair network")
    axis.set_xticks(_SIZES, map(str, _SIZES))
    axis.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    axis.legend()
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Theorem 5.2 repaired: one r gives both halves",
    claim="With 1 - r = 1 / (16 N 8^N), no sum of e^(N²) Slater determinants approaches G* to a squared error of 3/10, "
    "and one determinant with a Jastrow network of polynomial width, depth and weights approximates it everywhere.",
    method="The pair factor 1 / (1 - z) is a product of factors 1 + z^(2^k), each square and product being a layer of "
    "the exp neurons of Lemma 5.8. Its sizes are those that the proof asks for an error of 1e-6. It is evaluated "
    "neuron by neuron in ball arithmetic, and compared with the Pfaffian form of G*.",
    measure=measure,
    check=check,
    draw=draw,
    caption="The sizes that the proof asks for an error of 1e-6. Straight lines are powers of N.",
    finding="The theorem holds with this r. Lemma 5.9's constant depth is not recovered, and double precision does not "
    "suffice to run the network.",
    shown={
        "errors": "The network against G*.",
        "sizes": "The pair network's sizes, and its proven error.",
        "floors": "The least squared error of any sum of e^(N²) determinants.",
    },
)
