"""Checkpoints of formats 1 and 2, which stored neither their folds nor their sample.

The folds are dealt here as those releases dealt them, and are then checked against the stored held-out outputs.
Format 1 also lacks the preprocessing. It holds results in the order of their jobs, and the options and the plan as the
text of Python calls, which is parsed here and never run.
"""

import ast
import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setwise._audit.copies import Signatures, with_copies_together
from setwise._columns.preprocessing import MAIN, Preprocessing
from setwise._compat import format1
from setwise._compat.folds import old_folds
from setwise._compat.records import upgraded
from setwise._learners.learner import Trained
from setwise._records import decode_tree
from setwise._search.ledger import Checkpoint, Job, fingerprint
from setwise._search.plan import Candidate, Plan
from setwise._training.problem import Problem
from setwise.errors import InputError, SetwiseWarning

# What format 1 grew, as nearly as today's learner takes it.
_TREES = {"rounds": 160, "learning_rate": 0.08, "num_leaves": 15, "min_data_in_leaf": 5, "feature_fraction": 0.3}
# Their members on different folds are merged, and so must come from one sample. They are quick to fit again.
_FITTED_AGAIN = ("constant", "linear", "tokens")


@dataclass(frozen=True)
class OldCheckpoint(Checkpoint):
    """``first_release`` says whether the fit began under format 1, whose hash it then has."""

    first_release: bool = False

    def matched(self, problem: Problem) -> Checkpoint | None:
        if self.first_release and any(column.kind in ("date", "text") for column in problem.preprocessing.main.columns):
            raise InputError(
                "The checkpoint is of format 1, which read dates and text as categories. To resume, give fit the path "
                "or the frame itself, with set=, target= and the other data keywords on the estimator."
            )
        # Format 2 hashed and dealt the groups after it had joined those of equal sets.
        groups = problem.given_groups if self.first_release else _joined_groups(problem)
        data = _first_fingerprint(problem) if self.first_release else fingerprint(problem, groups, preprocessing=None)
        if self.data != data:
            return None
        preprocessing = self.preprocessing or _as_first_release(problem.preprocessing)
        entries = tuple(entry for entry in self.entries if entry[0].candidate.learner not in _FITTED_AGAIN)
        folds = old_folds(problem, groups, self.plan.n_folds, self.options.split)
        if not self._gives_its_outputs(problem.under(preprocessing, folds, problem.sample)):
            message = "The old checkpoint's folds or features cannot be recovered, so its members are trained again."
            warnings.warn(message, SetwiseWarning, stacklevel=2)
            folds, entries = problem.folds(self.plan.n_folds), ()
        data = fingerprint(problem, preprocessing=preprocessing)
        return Checkpoint(data, self.options, self.plan, preprocessing, entries, folds, problem.sample)

    def _gives_its_outputs(self, problem: Problem) -> bool:
        """Return whether the linear baseline predicts each fold as it did, which it would not on other sets."""
        splits, agreed = list(problem.splits(self.plan.n_folds)), []
        for job, result in self.entries:
            if job.candidate.learner == "linear" and result.stages and job.fold >= 0:
                member = format1.member(result.stages[-1], problem.preprocessing.scales)
                now = splits[job.fold].scored.rows(member.outputs, splits[job.fold].held_out)
                then = result.outputs[-1]
                agreed.append(now.shape == then.shape and np.allclose(now, then, atol=1e-3 * then.std()))
        return bool(agreed) and all(agreed)


def _joined_groups(problem: Problem) -> np.ndarray:
    """Return the groups in which exact copies are joined, and near ones are not."""
    if problem.validation or problem.timeline:
        return problem.given_groups
    y = None if problem.per_element else problem.training.truth.y
    return with_copies_together(Signatures(problem.training.source.sets), problem.given_groups, y)[0]


def read_checkpoint(version: int, header: Any, arrays: Mapping[str, np.ndarray]) -> Checkpoint:
    if version == 1:
        return _of_format_1(decode_tree(header, arrays, format1.build))
    fields = decode_tree({"items": header["fields"].items()}, arrays, upgraded)
    return OldCheckpoint(**fields)


def _of_format_1(stored: dict[str, Any]) -> Checkpoint:
    options, plan = _parsed(ast.parse(stored["plan"], mode="eval").body)
    candidates = [
        Candidate(name, name, _TREES if name == "trees" else None, name in plan["eligible"])
        for name in ("constant", "linear", "trees")
    ]
    for name, recipe in plan["recipes"].items():
        learner = next(iter(plan["recipes"])) if name == "float" else name
        candidates.append(Candidate(name, learner, _recipe(**recipe), name in plan["eligible"]))
    results = list(stored["done"])
    if stored["current"]:
        results.append(Trained((), np.empty((0, 0, 0)), complete=False, progress=stored["current"]))
    jobs = (Job(candidate, fold) for fold in range(plan["n_rounds"]) for candidate in candidates)
    whole = Plan(plan["n_folds"], plan["n_rounds"], tuple(candidates))
    entries = tuple(zip(jobs, results, strict=False))
    return OldCheckpoint(stored["data"], upgraded("options", options), whole, None, entries, first_release=True)


def _as_first_release(fitted: Preprocessing) -> Preprocessing:
    """Return the preprocessing without what later releases added: rounding, surroundings and details."""
    added: dict[str, Any] = {"rounded": np.empty(0, np.int64), "surroundings": None}
    kinds = tuple(
        replace(kind, **{key: added[key] for key in added if hasattr(kind, key)}) for kind in fitted.main.kinds
    )
    return replace(fitted, tables={MAIN: replace(fitted.main, kinds=kinds, rich=False)})


def _first_fingerprint(problem: Problem) -> str:
    """Return format 1's hash of the data, which began with the printed form of its columns and classes."""
    columns = [
        f"Column(name={column.name!r}, kind={column.kind!r}, categories={column.categories!r})"
        for column in problem.training.source.sets.columns
    ]
    comma = "," if len(columns) == 1 else ""
    digest = hashlib.sha256(f"(({', '.join(columns)}{comma}), {list(problem.task.labels)})".encode())
    for part in filter(None, (problem.training, problem.validation)):
        sets = part.source.sets
        weights = np.empty(0) if sets.weights is None else sets.weights
        groups = problem.given_groups if part is problem.training else part.truth.groups
        for array in (sets.offsets, sets.values, weights, part.truth.y, groups, part.loss_weights):
            for start in range(0, len(array), 2**16):
                digest.update(array[start : start + 2**16].tobytes())
    return digest.hexdigest()


def _recipe(shape: dict[str, Any], loss: str, step_seconds: float, **fields: Any) -> Any:
    return upgraded("recipe", fields | {"shape": upgraded("architecture", shape)})


def _parsed(node: Any) -> Any:
    """Return a call with keywords as a dictionary, and one such as ``np.int64(3)`` as its argument."""
    if isinstance(node, ast.Call):
        return _parsed(node.args[0]) if node.args else {word.arg: _parsed(word.value) for word in node.keywords}
    if isinstance(node, ast.Tuple):
        return tuple(map(_parsed, node.elts))
    if isinstance(node, ast.Dict):
        return {_parsed(key): _parsed(value) for key, value in zip(node.keys, node.values, strict=True)}
    return ast.literal_eval(node)
