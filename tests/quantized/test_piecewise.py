import random
from fractions import Fraction as F

import numpy as np
import pytest

from setwise.errors import InputError
from setwise.quantized import PiecewiseLinear

X = PiecewiseLinear(slope=1)
POINTS = [F(n, 12) for n in range(-70, 71)] + [F(-1000), F(1000)]


def random_function(rng):
    """Return a function and a plain twin of it."""

    def number():
        return F(rng.randint(-3, 3), rng.randint(1, 3))

    slope, intercept, jumps = number(), number(), {number(): number() for _ in range(rng.randint(0, 4))}

    def twin(x):
        return slope * x + intercept + sum(jump * max(x - t, 0) for t, jump in jumps.items())

    return PiecewiseLinear(slope=slope, intercept=intercept, jumps=jumps), twin


@pytest.mark.parametrize("seed", range(3))
def test_operations_agree_with_pointwise_arithmetic(seed):
    rng = random.Random(seed)
    for _ in range(25):
        (f, plain_f), (g, plain_g) = random_function(rng), random_function(rng)
        h = 1 - (f.relu() * F(2, 3) - g / 2 + 1).relu()
        for x in [*rng.sample(POINTS, 25), *h.breakpoints]:
            assert h(x) == 1 - max(max(plain_f(x), 0) * F(2, 3) - plain_g(x) / 2 + 1, 0)
        assert list(h.breakpoints) == sorted(set(h.breakpoints)) and all(h.jumps.values())


def test_the_form_is_canonical():
    rng = random.Random(0)
    for _ in range(300):
        f, g = random_function(rng)[0], random_function(rng)[0]
        twins = [f.relu() - (-f).relu(), f + g - g, f * 6 / 6, f.to_network().function()]
        assert {f, *twins, PiecewiseLinear(**f.to_dict())} == {f}
        assert f.to_network().depth == 2
        point = f.witness(g)
        assert f == g if point is None else f(point) != g(point)


@pytest.mark.parametrize("other", [X, X.relu(), (-X).relu(), X * 0 + 1, X - 1])
def test_a_witness_is_found_on_either_side(other):
    point = PiecewiseLinear().witness(other)
    assert other(point) != 0 and other.witness(other) is None


def test_breakpoints_that_floats_cannot_tell_apart():
    close = 1 + F(1, 10**40)
    sliver = PiecewiseLinear(jumps={2 * close - 1: 1, 1: 1, close: -2})
    assert sliver.breakpoints == (1, close, 2 * close - 1)
    assert sliver.witness(PiecewiseLinear()) == close


def test_numpy_numbers_are_exact_and_do_not_wrap():
    assert (np.int64(2**62) * X * np.int64(4))(1) == 2**64
    assert (X * np.float32(0.1))(1) == F(13421773, 2**27)


def test_plot_passes_through_the_breakpoints():
    (axis,) = (X.relu() - 2 * (X - 1).relu()).plot(interval=(-1, 2)).axes
    assert axis.lines[0].get_xydata().tolist() == [[-1, 0], [0, 0], [1, 1], [2, 0]]


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), "1/0", "1e999999999", None, 1j])
def test_bad_numbers_are_refused(bad):
    with pytest.raises(InputError, match="The slope"):
        PiecewiseLinear(slope=bad)
