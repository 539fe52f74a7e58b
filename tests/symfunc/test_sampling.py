import numpy as np
import pytest
from scipy import stats

from setwise import symfunc as sf
from setwise.symfunc._sampling import circle_roots, newton, szego


def test_reference_recurrences():
    polynomial = szego(np.array([[0.3 + 0.1j, -0.2 + 0.5j, 0.4 - 0.4j, 0.6 + 0.8j]]))
    coefficients = [1, -0.67 - 0.51j, 0.6176 + 1.2352j, -0.006 - 0.842j, -0.6 + 0.8j]
    np.testing.assert_allclose(polynomial[0], coefficients, rtol=0, atol=1e-12)
    sums = [0.67 + 0.51j, -1.0464 - 1.787j, 0.444442 - 0.347514j, 0.88856252 - 0.24280448j]
    sums += [2.3238061012 - 1.1656530284j, -0.45942173376 - 0.406387715272j]
    np.testing.assert_allclose(newton(polynomial, 6)[0], sums, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("n", "draws"), [(1, 50), (2, 500), (7, 2000), (25, 2000), (200, 20)])
def test_points_and_power_sums_are_the_same_draws(n, draws):
    points = sf.sample_v(n, draws, seed=3)
    np.testing.assert_allclose(abs(points), 1)
    np.testing.assert_allclose(sf.power_sums(points, 2 * n), sf.sample_v_power_sums(n, draws, 2 * n, seed=3), atol=1e-9)
    assert not np.allclose(points, sf.sample_v(n, draws, seed=4))


def test_a_points_and_power_sums_are_the_same_draws():
    indices = sf.multi_indices(3, 4)
    plain = sf.multi_power_sums(sf.sample_a(5, 3, 50, seed=2), indices)
    np.testing.assert_allclose(sf.sample_a_power_sums(5, 50, indices, seed=2), plain, atol=1e-10)


@pytest.mark.parametrize("gap", [1e-2, 1e-6])
def test_close_roots_are_both_found(gap):
    angles = np.array([0.31, 0.31 + gap, 1.5, 2.9])
    found = circle_roots(np.poly(np.exp(1j * angles))[None])
    np.testing.assert_allclose(np.sort(np.angle(found[0])), angles, atol=1e-8)


def test_law_matches_scipys_unitary_matrices():
    theirs = np.linalg.eigvals(stats.unitary_group.rvs(5, size=3000, random_state=0))
    ours = sf.sample_v(5, 3000)
    for statistic in (lambda x: abs(sf.vandermonde(x)), lambda x: x.sum(axis=1).real):
        assert stats.ks_2samp(statistic(ours), statistic(theirs)).pvalue > 0.01
    assert stats.kstest(np.angle(ours[:, 0]), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.01
