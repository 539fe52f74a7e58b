"""The slow twin of the census: every network, one at a time, in fractions. It shares no arithmetic with the census."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise, product

from setwise.quantized._grid import Grid

Rows = Sequence[Sequence[Fraction]]  # One layer: each neuron's weights, then its bias.
Signature = tuple[tuple[Fraction, Fraction], ...]


def brute_force(depth: int, width: int, grid: Grid) -> tuple[int, int]:
    """Return the number of networks and of functions."""
    networks, functions = 0, set()
    for hidden_layers in range(depth):
        for hidden in product(range(1, width + 1), repeat=hidden_layers):
            for layers in networks_with(hidden, grid):
                networks += 1
                functions.add(signature(layers))
    return networks, len(functions)


def networks_with(hidden: Sequence[int], grid: Grid) -> Iterator[tuple[Rows, ...]]:
    """Yield every scalar network with these hidden widths."""
    values = grid.values()
    return product(*(product(product(values, repeat=n + 1), repeat=m) for n, m in pairwise([1, *hidden, 1])))


def signature(layers: Sequence[Rows]) -> Signature:
    """Return the points of the graph that determine it: its breakpoints (or 0), and one more at distance 1 outside."""
    # Between and beyond these points every neuron of the current layer is linear.
    graph = {Fraction(x): [Fraction(x)] for x in (0, 1)}
    for index, rows in enumerate(layers):
        if index:
            graph = {x: [max(value, Fraction(0)) for value in values] for x, values in _with_zeros(graph).items()}
        graph = {
            x: [sum((w * value for w, value in zip(row, values, strict=False)), row[-1]) for row in rows]
            for x, values in graph.items()
        }
    points = sorted(graph)
    slopes = [(graph[right][0] - graph[left][0]) / (right - left) for left, right in pairwise(points)]
    bends = [x for x, (before, after) in zip(points[1:], pairwise(slopes), strict=False) if before != after]
    bends = bends or [Fraction(0)]
    return tuple((x, _values_at(graph, x)[0]) for x in (bends[0] - 1, *bends, bends[-1] + 1))


def _with_zeros(graph: dict[Fraction, list[Fraction]]) -> dict[Fraction, list[Fraction]]:
    points = set(graph)
    for left, right in pairwise(sorted(graph)):
        # A zero of the line through two points that lies outside its piece is one more point, and does no harm.
        points |= {
            left + (right - left) * u / (u - v) for u, v in zip(graph[left], graph[right], strict=True) if u != v
        }
    return {x: _values_at(graph, x) for x in points | {min(points) - 1, max(points) + 1}}


def _values_at(graph: dict[Fraction, list[Fraction]], x: Fraction) -> list[Fraction]:
    if x in graph:
        return graph[x]
    pieces = list(pairwise(sorted(graph)))
    left, right = next((piece for piece in pieces if x < piece[1]), pieces[-1])
    share = (x - left) / (right - left)
    return [u + (v - u) * share for u, v in zip(graph[left], graph[right], strict=True)]
