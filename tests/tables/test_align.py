import numpy as np
import pytest

from setwise._build.align import align_columns, match_labels
from setwise._sets import Column, Sets
from setwise.errors import InputError

nan = np.nan
MODEL = (Column("x"), Column("code", "categorical", ("-11", "211")), Column("kind", "categorical", ("C", "Co", "H")))


def test_columns_are_found_by_name_and_categories_by_text():
    columns = (Column("Kind ", "categorical", ("CO", "H")), Column("extra"), Column("code"), Column("X"))
    values = np.array([[1, 9, 211, 0.5], [0, 9, 13, nan], [nan, 9, nan, 2]])
    sets = Sets(values.copy(), [0, 3], columns=columns)
    aligned = align_columns(sets, MODEL)
    np.testing.assert_array_equal(aligned.values, [[0.5, 1, 2], [nan, -1, -1], [2, nan, nan]])
    np.testing.assert_array_equal(sets.values, values)
    assert aligned.columns == MODEL
    assert align_columns(aligned, MODEL) is aligned


def test_default_names_go_by_position():
    sets = Sets.from_list([[[1.0, 2.0]]])
    named = align_columns(sets, [Column("b"), Column("a")])
    assert named.values is sets.values
    assert align_columns(named, sets.columns).values.tolist() == [[1, 2]]
    assert align_columns(Sets.from_list([[]]), MODEL).values.shape == (0, 3)
    with pytest.raises(InputError, match="needs 3 columns"):
        align_columns(sets, MODEL)


def test_missing_and_wrong_columns():
    sets = Sets([[0.0], [1.0]], [0, 2], columns=(Column("mass", "categorical", ("1.5", "heavy")),))
    with pytest.raises(InputError, match="no column 'masse'.*Did you mean 'mass'"):
        align_columns(sets, [Column("masse")])
    with pytest.raises(InputError, match="expects numbers in column 'mass', got 'heavy'"):
        align_columns(sets, [Column("mass")])


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (["yes", "FALSE", "1.0", "maybe"], [0, 1], [1, 0, 1, -1]),
        ([1.0, 0.0, 2.0, nan], ["no", "yes"], [1, 0, -1, -1]),
        ([True, False], ["0", "1"], [1, 0]),
        (["1", "yes", "TRUE"], ["1", "yes"], [0, 1, -1]),
        (["Cat", "dog "], ["cat", "dog"], [0, 1]),
        (["007", "7"], ["7"], [-1, 0]),
        ([], [1], []),
    ],
)
def test_match_labels(labels, classes, expected):
    assert match_labels(labels, classes).tolist() == expected
