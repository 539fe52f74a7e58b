import math
import pickle
from fractions import Fraction
from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from setwise import symfunc as sf
from setwise.errors import InputError
from setwise.symfunc import Polynomial

P = Polynomial.power_sum

PUBLISHED = [
    (2, (1, 1, 1), (1, 1, 1), 5), (2, (2, 1), (3,), 1), (2, (1,) * 4, (1,) * 4, 14), (3, (2, 1), (2, 1), 2),
    (3, (1,) * 4, (1,) * 4, 23), (3, (2, 2), (2, 2), 7), (3, (4,), (4,), 3), (3, (3, 1), (2, 2), -1),
    (3, (4,), (2, 2), 1), (3, (1,) * 5, (1,) * 5, 103), (4, (2, 2), (2, 2), 8), (4, (5,), (5,), 4),
    (4, (3, 2), (5,), 1), (4, (3, 3), (3, 3), 16), (4, (1,) * 6, (1,) * 6, 694), (4, (2, 2, 2), (3, 3), 2),
    (4, (10,), (10,), 4), (25, (5,) * 5, (5,) * 5, 375000), (25, (13, 13), (13, 13), 337), (25, (26,), (13, 13), 1),
    (25, (150,), (150,), 25),
]  # fmt: skip


def agrees(samples, exact):
    return abs(samples.mean() - complex(exact)) < 4 * samples.std() / math.sqrt(len(samples))


@pytest.mark.parametrize(("n", "lam", "mu", "value"), PUBLISHED)
def test_reference_values_exactly_and_by_monte_carlo(n, lam, mu, value):
    assert sf.inner_product(lam, mu, n=n) == value
    left, right = (math.prod(P(k, normalised=True) for k in side) for side in (lam, mu))
    assert left.inner(right, n=n) == pytest.approx(value / math.sqrt(math.prod(lam + mu)), rel=1e-12)
    sums = sf.sample_v_power_sums(n, 20_000, max(lam + mu), seed=n, normalised=False)
    assert agrees(sums[:, np.array(lam) - 1].prod(axis=1) * sums[:, np.array(mu) - 1].prod(axis=1).conj(), value)


def test_theorem_2_4_and_where_it_ends():
    for n in range(1, 7):
        for lam, mu in product(sf.partitions(n + 1), repeat=2):
            unlimited = sf.inner_product(lam, mu, n=n + 1)
            assert unlimited == sum(sf.character(nu, lam) * sf.character(nu, mu) for nu in sf.partitions(n + 1))
            assert sf.inner_product(lam, mu, n=n) == unlimited - (-1) ** (len(lam) + len(mu))


def test_v_and_s1_by_exact_quadrature():
    f, g = P(1) ** 4 + 2j * P(3) * P(1) + 3, P(2) ** 2 - (1 + 1j) * P(4) + P(2) * P(1) ** 2 + 1
    grid = np.array(list(product(np.exp(2j * np.pi * np.arange(8) / 8), repeat=3)))
    values = f(grid) * g(grid).conj()
    assert f.inner(g, n=3, measure="S1") == pytest.approx(values.mean())
    assert f.inner(g, n=3) == pytest.approx((values * abs(sf.vandermonde(grid)) ** 2).mean() / 6)


@pytest.mark.parametrize("measure", ["A", "A0", "S1"])
def test_monte_carlo_on_sets_of_vectors(measure):
    f = P((1, 0)) * P((1, 2)) + P((2, 2)) + P((1, 1)) ** 2 + P((0, 1)) ** 2 * P((2, 0))
    x = sf.sample_a(3, 2, 40_000, seed=1)
    if measure == "S1":
        x = np.exp(2j * np.pi * np.random.default_rng(0).random((40_000, 3, 2)))
    assert agrees(abs(f(x[:, :3] if measure == "A0" else x)) ** 2, f.inner(f, n=3, measure=measure))


def test_lemma_4_12_and_theorem_4_14():
    pairs = list(combinations_with_replacement(sf.multi_indices(2, 3), 2))
    for (a, b), (c, d) in product(pairs, repeat=2):
        left, right = Polynomial({(a, b): 1}), Polynomial({(c, d): 1})
        scale = 2 * (1 + (sum(a) == sum(b))) * sum(a) * sum(b) * ({sum(a), sum(b)} == {sum(c), sum(d)})
        matches = ((a, b) == (c, d)) + ((a, b) == (d, c))
        assert left.inner(right, n=6, measure="*") == scale * matches
        assert left.inner(right, n=6, measure="A") == scale * (matches + (np.add(a, b) == np.add(c, d)).all())


def test_arithmetic_is_exact_and_matches_values():
    f = (P(1) ** 2 - P(2)) / 2
    assert f.terms == {(1, 1): Fraction(1, 2), (2,): Fraction(-1, 2)}
    assert f.inner(f, n=2) == 1
    assert f.inner(f, n=1) == 0
    assert (np.float64(2) - f * f)([1, 2, 3]) == 2 - 11**2
    assert pickle.loads(pickle.dumps(f)) == f
    assert (f.degree, f.dim, P((1, 2)).dim, (f - f)([1])) == (2, None, 2, 0)


@pytest.mark.parametrize(("measure", "dim"), [("V", 1), ("A", 2)])
@pytest.mark.parametrize("factors", [1, 2])
def test_projections_are_orthogonal(measure, dim, factors):
    f = (1 + sum(k * P(index) for k, index in enumerate(sf.multi_indices(dim, 3), 1))) ** 3
    kept = f.project(factors=factors, n=4)
    assert kept.terms
    assert all((f - kept).inner(Polynomial({term: 1}), n=4, measure=measure) == 0 for term in kept.terms)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: P(1) + P((1, 0)), "different lengths"),
        (lambda: P((1, 0)).inner(P((1, 0)), n=3), "sets of scalars"),
        (lambda: P(1).inner(P(1), n=4, measure="*"), "range of P2"),
        (lambda: P(1) * math.nan, "finite"),
        (lambda: P((0, 0)), "non-zero"),
        (lambda: sum(map(P, range(1, 40))) ** 40, "limit"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()
