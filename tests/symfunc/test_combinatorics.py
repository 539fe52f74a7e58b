import math
from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from setwise import symfunc as sf
from setwise.errors import InputError, LimitError


def test_partitions_are_listed_once_and_counted():
    assert sf.count_partitions(100) == 190569292
    for weight in range(13):
        for parts in (0, 1, 3, 20):
            listed = list(sf.partitions(weight, max_parts=parts))
            assert len(set(listed)) == len(listed) == sf.count_partitions(weight, max_parts=parts)
            assert all(sum(lam) == weight and len(lam) <= parts for lam in listed)


def test_conjugate_and_doubly_even():
    assert sf.conjugate((5, 4, 1)) == (3, 2, 2, 2, 1)
    for weight in range(17):
        plain = [lam for lam in sf.partitions(weight) if not any(part % 2 for part in lam + sf.conjugate(lam))]
        assert plain == list(filter(sf.is_doubly_even, sf.partitions(weight)))
        assert [lam for lam in plain if len(lam) <= 5] == list(sf.doubly_even_partitions(weight, max_parts=5))


def test_characters_expand_power_sums_into_schur_polynomials():
    x = np.random.default_rng(0).normal(size=(3, 4))
    sums = sf.power_sums(x, 6, normalised=False)
    for lam in sf.partitions(6):
        expansion = sum(sf.character(nu, lam) * sf.schur(nu, x) for nu in sf.partitions(6))
        np.testing.assert_allclose(expansion, sums[:, np.array(lam) - 1].prod(axis=1), atol=1e-9)
        centraliser = math.prod(k**m * math.factorial(m) for k, m in Counter(lam).items())
        assert sum(sf.character(nu, lam) ** 2 for nu in sf.partitions(6)) == centraliser


def test_schur_is_the_ratio_of_alternants():
    x = np.exp(1j * np.random.default_rng(1).uniform(0, 7, (5, 6)))
    alternant = np.linalg.det(x[:, :, None] ** (np.array([7, 4, 4, 1, 0, 0]) + np.arange(5, -1, -1)))
    np.testing.assert_allclose(sf.schur((7, 4, 4, 1), x), -alternant / sf.vandermonde(x), rtol=1e-8)


@pytest.mark.parametrize("lam", [(2, 1, 0), (40, 30, 30, 20, 10, 5, 0, 0), (60,) * 10, (9, 1) + (0,) * 20])
def test_schur_at_coinciding_points_is_weyls_dimension(lam):
    pairs = combinations(range(len(lam)), 2)
    dimension = math.prod(Fraction(lam[i] - lam[j] + j - i, j - i) for i, j in pairs)
    assert sf.schur(lam, np.ones(len(lam))) == pytest.approx(float(dimension), rel=1e-9)
    assert sf.schur(lam, 1 + 1e-13 * np.arange(len(lam))) == pytest.approx(float(dimension), rel=1e-8)


def test_schur_on_graded_and_vanishing_points():
    assert sf.schur((3, 3), [1, 1e-30]) == pytest.approx(1e-90, rel=1e-9, abs=0)
    assert sf.schur((1, 1), [1, 0]) == sf.schur((1, 1, 1), [1, 2]) == sf.schur((1,), [1, -1]) == 0


def test_pfaffian():
    rng = np.random.default_rng(2)
    for size in (0, 2, 3, 4, 10):
        b = rng.normal(size=(3, size, size)) + 1j * rng.normal(size=(3, size, size))
        standard = np.kron(np.eye(size), [[0, 1], [-1, 0]])[:size, :size]
        expected = np.linalg.det(b) * (size % 2 == 0)
        np.testing.assert_allclose(sf.pfaffian(b @ standard @ b.swapaxes(1, 2)), expected, rtol=1e-9)
    assert sf.log_pfaffian(np.zeros((4, 4))) == (0, -np.inf)
    assert sf.log_pfaffian(1e300 * standard)[1] == pytest.approx(1500 * math.log(10))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sf.pfaffian(np.eye(2)), InputError, "skew"),
        (lambda: sf.conjugate((2, -1)), InputError, "whole number"),
        (lambda: sf.character((2,), (3,)), InputError, "equal weights"),
        (lambda: sf.power_sums([1, np.nan], 2), InputError, "NaN"),
        (lambda: sf.multi_power_sums(np.ones((3, 2)), [(1, 0, 0)]), InputError, "shape"),
        (lambda: sf.sample_v(3, 2, seed=-1), InputError, "seed"),
        (lambda: sf.count_partitions(10**9), LimitError, "limit"),
        (lambda: sf.character((30,) * 30, (1,) * 900), LimitError, "limit"),
        (lambda: sf.inner_product((1,) * 200, (1,) * 200, n=30), LimitError, "limit"),
        (lambda: sf.multi_indices(50, 50), LimitError, "limit"),
        (lambda: sf.sample_v(25, 10**10), LimitError, "limit"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
