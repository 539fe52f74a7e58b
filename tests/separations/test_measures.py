import json
import math
from functools import partial

import mpmath
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import eval_gegenbauer
from scipy.stats import wasserstein_distance

from setwise import separations as sep
from setwise.errors import InputError


def sphere(rng, *shape):
    x = rng.normal(size=shape)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def legendre(d, k, t):
    return eval_gegenbauer(k, (d - 1) / 2, t) / eval_gegenbauer(k, (d - 1) / 2, 1)


def test_reference_coefficients():
    values = [1 / 22, 21 / 1024, 1 / 143, 3 / 2048, 0, -3 / 32768, 0, 1 / 65536]
    assert [sep.harmonic_coefficient(10, k) for k in range(8)] == pytest.approx(values, abs=1e-16)
    assert [sep.harmonic_dimension(10, k) for k in range(8)] == [1, 11, 65, 275, 935, 2717, 7007, 16445]


@pytest.mark.parametrize(("d", "power"), [(2, 0), (3, 1), (5, 2), (6, 3)])
def test_coefficients_and_kernel_by_quadrature(d, power):
    mass = quad(lambda a: math.sin(a) ** (d - 1), 0, math.pi)[0]
    for k in range(6):
        part = quad(lambda a, k=k: np.cos(a) ** power * legendre(d, k, np.cos(a)) * np.sin(a) ** (d - 1), 0, np.pi / 2)
        assert sep.harmonic_coefficient(d, k, power=power) == pytest.approx(part[0] / mass, abs=1e-12)
    x, y = sphere(np.random.default_rng(0), 2, d + 1)
    series = sum(
        sep.harmonic_coefficient(d, k, power=power) ** 2 * sep.harmonic_dimension(d, k) * legendre(d, k, x @ y)
        for k in range(300)
    )
    assert sep.relu_kernel(2 * x, y, power=power) == pytest.approx(2**power * series, rel=1e-4)


def test_kernel_and_path_norms():
    assert sep.kernel_norm(10, {1: 3 * 21 / 1024, 2: 4 / 143, 4: 0}) == pytest.approx(5)
    assert sep.kernel_norm(10, {4: 1e-9}) == math.inf
    w1, w2, w3 = np.array([[1, 2], [0, -3]]), np.array([[1, -2], [3, 4]]), np.array([2, -1])
    norms = [sep.path_norm(w1, w2, w3, space=space) for space in ("S1", "S2", "S3")]
    assert norms == pytest.approx([97, 9.47213595499958, 2.23606797749979], rel=1e-12)
    assert sep.path_norm(w1, w2 / 10, w3 * 10, space="S2") == pytest.approx(norms[1])


@pytest.mark.parametrize("spectrum", [{1: 1.0}, {1: 0.28, 2: 0.96}])
def test_s3_kernel_against_explicit_harmonics(spectrum):
    rng = np.random.default_rng(1)
    x, y = sphere(rng, 2, 3, 3)
    first, second = sphere(rng, 200_000, 3), sphere(rng, 200_000, 5)

    def pairing(points):
        a, b, c = points.T
        basis = 15**0.5 * np.array([a * b, b * c, a * c, (a * a - b * b) / 2, (3 * c * c - 1) / 12**0.5])
        linear = spectrum[1] * sep.harmonic_coefficient(2, 1) * 3**0.5 * first @ points.mean(axis=0)
        return np.maximum(linear + spectrum.get(2, 0) * sep.harmonic_coefficient(2, 2) * second @ basis.mean(axis=1), 0)

    plain, kernel = pairing(x) * pairing(y), sep.s3_kernel(x, y, spectrum=spectrum)
    assert abs(kernel.value - plain.mean()) < 4 * math.hypot(kernel.standard_error, plain.std() / len(plain) ** 0.5)


@pytest.mark.parametrize("d", [3, 10, 20])
def test_lemmas_3_3_to_3_5(d):
    bound = sep.f1_bound(d, 2.0)
    with mpmath.workdps(50):  # Parseval, from the closed form.
        head = sum(
            (mpmath.gammaprod([(d + 1) / 2], [2 - k / 2, (d + k + 3) / 2]) / 4) ** 2 * sep.harmonic_dimension(d, k)
            for k in range(d * d)
        )
        tail = float(mpmath.mpf(3) / (2 * (d + 1) * (d + 3)) - head)
    assert bound.correlation == pytest.approx(tail, rel=1e-9, abs=0)
    fourth = sum(sep.harmonic_coefficient(d, k) ** 4 * sep.harmonic_dimension(d, k) for k in range(d * d, 4 * d * d))
    assert bound.kernel_correlation == pytest.approx(2 * fourth**0.5, rel=1e-6, abs=0)
    assert bound.kernel_correlation < 2 * d ** (0.5 - d / 3)
    assert 1 < bound.s1_norm < 3
    assert bound.lower > 0 == sep.f1_bound(d, 1e60).lower


@pytest.mark.parametrize("d", [4, 10, 20])
def test_witnesses_of_theorem_3_2(d):
    plus, minus = sep.f1_witnesses(d)
    gap = sep.f1(plus) - sep.f1(minus)
    assert 1 <= gap / (2 * sep.f1_bound(d, 0).lower) < 5
    for k in range(1, 8):  # Smooth test functions cannot tell the two apart.
        difference = plus.weights @ legendre(d, k, plus.heights) - minus.weights @ legendre(d, k, minus.heights)
        assert abs(difference) < 1e-4


def test_witness_and_bound_of_theorem_3_6():
    beta = np.array([0.6, 0.8, 0, 0, 0])
    witness, scale = sep.f2_witness(beta), sep.harmonic_coefficient(4, 1) / 5**0.5
    points = witness.sample(200_000)
    assert sep.f2(witness) == pytest.approx(0.6 * scale)
    assert (sep.f1(points), sep.f2(points)) == pytest.approx((sep.f1(witness), sep.f2(witness)), rel=0.03)
    assert sep.f2_bound(4, 0) == pytest.approx(scale / 10**0.5)
    bounds = [sep.f2_bound(4, budget) for budget in (1, 10, 100, 1000)]
    assert bounds == sorted(bounds, reverse=True)
    # The first two harmonics of the ReLU have norm √6 and leave this error.
    left = 0.1 - sum(sep.harmonic_coefficient(4, k, power=1) ** 2 * sep.harmonic_dimension(4, k) for k in (0, 1))
    assert 0.5 < sep.f2_bound(4, 6**0.5) / (scale * left**0.5) <= 1
    assert math.log10(bounds[2] / bounds[3]) == pytest.approx(3 / 4, abs=0.1)


def test_neurons():
    x = np.random.default_rng(0).uniform(-3, 3, (2000, 4, 10))
    planted = sep.planted_neuron(norm=2)
    w = planted.inner[0]
    assert np.linalg.norm(w) == pytest.approx(2)
    assert planted(x[0]) == pytest.approx(sum(max(row @ w[:10] + w[10], 0) ** 2 for row in x[0]) / 8)
    assert 0.25 < (sep.smooth_neuron(seed=1)(x) > 0).mean() < 0.95


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (np.max, "vanishing mass"),
        (np.sum, "duplication"),
        (lambda x: np.sort(x)[-2], "duplication"),
        (lambda x: x.mean() + x.min() / 10, "vanishing mass"),
        (np.median, "vanishing mass"),
        (lambda x: float(x.mean() > 0.5), "jump"),
    ],
)
def test_discontinuous_functions_get_a_witness(function, reason, seed):
    check = sep.extends_to_measures(function, seed=seed)
    first, second = check.witness
    assert (check.extends, check.reason) == (False, reason)
    assert check.gap == pytest.approx(abs(function(first) - function(second)))
    assert check.distance == pytest.approx(wasserstein_distance(first, second), abs=1e-12)
    assert check.distance < 1e-3 < 0.05 < check.gap
    assert json.loads(json.dumps(check.to_dict()))["reason"] == reason


@pytest.mark.parametrize(
    "function",
    [np.mean, np.std, sep.soft_max, partial(sep.soft_max, sharpness=50), lambda x: x.astype("f4").mean(), lambda x: 0],
)
def test_continuous_functions_pass(function):
    assert sep.extends_to_measures(function, trials=12).extends


def test_modulus_vectors_and_soft_max():
    assert all(gap <= distance + 1e-12 for distance, gap in sep.extends_to_measures(np.mean).modulus)
    assert sep.extends_to_measures(sep.planted_neuron(3), dim=3, low=-3, high=3).extends
    assert 1000 - math.log(3) / 5 <= sep.soft_max([0, 999, 1000], sharpness=5) <= 1000


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sep.f1(np.ones((2, 3))), "sphere"),
        (lambda: sep.f1_witnesses(100), "limit"),
        (lambda: sep.f1_bound(10, -1), "budget"),
        (lambda: sep.s3_kernel(np.eye(3), np.eye(3), spectrum={1: 2}), "sum to 1"),
        (lambda: sep.extends_to_measures(np.sort), "one number"),
        (lambda: sep.extends_to_measures(lambda x: math.nan), "NaN"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()
