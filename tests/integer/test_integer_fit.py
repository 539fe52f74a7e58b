import itertools
import math
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from integer_twin import POSED, accumulators, fitted, integers, network_of, table
from scipy.sparse import csr_array

from setwise import load
from setwise._compat.records import upgraded
from setwise._learners.integer.formats import Fixed, stages_of
from setwise._learners.integer.inputs import Indicator, Logarithmic
from setwise._learners.integer.learner import IntegerLearner
from setwise._learners.integer.member import IntegerNetwork, Layer, Link
from setwise._learners.integer.module import Module
from setwise._learners.integer.recipe import Recipe, choose_widths
from setwise._learners.learner import Run
from setwise._model.export.shipped import Shipped
from setwise._search.plan import check_options
from setwise._training.options import Options
from setwise._training.setup import make_problem
from setwise.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


@pytest.mark.parametrize("name", POSED)
def test_predict_computes_the_integers_of_a_plain_twin_and_has_learned(name):
    model, sets = fitted(name)
    network, loss = network_of(model), "log_loss" if len(model.classes_) else "rmse"
    for each in (sets[:20], Shipped.of(model._fitted, 16).trials()[-24:]):
        assert model.test_vectors(each)["integers"].tolist() == integers(network, each)
    layers = (*network.rows, *network.head)
    assert max(np.abs(layer.weight).max() for layer in layers) < 2 ** (POSED[name][1].get("bits", 6) - 1)
    assert sum(layer.weight.size for layer in layers) == model.summary.sizes["integer"]["weights"] <= 300
    scores = model.evaluate(sets).scores
    assert scores["model"][loss].value < 0.6 * scores["constant"][loss].value


def test_a_logarithmic_level_is_the_floor_of_its_formula():
    (each,) = (each for each in network_of(fitted()[0]).inputs if isinstance(each, Logarithmic))
    cells = [*np.random.default_rng(0).lognormal(0, 4, 2000), -1e100, 1e100]
    formula = [(math.asinh((x - each.origin) / each.unit) - each.centre) * each.gain for x in cells]
    assert each.levels(np.array(cells)).tolist() == [math.floor(min(max(x, -127), 127)) for x in formula]


@pytest.mark.parametrize("seed", range(5))
def test_every_accumulator_stays_inside_its_proven_range(seed):
    random = np.random.default_rng(seed)

    def layer(outputs, inputs, shift):
        return Layer(random.integers(-31, 32, (outputs, inputs)), random.integers(-900, 900, outputs), 4, shift)

    rows, head, link = (layer(3, 2, 4), layer(3, 3, 5)), (layer(3, 3, 5), layer(2, 3, 0)), Link(1, 0, False)
    network = IntegerNetwork((Indicator(0, 0),) * 2, rows, 2, head, link, 6, 5)
    levels = itertools.product([-127, 127, *random.integers(-127, 128, 12).tolist()], repeat=2)
    found = [accumulators(network, [list(row)] * size) for row in levels for size in (0, 1, 5)]
    for k, stage in enumerate(stages_of(network, 5)):
        seen, form = [value for each in found for value in each[k]], stage.accumulator
        least = -(2 ** (form.bits - 1)) if form.signed else 0
        assert least <= stage.low <= min(seen) and max(seen) <= stage.high < least + 2**form.bits
        assert k or (stage.low, stage.high) == (min(seen), max(seen))  # The first layer's ends are reached at corners.


def test_formats_are_the_narrowest_in_twos_complement():
    ranges = [(-128, 127), (-129, 0), (0, 128)]
    assert [str(Fixed.holding(*ends, 3)) for ends in ranges] == ["fixed<8,5>", "fixed<9,6>", "fixed<9,6>"]
    assert [Fixed.holding(0, high, 0, signed=False).bits for high in (255, 256)] == [8, 9]


def test_widths_use_most_of_their_allowance_and_never_more():
    for inputs, outputs, most in itertools.product((1, 4, 30), (1, 5), (100, 333, 1000, 5000)):
        widths = choose_widths(inputs, outputs, most, None)
        assert 0.7 * most < np.dot(widths[1:], widths[:-1]) <= most and (widths[0], widths[-1]) == (inputs, outputs)


def test_gradients_match_finite_differences():
    random, module = np.random.default_rng(0), Module((3, 4, 4, 5, 2), 2, None, 1, 0)
    x, slope, pooling = random.normal(size=(9, 3)), random.normal(size=(3, 2)), csr_array(random.random((3, 9)))
    module.forward(x, pooling)
    for matrix, gradient in zip(module.matrices, module.backward(slope, pooling), strict=True):
        step, values = 1e-7 * random.normal(size=matrix.shape), []
        for sign in (1, -1):
            matrix += sign * step
            values.append((module.forward(x, pooling) * slope).sum())
        assert values[0] - values[1] == pytest.approx((gradient * step).sum(), rel=1e-4)


@pytest.mark.parametrize("bits", [None, 2, 8])
def test_the_stored_network_is_the_one_that_was_trained(bits):
    model, sets = fitted()
    view, inputs = model._preprocessing.view(sets), network_of(model).inputs
    x = np.column_stack([(each.levels if bits else each.scaled)(sets.values[:, each.column]) for each in inputs])
    x, module = np.clip(x, -8 * 127, 8 * 127) / 32, Module((len(inputs), 6, 6, 6, 1), 2, bits, 2, 0)
    trained = module.forward(x, csr_array(np.eye(len(sets))[:, sets.set_index]), regrid=True)
    stored = module.member(inputs, Link(np.ones(1), np.zeros(1), False), 16)
    # Only the last bias is rounded afterwards.
    assert np.abs(stored.outputs(view) - trained).max() <= (stored.link.gain / 2 if bits else 1e-9) < trained.std()


def test_training_goes_on_from_its_progress_as_if_never_stopped():
    split, kept = next(make_problem(fitted()[1], None, "classification", 0).splits(4)), []
    recipe = Recipe((len(network_of(fitted()[0]).inputs), 4, 4, 4, 1), 4, 160, 16, 16)
    whole = IntegerLearner().fit(recipe, split, Run(report=lambda _, progress: kept.append(progress())))
    for progress in kept[:2]:
        assert np.array_equal(
            IntegerLearner().fit(recipe, split, replace(Run(), progress=progress)).outputs, whole.outputs
        )
    assert len(kept) == 3


def test_fit_states_formats_operations_and_the_float_score(cli, tmp_path):
    table().write_csv(data := tmp_path / "data.csv")
    flags = "--target label --integer --bits 5 --max-weights 200 --max-size 1000 --epochs 2 --threads 1"
    shown = cli("fit", data, *flags.split(), "-o", tmp_path / "model").out
    model = load(tmp_path / "model")
    network, words = network_of(model), " ".join(shown.split())
    per_row, head = (sum(layer.weight.size for layer in part) for part in (network.rows, network.head))
    assert f"takes {per_row} multiply-adds" in words and f"The head takes {head} multiply-adds" in words
    assert re.search(r"row 1 \d+ fixed<8,3> fixed<5,", words) and re.search(r"\n float +\d", shown)
    assert "up to 1,000 rows" in words and model.export(tmp_path / "model.c").max_size == 1000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-weights 100", "Add --integer"),
        ("--max-size 100", "Add --integer"),
        ("--integer --max-size 5", "12 rows"),
        ("--integer --max-size 100000", "65,536"),
        ("--integer --max-weights 5", "The smallest integer network"),
        ("--integer --model trees", "Leave --model out"),
        ("--integer --pooling max", "Leave --pooling out"),
        ("--integer --members 2", "Leave --members out"),
        ("--integer --sparsity 0.1", "--max-weights"),
        ("--integer --weight share", "whole numbers"),
        ("--integer --time share", "'share' (time)"),
        ("--integer --per-element", "not for each row"),
    ],
)
def test_what_an_integer_network_cannot_do_is_refused(cli, tmp_path, flags, message):
    table().with_columns(share=pl.int_range(pl.len()) / 7 + 1).write_csv(data := tmp_path / "data.csv")
    outcome = cli("fit", data, "--target", "label", *flags.split(), "-o", tmp_path / "model")
    assert outcome.status == 2 and message in " ".join(outcome.err.split()) and not (tmp_path / "model").exists()


def test_integer_is_a_flag_and_an_old_checkpoint_that_names_it_as_a_model_is_read_as_one():
    with pytest.raises(InputError, match="model must be one of"):
        check_options(Options(model="integer"))
    stored = vars(Options()) | {"model": "integer", "max_weights": 50}
    assert upgraded("options", stored) == Options(integer=True, max_weights=50)
