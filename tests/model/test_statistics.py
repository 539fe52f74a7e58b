import numpy as np
import pytest
from problems import truth_of
from scipy import stats
from sklearn import metrics

from setwise import Sets
from setwise._arrays import Segments
from setwise._columns.preprocessing import Preprocessing
from setwise._tasks.metrics import Score


def scores(y, predicted, weights, groups=None):
    truth = truth_of(y, weights, groups)
    return truth.scores(predicted, predicted.argmax(1), truth.draws())


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_metrics_equal_scikit_learns(n_classes):
    random = np.random.default_rng(0)
    y, w = random.integers(n_classes, size=300), random.random(300)
    p = random.integers(1, 5, (300, n_classes)) + 2.0 * np.eye(n_classes)[y]
    p /= p.sum(1, keepdims=True)
    expected = {
        "accuracy": metrics.accuracy_score(y, p.argmax(1), sample_weight=w),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, p.argmax(1), sample_weight=w),
        "f1": metrics.f1_score(y, p.argmax(1), sample_weight=w, average="binary" if n_classes == 2 else "macro"),
        "auc": metrics.roc_auc_score(y, p[:, 1] if n_classes == 2 else p, sample_weight=w, multi_class="ovr"),
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "average_precision": metrics.average_precision_score(y, p[:, 1] if n_classes == 2 else p, sample_weight=w),
    }
    assert {name: score.value for name, score in scores(y, p, w).items()} == pytest.approx(expected)


def test_regression_metrics_equal_scikit_learns():
    random = np.random.default_rng(0)
    y, w = 1e6 + random.normal(size=(200, 2)), random.random(200)
    p = y + random.normal(size=y.shape) / 2
    functions = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    expected = {name: function(y, p, sample_weight=w) for name, function in functions.items()}
    assert {name: score.value for name, score in scores(y, p, w).items()} == pytest.approx(expected)


def test_the_standard_error_is_binomial_and_counts_groups_not_sets():
    y, p = (np.arange(400) < 80).astype(int), np.tile([0.9, 0.1], (400, 1))
    assert scores(y, p, np.ones(400))["accuracy"].standard_error == pytest.approx(0.02, rel=0.15)
    assert scores(y, p, np.ones(400), np.arange(400) // 4)["accuracy"].standard_error == pytest.approx(0.04, rel=0.15)
    assert str(Score(0.97234, 0.00861)) == "0.9723 ± 0.0086"


@pytest.mark.parametrize("how", ["moments", "plain_moments"])
@np.errstate(invalid="ignore")
def test_moments_equal_those_of_repeated_rows(how):
    random = np.random.default_rng(0)
    values, counts = random.normal(size=(7, 2)), random.integers(1, 4, 7)
    sets, rows = Segments(np.ones(7, int), 2, counts[:, None] * 1.0), np.repeat(values, counts, axis=0)
    found = getattr(sets, how)(values)
    expected = rows.mean(0), rows.std(0), rows.min(0), rows.max(0), stats.moment(rows, 3)
    np.testing.assert_allclose(
        [part[1] for part in (found.mean, found.deviation, found.low, found.high, found.third)], expected
    )
    assert np.isnan(found.mean[0]).all()
    gaps = values - found.mean[1]
    covariance = sets.mean((gaps[:, :, None] * gaps[:, None]).reshape(7, 4))[1].reshape(2, 2)
    np.testing.assert_allclose(covariance, np.cov(rows.T, bias=True))
    twice = Sets(np.tile(values, (2, 1)), np.array([0, 7, 14]), weights=np.tile(counts, 2) * 1.0)
    summary = Preprocessing.fit(twice).view(twice).main.blocks
    np.testing.assert_allclose(summary["correlation"].values[0], np.corrcoef(rows.T)[0, 1])


def test_small_differences_on_a_large_offset_survive_scaling():
    random = np.random.default_rng(0)
    sets = Sets.from_list([1e9 * index + random.normal(0, 0.1, (5, 1)) for index in range(20)])
    rows = Preprocessing.fit(sets).view(sets).main.rows
    centred = np.concatenate([part - part.mean() for part in sets])
    assert np.corrcoef(rows[:, -1], centred[:, 0])[0, 1] > 0.999


def test_one_wild_cell_does_not_flatten_its_column():
    values = np.random.default_rng(0).normal(size=(600, 1))
    values[7] = 1e12
    sets = Sets(values, np.arange(0, 601, 6))
    rows = Preprocessing.fit(sets).view(sets).main.rows
    assert 0.8 < np.delete(rows[:, 0], 7).std() < 1.2
    assert np.abs(rows).max() < 30
