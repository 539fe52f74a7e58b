import pickle

import numpy as np
import pytest
from problems import QUICK, mixed_sets, quick
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import validate_data

from setwise import SetClassifier, SetRegressor, Sets
from setwise._learners.registry import LEARNERS

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


class Tabular:
    """Takes each row of a table as a set of one element, since scikit-learn's checks only run on tables."""

    def _sets(self, X, reset=False):
        X = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", dtype=float)
        return Sets(X, np.arange(len(X) + 1))

    def fit(self, X, y, sample_weight=None):
        return super().fit(self._sets(X, True), y, sample_weight)

    def predict(self, X):
        return super().predict(self._sets(X))

    def transform(self, X):
        return super().transform(self._sets(X))

    def score(self, X, y, sample_weight=None):
        return super().score(self._sets(X), y, sample_weight)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        return tags


class TabularClassifier(Tabular, SetClassifier):
    def predict_proba(self, X):
        return super().predict_proba(self._sets(X))


class TabularRegressor(Tabular, SetRegressor):
    pass


# A set of weight 2 stays in one fold, while two copies of it would be split between folds.
NOT_APPLICABLE = {"check_sample_weight_equivalence_on_dense_data"}


@pytest.mark.parametrize("kind", [TabularClassifier, TabularRegressor])
def test_scikit_learns_own_checks(kind, monkeypatch):
    # The trees are half of each tiny fit's time, and have their own tests.
    monkeypatch.setitem(LEARNERS, "trees", LEARNERS["constant"])
    passed, failures = 0, {}
    for estimator, check in estimator_checks_generator(kind("linear", members=2, verbose=False)):
        name = getattr(check, "func", check).__name__
        if name not in NOT_APPLICABLE and name != "check_array_api_input":
            try:
                check(estimator)
                passed += 1
            except Exception as error:
                failures[name] = repr(error)[:300]
    assert failures == {}
    assert passed > 45


def test_cross_validation_and_grid_search_keep_the_sets_whole():
    sets = mixed_sets()
    assert cross_val_score(SetClassifier(**quick("linear")), sets, sets.target, cv=2, scoring="roc_auc").min() > 0.9
    search = GridSearchCV(
        SetClassifier(**QUICK), [{"model": ["linear"], "epochs": [None]}, {"model": ["deepsets"]}], cv=2
    ).fit(sets, sets.target)
    assert search.best_estimator_.model_.roles.weight == "count"
    assert search.best_score_ > 0.8


def test_clone_and_pickle_with_networks():
    sets = mixed_sets("total")
    model = SetRegressor("pairwise", **QUICK).fit(sets)
    expected = model.predict(sets)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(sets), expected)
    assert np.array_equal(clone(model).fit(sets).predict(sets), expected)
    assert not np.array_equal(clone(model).set_params(random_state=1).fit(sets).predict(sets), expected)
    with pytest.raises(NotFittedError):
        clone(model).predict(sets)
