from fractions import Fraction

import numpy as np
import pytest

from setwise import separations as sep
from setwise.errors import InputError
from setwise.separations._hard import Pairwise
from setwise.symfunc import Polynomial, multi_indices

P = Polynomial.power_sum

REFERENCE = {
    (8, 2): (
        "210483/4096", 8, -13.399334411420611 - 18.60030352865497j, -98.71028645833333,
        [0.2784452901184419, 0.16299653653739257, 0.0329527800344921, 0, 0],
    ),
    (18, 3): (
        "485006018787/4294967296", 63, -40.49751891413885 - 23.313245094036223j, -439.78266700108844,
        [0.35067197560221025, 0.2785244173357892, 0.13422930080294704, 0.06464698905266536, 0.01881951137395793],
    ),
    (32, 4): (
        "57192140825315973555/288230376151711744", 624, 13.556944515075493 + 81.20060998673777j, -1221.9148157437642,
        [0.4226025853156624, 0.3662161190378951, 0.2534431864823604, 0.12776903044247254, 0.06914966010010562],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("n", "dim"), REFERENCE)
def test_theorem_4_8_reference(n, dim):
    norm, terms, value, printed, tails = REFERENCE[n, dim]
    g = sep.pairwise_hard_function(n, dim)
    exact = g.polynomial(normalised=False)
    assert g.norm_squared == Fraction(norm) == exact.inner(exact, n=n, measure="A")
    assert g.terms == terms == len(exact.terms)
    element = np.arange(1, 2 * n + 1)[:, None]
    x = np.exp(1j * (0.3 * element * np.arange(1, dim + 1) + 0.1 * element**2))
    assert [g(x) * float(g.norm_squared) ** 0.5, exact(x)] == pytest.approx([value, value], rel=1e-10)
    for width, tail in zip((1, 2, 4, 8, 16), tails, strict=True):
        error = g.error(width)
        expected = (tail, tail / 3, 1 / 6 + width * (printed - 1 / 6))
        assert (error.upper, error.lower, error.printed) == pytest.approx(expected, rel=1e-10)
    assert g.error(terms).upper == 0 < g.error(terms - 1).lower
    assert g.width_needed(0) == (terms, terms)
    assert g.width_needed(1) == (0, 0)


def test_mobius_coefficients():
    assert Pairwise(2, 1, 1).mobius == [Fraction(1, 4), -1]
    listed = {2: "1/4 -15/16 -1/4", 3: "1/4 -15/16 -15/64 -1/16", 4: "1/4 -15/16 -15/64 -15/256 -1/64"}
    for dim, text in listed.items():
        assert sep.pairwise_hard_function(32, dim).mobius == [Fraction(entry) for entry in text.split()]


def test_width_thresholds():
    for dim, largest in {2: 0, 3: 0, 4: 0, 6: 2, 8: 6, 12: 21, 16: 208, 24: 7548, 32: 282425}.items():
        assert sep.pairwise_hard_function(2 * dim**2, dim).width_needed(Fraction(1, 6))[0] == largest + 1
    printed = {d: sep.pairwise_hard_function(2 * d * d, d).printed_bound(1) for d in (193, 194, 199, 200)}
    assert printed[193] < 0 < printed[194] < printed[199] < Fraction(1, 12) < printed[200]


@pytest.mark.parametrize("n", [8, 12])
def test_theorem_4_6_holds_with_equality(n):
    g = sep.scalar_hard_function(n)
    full = g.polynomial()
    for width in range(n // 2 + 1):
        rest, error = Polynomial(dict(list(full.terms.items())[width:])), g.error(width)
        assert [error.lower, error.upper, error.printed, rest.inner(rest, n=n)] == pytest.approx(
            [1 - 2 * width / n] * 4
        )


def test_theorem_4_15():
    error = sep.flat_hard_function(6, 3).error(4)
    assert (error.upper, error.lower, error.printed) == pytest.approx((0.6, 0.2, 0.1))


@pytest.mark.parametrize(
    "g", [sep.scalar_hard_function(6), sep.flat_hard_function(4, 3), sep.pairwise_hard_function(9, 5)]
)
def test_values_have_unit_norm_and_match_the_polynomial(g):
    x, polynomial = g.sample(8000), g.polynomial()
    squares = abs(g(x)) ** 2
    assert abs(squares.mean() - 1) < 4 * squares.std() / len(x) ** 0.5
    assert polynomial.inner(polynomial, n=g.n, measure=g.measure) == pytest.approx(1)
    np.testing.assert_allclose(g(x[:5]), polynomial(x[:5]), atol=1e-12)


@pytest.mark.parametrize(("n", "dim"), [(8, 2), (18, 4)])
def test_pairwise_construction(n, dim):
    g = sep.pairwise_hard_function(n, dim)
    exact, coarse, fine, finest = (
        sep.PairwiseConstruction(g, neurons=j).measured_error(draws=3) for j in (None, 10, 16, 33)
    )
    assert max(exact, finest) < 1e-11 < fine < coarse / 1000


def test_power_sum_network_attains_the_universal_width():
    rng = np.random.default_rng(0)
    f = P((4, 3)) * P((1, 0)) + 2 * P((0, 5)) - P((1, 1)) + 1
    network, x = sep.PowerSumNetwork(f, 3), rng.normal(size=(4, 3, 2))
    assert network.features(x).shape[-1] == sep.universal_width(3, 2) == len(multi_indices(2, 3)) == 9
    np.testing.assert_allclose(network(x), f(x))
    np.testing.assert_allclose(sep.PowerSumNetwork(P(9), 3)(x[..., 0]), (x[..., 0] ** 9).sum(axis=1))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sep.scalar_hard_function(7), "Theorem 4.6 assumes an even N"),
        (lambda: sep.flat_hard_function(8, 2), "Theorem 4.15 assumes"),
        (lambda: sep.pairwise_hard_function(7, 2), "Theorem 4.8 assumes"),
        (lambda: sep.pairwise_hard_function(8, 2)(np.ones((8, 2))), "shape"),
        (lambda: sep.pairwise_hard_function(200, 10).polynomial(), "limit"),
        (lambda: sep.pairwise_hard_function(20_000, 100).error(1), "limit"),
        (lambda: sep.PairwiseConstruction(sep.scalar_hard_function(8)), "Theorem 4.8"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()
