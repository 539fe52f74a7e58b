"""The defaults: which networks to train, how large, and for how many steps.

They follow from the table's shape alone. Budgets are counted in steps, through a fixed model of a step's cost on two
cores, so the same data gives the same plan on any machine.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from setwise._estimators.options import NETWORKS, Options
from setwise._estimators.problem import Problem
from setwise._estimators.source import Source
from setwise._model.network import LARGEST_QUADRATIC, Architecture, check_quadratic

# Modelled seconds for all networks together.
_BUDGET = 70.0
_QUADRATIC = ("distances", "attention")
_MOST_BATCH_ROWS = 16_384
# `auto` leaves out distances if predicting would visit more pairs than this for each row.
_MOST_PAIRS_PER_ROW = 2_000
_MOST_PAIRS_PER_ROW_UNASKED = 48


@dataclass(frozen=True)
class Recipe:
    """How to train one network.

    Attributes:
        batch_size: The mean number of sets in a batch.
        most_rows: Larger sets are thinned to this many rows, afresh at each step.
        orthogonal: Whether matrices take Muon steps.
        loss: ``squared`` or ``absolute``, in regression.
        ridge_start: Whether to subtract a ridge fit on the additive statistics, where it halves the variance.
        penalty: The factor on a measure network's path norm.
        bits, sparsity: As in `Options`.
        step_seconds: The modelled cost of a step.
    """

    shape: Architecture
    steps: int
    batch_size: int
    most_rows: int
    rate: float
    decay: float
    dropout: float
    input_dropout: float
    orthogonal: bool
    loss: str
    ridge_start: bool = True
    penalty: float = 1e-5
    bits: int | None = None
    sparsity: float = 0.0
    step_seconds: float = 0.0

    @property
    def seconds(self) -> float:
        return self.steps * self.step_seconds

    def costs(self, sizes: np.ndarray) -> np.ndarray:
        """Return the modelled microseconds that each set adds to a step."""
        shape, rows = self.shape, np.minimum(sizes, self.most_rows).astype(np.float64)
        width, channels, per_pair = shape.n_features, shape.channels, 0.0
        products = passes = 0.0
        if shape.encoder == "pairs":
            products, passes = 2 * shape.depth * width * channels, shape.depth * channels
            per_pair = shape.depth * channels * 1e-4 * np.minimum(1, 176 / np.maximum(rows, 1))
            width += shape.depth * channels
            if shape.coordinates:
                products, per_pair, width = (
                    products + (width + 3 * channels) * channels,
                    per_pair + channels * 2e-4,
                    channels,
                )
        elif shape.encoder in _QUADRATIC:
            attention = shape.encoder == "attention"
            products = width * channels + shape.depth * (8 if attention else 3) * channels**2
            passes = shape.depth * channels * (5 if attention else 1)
            per_pair, width = shape.depth * channels * (6e-4 if attention else 2e-4), channels
        elif shape.encoder != "none":
            products, passes = width * channels, 2 * channels
        if shape.encoder in ("none", "pairs", *_QUADRATIC):
            products += sum(a * b for a, b in pairwise([width, *shape.hidden]))
        per_row = 0.15 + 0.004 * shape.n_features + 4e-5 * products + 0.008 * passes
        return 4 + rows * (per_row + per_pair * rows)


@dataclass(frozen=True)
class Plan:
    """The networks to train in each of ``n_rounds`` rounds, each of which holds out one of ``n_folds`` folds.

    ``eligible`` names the candidates that may enter the model. The others are trained for comparison.
    """

    n_folds: int
    n_rounds: int
    recipes: dict[str, Recipe]
    eligible: tuple[str, ...]


def make_plan(problem: Problem, options: Options, *, budget: float = _BUDGET) -> Plan:
    """Share the budget out: first steps enough for two rounds, or one pass, then as many rounds as fit."""
    sizes = problem.training.source.sizes
    n_groups = len(np.unique(problem.training.truth.groups)) if problem.validation is None else np.inf
    n_folds = 5 if len(sizes) < 300 else max(10, len(sizes) // 5_000, min(sizes.sum() // 500_000, len(sizes) // 200))
    n_folds = int(min(max(n_folds, options.members or 0), n_groups))
    n_train = len(sizes) * (1 - 1 / n_folds if problem.validation is None else 1)
    recipes = {name: make_recipe(name, problem, options, n_train) for name in _candidates(problem, options)}
    eligible = (*recipes, "linear", "trees") if options.model == "auto" and not options.wants_network else None
    eligible = eligible or tuple(recipes) or (options.model,)
    if options.bits or options.sparsity:
        plain = replace(options, bits=None, sparsity=0.0)
        recipes |= {"float": make_recipe(eligible[0], problem, plain, n_train)}
        options = replace(options, members=options.members or 1)
    wanted = sum(recipe.seconds for recipe in recipes.values())
    if options.epochs is None and wanted:
        cut = min(budget / (options.members or 2) / wanted, 1)
        recipes = {
            name: replace(
                recipe, steps=max(round(recipe.steps * cut), min(recipe.steps, 200), round(n_train / recipe.batch_size))
            )
            for name, recipe in recipes.items()
        }
    each = 1.0 + 0.1 * min(problem.n_outputs, 100) + sum(recipe.seconds for recipe in recipes.values())
    n_rounds = options.members or int(np.clip(1.05 * budget // each, 1, 10 if problem.validation is None else 5))
    return Plan(n_folds, min(n_rounds, n_folds), recipes, eligible)


def make_recipe(name: str, problem: Problem, options: Options, n_train: float) -> Recipe:
    """Return the recipe that a candidate would like, before any budget."""
    source, classify = problem.training.source, problem.task == "classification"
    features, sizes = source.preprocessing.features, source.sizes
    encoder = {"deepsets": "none", "measure": "S1", "attention": "attention", "pairwise": "pairs"}[name]
    if encoder == "pairs" and len(features.numbers.positions):
        encoder = "distances"
    if encoder == "S1":  # It pools by the mean anyway, and its head needs at least the size to work on.
        options = replace(options, pooling=None)
    if encoder in _QUADRATIC:
        for part in filter(None, (problem.training, problem.validation)):
            check_quadratic(part.source.sizes)
    coordinates = _coordinates(source) if encoder == "pairs" and options.model == "auto" else ()
    scarce, wide = n_train < 1000, source.n_features > 48
    width = options.width or (128 if scarce and wide else 64)
    if encoder in _QUADRATIC or coordinates or (scarce and wide and not options.width):
        inner_layers = 0
    else:  # A network that is meant to end up small is better off without the extra layer.
        inner_layers = 1 if scarce or options.sparsity else 2
    shape = Architecture(
        encoder=encoder,
        n_features=source.n_features,
        n_embedded=tuple(int(count) for count in features.n_embedded if count),
        n_context=source.n_context if options.pooling is None else features.n_fixed,
        n_outputs=problem.n_outputs,
        channels=32 if encoder == "attention" else 64,
        depth=2 if encoder in _QUADRATIC else 1,
        hidden=(*[64] * inner_layers, width),
        head=(128,),
        typical_size=max(float(np.expm1(problem.sample_summary[:, features.n_fixed].astype(np.float64)).mean()), 1e-6),
        reach=3.0 if coordinates else 2.0,
        coordinates=coordinates,
        pooling=(options.pooling,) if options.pooling else ("sum", "mean", "max"),
    )
    # Thinning a large set saves time and regularises, but a label may hang on a single row. So only the candidate
    # that `auto` sets beside DeepSets is thinned by choice. Each pass then shows it new data, and it can use more.
    most_rows, longer = 512 if encoder in _QUADRATIC else _MOST_BATCH_ROWS, 1
    if encoder == "pairs" and classify and options.model == "auto":
        median = np.median(sizes)
        most_rows, longer = (int(np.clip(median // 4, 64, _MOST_BATCH_ROWS)), 3) if median > 128 else (96, 1)
    rows = max(float(np.minimum(sizes, most_rows).mean()), 1)
    batch_size = options.batch_size or int(max(min(np.clip(n_train / 100, 32, 512), _MOST_BATCH_ROWS / rows), 4))
    batch_size = max(min(batch_size, int(n_train)), 1)
    orthogonal = not classify or not scarce or encoder in _QUADRATIC
    per_epoch = n_train / batch_size
    steps = max(15 * per_epoch, longer * (200 if n_train < 300 else 400)) if classify else max(100 * per_epoch, 600)
    recipe = Recipe(
        shape=shape,
        steps=max(round(steps if options.epochs is None else options.epochs * per_epoch), 1),
        batch_size=batch_size,
        most_rows=most_rows,
        rate=5e-3 if orthogonal else 3e-3,
        decay=(1.0 if wide else 0.2) if scarce else 0.05,
        dropout=(0.5 if wide else 0.2) if classify else 0.0,
        input_dropout=0.2 if scarce and wide else 0.0,
        orthogonal=orthogonal,
        loss="absolute" if options.metric == "mae" else "squared",
        ridge_start=options.pooling in (None, "sum"),
        bits=options.bits,
        sparsity=options.sparsity,
    )
    fixed = (
        1500
        + 900 * orthogonal
        + 1000 * bool(coordinates)
        + {"pairs": 500, "distances": 2000, "attention": 4000}.get(encoder, 0)
    )
    return replace(recipe, step_seconds=1e-6 * (fixed + batch_size * float(recipe.costs(sizes).mean())))


def _coordinates(source: Source) -> tuple[int, ...]:
    """Return the row features that may well be coordinates: two to four numbers, in sets small enough for all pairs.

    Sums of relu(u_i + v_j) see closeness only along single directions, and learn it slowly.
    """
    features, sizes = source.preprocessing.features, source.sizes.astype(np.float64)
    plain = len(features.numbers.centre) - len(features.numbers.logged)
    places = {int(column): len(features.absolute) + place for place, column in enumerate(features.centred)}
    places |= {int(column): place for place, column in enumerate(features.absolute)}
    chosen = tuple(sorted(place for column, place in places.items() if column < plain))
    affordable = sizes @ sizes <= _MOST_PAIRS_PER_ROW_UNASKED * sizes.sum()
    return chosen if 2 <= len(chosen) <= 4 and affordable else ()


def _candidates(problem: Problem, options: Options) -> list[str]:
    if options.model != "auto":
        return [options.model] if options.model in NETWORKS else []
    source = problem.training.source
    sizes = source.sizes.astype(np.float64)
    if sizes.max() < 2:
        return ["deepsets"]
    if len(source.preprocessing.features.numbers.positions):
        affordable = sizes.max() <= LARGEST_QUADRATIC and sizes @ sizes <= _MOST_PAIRS_PER_ROW * sizes.sum()
        return ["pairwise" if affordable else "deepsets"]
    return ["deepsets"] if options.wants_network else ["deepsets", "pairwise"]
