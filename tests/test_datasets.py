import itertools

import numpy as np
import pytest
from sklearn.datasets import load_digits

from setwise import read_sets
from setwise.datasets import PROBLEMS, digits, planted
from setwise.errors import InputError


def gaps(x):
    return np.array([np.linalg.norm(a - b) for a, b in itertools.combinations(x, 2)])


DEFINITIONS = {
    "mean": lambda x: sum(x[:, 0]) / len(x),
    "sum": lambda x: sum(abs(x[:, 0])),
    "max": lambda x: max(x[:, 0]),
    "soft_max": lambda x: np.log(np.mean(np.exp(2 * x[:, 0]))) / 2,
    "second_largest": lambda x: sorted(x[:, 0], reverse=True)[1],
    "closest_pair": lambda x: min(gaps(x)),
    "pair_potential": lambda x: np.mean(np.exp(-(gaps(x) ** 2) / 2)),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_targets_are_their_definitions(name):
    sets = planted(name, 20, noise=0)
    np.testing.assert_allclose(sets.target, [DEFINITIONS[name](rows) for rows in sets])


@pytest.mark.parametrize("rank", [1, 4, 10])
def test_the_quadratic_form_has_its_rank(rank):
    sets = planted("quadratic", 300, rank=rank, noise=0)
    means = np.array([rows.mean(0) for rows in sets])
    form, *_ = np.linalg.lstsq(np.einsum("si,sj->sij", means, means).reshape(300, -1), sets.target)
    assert np.linalg.matrix_rank(form.reshape(means.shape[1], -1), tol=1e-8) == rank


@pytest.mark.parametrize("name", PROBLEMS)
def test_examples_are_seeded_and_survive_the_file(name, cli, tmp_path):
    assert cli("example", name, "-o", tmp_path / "a.csv", "--sets", 30, "--seed", 3).status == 0
    read, made = read_sets(tmp_path / "a.csv"), planted(name, 30, seed=3)
    assert np.array_equal(read.values, made.values) and np.array_equal(read.target, made.target)
    assert made.target.std() > 0 and not np.array_equal(planted(name, 30, seed=4).target, made.target)


def test_digits_hold_every_pixel():
    sets, images = digits(), np.zeros((1797, 8, 8))
    images[sets.set_index, 7 - sets.values[:, 1].astype(int), sets.values[:, 0].astype(int)] = 16 * sets.weights
    assert np.array_equal(images, load_digits().images)


def test_bad_requests_are_named(cli, tmp_path):
    assert "Choose from digits" in cli("example", "digit", "-o", tmp_path / "a.csv").err
    with pytest.raises(InputError, match="least size"):
        planted("max", sizes=(1, 3))
