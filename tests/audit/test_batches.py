"""A batch that is broken as a whole is refused unless forced, and one odd set is not."""

import logs
import numpy as np
import polars as pl
import pytest

from setwise import SetRegressor, load
from setwise.errors import InputError

LOG, RATES = logs.purchases(spread=0.5)
PEOPLE = pl.DataFrame({"id": range(300), "income": RATES * np.random.default_rng(1).lognormal(size=300)})
AMOUNT = pl.col("amount")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    estimator = SetRegressor("linear", members=1, verbose=False, **logs.flags(LOG, tables={"people": PEOPLE})).fit(LOG)
    estimator.model_.export(path := tmp_path_factory.mktemp("graph") / "m.onnx", precision="double")
    return estimator.model_, load(path)


@pytest.mark.parametrize(
    ("log", "people", "day", "words"),
    [
        (LOG, PEOPLE, 660, "no row in the last 60"),
        (LOG.filter(id=3), PEOPLE.filter(id=3), 4000, "no row in the last"),
        (LOG.with_columns(AMOUNT * 100), PEOPLE, 600, "'amount'.*unit"),
        (LOG.with_columns(AMOUNT / 100), PEOPLE, 600, "'amount'.*unit"),
        (LOG, PEOPLE.with_columns(pl.col("income") / 1000), 600, "'income' of the table 'people'.*unit"),
        (LOG.with_columns(amount=None), PEOPLE, 600, "'amount' is empty"),
        (LOG, PEOPLE.clear(), 600, "'people' has rows for only 0%"),
        (LOG.clear(), PEOPLE, 600, "DATA has rows for only 0%"),
    ],
)
def test_broken(log, people, day, words, models):
    reading = {"tables": {"people": people}, "cutoff": logs.at(day)}
    for model in models:
        with pytest.raises(InputError, match=f"{words}.*--force"):
            model.predict(log, **reading)
        assert np.isfinite(model.predict(log, force=True, **reading)).all()


@pytest.mark.parametrize(
    ("log", "day"),
    [
        (LOG, 602),
        (LOG, 100),
        (LOG.filter(id=3), 800),
        (LOG.filter(pl.col("id") < 10), 600),
        (LOG.with_columns(pl.when(id=3).then(AMOUNT * 1000).otherwise(AMOUNT)), 600),
        (LOG.with_columns(AMOUNT * 1.5), 600),
        (logs.purchases(5)[0], 600),
    ],
)
def test_ordinary(log, day, models):
    assert np.isfinite(models[0].predict(log, tables={"people": PEOPLE}, cutoff=logs.at(day))).all()


def test_a_later_log_needs_cutoffs_and_later_episodes_do_not(fit):
    log = LOG.with_columns(target=pl.col("id").sin())
    stays = log.with_columns(day=pl.min("day").over("id") + pl.duration(hours=pl.int_range(pl.len()).over("id")))
    later = pl.col("day") + pl.duration(days=700)
    with pytest.raises(InputError, match="--cutoff"):
        fit(log, set="id", time="day").predict(log.with_columns(later))
    assert len(fit(stays, set="id", time="day").predict(stays.with_columns(later))) == 300


def test_the_command_line_writes_nothing_until_forced(cli, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models[0].save("m"), LOG.write_parquet("log.parquet"), PEOPLE.write_csv("people.csv")
    command = ("predict", "m", "log.parquet", "--table", "people.csv", "--cutoff", "2024-06-01", "-o", "p.csv")
    assert cli(*command).status == 2 and not (tmp_path / "p.csv").exists()
    assert cli(*command, "--force").status == 0 and len(pl.read_csv("p.csv")) == 300
