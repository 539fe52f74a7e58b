import numpy as np
import pytest
from sklearn.model_selection import train_test_split

from setwise import Sets
from setwise.errors import InputError

ROWS = [[[1.0, 2.0], [3.0, 4.0]], [], [[5.0, 6.0]], []]


def example():
    return Sets.from_list(ROWS, weights=[[1, 2], [], [3], []], target=[10, 11, 12, 13], ids=list("abcd"))


@pytest.mark.parametrize("key", [[2, 1, 0], slice(1, None), np.array([True, False, True, True]), [-2, -2], []])
def test_indexing_agrees_with_lists(key):
    chosen = np.arange(4)[key]
    subset = example()[key]
    assert [rows.tolist() for rows in subset] == [ROWS[index] for index in chosen]
    assert subset.target.tolist() == (10 + chosen).tolist()
    assert subset.weights.tolist() == [w for index in chosen for w in [[1, 2], [], [3], []][index]]


def test_scikit_learn_splits_keep_weights():
    train, test = train_test_split(example(), test_size=2, shuffle=False)
    assert (train.weights.tolist(), test.weights.tolist(), test.ids.tolist()) == ([1, 2], [3], ["c", "d"])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Sets.from_list([[[1, 2]], [[1, 2, 3]]]), "Set 1 has shape"),
        (lambda: Sets.from_list([[["a"]]]), "use read_sets"),
        (lambda: Sets.from_list([[[1j]]]), "complex"),
        (lambda: Sets.from_list([[[1]]], weights=[[-1]]), "multiplicity"),
        (lambda: Sets.from_list([[[1]]], weights=[[np.nan]]), "multiplicity"),
        (lambda: Sets.from_list([[[1]]], target=[1, 2]), "each of the 1 sets"),
        (lambda: Sets(np.zeros((3, 1)), [0, 2, 1, 3]), "must rise"),
    ],
)
def test_bad_input_is_named(build, words):
    with pytest.raises(InputError, match=words):
        build()
