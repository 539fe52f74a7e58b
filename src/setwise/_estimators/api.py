"""`SetClassifier` and `SetRegressor`: the scikit-learn face of `fit`."""

import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import r2_score
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, TransformerTags, check_random_state
from sklearn.utils.validation import check_is_fitted

from setwise._build.align import match_labels
from setwise._build.identity import with_boolean_target
from setwise._build.joining import KeptTables
from setwise._estimators.fit import Data, Files, fit, with_columns
from setwise._files import PathLike
from setwise._infer.roles import with_usual_targets
from setwise._model.inputs import is_table
from setwise._reading.read import named_tables, read_sets, read_within
from setwise._reports.importance import Importance
from setwise._reports.verdict import show_summary
from setwise._schema.findings import warn_of
from setwise._schema.flags import DataFlags, comma_separated, given_flags
from setwise._schema.horizon import Horizon
from setwise._sets import Sets, schema_of
from setwise._sources.arrays import as_sets
from setwise._sources.names import is_default
from setwise._tasks.classification import Classification, one_label_each
from setwise._tasks.multilabel import Multilabel
from setwise._tasks.registry import TASKS
from setwise._tasks.regression import Regression
from setwise._tasks.targets import answers_of, by_id, checked_sample_weights, source_order, target_names, without_strays
from setwise._tasks.task import ClassWeight
from setwise._training.control import checked_threads
from setwise._training.options import Options
from setwise.errors import InputError, SetwiseWarning, check_word


@dataclass(repr=False, eq=False)
class _SetEstimator(DataFlags, BaseEstimator):
    model: str = "auto"
    _: KW_ONLY
    metric: str | None = None
    budget: float | None = None
    split: str | None = None
    width: int | None = None
    epochs: float | None = None
    members: int | None = None
    batch_size: int | None = None
    pooling: str | None = None
    bits: int | None = None
    sparsity: float = 0.0
    integer: bool = False
    max_weights: int | None = None
    max_size: int | None = None
    time_limit: float | None = None
    threads: int | None = None
    scheduler: str | None = None
    device: str = "cpu"
    random_state: Any = 0
    verbose: bool = True

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        validation: Any = None,
        report: PathLike | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Fit, and return the estimator.

        Args:
            X: A data frame, a path or a list of dictionaries, which is read under the data keywords; or else
                `Sets`, a list of arrays of shape (size, columns), a padded array, or a torch-geometric batch.
            y: One target a set, in the order in which the ids first appear. By default the sets' own. A pandas Series
                is matched by its index, if that holds ids.
            sample_weight: One weight a set. An element's weight belongs in `Sets`.
            groups: One label a set; a group stays on one side of every split. By default the sets' own.
            validation: `Sets` or a table with targets, or a tuple (X, y), to choose and score on in place of folds.
            report: Where to write an HTML page.
            checkpoint: A file to keep the state in, and to resume from if it exists. A finished fit removes it.
        """
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        names = (field.name for field in fields(Options) if field.name != "seed")
        options = Options(**{name: getattr(self, name) for name in names}, seed=int(seed))
        given: list[np.ndarray] = []
        widths: list[int] = []

        def read(more: Mapping[str, list[str]]) -> Data:
            sets, held_out = without_strays(self._read(X, more, y), y), None
            if validation is not None:
                other, answers = validation if isinstance(validation, tuple) else (validation, None)
                like = {"like": sets, "target": sets.roles.target if answers is None else None, "tables": self.tables}
                like |= {"cutoff": self.cutoff, "skip_unlabelled": self.skip_unlabelled}
                other = with_boolean_target(read_sets(other, **like), other) if is_table(other) else as_sets(other)
                held_out = without_strays(other, answers), answers
            widths.append(len(sets.columns))
            given.append(self._checked(answers_of(sets, y)[0]))
            if y is not None and (sets.roles.per_element or not np.array_equal(given[0], np.asarray(sets.target))):
                # A column of the table is not what this model predicts.
                sets = sets._with(roles=replace(sets.roles, target=target_names(sets, y), event=None))
            return Data(sets, y, sample_weight, groups, held_out)

        self.model_ = fit(
            read,
            options,
            Files(report=report, checkpoint=checkpoint),
            task=self._task,
            on_search=lambda found: setattr(self, "_importance", Importance(found)),
            class_weight=getattr(self, "class_weight", None),
            **{name: getattr(self, name) for name in ("verbose", "time_limit", "threads", "device", "scheduler")},
        )
        self.summary_, self.n_features_in_, labels = self.model_.summary, widths[0], given[0]
        if len(classes := self.model_.classes_):
            self.classes_ = classes.astype(labels.dtype) if labels.size == len(labels) else classes
        if self.verbose:
            show_summary(self.summary_)
        return self

    def predict(self, X: Any, **reading: Any) -> np.ndarray:
        """Return one prediction a set. ``reading`` may give a table its ``tables``, ``targets`` and ``cutoff``.

        A classifier also takes the ``threshold`` of `Model.predict`.
        """
        predicted = self._call("predict", X, reading)
        is_a_class = hasattr(self, "classes_") and predicted.ndim == 1
        return predicted.astype(self.classes_.dtype) if is_a_class else predicted

    def predict_frame(self, X: Any, **reading: Any) -> Any:
        """Return a data frame of ids and predictions, which merges back with ``X``.

        It takes the ``interval``, ``threshold``, ``reasons`` and ``embeddings`` of `Model.predict_table`.
        """
        return self._call("predict_frame", X, reading)

    def transform(self, X: Any, **reading: Any) -> np.ndarray:
        """Return one vector for each set, for clustering or for another model."""
        vectors = self._call("transform", X, reading)
        names = [f"embedding_{k}" for k in range(vectors.shape[1])]
        # scikit-learn's own wrapping would give the sets the index of the table's rows.
        framer = FunctionTransformer(feature_names_out=lambda *_: names)
        if config := getattr(self, "_sklearn_output_config", None):
            framer.set_output(**config)
        return framer.fit_transform(vectors)

    def fit_transform(self, X: Any, y: ArrayLike | None = None, **fitting: Any) -> np.ndarray:
        """Fit, and return the vectors of the same sets."""
        self.fit(X, y, **fitting)
        sets = without_strays(self._read(X, {}, y), y) if is_table(X) else X
        if isinstance(sets, Sets) and not sets.roles.per_element and by_id(y, sets, "y") is not y:
            warnings.warn(
                "The vectors are in the order of the sets, and y is in another. A pipeline's next step pairs them by "
                "position: put y in the order in which the ids first appear.",
                SetwiseWarning,
                stacklevel=2,
            )
        return self.transform(sets)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` give a ``pandas`` or ``polars`` frame with a row for each set, or the ``default`` array."""
        if transform is not None:
            check_word("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}  # `clone` copies an attribute of this name.
        return self

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the main table's features. As in scikit-learn, it is absent if they had none."""
        check_is_fitted(self)
        names = [column.name for column in self.model_.columns]
        if is_default(names):
            raise AttributeError("The sets were given without the names of their columns.")
        return np.array(names, object)

    def explain(self, X: Any, **reading: Any) -> Any:
        """Return a data frame with each row's effect, as `Model.explain` does."""
        return self._call("explain", X, reading)

    def leading_columns(self, X: Any, **reading: Any) -> list[dict[str, float]]:
        """Return each set's leading columns, as `Model.leading_columns` does."""
        return self._call("leading_columns", X, reading)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the rise in held-out loss when columns are shuffled, worked out when first asked for.

        The order is that of ``model_.columns``, followed by the columns of each of ``model_.tables``.
        """
        check_is_fitted(self)
        return vars(self)["_importance"].shares()

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None, **reading: Any
    ) -> float:
        """Return the accuracy, R² or concordance, against ``y`` or else the sets' own target.

        ``reading`` is as for `predict`.
        Without ``y``, a table is read under the estimator's ``targets`` and ``cutoff``, unless ``reading`` has either.
        """
        check_is_fitted(self)
        model = self.model_
        if y is None and is_table(X):
            own = {} if reading.keys() & {"targets", "cutoff"} else {"targets": self.targets, "cutoff": self.cutoff}
            own |= {"skip_unlabelled": self.skip_unlabelled or None}
            reading = {name: value for name, value in own.items() if value is not None} | reading
        sets = model._labelled(X, self._reading(X, reading), y)
        target, known = answers_of(with_boolean_target(sets, reading.get("targets"), X), y, model.roles.target)
        predicted, weights = (
            model.predict(sets, device=self.device, force=True),
            checked_sample_weights(sample_weight, sets),
        )
        if known is not None:
            predicted, weights = predicted[np.argsort(source_order(sets))][known], weights[sets.set_index[known]]
        return self._score(target, predicted, weights)

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `setwise.load` and ``setwise predict`` open."""
        check_is_fitted(self)
        self.model_.save(path)

    def _read(self, X: Any, more: Mapping[str, list[str]], y: Any) -> Sets:
        flags = given_flags(self)
        if is_table(X):
            flags = dict(with_usual_targets(with_columns(flags, more), getattr(self, "task", None)))
            sets = read_within(self.budget, checked_threads(self.threads), X, labelled=y is not None, **flags)
            return with_boolean_target(sets, self.targets, X)
        sets = as_sets(X)
        warn_of(sets.findings, stacklevel=4)
        if unused := [name for name in flags if name not in ("per_element", "horizon", "keep", "force")]:
            raise InputError(
                f"{unused[0]}= applies to a table, and these are sets already. Pass it to read_sets instead."
            )
        sets = sets._with(roles=replace(sets.roles, per_element=self.per_element or sets.roles.per_element))
        schema = schema_of(sets)
        horizon = schema.horizon if self.horizon is None else str(Horizon.parse(self.horizon))
        return sets._with(schema=replace(schema, horizon=horizon, keep=(*schema.keep, *comma_separated(self.keep))))

    def _reading(self, X: Any, reading: dict[str, Any]) -> dict[str, Any]:
        """Further tables are by default those that the estimator was given."""
        return (
            reading
            if self.tables is None or not is_table(X)
            else {"tables": KeptTables(named_tables(self.tables))} | reading
        )

    def _call(self, method: str, X: Any, reading: dict[str, Any]) -> Any:
        check_is_fitted(self)
        reading = {"force": True} | reading if self.force else reading
        return getattr(self.model_, method)(X, device=self.device, **self._reading(X, reading))

    def _task(self, target: np.ndarray) -> str:
        raise NotImplementedError

    def _score(self, target: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
        raise NotImplementedError

    def _checked(self, target: np.ndarray) -> np.ndarray:
        if target.dtype.kind in "mM":
            unit = np.datetime_data(target.dtype)[0] + (" since 1970" if target.dtype.kind == "M" else "")
            message = f"y holds times, and the predictions will be numbers of {unit}. Convert it to the unit you want."
            warnings.warn(message, SetwiseWarning, stacklevel=5)
        return target

    def __getstate__(self) -> dict[str, Any]:
        """A fitted estimator is pickled without the tables that it learnt from, and so asks for them again."""
        state = dict(super().__getstate__())
        return state | {"tables": None, "targets": None} if "model_" in state else state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array, tags.input_tags.allow_nan = False, True, True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        tags.transformer_tags = TransformerTags()
        return tags


@dataclass(repr=False, eq=False)
class SetClassifier(ClassifierMixin, _SetEstimator):
    """Predicts one label for each set.

    Candidates are trained in rounds, each holding out another fold. The model averages the rounds' members, and
    blends the candidates by how they did on held-out sets.

    Args:
        model: ``auto``; ``linear``, ``trees``, ``cuts``, ``forest``, ``periodic``, ``kernel``, ``nearest``,
            ``tokens``; or one of the networks ``deepsets``, ``shallow``, ``peaks``, ``pairwise``, ``distances``,
            ``attention`` and ``measure``.
        task: ``classification`` or ``multilabel``. By default several target columns are several labels; under
            ``classification`` they are one class, one-hot.
        metric: ``accuracy`` (the default), ``balanced_accuracy``, ``f1``, ``auc``, ``average_precision`` or
            ``log_loss``. For the second and third, `predict` shifts its decision to suit.
        budget: The modelled seconds on two cores for the whole fit. By default at most 90 for the search.
        split: ``time`` to validate forward in time, or ``random``. By default ``time`` where cutoffs differ.
        class_weight: ``balanced``, or a weight for each label.
        width: The number of features that a network pools.
        epochs: Passes over the data for each network. By default a budget of steps sets them.
        members: The number of folds that each kept learner trains on. 1 gives the smallest and quickest model.
        batch_size: The mean number of sets in a batch.
        pooling: ``sum``, ``mean`` or ``max`` alone, without summary statistics, so that the model carries over to
            other set sizes as that pooling does. By default a network pools in all three ways.
        bits: From 2 to 8: train one network with its weights on fixed-point grids, beside a float twin.
        sparsity: From 0 to 1: the strength of a penalty that switches whole neurons off.
        integer: Train one plain DeepSets that computes in integers, with weights of ``bits`` bits, by default 8.
        max_weights: With ``integer``, the most weights that it may have. Its widths are chosen to suit.
        max_size: With ``integer``, the most rows in a set, for which its accumulators are proven and it is exported.
            By default the least power of two that holds every training set.
        time_limit: Seconds after which training stops and keeps the best model so far, as Ctrl-C does.
        threads: CPU threads while fitting. By default torch's setting.
        scheduler: The address of a Dask scheduler, whose workers then run the jobs.
        device: ``cpu`` or ``cuda``.
        random_state: The same data, seed and thread count give the same model on the CPU.
        verbose: Whether to show the progress bar and the scores.
        set: With ``target``, ``time``, ``tables`` and the other data keywords of `read_sets`, how a table is read.

    Attributes:
        model_: The fitted `Model`.
        summary_: Held-out scores beside the baselines', and what was chosen.
        classes_: The labels, in the order of the probabilities.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> sets = [rng.normal(label, 1, size=(9, 2)) for label in [0, 3] * 20]
        >>> SetClassifier("linear", verbose=False).fit(sets, ["low", "high"] * 20).predict(sets[:2]).tolist()
        ['low', 'high']
    """

    _: KW_ONLY
    task: str | None = None
    class_weight: ClassWeight = None

    score = _SetEstimator.score

    def predict_proba(self, X: Any, **reading: Any) -> np.ndarray:
        """Return probabilities of shape (n_sets, n_classes), or (n_sets, n_labels) for several labels."""
        return self._call("predict_proba", X, reading)

    def _task(self, target: np.ndarray) -> str:
        if self.task is None:
            return Multilabel.name if target.size > len(target) else Classification.name
        with_classes = tuple(name for name, kind in TASKS.items() if kind.output_name == Classification.output_name)
        check_word("task", self.task, with_classes)
        return self.task

    def _score(self, target: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
        model, task = self.model_, self.model_._task
        if predicted.ndim == 2:  # A set is right if all its labels are.
            right = (task.encode(target) == predicted).all(1)
        else:  # A fold of cross-validation may hold only labels that training lacked. They are errors.
            labels = one_label_each(task.gathered(target, model.roles.target))
            right = match_labels(labels, model.classes_) == match_labels(predicted, model.classes_)
        return float(np.average(right, weights=weights))

    def _checked(self, target: np.ndarray) -> np.ndarray:
        if target.dtype.kind == "f" and not np.isfinite(target).all():
            raise InputError("A label is NaN or infinity. Give every set one, or leave those sets out.")
        if target.dtype.kind == "f" and (target != np.round(target)).any() and len(np.unique(target)) > 2:
            raise InputError("Unknown label type: the target is continuous. Use SetRegressor, or give labels as text.")
        if target.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=5)
        return target


class SetRegressor(RegressorMixin, _SetEstimator):
    """Predicts one or several numbers for each set.

    Arguments and attributes are those of `SetClassifier`, without classes. ``metric`` is ``rmse`` (the default) or
    ``r2``, which train on squared errors, or ``mae``, which trains on absolute ones and so predicts medians.
    ``poisson`` and ``tweedie`` suit counts and amounts that are often zero.
    """

    score = _SetEstimator.score

    def _task(self, target: np.ndarray) -> str:
        return Regression.name

    def _score(self, target: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
        return float(r2_score(self.model_._task.encode(target), predicted, sample_weight=weights))
