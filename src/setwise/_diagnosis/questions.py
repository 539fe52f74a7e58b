"""The four questions. Each takes a `FoldScorer` and returns a `Finding`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from setwise._diagnosis.evidence import NOT_CONVERGED, Trial, best_of, curves_of, gain, judge, least_enough
from setwise._diagnosis.results import Effect, Finding
from setwise._diagnosis.scorer import BASELINES, FoldScorer, Planned

_WIDTHS = (1, 2, 4, 8, 16, 64)
_FOLLOWS = {"sum": "a sum", "mean": "a mean", "max": "an extreme"}


def _until_converged(attempt: Callable[[int], Finding]) -> Finding:
    """A short run can rank architectures backwards, so an unsettled one is repeated at three times the length."""
    finding = attempt(1)
    return attempt(3) if finding.reason == NOT_CONVERGED else finding


def _finding(verdict: str | int, text: str, reason: str | None, effect: Effect, trials: dict[str, Trial]) -> Finding:
    return Finding(
        verdict, text, reason, effect, {name: trial.error for name, trial in trials.items()}, curves_of(trials)
    )


def _unless_unlearned(finding: Finding, constant: Trial, best: Trial) -> Finding:
    """Networks that have learned nothing agree with each other, whatever the target needs."""
    if gain(constant, best).low > 0:
        return finding
    text = (
        f"{finding.explanation} But none predicts clearly better than a constant, whose error is {constant.error:.3g}."
    )
    return replace(
        finding, verdict="inconclusive", reason="no network beats a constant", explanation=text, follows=None
    )


def _summaries(scorer: FoldScorer) -> dict[str, Planned | Trial]:
    return {name: scorer.baseline(name) for name in BASELINES}


def pairs(scorer: FoldScorer) -> Finding:
    """DeepSets against the pairwise network of ``fit``."""
    if scorer.sizes.max() < 2:
        return Finding("no", "No set has two elements, so there are no pairs to look at.")

    def attempt(effort: int) -> Finding:
        networks = {name: scorer.network(name, scorer.recipe(name, effort=effort)) for name in ("deepsets", "pairwise")}
        trials = scorer.run(networks | _summaries(scorer))
        verdict, reason, effect = judge(trials["deepsets"], trials["pairwise"], scorer.min_gain)
        single, paired = (trials[name].error for name in networks)
        text = f"The error is {single:.3g} from single elements and {paired:.3g} with pairs: a gain of {effect}."
        finding = _finding(verdict, text, reason, effect, trials)
        if verdict != "no":
            return finding
        return _unless_unlearned(finding, trials["constant"], trials[best_of(trials, list(networks))])

    return _until_converged(attempt)


def width(scorer: FoldScorer) -> Finding:
    """DeepSets that see nothing but so many pooled features, and the set's own columns and size."""
    constant = scorer.run({"constant": scorer.baseline("constant")})["constant"]
    n_context = scorer.problem.preprocessing.n_fixed + 1

    def attempt(effort: int) -> Finding:
        recipe = scorer.recipe("deepsets", effort=effort, width=_WIDTHS[-1])
        # Summary statistics would bypass the bottleneck, and dropout would hurt narrow networks most.
        shape = replace(recipe.shape, n_context=n_context, hidden=recipe.shape.hidden[-2:])
        trials = scorer.run(scorer.narrowed(replace(recipe, shape=shape, ridge_start=False, dropout=0.0), _WIDTHS))
        best = best_of(trials, list(trials))
        enough, reason, effect = least_enough(trials, scorer.min_gain)
        text = f"The least error, {trials[best].error:.3g}, is at width {best}. "
        if enough == str(_WIDTHS[-1]):
            text += "That is the widest tried, so more may help."
        else:
            text += f"Going wider than {enough} gives a gain of {effect}."
        finding = _finding("inconclusive" if reason else int(enough), text, reason, effect, trials)
        return _unless_unlearned(finding, constant, trials[best])

    return _until_converged(attempt)


def feature_learning(scorer: FoldScorer) -> Finding:
    """S1 against the better of S2 and S3, at the widths of section 3.6 in Zweig's thesis."""
    n_context = scorer.problem.preprocessing.n_fixed + 1

    def measure(kind: str, first: int, second: int, effort: int = 1) -> Planned:
        recipe = scorer.recipe("measure", effort=effort)
        shape = replace(recipe.shape, encoder=kind, channels=first, hidden=(second,), n_context=n_context)
        recipe = replace(recipe, shape=shape, ridge_start=False)
        return scorer.random_features(kind, recipe) if kind == "S3" else scorer.network(kind, recipe)

    frozen: Planned | Trial = measure("S3", 1000, 1000)

    def attempt(effort: int) -> Finding:
        nonlocal frozen
        networks = {"S1": measure("S1", 100, 100, effort), "S2": measure("S2", 1000, 100, effort), "S3": frozen}
        trials = scorer.run(networks | _summaries(scorer))
        frozen = trials["S3"]
        random, summary = best_of(trials, ["S2", "S3"]), best_of(trials, ["trees", "linear"])
        verdict, reason, effect = judge(trials[random], trials["S1"], scorer.min_gain)
        text = (
            f"The error is {trials[random].error:.3g} with random features ({random}) and "
            f"{trials['S1'].error:.3g} with learned ones (S1): a gain of {effect}. "
            f"Summary statistics reach {trials[summary].error:.3g} ({summary})."
        )
        finding = _finding(verdict, text, reason, effect, trials)
        if verdict != "no":
            return finding
        return _unless_unlearned(finding, trials["constant"], trials[best_of(trials, ["S1", random])])

    return _until_converged(attempt)


def size_transfer(scorer: FoldScorer) -> Finding:
    """Networks with one kind of pooling, trained on the smaller half, against one trained on the larger half."""
    sizes = scorer.problem.training.source.masses
    middle = np.median(sizes)
    small = sizes <= middle if (sizes > middle).mean() >= (sizes < middle).mean() else sizes < middle
    if min(small.mean(), (~small).mean()) < 0.15 or sizes[~small].mean() < 1.3 * sizes[small].mean():
        return Finding.unanswered("all of one size", f"Nearly every set has about {middle:g} elements.")
    on_small, on_large = (
        [
            replace(split, train=split.train[side[split.train]], held_out=split.held_out[~small[split.held_out]])
            for split in scorer.splits
        ]
        for side in (small, ~small)
    )
    if min(min(len(split.train), len(split.held_out)) for split in on_small + on_large) < 5:
        return Finding.unanswered("too few sets", "Some folds hold hardly any small sets, or hardly any large ones.")
    constant = scorer.run({"constant": scorer.baseline("constant", on_large)})["constant"]

    def attempt(effort: int) -> Finding:
        def trial(name: str, on: list, pooling: str | None) -> Planned:
            recipe = scorer.recipe("deepsets", effort=effort, pooling=pooling)
            return scorer.network(name, replace(recipe, steps=recipe.steps * 2 // 3), on)

        pooled = {kind: trial(f"{kind} pooling", on_small, kind) for kind in _FOLLOWS}
        trials = scorer.run(pooled | {"trained on large": trial("large sets", on_large, None)})
        best, second, _ = sorted(_FOLLOWS, key=lambda kind: trials[kind].error)
        reference = trials["trained on large"]
        loses, reason, effect = judge(trials[best], reference, scorer.min_gain)
        follows = best if loses != "yes" and gain(trials[second], trials[best]).low > 0 else None
        text = (
            f"On sets of more than {sizes[small].max():g} elements, {best} pooling trained on the smaller sets "
            f"has error {trials[best].error:.3g}. "
            f"Training on large sets gives {reference.error:.3g}: a gain of {effect}."
        )
        if follows:
            text += f" The target follows {_FOLLOWS[best]}; to predict on other sizes, fit with --pooling {best}."
        verdict = {"yes": "no", "no": "yes"}.get(loses, loses)
        finding = replace(_finding(verdict, text, reason, effect, trials), follows=follows)
        return _unless_unlearned(finding, constant, trials[best]) if verdict == "yes" else finding

    return _until_converged(attempt)


# Each question, and how many models it trains if all converge at once.
ASK: dict[str, tuple[Callable[[FoldScorer], Finding], int]] = {
    "pairs": (pairs, 5),
    "feature_learning": (feature_learning, 6),
    "size_transfer": (size_transfer, 5),
    "width": (width, len(_WIDTHS) + 2),
}
