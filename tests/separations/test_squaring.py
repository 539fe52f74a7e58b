from fractions import Fraction

import numpy as np
import pytest

from setwise.separations import HardWavefunction, SquaringJastrow


@pytest.mark.parametrize(("n", "r"), [(2, Fraction(999_999, 10**6)), (4, Fraction(-9, 10)), (4, Fraction(999, 1000))])
def test_the_network_is_within_its_proven_bound(n, r):
    network = SquaringJastrow(HardWavefunction(n, r), error=1e-3)
    angles = np.random.default_rng(0).normal(0, float(1 - abs(r)), n)
    assert network.error_at(angles) <= network.error_bound <= 1e-3


def test_too_few_factors_miss_the_pole():
    network = SquaringJastrow(HardWavefunction(2, 0.999), error=1e-3)
    network.factors -= 4
    assert network.error_at([1e-3, -1e-3]) > 1e-3
