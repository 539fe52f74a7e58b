import random
from collections import Counter
from itertools import product
from math import log2

import numpy as np
import pytest
from quantized.known_counts import LAYERED, SPARSE

from setwise.errors import InputError, LimitError
from setwise.quantized import Grid, Network, PiecewiseLinear, census, census_table, smallest_network, sumset_bound
from setwise.quantized._census import kernels, plan
from setwise.quantized._census.reference import brute_force, networks_with, signature


def assert_within_bounds(result):
    bits = log2(result.functions)
    assert all(bound <= bits for bound in result.bounds.lower.values()), result
    assert all(bound >= bits for bound in result.bounds.upper.values()), result


def network_of(layers):
    return Network([[row[:-1] for row in rows] for rows in layers], [[row[-1] for row in rows] for rows in layers])


@pytest.mark.parametrize(("a", "b", "depth", "width", "networks", "functions"), LAYERED)
def test_known_counts(a, b, depth, width, networks, functions):
    result = census(depth=depth, width=width, grid=Grid(a, b))
    assert (result.networks, result.functions) == (networks, functions)
    assert result.redundancy_bits == pytest.approx(log2(networks / functions))
    assert_within_bounds(result)


@pytest.mark.parametrize("constant_neurons", [True, False])
def test_known_counts_by_connections(constant_neurons):
    rows = census_table(connections=range(9), constant_neurons=constant_neurons).rows
    assert [(row.networks, row.functions) for row in rows] == SPARSE[constant_neurons]
    for row in rows:
        assert_within_bounds(row)
        assert log2(row.networks) <= row.bounds.upper["Proposition 6"]


@pytest.mark.parametrize(
    ("depth", "width", "grid"), [(1, 3, Grid(2, 2)), (3, 1, Grid()), (2, 2, Grid()), (2, 1, Grid(0, 1))]
)
def test_brute_force_agrees(depth, width, grid):
    result = census(depth=depth, width=width, grid=grid)
    assert (result.networks, result.functions) == brute_force(depth, width, grid)


def test_fractional_grids_agree_with_plain_sums_of_functions():
    grid, x = Grid(0, 1), PiecewiseLinear(slope=1)
    pairs = list(product(grid.values(), repeat=2))
    first = {(w * x + b).relu() for w, b in pairs}
    terms = list({w * neuron for neuron in first for w in grid.values()})
    sums = {f + g for i, f in enumerate(terms) for g in terms[i:]} | {w * x for w in grid.values()}
    shapes = {}
    for f in sums:
        description = f.to_dict()
        shapes.setdefault(str((description["slope"], description["jumps"])), []).append(int(4 * f.pieces[0][1]))
    expected = sum(len({c + 2 * n for c in intercepts for n in range(-3, 4)}) for intercepts in shapes.values())
    assert census(depth=2, width=2, grid=grid).functions == expected


@pytest.mark.parametrize(("grid", "limit"), [(Grid(), 4), (Grid(0, 1), 3)])
@pytest.mark.parametrize("constant_neurons", [True, False])
def test_brute_force_agrees_by_connections(grid, limit, constant_neurons):
    def layers_after(inputs, left):
        for outputs in (1, 2):
            for entries in sparse_tuples(outputs * (inputs + 1), left):
                rows = [entries[i : i + inputs + 1] for i in range(0, len(entries), inputs + 1)]
                yield rows, left - sum(map(bool, entries))

    def sparse_tuples(length, left):
        if not length:
            return [()]
        values = grid.values() if left else [0]
        return [(value, *rest) for value in values for rest in sparse_tuples(length - 1, left - bool(value))]

    def networks(stack, left):
        inputs = len(stack[-1]) if stack else 1
        for rows, rest in layers_after(inputs, left):
            if not stack or all(any(row[j] for row in rows) for j in range(inputs)):
                if len(rows) == 1:
                    yield [*stack, rows], limit - rest
                if rest and all(any(row if constant_neurons else row[:-1]) for row in rows):
                    yield from networks([*stack, rows], rest)

    found = sorted(networks([], limit), key=lambda pair: -pair[1])
    cheapest = {signature(layers): (layers, connections) for layers, connections in found}
    family = {"connections": limit, "grid": grid, "constant_neurons": constant_neurons}
    result = census(**family)
    assert (result.networks, result.functions) == (len(found), len(cheapest))
    assert_within_bounds(result)
    for layers, connections in random.Random(0).sample(list(cheapest.values()), 20):
        function = network_of(layers).function()
        smallest = smallest_network(function, **family)
        assert (smallest.function(), smallest.connections) == (function, connections)


@pytest.mark.parametrize(("depth", "width", "grid"), [(3, 2, Grid()), (2, 2, Grid(0, 1)), (2, 1, Grid(1, 1))])
def test_every_partitioning_gives_the_same_count(depth, width, grid):
    family = {"depth": depth, "width": width, "grid": grid}
    results = [census(**family, partitions=n, seed=n, threads=2) for n in (1, 2, 30)]
    assert [result.partitions for result in results] == [1, 4, 36]
    assert len({result.functions for result in results}) == 1


def test_biases_that_fill_several_words():
    assert census(depth=1, width=1, grid=Grid(4, 3)).functions == 511**2


def test_a_hash_never_decides(monkeypatch):
    """With one hash for all keys, the kernels' Python twins must still count exactly."""
    monkeypatch.setattr(kernels, "_mix", lambda state, word: np.uint64(0))
    for name in ("add_term", "count_class"):
        monkeypatch.setattr(kernels, name, getattr(kernels, name).py_func)
    with np.errstate(over="ignore"):
        assert census(depth=2, width=3, partitions=4).functions == 1005


def test_keys_spread_over_more_words_and_never_wrap(monkeypatch):
    monkeypatch.setattr(plan, "_WORD", 2**10)
    assert census(depth=3, width=2).functions == 5681
    with pytest.raises(LimitError, match="64 bits"):
        census(depth=2, width=2, grid=Grid(0, 3))


@pytest.mark.parametrize(
    "family",
    [
        {"depth": 3, "width": 6},
        {"depth": 6, "width": 2},
        {"depth": 4, "width": 3},
        {"depth": 2, "width": 500},
        {"depth": 10**9, "width": 1},
        {"depth": 10**18, "width": 10**18},
        {"depth": 2, "width": 1, "grid": Grid(8, 8)},
        {"connections": 30},
        {"connections": 10**18},
    ],
)
def test_hopeless_counts_are_refused_and_still_have_bounds(family):
    with pytest.raises(LimitError, match="--max-.*--bounds-only"):
        census(**family)
    result = census(**family, bounds_only=True)
    assert result.functions is None and 0 < result.bounds.lower_bits <= result.bounds.upper_bits < float("inf")


def test_limits_can_be_raised():
    family = {"depth": 3, "width": 2}
    result = census(**family)
    for limit, enough in [("max_work", result.estimated_work), ("max_memory_gb", result.estimated_bytes / 1e9)]:
        with pytest.raises(LimitError, match=limit):
            census(**family, **{limit: enough / 2})
        assert census(**family, **{limit: enough * 2}).functions == 5681


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"depth": 2},
        {"depth": 0, "width": 1},
        {"depth": 2.0, "width": 1},
        {"depth": 2, "width": 1, "connections": 3},
        {"depth": 2, "width": 1, "constant_neurons": False},
        {"connections": -1},
        {"connections": 1, "grid": Grid(-1, 2)},
        {"connections": 1, "grid": (0, 0)},
        {"connections": 1, "max_work": float("nan")},
    ],
)
def test_bad_families(options):
    with pytest.raises(InputError):
        census(**options)


@pytest.mark.parametrize(("generators", "terms", "grid"), [(1, 2, Grid(1, 0)), (2, 6, Grid()), (6, 2, Grid(0, 1))])
def test_lemma_1(generators, terms, grid):
    sums = {(0,) * generators}
    for _ in range(terms):
        sums = {(*s[:i], s[i] + w, *s[i + 1 :]) for s in sums for i in range(generators) for w in grid.values()}
    bound = sumset_bound(generators=generators, terms=terms, grid=grid)
    printed = min((2 * grid.size * generators) ** terms, (2 * grid.size * terms) ** generators)
    assert log2(len(sums)) <= log2(printed) <= bound <= log2(printed) + 1e-9


def test_bounds_stay_valid_where_their_formulas_change(monkeypatch):
    from setwise.quantized._census import bounds

    families = [{"depth": 4, "width": 30}, {"depth": 300, "width": 2}, {"depth": 9, "width": 1}]
    sharp = [census(**family, bounds_only=True).bounds for family in families]
    monkeypatch.setattr(bounds, "count_networks", lambda scope: None)
    monkeypatch.setattr(bounds, "_SIEVE", 4)
    monkeypatch.setattr(bounds, "_coprime_pairs", bounds._coprime_pairs.__wrapped__)
    for family, exact in zip(families, sharp, strict=True):
        loose = census(**family, bounds_only=True).bounds
        assert all(loose.lower[name] <= bits for name, bits in exact.lower.items())
        assert exact.upper["Proposition 1"] <= loose.upper["Proposition 1"] < 1.02 * exact.upper["Proposition 1"]


def test_smallest_networks_against_every_small_layout():
    least = {}
    for hidden in [(), (1,), (2,), (1, 1)]:
        for layers in networks_with(hidden, Grid()):
            least.setdefault(network_of(layers).function(), hidden)
    assert Counter(map(sum, least.values()))[1] == 47 - 9
    for function, hidden in least.items():
        network = smallest_network(function, depth=3, width=2)
        assert (network.function(), network.layout[1:-1], network.grid) == (function, hidden, Grid())
        assert (smallest_network(function, depth=2, width=1) is None) == (sum(hidden) > 1)


@pytest.mark.parametrize(("layout", "grid"), [([3, 3], Grid()), ([2, 2, 2], Grid()), ([7], Grid()), ([2], Grid(0, 1))])
def test_every_member_has_a_smallest_network(layout, grid):
    rng, sizes = random.Random(1), [1, *layout, 1]
    for _ in range(5):
        layers = [[rng.choices(grid.values(), k=sizes[i] + 1) for _ in range(m)] for i, m in enumerate(sizes[1:])]
        function = network_of(layers).function()
        network = smallest_network(function, depth=len(layout) + 1, width=max(layout), grid=grid)
        assert network.function() == function and sum(network.layout) <= sum(sizes)
        assert network.depth <= len(layout) + 1 and network.width <= max(layout)


@pytest.mark.parametrize("family", [{"depth": 3, "width": 2}, {"connections": 5}])
@pytest.mark.parametrize("jumps", [{0: "1/3"}, {"1/7": 7}, {0: 10**30}])
def test_functions_outside_the_family(family, jumps):
    assert smallest_network(PiecewiseLinear(jumps=jumps), **family) is None
