"""`Model`: a fitted model that predicts, scores and stores itself."""

import os
import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from setwise._files import PathLike
from setwise._model.baselines import Forest, Linear, Trees
from setwise._model.features import Features, Numbers, Prepared, SummaryScales
from setwise._model.metrics import Score, Truth, all_scores
from setwise._model.network import Architecture, Network
from setwise._model.preprocessing import Novelty, Preprocessing, chunks
from setwise._model.storage import load_tree, save_tree
from setwise._model.summary import Evaluation, FitSummary
from setwise._model.targets import (
    checked_groups,
    checked_numbers,
    checked_sample_weights,
    class_numbers,
    in_order,
    target_of,
)
from setwise._sets import Column, Roles, Sets
from setwise._tables import as_sets, match_labels, read_sets
from setwise.errors import InputError, MissingExtraError, SetwiseWarning

if TYPE_CHECKING:
    from setwise._model.export.write import Export

FORMAT_VERSION = 1

Member = Linear | Trees | Network


def softmax(logits: np.ndarray) -> np.ndarray:
    terms = np.exp(logits - logits.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def checked_device(name: str | torch.device) -> torch.device:
    """Return the device, having made sure that it exists."""
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise InputError(
            f"The device '{name}' is not available to this build of torch ({torch.__version__}). "
            "Use 'cpu', or 'cuda' with a GPU and a CUDA build."
        ) from error
    return device


@dataclass(frozen=True)
class Part:
    """One candidate's share in a model: the mean output of its members, which were trained on different folds.

    In classification that mean, divided by ``temperature``, holds the logits.
    """

    name: str
    share: float
    temperature: float
    members: tuple[Member, ...]

    def outputs(self, sets: Prepared, scales: SummaryScales, device: torch.device) -> np.ndarray:
        return np.mean([member.outputs(sets, scales, device) for member in self.members], axis=0) / self.temperature


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A fitted model, as `load` returns it and as an estimator holds it in ``model_``.

    Its methods take whatever the estimators take: `Sets`, a list of arrays, a padded array or a torch-geometric batch.
    A model fitted on a table also takes a path or a data frame, and reads it as ``read_sets(path, like=model)`` does.

    Attributes:
        roles: The parts that the training table's columns played.
        summary: The held-out scores, and what was chosen.
    """

    roles: Roles
    summary: FitSummary
    _classes: tuple[Any, ...]
    _preprocessing: Preprocessing
    _parts: tuple[Part, ...]
    _constant: np.ndarray
    _class_factors: np.ndarray

    @property
    def task(self) -> str:
        """``classification`` or ``regression``."""
        return self.summary.task

    @property
    def columns(self) -> tuple[Column, ...]:
        """The feature columns. A category's code is its place in the column's ``categories``."""
        return self._preprocessing.columns

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the probabilities. Empty in regression."""
        return np.array(self._classes)

    def predict(self, sets: Any, *, device: str = "cpu") -> np.ndarray:
        """Return a label a set, a number a set, or shape (n_sets, n_targets) for several targets."""
        return self._decide(self._expected(self._as_sets(sets), device))

    def predict_proba(self, sets: Any, *, device: str = "cpu") -> np.ndarray:
        """Return probabilities of shape (n_sets, n_classes)."""
        if not self._classes:
            raise InputError("A regression model has no probabilities. Call predict.")
        return self._expected(self._as_sets(sets), device)

    def predict_table(self, sets: Any, *, device: str = "cpu") -> dict[str, np.ndarray]:
        """Return the columns that ``setwise predict`` writes: the ids, the predictions and any probabilities."""
        sets = self._as_sets(sets)
        expected = self._expected(sets, device)
        decided = self._decide(expected)
        if decided.ndim == 1:
            table = {"prediction": decided}
        else:
            targets = self.roles.target if len(self.roles.target) == decided.shape[1] else range(decided.shape[1])
            table = {f"prediction_{name}": column for name, column in zip(targets, decided.T, strict=True)}
        table |= {f"probability_{label}": expected[:, index] for index, label in enumerate(self._classes)}
        ids = sets.ids.T if sets.ids.ndim == 2 else sets.ids[None]
        names = sets.roles.set or ("set_id",)
        return {
            f"set_{name}" if name in table else name: column for name, column in zip(names, ids, strict=True)
        } | table

    def evaluate(
        self, sets: Any, y: ArrayLike | None = None, *, sample_weight: ArrayLike | None = None, device: str = "cpu"
    ) -> Evaluation:
        """Score the model, and the training sets' best constant, against ``y`` or else the sets' own target."""
        sets = self._as_sets(sets, target=self.roles.target if y is None else None)
        given, classes, summary = target_of(sets, y), self.classes_, self.summary
        both = {"model": self._expected(sets, device), "constant": np.tile(self._constant, (len(sets), 1))}
        decided = {name: (predicted * self._class_factors).argmax(1) for name, predicted in both.items()}
        if not self._classes:
            ordered = in_order(given, sets.roles.target, self.roles.target) if y is None else given
            target = checked_numbers(ordered, len(self._constant))
        elif given.ndim == 1 and 0 < (unknown := match_labels(given, classes) < 0).mean() < 0.5:
            example = given[unknown].tolist()[0]
            message = f"{unknown.sum():,} of the labels, such as {example!r}, are unknown to the model."
            warnings.warn(f"{message} They count as errors.", SetwiseWarning, stacklevel=2)
            target = np.where(unknown, len(classes), match_labels(given, classes))
            both = {name: np.pad(predicted, ((0, 0), (0, 1))) for name, predicted in both.items()}
        else:
            target = class_numbers(given, classes)
        positive = summary.positive_class if both["model"].shape[1] == 2 else None
        weights, groups = checked_sample_weights(sample_weight, len(sets)), checked_groups(sets.groups, len(sets))
        truth = Truth(target, weights, groups, 1 if positive is None else self._classes.index(positive))
        draws = truth.draws()
        scores = {name: all_scores(truth, predicted, decided[name], draws) for name, predicted in both.items()}
        return Evaluation(self.task, summary.metric, len(sets), scores, positive)

    def save(self, path: PathLike) -> None:
        """Write one file, safetensors with a JSON header, atomically."""
        save_tree(path, "model", FORMAT_VERSION, self, TYPES)

    def export(self, path: PathLike) -> "Export":
        """Write the model as ONNX, preprocessing included, once ONNX Runtime has been seen to agree with `predict`."""
        if not (find_spec("onnx") and find_spec("onnxruntime")):
            raise MissingExtraError("Exporting", "onnx")
        from setwise._model.export.write import export_model

        return export_model(self, path)

    def __repr__(self) -> str:
        return f"Model({self.task}, {self.summary.model}, {len(self.columns)} columns)"

    def _as_sets(self, given: Any, target: tuple[str, ...] | None = None) -> Sets:
        is_table = isinstance(given, str | os.PathLike) or type(given).__name__ in ("DataFrame", "LazyFrame")
        return read_sets(given, like=self, target=target or None) if is_table and self.roles.set else as_sets(given)

    def _expected(self, sets: Sets, device: str) -> np.ndarray:
        """Return the probabilities, or the targets, with shape (n_sets, outputs)."""
        place, novelty, results = checked_device(device), Novelty(self._preprocessing), []
        for chunk in chunks(sets):
            aligned = self._preprocessing.align(sets[chunk])
            novelty.add(aligned)
            results.append(blended(self._parts, self._preprocessing, aligned, bool(self._classes), place))
        novelty.warn()
        return np.concatenate(results)

    def _decide(self, expected: np.ndarray) -> np.ndarray:
        if self._classes:
            return self.classes_[(expected * self._class_factors).argmax(1)]
        return expected[:, 0] if expected.shape[1] == 1 else expected


def blended(
    parts: tuple[Part, ...], preprocessing: Preprocessing, aligned: Sets, classify: bool, device: torch.device
) -> np.ndarray:
    """Return the parts' weighted mean of probabilities, or of targets."""
    prepared = preprocessing.features.prepare(aligned)
    outputs = [part.outputs(prepared, preprocessing.scales, device) for part in parts]
    return np.sum(
        [part.share * (softmax(out) if classify else out) for part, out in zip(parts, outputs, strict=True)], 0
    )


TYPES: dict[str, type] = {
    "architecture": Architecture,
    "column": Column,
    "features": Features,
    "fit_summary": FitSummary,
    "forest": Forest,
    "linear": Linear,
    "model": Model,
    "network": Network,
    "numbers": Numbers,
    "part": Part,
    "preprocessing": Preprocessing,
    "roles": Roles,
    "score": Score,
    "summary_scales": SummaryScales,
    "trees": Trees,
}


def load(path: PathLike) -> Model:
    """Open a model that ``fit`` saved. Loading runs no code from the file and does not import scikit-learn.

    Raises:
        FormatError: The file is truncated, altered, of another kind, or from a newer release.
    """
    return load_tree(path, "model", FORMAT_VERSION, TYPES)
