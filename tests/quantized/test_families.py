import random
from fractions import Fraction as F
from functools import partial
from itertools import combinations, pairwise, product
from math import log2

import mpmath
import pytest

from setwise.errors import InputError
from setwise.quantized import Grid, Network, PiecewiseLinear, census
from setwise.quantized.families import (
    BreakpointFamily,
    ConstantFamily,
    Depth4Family,
    DepthFamily,
    SigmoidFamily,
    SlopeFamily,
    SparseFamily,
    TentFamily,
    no_clone_violation,
    sigmoid_enclosure,
)

TERNARY = Grid()

# The family, its size, and the depth, width and grid that its members keep to.
SMALL = [
    *[
        (DepthFamily(depth, width=width, grid=grid), 2 ** (depth - 1), depth, width, grid)
        for depth in (2, 7)
        for width in (1, 2, 3)
        for grid in (TERNARY, Grid(1, 0), Grid(0, 1), Grid(2, 2))
        if (width, grid) != (1, TERNARY)
    ],
    (ConstantFamily(6), 6, 6, 1, TERNARY),
    (SlopeFamily(5), 5, 2, 5, TERNARY),
    *[(BreakpointFamily(m), size, 3, 2 * m, TERNARY) for m, size in [(1, 1), (2, 3), (3, 35), (4, 330)]],
    *[(TentFamily(m), 2 ** (m * m), 5, 5 * m, TERNARY) for m in (1, 2, 3)],
    *[(Depth4Family(m), size, 4, 6 * m - 3, TERNARY) for m, size in [(2, 2), (3, 8), (4, 32), (5, 512)]],
    (SparseFamily(1), 2, 3, 10, TERNARY),
    (SparseFamily(2, grid=Grid(2, 0)), 163, 5, 8, Grid(2, 0)),
    (SparseFamily(2), 163, 5, 40, TERNARY),
]


@pytest.mark.parametrize(("family", "size", "depth", "width", "grid"), SMALL, ids=str)
def test_all_members_differ_and_decode(family, size, depth, width, grid):
    functions = set()
    for choice in family.choices():
        network = family.encode(choice)
        assert (network.depth, network.grid) == (depth, grid) and network.width <= width
        function = network.function()
        functions.add(function)
        assert family.decode(function) == choice
    assert len(functions) == family.size == size
    for stranger in (function + F(1, 7), -function - 1, PiecewiseLinear(jumps={"1/1001": 1})):
        with pytest.raises(InputError, match="No member"):
            family.decode(stranger)


@pytest.mark.parametrize(
    ("source", "family", "sizes"),
    [
        ("Theorem 1", DepthFamily(9), {"depth": 9, "width": 2}),
        ("Theorem 1, ternary width 1", ConstantFamily(9), {"depth": 9, "width": 1}),
        ("Proposition 2", SlopeFamily(7), {"depth": 2, "width": 7}),
        ("Proposition 3", BreakpointFamily(20), {"depth": 3, "width": 41}),
        ("Proposition 4", TentFamily(4), {"depth": 5, "width": 24}),
        ("depth-4 family", Depth4Family(30), {"depth": 4, "width": 177}),
        ("depth-4 family", Depth4Family(29), {"depth": 4, "width": 176}),
    ],
)
def test_the_lower_bounds_are_the_families(source, family, sizes):
    assert census(**sizes, bounds_only=True).bounds.lower[source] == pytest.approx(log2(family.size))


@pytest.mark.parametrize("grid", [TERNARY, Grid(1, 0), Grid(0, 1)])
def test_the_chain_fits_the_connections_that_its_bound_claims(grid):
    family = DepthFamily(5, width=2 if grid == TERNARY else 1, grid=grid)
    most = max(family.encode(bits).connections for bits in family.choices())
    bounds = [census(connections=m, grid=grid, bounds_only=True).bounds.lower["Theorem 1"] for m in (most - 1, most)]
    assert bounds == [3, 4]


def test_theorem_1_fails_for_ternary_width_1():
    with pytest.raises(InputError, match="ConstantFamily"):
        DepthFamily(5, width=1)
    assert census(depth=12, width=1).functions < 2**11


def test_depth_4_round_trips_277_bits_and_has_its_closed_form():
    family, rng, cells = Depth4Family(30), random.Random(0), 89
    for bits in [(0,) * 277, (1,) * 277, *(tuple(rng.choices((0, 1), k=277)) for _ in range(4))]:
        network = family.encode(bits)
        assert (network.layout, network.grid) == ((1, 177, 119, 29, 1), TERNARY)
        expected = PiecewiseLinear(jumps={1: 30 * 31 // 2 - 1})
        for point in (point for point, bit in zip(family.points, bits, strict=True) if bit):
            n, s = point.as_integer_ratio()
            j = n * cells // s + 1
            expected += PiecewiseLinear(jumps={point: s, F(j, cells): -cells, F(j - n, cells - s): cells - s})
        assert network.function() == expected
        assert family.decode(expected) == bits


def test_tents_have_their_closed_form():
    bits = random.Random(0).choices((0, 1), k=16)
    network = TentFamily(4).encode(bits)
    assert network.layout == (1, 20, 14, 16, 4, 1)
    function = network.function()
    for x in (F(n, 8) for n in range(-8, 96)):
        parts = [max(4 - 4 * abs(x - 2 * k - 1) - h, 0) for h in range(4) for k in range(1, 5)]
        assert function(x) == sum(bit * part for bit, part in zip(bits, parts, strict=True))


@pytest.mark.parametrize("order", [2, 3, 6])
def test_sparse_networks_have_few_connections(order):
    wide, narrow = SparseFamily(order, grid=Grid(2, 0)), SparseFamily(order)
    points = random.Random(order).sample(wide.points, order**2)
    assert wide.encode(points).connections == 6 * order**2 - 1
    assert narrow.encode(points).connections <= 25 * (6 * order**2 - 1)
    assert wide.decode(narrow.encode(points).function()) == tuple(sorted(points))
    for family, connections in [(wide, 6 * order**2 - 1), (narrow, 25 * (6 * order**2 - 1))]:
        if connections > 64:
            bound = census(connections=connections, grid=family.grid, bounds_only=True).bounds.lower["Proposition 5"]
            assert order**2 * log2(order) <= bound <= log2(family.size)


@pytest.mark.parametrize(("width", "size"), [(2, 2), (3, 15), (4, 364)])
def test_sigmoid_members_are_proven_different(width, size):
    family, intervals = SigmoidFamily(width), []
    for index, choice in enumerate(family.choices()):
        network, merged = family.encode(choice), family.encode(choice, merged=True)
        assert (network.depth, network.width, network.grid) == (4, width, TERNARY)
        assert "clones" in no_clone_violation(network) and no_clone_violation(merged) is None
        intervals.append(sigmoid_enclosure(network, "0.37"))
        if width < 4 or index % 20 == 0:
            assert family.decode(partial(sigmoid_enclosure, network)) == choice
    assert len(intervals) == family.size == size
    assert all(left[1] < right[0] for left, right in pairwise(sorted(intervals)))


def test_a_wide_sigmoid_member_decodes_and_a_stranger_does_not():
    family = SigmoidFamily(6)
    choice = tuple(sorted(random.Random(0).sample(list(product((0, 1), repeat=6))[1:-1], 5)))
    assert family.decode(partial(sigmoid_enclosure, family.encode(choice))) == choice
    with pytest.raises(InputError, match="No member"):
        SigmoidFamily(3).decode(partial(sigmoid_enclosure, Network([[[1]]])))
    with pytest.raises(InputError, match="Several members"):
        SigmoidFamily(3).decode(lambda x, precision: (F(0), F(3)))


def test_the_enclosure_holds_the_value():
    low, high = sigmoid_enclosure(Network([[["1/3"], [-2]], [[1, "3/2"]]], [[1, 0], [-1]]), "0.37", 64)
    with mpmath.workdps(60):
        x = mpmath.mpf(37) / 100
        value = F(str(mpmath.sigmoid(x / 3 + 1) + 1.5 * mpmath.sigmoid(-2 * x) - 1))
    assert low < value < high < low + F(1, 2**55)


def test_the_printed_appendix_d_family_breaks_its_own_definition():
    first = [[[1]], [[1], [2], [3]]]
    networks = [Network([*first, rows, [[1] * 3]]) for rows in combinations(product((0, 1), repeat=3), 3)]
    assert (len(networks), sum(no_clone_violation(network) is None for network in networks)) == (56, 32)
    assert len({network.function() for network in networks}) == 13


@pytest.mark.parametrize(
    ("family", "choice"),
    [
        (Depth4Family(3), "01"),
        (Depth4Family(3), (0, 1, 2)),
        (DepthFamily(3), 5),
        (SlopeFamily(3), 4),
        (BreakpointFamily(2), [1, 1]),
        (BreakpointFamily(2), [1, 3]),
        (SparseFamily(2), SparseFamily(2).points),
        (SigmoidFamily(3), ["000", "011"]),
        (SigmoidFamily(3), ["011", "011"]),
    ],
)
def test_bad_choices(family, choice):
    with pytest.raises(InputError):
        family.encode(choice)
