"""A kernel machine on mean embeddings: the class S3 of Zweig's thesis, with its last layer solved exactly.

Each row is compared with a fixed number of landmarks by a Gaussian kernel, which keeps the work linear in the rows.
A landmark is the centre of several rows, so that a model holds none of them.
A set is the mean, or the sum, of those similarities. Means then pass through a second Gaussian kernel, between sets.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from setwise._arrays import Array, arange, sparse_product
from setwise._columns.scaling import or_zero
from setwise._columns.view import View
from setwise._learners.learner import Learner, Member, Run, Trained
from setwise._learners.linear import calibrated_ridge
from setwise._learners.ridge import fit_ridge, ridge_seconds
from setwise._learners.statistics import held_out_seconds
from setwise._records import record
from setwise._training.options import Options
from setwise._training.problem import Problem, Split

_BLOCK = 128
# Rows times landmarks, which is what an embedding costs.
_SIMILARITIES = 5e7
_MOST_COMPONENTS = 256
_MOST_JUDGED = 600
_FEW_SETS = 1000
# A landmark, or a centre among the sets, is the mean of this many neighbours.
_SEVERAL = 3
# A sharpness of 1 is the median heuristic. Each step of 4 halves the kernel's width, and left-out errors choose. Means
# try narrower kernels, which tell distributions apart, and sums wider ones, which fit a smooth term for each row.
_SHARPNESS, _SMOOTHNESS = (1.0, 4.0, 16.0), (1 / 2, 1 / 8)
# Sums are scaled up by this, since a target that is one of them needs a very small penalty.
_SUMS = 30.0
# Modelled seconds for a cell of bulky sets, beyond the products.
_PER_CELL = 4e-8

# A sharpness, in typical squared distances between rows, whether similarities are summed, and how many landmarks.
Variant = tuple[float, bool, int]


@record("embedding", "landmarks sharpness summed n_fixed projection centres nearest")
@dataclass(frozen=True, eq=False)
class Embedding:
    """The features of a set, or of a row if each is predicted.

    Attributes:
        landmarks, sharpness: A row x is similar to the landmark l by exp(-sharpness |x - l|^2).
        summed: Whether similarities are added up, and then followed by the additive statistics, or averaged.
        n_fixed: How many of the context's first statistics follow: the set-level columns and the size.
        projection, centres: If given, the result is projected, and replaced by exp(-|result - centre|^2).
        nearest: Whether each landmark's greatest similarity is taken, in place of the mean.
    """

    landmarks: np.ndarray
    sharpness: float
    summed: bool
    n_fixed: int
    projection: np.ndarray | None = None
    centres: np.ndarray | None = None
    nearest: bool = False

    def __call__(self, view: View) -> Array:
        rows, units, parts = view.main.rows.astype(np.float64), view.units, []
        shares = units.weights if self.summed else units.weights / units.spread(units.size)
        for first in range(0, len(self.landmarks), _BLOCK):
            similar = _gaussian(rows, self.landmarks[first : first + _BLOCK], self.sharpness)
            if self.nearest:
                parts.append(or_zero(units.extreme(similar, "max")))
            else:
                parts.append(sparse_product(units.index, arange(rows.shape[0]), shares[:, 0], units.count, similar))
        sums = view.scales.sums(view.summary)[:, : None if self.summed else 0] * _SUMS
        features = np.hstack([*parts, view.per_unit(np.hstack([view.context[:, : self.n_fixed], sums]))])
        if self.projection is None or self.centres is None:
            return features
        return _gaussian(features @ self.projection.astype(np.float64), self.centres, 1.0)

    @cached_property
    def key(self) -> tuple[float, bool, bool]:
        return self.sharpness, self.summed, self.nearest


@record("kernel", "embedding weight bias")
@dataclass(frozen=True, eq=False)
class Kernel(Member):
    embedding: Embedding
    weight: np.ndarray
    bias: np.ndarray

    def outputs(self, view: View) -> Array:
        return view.shared(("kernel", self.embedding.key), lambda: self.embedding(view)) @ self.weight + self.bias

    @classmethod
    def merged(cls, members: Sequence[Self]) -> tuple[Member, ...]:
        alike = [
            [m for m in members if m.embedding.key == key] for key in dict.fromkeys(m.embedding.key for m in members)
        ]
        scale = len(alike) / len(members)
        return tuple(
            replace(
                each[0],
                weight=scale * np.sum([m.weight for m in each], 0),
                bias=scale * np.sum([m.bias for m in each], 0),
            )
            for each in alike
        )


class KernelLearner(Learner):
    """Tries each of a few scales, and keeps the one with the least leave-one-out error, as it does the penalty."""

    def settings(self, problem: Problem, options: Options, n_train: float) -> dict[str, Any]:
        n_rows = max(_shape(problem)[0], 1)
        count = int(min(n_rows, np.clip(_SIMILARITIES / n_rows, 192, 768)))
        variants = [(sharpness, False, count) for sharpness in _SHARPNESS]
        if problem.task.is_amount and not problem.per_element:
            # An amount may be a sum over the rows. It is then nearly free of noise, and worth more landmarks.
            # Sums take the place of the narrowest mean.
            smooth, smoother = _SMOOTHNESS
            variants[2:] = [(smooth, True, count), (smoother, True, min(3 * count, n_rows))]
        centres = 0 if problem.per_element else min(len(problem.sample), 1200 if n_train < 5000 else 500)
        return {"variants": tuple(variants), "centres": centres}

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        units = problem.sampled_units(n_train)
        widths = [count if summed else settings["centres"] or count for _, summed, count in settings["variants"]]
        judging = sum(ridge_seconds(min(units, _MOST_JUDGED), width) for width in widths)
        return 0.02 + judging + ridge_seconds(units, max(widths)) + held_out_seconds(problem, n_train, _PER_CELL)

    def setup_seconds(self, settings: Any, problem: Problem) -> float:
        (n_rows, width), centres, units = (
            _shape(problem),
            settings["centres"],
            problem.sampled_units(len(problem.sample)),
        )
        return n_rows * (1.5e-6 + _PER_CELL * width * problem.training.source.is_bulky) + sum(
            0.1
            + n_rows * count * (6e-9 + 4e-11 * width)
            + 2e-11 * (count**3 + centres**3)
            + 5e-11 * units * (count**2 + centres**2)
            for _, _, count in settings["variants"]
        )

    def prepare(self, settings: Any, problem: Problem) -> None:
        _features(problem, settings)

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        task, (places, y, weights) = split.problem.task, split.sampled()
        some, numbers = np.random.default_rng(split.seed).permutation(len(y))[:_MOST_JUDGED], task.as_numbers(y)
        errors = {}
        for variant in settings["variants"]:
            x = _features(split.problem, settings)[variant][2][places[some]].astype(np.float64)
            errors[variant] = fit_ridge(
                x, numbers[some], weights[some], one_penalty=task.loss.is_relative
            ).relative_error(numbers)
            if run.control.should_stop:
                break
        embedding, whitening, features = _features(split.problem, settings)[min(errors, key=errors.__getitem__)]
        weight, bias = calibrated_ridge(task, features[places].astype(np.float64), y, weights)
        member, inside = Kernel(embedding, whitening @ weight, bias), split.held_out_in_sample
        outputs = (
            split.scored.rows(member.outputs, split.held_out) if inside is None else features[inside] @ weight + bias
        )
        return Trained((member,), outputs[None], complete=len(errors) == len(settings["variants"]))


class NearestLearner(KernelLearner):
    """The same machine on how near a set comes to each landmark, for a label that hangs on one of its rows."""

    def suits(self, problem: Problem) -> bool:
        """With more sets, or bulky ones, networks learn which rows matter."""
        source = problem.training.source
        if problem.task.is_amount or problem.per_element or source.is_bulky:
            return False
        return bool(len(source.sets) <= _FEW_SETS and source.sizes.max() > 1)

    def settings(self, problem: Problem, options: Options, n_train: float) -> dict[str, Any]:
        settings = super().settings(problem, options, n_train)
        return settings | {"variants": settings["variants"][:1], "nearest": True}


def _shape(problem: Problem) -> tuple[int, int]:
    source = problem.training.source
    return int(source.sizes[problem.sample].sum()), source.cached(
        "row width", lambda: source.view(problem.sample[:0]).main.rows.shape[1]
    )


def _features(problem: Problem, settings: Any) -> dict[Variant, tuple[Embedding, np.ndarray, np.ndarray]]:
    """Return each variant's embedding, the matrix that turns it into the kernel's features, and those of the sample."""
    nearest = settings.get("nearest", False)

    def compute() -> dict[Variant, tuple[Embedding, np.ndarray, np.ndarray]]:
        landmarks, n_fixed = (
            _landmarks(problem, max(each[2] for each in settings["variants"])),
            problem.preprocessing.n_fixed + 1,
        )
        typical, source = _typical_square(landmarks), problem.training.source
        embeddings = [
            Embedding(landmarks[:count], scale / typical, summed, n_fixed, nearest=nearest)
            for scale, summed, count in settings["variants"]
        ]
        views = source.views(problem.sample)
        parts = zip(*([embedding(view) for embedding in embeddings] for view in views), strict=True)
        raws = (np.concatenate(each)[problem.training.labelled(problem.sample)] for each in parts)
        found = (
            _whitened(each, raw, settings["centres"], problem.seed) for each, raw in zip(embeddings, raws, strict=True)
        )
        return dict(zip(settings["variants"], found, strict=True))

    return problem.training.source.cached("nearest" if nearest else "kernel", compute)


def _whitened(
    embedding: Embedding, raw: np.ndarray, n_centres: int, seed: int
) -> tuple[Embedding, np.ndarray, np.ndarray]:
    """Whitening by the landmarks' own kernel makes inner products those of the kernel: Nyström's method."""
    from scipy.linalg import block_diag

    count = len(embedding.landmarks)
    inner = np.eye(count) if embedding.nearest else _whitening(embedding.landmarks, embedding.sharpness)
    spread = np.sqrt((raw[:: len(raw) // 500 + 1, :count] @ inner).var(0).sum()) + 1e-6
    # The set-level columns together weigh at most a third as much as the rows do.
    beside = np.where(np.arange(raw.shape[1] - count) < embedding.n_fixed, (3 * embedding.n_fixed + 6) ** -0.5, 1)
    whitening = block_diag(inner / spread * (_SUMS if embedding.summed else 1), np.diag(beside))
    if n_centres and not embedding.summed:
        chosen = raw[np.random.default_rng(seed).permutation(len(raw))[:n_centres]]
        some = (chosen[:_MOST_JUDGED] - chosen.mean(0)) @ whitening
        values, vectors = (part[..., -_MOST_COMPONENTS:] for part in np.linalg.eigh(some @ some.T))
        axes = some.T @ vectors / np.sqrt(np.maximum(values, 1e-9))
        projection = (whitening @ axes / np.sqrt(2 * _typical_square(some @ axes))).astype(np.float32)
        centres = _centres((chosen @ projection).astype(np.float32), n_centres)
        embedding = replace(embedding, projection=projection, centres=centres)
        raw, whitening = _gaussian(raw @ projection, centres, 1.0), _whitening(centres, 1.0)
    return embedding, whitening, (raw @ whitening).astype(np.float32)


def _landmarks(problem: Problem, count: int) -> np.ndarray:
    """Return different centres of rows that are drawn from many sets."""
    source, random = problem.training.source, np.random.default_rng(problem.seed)
    order = random.permutation(problem.sample)
    chosen = np.sort(order[: np.searchsorted(np.cumsum(source.sizes[order]), 30 * count) + 20])
    rows = source.stacked(lambda view: view.main.rows, chosen)
    rows = random.permutation(rows)[: 4 * count] if len(rows) else np.zeros((1, rows.shape[1]), np.float32)
    return _centres(rows, count)


def _centres(points: np.ndarray, count: int) -> np.ndarray:
    """Return up to ``count`` different means, each of one of the first points and of its nearest different ones."""
    distinct = _distinct(points)
    if len(distinct) <= _SEVERAL:
        return distinct.mean(0, keepdims=True)
    exact = distinct.astype(np.float64)
    gaps = (exact**2).sum(1) - 2 * exact[:count] @ exact.T
    nearest = np.argpartition(gaps, _SEVERAL - 1, axis=1)[:, :_SEVERAL]
    nearest = np.take_along_axis(nearest, np.take_along_axis(gaps, nearest, 1).argsort(1, kind="stable"), 1)
    # Neighbours that are each other's nearest would give one mean. Unequal shares keep theirs apart.
    shares = np.arange(_SEVERAL + 1, 1, -1) / np.arange(_SEVERAL + 1, 1, -1).sum()
    return _distinct(np.einsum("pnc,n->pc", exact[nearest], shares).astype(points.dtype))


def _distinct(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points[np.sort(np.unique(points, axis=0, return_index=True)[1])])


def _gaussian(rows: Array, others: np.ndarray, sharpness: float) -> Array:
    others, own = others.astype(np.float64), np.sum(rows * rows, axis=1, keepdims=True)
    ends = np.vstack([2 * others.T, -np.ones(len(others)), -(others**2).sum(1)]) * sharpness
    return np.exp(np.hstack([rows, own, own * 0 + 1]) @ ends)


def _typical_square(points: np.ndarray) -> float:
    """Return the median squared distance between two different points."""
    some = points[:300].astype(np.float64)
    squares = (some**2).sum(1) + (some**2).sum(1)[:, None] - 2 * some @ some.T
    apart = squares[squares > 1e-9]
    return float(np.median(apart)) if len(apart) else 1.0


def _whitening(points: np.ndarray, sharpness: float) -> np.ndarray:
    from scipy.linalg import cholesky, lapack

    gram = _gaussian(points.astype(np.float64), points, sharpness)
    return np.ascontiguousarray(lapack.dtrtri(cholesky(gram + 1e-7 * np.eye(len(gram))))[0])
