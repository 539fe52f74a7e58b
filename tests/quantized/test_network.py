import json
import subprocess
import sys
from fractions import Fraction as F
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from setwise.errors import FormatError, InputError, LimitError
from setwise.quantized import Grid, Network, PiecewiseLinear, example_networks

STORED = Path(__file__).parent / "data" / "network_v1.json"


def random_arrays(layout, seed):
    rng = np.random.default_rng(seed)
    weights = [rng.integers(-7, 8, (m, n)) / 4 for n, m in pairwise(layout)]
    return weights, [rng.integers(-7, 8, m) / 4 for m in layout[1:]]


def sawtooth(folds):
    first, fold = ([[2], [2]], [0, -1]), ([[2, -4], [2, -4]], [0, -1])
    return Network.from_layers([first, *[fold] * (folds - 1), ([[1, -2]], [0])])


def test_grids():
    assert Grid().values() == [-1, 0, 1]
    assert Grid(1, 0).values() == [*range(-3, 4)]
    assert Grid(0, 1).values() == [F(n, 2) for n in range(-3, 4)]
    assert Grid(-1, 2).values() == [F(n, 4) for n in range(-3, 4)]
    assert [value in Grid(0, 1) for value in (1.5, "-1/2", 2, 0.25)] == [True, True, False, False]
    for bits in [(-1, 0), (0.5, 0), (0, 10**6)]:
        with pytest.raises(InputError):
            Grid(*bits)


def test_the_three_examples_are_two_tents():
    networks = example_networks()
    tents = PiecewiseLinear(jumps={0: 1, 1: -2, 2: 1, 4: 1, 5: -2, 6: 1})
    assert len(set(networks)) == 3 and {network.function() for network in networks} == {tents}
    assert [(n.depth, n.width, n.connections) for n in networks] == [(2, 6, 17), (3, 4, 13), (3, 4, 12)]
    printed_first = PiecewiseLinear(jumps={0: 1, 1: -2, 2: 1, 4: 1 - 2, 6: 1})
    printed_third = PiecewiseLinear(jumps={0: 1, 1: -2, 3: 2, 4: -2}).relu()
    assert (printed_first(100), printed_third(5), tents(100), tents(5)) == (-2, 0, 0, 1)


@pytest.mark.parametrize("seed", range(10))
def test_evaluation_and_restriction_agree_with_floats_where_those_are_exact(seed):
    weights, biases = random_arrays([3, 5, 4, 2], seed)
    network = Network(weights, biases, grid=Grid(0, 2))
    point, direction = np.array([0.5, -1, 2]), np.array([1, 0.25, -3])
    line = network.restrict(point, direction)
    functions = [line.function(output=index) for index in range(2)]
    for t in np.arange(-12, 13) / 4:
        values = weights[0] @ (point + t * direction) + biases[0]
        for weight, bias in zip(weights[1:], biases[1:], strict=True):
            values = weight @ np.maximum(values, 0) + bias
        assert network(point + t * direction) == line(t) == tuple(f(t) for f in functions) == tuple(values)
    assert all(line(t)[0] == functions[0](t) for t in functions[0].breakpoints)


def test_a_function_of_65536_pieces():
    function = sawtooth(16).function()
    assert [kink.as_integer_ratio() for kink in function.breakpoints[1:4]] == [(1, 2**16), (1, 2**15), (3, 2**16)]
    assert len(function.breakpoints) == 2**16 + 1
    assert [function(F(n, 2**17)) for n in (50_000, 50_001, 50_002)] == [0, F(1, 2), 1]
    with pytest.raises(LimitError, match="max_pieces"):
        sawtooth(60).function(max_pieces=1000)


def test_torch_modules():
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 3, bias=False), nn.ReLU())
    network = Network.from_layers(model)
    assert network.layout == (2, 4, 3, 3)
    for x in torch.randn(5, 2):
        assert [float(value) for value in network(x)] == pytest.approx(model(x).tolist(), abs=1e-6)
    for layers, message in [
        ([model[0], nn.Tanh()], "Item 1 is a Tanh"),
        ([model[0], model[2]], "follows a Linear"),
        ([nn.ReLU(), model[0]], "before any Linear"),
    ]:
        with pytest.raises(InputError, match=message):
            Network.from_layers(layers)


def test_the_package_imports_neither_torch_nor_numba():
    code = "import sys, setwise.quantized; sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("weights", "biases", "message"),
    [
        ([[[1], [1]], [[1, 2]]], None, r"Layer 2, weight\[0, 1\] is 2, which is not on the grid Q_0\^0"),
        ([[[1], [1]]], [[0, 0.1]], r"Layer 1, bias\[1\] is 0.1, which is not on the grid"),
        ([[[1]], np.array([[1], [np.nan]])], None, r"Layer 2, weight\[1, 0\] is nan, which is not finite"),
        ([[[1]]], [[-np.inf]], r"Layer 1, bias\[0\] is -inf"),
        ([[["one"]]], None, r"Layer 1, weight\[0, 0\] is 'one'"),
        ([np.ones((1, 1, 1))], None, r"Layer 1, weight\[0, 0\] is \[1.0\]"),
        ([[[1], [1]], [[1, 1, 1]]], None, "Layer 2 takes 3 inputs, and layer 1 gives 2"),
        ([[[1], [1, 1]]], None, "Layer 1: weight row 1 has 2 entries"),
        ([[[1]]], [[0, 0]], "Layer 1: the bias has 2 entries"),
        ([[1, 1]], None, "Layer 1: the weight must be a matrix"),
        ([np.ones((0, 1))], None, "Layer 1: the weight must be a matrix"),
        ([], None, "at least one layer"),
        ([[[1]]], [], "1 weight matrices and 0 bias vectors"),
    ],
)
def test_errors_name_the_layer_and_entry(weights, biases, message):
    with pytest.raises(InputError, match=message):
        Network(weights, biases, grid=Grid())


def test_a_function_needs_one_input_and_one_output():
    network = Network(*random_arrays([2, 2], 0))
    with pytest.raises(InputError, match="restrict"):
        network.function()
    with pytest.raises(InputError, match="output=0"):
        network.restrict([0, 0], [1, 1]).function()
    with pytest.raises(InputError, match="The direction has 1 entries"):
        network.restrict([0, 0], [1])


def test_files_are_exact(tmp_path):
    network = Network([[[0.1], ["1/3"]], [[2**80, 5e-324]]])
    network.save(tmp_path / "net.json")
    assert Network.load(tmp_path / "net.json") == network
    stored = Network.load(STORED)
    assert (stored.grid, stored(1)) == (Grid(0, 1), F(5, 4))
    assert stored.to_dict() == json.loads(STORED.read_text())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade"),
        ('"3/2"', '"5/2"', r"Layer 1, bias\[1\] is 5/2"),
        ('"3/2"', "NaN", "not finite"),
        ("]}]}", "", "truncated"),
        ("quantized network", "model", "is not a setwise quantized network"),
    ],
)
def test_damaged_files(tmp_path, old, new, message):
    (tmp_path / "net.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(FormatError, match=message):
        Network.load(tmp_path / "net.json")
