import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from setwise import separations as sep
from setwise.errors import InputError
from setwise.symfunc import partitions

THETA = np.array([0.1, 0.7, 1.9, 2.6, 4.0, 5.3])


def exp_square(n):
    with mpmath.workdps(60):
        return int(mpmath.exp(n * n))


@pytest.mark.parametrize(
    ("n", "r", "constant", "value", "printed"),
    [
        (4, 0.9, 1.2817479452663163, -0.9589871378805181 - 0.3350752524710848j, 0.8657527790165146),
        (6, 0.95, 0.7884146419173054, 1.2027609021159542 - 1.065136666170818j, 0.5417375163369639),
    ],
)
def test_reference_points(n, r, constant, value, printed):
    g = sep.HardWavefunction(n, r)
    found = math.exp(g.log_normalisation), g(np.exp(1j * THETA[:n])), 10 ** g.printed_log10_norm_squared()
    assert found == pytest.approx((constant, value, printed), rel=1e-10)


@pytest.mark.parametrize("n", [2, 4, 6, 8])
@pytest.mark.parametrize("r", [0.7, -0.7])
def test_three_forms_agree_and_are_antisymmetric(n, r):
    g, x = sep.HardWavefunction(n, r), np.exp(2j * np.pi * np.random.default_rng(0).random((3, n)))
    phase, magnitude = g.log(x, form="pfaffian")
    for other in (phase * np.exp(magnitude), g.schur_series(x, max_weight=68), -g(x[:, [1, 0, *range(2, n)]])):
        np.testing.assert_allclose(other, g(x), rtol=1e-6)


def test_log_domain_survives_overflow():
    x = np.exp(2j * np.pi * np.arange(60) / 60)  # At small r, G* is the Vandermonde determinant, here 60^30.
    expected = 30 * math.log(60) - math.lgamma(61) / 2
    assert sep.HardWavefunction(60, 1e-5).log(x)[1] == pytest.approx(expected)


def test_flattening_and_norm():
    g = sep.HardWavefunction(4, 0.5)
    np.testing.assert_allclose(sep.flatten(g, 4, max_power=7, grid=18), g.flattening(max_power=7), atol=1e-9)
    assert 24 * (sep.HardWavefunction(4, 0.9).flattening(max_power=61) ** 2).sum() == pytest.approx(1, abs=1e-9)
    orbitals = np.random.default_rng(0).normal(size=(10, 4))
    one = sep.flatten(lambda x: np.linalg.det(x[..., None] ** np.arange(10) @ orbitals), 4, max_power=9)
    assert np.linalg.matrix_rank(one, tol=1e-8) == math.comb(4, 2)


@pytest.mark.parametrize(
    ("n", "r", "count", "expected"),
    [
        (4, 0.9, 1, (0.0028329491672051186, 0.0902851437265035, 0.5360027858083116)),
        (4, 0.9, 4, (1.42916108103755e-06, 0.0028329491672051186, 0.16430795847380095)),
        (4, 0.9, 16, (1.7979079426468856e-13, 1.42916108103755e-06, 0.010104613113361829)),
        (6, 0.95, 1, (0.0005028499639158339, 0.30914627653872645, 0.8665810492515321)),
        (6, 0.95, 16, (2.806745897317069e-11, 0.005444224064937709, 0.35464618952171106)),
        (6, 0.95, 256, (1.1035039442410578e-30, 2.3701721484926713e-08, 0.009345011787587286)),
    ],
)
def test_reference_slater_errors(n, r, count, expected):
    error = sep.slater_error(n_particles=n, r=r, n_determinants=count)
    assert (error.lower_factorial, error.lower, error.upper) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("n", [2, 8])
def test_against_enumeration(n):
    q = 0.93**8
    weights = [q**k for k in range(30) for _ in partitions(k, max_parts=n // 2)]
    tails = 1 - math.prod(1 - q**k for k in range(1, n // 2 + 1)) * np.cumsum([0, *weights])
    for count in range(20):
        assert sep.slater_error(n, 0.93, count).upper == pytest.approx(tails[count], rel=1e-8)
        assert sep.determinants_needed(n, 0.93, error=tails[count] * 0.9999).sufficient == count + 1


@pytest.mark.parametrize(
    ("n", "factorial", "binomial", "terms", "log_norm"),
    [
        (6, 3977880, 143203709, 2864074185, -915.9965438946726),
        (8, 6239294876, 3593833848788, 251568369415205, -2911.51844531197),
        (10, 13576496914548, 195501555569501187, 49266392003514299138, -7124.207159751677),
    ],
)
def test_the_thesis_radius(n, factorial, binomial, terms, log_norm):
    needed = sep.determinants_needed(n, error=0.3)
    assert (needed.necessary_factorial, needed.necessary) == (factorial + 1, binomial + 1)
    assert needed.sufficient == terms
    assert sep.HardWavefunction(n).printed_log10_norm_squared() == pytest.approx(log_norm, rel=1e-9)


def test_theorem_5_2_needs_a_radius_closer_to_one():
    assert sep.slater_error(6, None, exp_square(6)).log10_upper == pytest.approx(-175.0202585873456, rel=1e-9)
    assert sep.slater_error(8, None, exp_square(8)).log10_upper == pytest.approx(-4603, abs=1)
    for n, gaps in {6: (9.38299e-08, 3.09819e-07, 8.40979e-07), 8: (9.6499e-10, 4.72747e-09, 1.36742e-08)}.items():
        for name, gap in zip(("lower_factorial", "lower", "upper"), gaps, strict=True):
            near, far = (sep.slater_error(n, 1 - Fraction(gap * s), exp_square(n)) for s in (1 - 1e-5, 1 + 1e-5))
            assert getattr(near, name) > 0.3 > getattr(far, name)


@pytest.mark.parametrize(
    ("k", "neurons", "error", "bound"),
    [
        (1, 11, 8.551119662555259e-06, 0.0008595669568659945),
        (2, 22, 2.268318976439846e-10, 3.694276766679332e-07),
        (3, 33, 6.161654617420381e-15, 1.5877391190776496e-10),
    ],
)
def test_lemma_5_8(k, neurons, error, bound):
    network, x = sep.MonomialNetwork(k, neurons), 2 * np.exp(2j * np.pi * np.arange(50) / 50)
    assert (network.sup_error(), network.printed_bound()) == pytest.approx((error, bound), rel=1e-10, abs=0)
    assert abs(network(x) - x**k).max() == pytest.approx(error, abs=1e-13)


@pytest.mark.parametrize("n", [4, 6])
def test_lemma_5_9(n):
    g = sep.HardWavefunction(n, 0.8)
    coarse, fine = (sep.JastrowConstruction(g, terms=terms).measured_error(draws=10) for terms in (5, 20))
    assert fine < 1e-6
    assert 0.1 < fine / coarse / 0.8**60 < 10


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sep.HardWavefunction(5, 0.9), "even N"),
        (lambda: sep.slater_error(6, 1.0), r"\|r\| < 1"),
        (lambda: sep.slater_error(6, math.nan), r"\|r\| < 1"),
        (lambda: sep.HardWavefunction(6, 0.9)(THETA), "unit circle"),
        (lambda: sep.slater_error(100, 0.9, 10**5000), "limit"),
        (lambda: sep.determinants_needed(6, error=0), "error"),
        (lambda: sep.MonomialNetwork(3, 20).printed_bound(), "4ek"),
        (lambda: sep.JastrowConstruction(sep.HardWavefunction(6), terms=10**5), "limit"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()
