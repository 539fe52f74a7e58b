"""Choosing among the candidates by a quick LightGBM, which never sees the sets that a fit is first scored on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from setwise._arrays.additive import additive_fit
from setwise._build.nested.database import Database
from setwise._build.nested.summaries import Subjects, summarise
from setwise._infer.database.candidates import Candidates
from setwise._jit import map_threads
from setwise._schema.nesting import DOWN, Block

_FEWEST_SETS = 300  # With fewer, held-out scores are too noisy to choose by.
_MOST_SETS = 20_000
_ROUND_COLUMNS = 1_500  # New columns in one round of the screen.
_MOST_ROUNDS = 3
_MOST_DEPTH = 4
# Shuffling a block that others repeat does no harm, so one with this share of the trees' gain stays too. Far blocks
# are many, and need more.
_SHARE_THAT_STAYS = 0.02
_SETTINGS = {
    **{"learning_rate": 0.1, "num_leaves": 12, "min_data_in_leaf": 20, "feature_fraction": 0.2, "lambda_l2": 5},
    **{"max_bin": 31, "bin_construct_sample_cnt": 4_000, "force_col_wise": True, "deterministic": True},
    **{"verbose": -1, "seed": 0, "early_stopping_round": 20},
}


@dataclass(frozen=True, eq=False)
class Tried:
    """A block's cells, each summary's share of the gain, and the rise in held-out loss when the block is shuffled."""

    block: Block
    cells: np.ndarray
    gains: np.ndarray
    rise: float = 0.0  # In standard errors.


def choose_blocks(
    database: Database,
    candidates: Candidates,
    subjects: Subjects,
    target: np.ndarray,
    past: np.ndarray,
    most_columns: int,
    effort: float = 1.0,
    threads: int = 1,
) -> list[Block]:
    """Return the entity's own row and the blocks that help, the most useful first, with their best summaries.

    A block that clearly helps brings those one link further into the next round.
    """
    waiting = candidates.first()
    training, held_out = _split(subjects.cutoffs, int(_MOST_SETS * min(effort, 2)))
    y, settings = _objective(target)
    if len(training) + len(held_out) < _FEWEST_SETS or len(held_out) < 30 or not np.ptp(y[training]):
        return _first_columns(waiting, most_columns)
    chosen = np.concatenate([training, held_out])
    sample = replace(subjects, rows=subjects.rows[chosen], cutoffs=subjects.cutoffs[chosen])
    seen = {block.path for block in waiting}
    kept: list[Tried] = []
    for _ in range(_MOST_ROUNDS if effort >= 0.5 else 1):
        batch = _first_columns(waiting, _ROUND_COLUMNS)
        waiting = waiting[len(batch) :]
        tried = kept + map_threads(partial(_made, database, sample), batch, threads)
        tried = _scored(tried, past[chosen], y[chosen], len(training), settings, threads)
        if settings["objective"] == "l2" and target.min() >= 0:
            tried = _with_additive_gains(tried, target[training], candidates.before is not None)
        kept = _best([each for each in tried if _stays(each)], most_columns)
        for each in kept:
            if each.rise > 2 and len(each.block.path) < _MOST_DEPTH:
                deeper = [block for block in candidates.deeper(each.block) if block.path not in seen]
                seen |= {block.path for block in deeper}
                waiting += deeper
        if not waiting:
            break
    return [each.block for each in sorted(kept, key=lambda each: (bool(each.block.path), -each.gains.sum()))]


def _split(cutoffs: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sets to train on and to hold out: the latest before the last sixth, or without cutoffs any."""
    random = np.random.default_rng(0)
    if cutoffs.min() < cutoffs.max():
        usable = np.flatnonzero(cutoffs < np.sort(cutoffs)[len(cutoffs) * 5 // 6])
        usable = usable if len(usable) else np.flatnonzero(cutoffs == cutoffs.min())
    else:
        usable = np.arange(len(cutoffs))
    usable = random.permutation(usable)[:most]
    is_late = cutoffs[usable] >= np.sort(cutoffs[usable])[len(usable) * 3 // 4]
    if is_late.all():
        is_late = np.arange(len(usable)) % 4 == 0
    return np.sort(usable[~is_late]), np.sort(usable[is_late])


def _objective(target: np.ndarray) -> tuple[np.ndarray, dict[str, object]]:
    """Classes, of which the rarest are taken together; or numbers, whose long tails are drawn in."""
    if target.dtype.kind in "fiu" and len(np.unique(target)) > 2:
        centred = target - np.median(target)
        return np.arcsinh(centred / max(np.abs(centred).mean(), 1e-300)), {"objective": "l2"}
    _, codes, counts = np.unique(target.astype(str), return_inverse=True, return_counts=True)
    y = np.minimum(np.argsort(np.argsort(-counts, kind="stable"))[codes], 4)
    return y, {"objective": "binary"} if y.max() <= 1 else {"objective": "multiclass", "num_class": y.max() + 1}


def _first_columns(blocks: list[Block], most: int) -> list[Block]:
    widths = np.cumsum([len(block.summaries) for block in blocks])
    return blocks[: np.searchsorted(widths, most) + 1]


def _made(database: Database, sample: Subjects, block: Block) -> Tried:
    cells = np.stack([cells for cells, _ in summarise(database, sample, block)], axis=1, dtype=np.float32)
    return Tried(block, cells, np.zeros(cells.shape[1]))


def _scored(
    tried: list[Tried], past: np.ndarray, y: np.ndarray, n_training: int, settings: dict[str, object], threads: int
) -> list[Tried]:
    import lightgbm

    x = np.hstack([*(each.cells for each in tried), past])
    parameters = _SETTINGS | settings | {"num_threads": threads}
    training = lightgbm.Dataset(x[:n_training], y[:n_training], params=parameters)
    held_out, truth = x[n_training:], y[n_training:]
    trees = lightgbm.train(parameters, training, 150, valid_sets=[training.create_valid(held_out, truth)])
    gains = trees.feature_importance("gain", iteration=-1)
    gains = gains / max(gains.sum(), 1e-300)
    losses = _losses(partial(trees.predict, num_threads=threads), truth, str(settings["objective"]))
    usual, order = losses(held_out), np.random.default_rng(0).permutation(len(truth))
    scored, first = [], 0
    for each in tried:
        own = slice(first, first + each.cells.shape[1])
        first = own.stop
        rises = np.zeros(len(truth))
        if gains[own].any():
            held_out[:, own] = each.cells[n_training:][order]
            rises = losses(held_out) - usual
            held_out[:, own] = each.cells[n_training:]
        rise = rises.mean() / max(rises.std() / np.sqrt(len(rises)), 1e-300)
        scored.append(Tried(each.block, each.cells, gains[own], float(rise)))
    return scored


def _with_additive_gains(tried: list[Tried], target: np.ndarray, timed: bool) -> list[Tried]:
    """Add each total's share in a sum that fits the target. Trees cannot tell which totals the largest sets need."""
    is_total = [np.array([summary.is_total(timed) for summary in each.block.summaries]) for each in tried]
    parts = [each.cells[: len(target), own] for each, own in zip(tried, is_total, strict=True)]
    totals = np.nan_to_num(np.hstack(parts)).astype(np.float64)
    chosen, weight, _ = additive_fit(totals, target[:, None].astype(np.float64), np.ones(len(target)))
    shares = np.zeros(totals.shape[1])
    shares[chosen] = weight[:, 0] * totals[:, chosen].std(0) / target.std()
    gains = np.concatenate([each.gains for each in tried])
    gains[np.concatenate(is_total)] += shares
    ends = np.cumsum([len(each.gains) for each in tried])
    return [replace(each, gains=own) for each, own in zip(tried, np.split(gains, ends[:-1]), strict=True)]


def _losses(predict: Callable[..., Any], y: np.ndarray, objective: str) -> Callable[[np.ndarray], np.ndarray]:
    def losses(rows: np.ndarray) -> np.ndarray:
        predicted = predict(rows)
        if objective == "l2":
            return (predicted - y) ** 2
        chances = np.where(y, predicted, 1 - predicted) if objective == "binary" else predicted[np.arange(len(y)), y]
        return -np.log(np.maximum(chances, 1e-15))

    return losses


def _stays(tried: Tried) -> bool:
    depth = len(tried.block.path)
    return not depth or tried.rise > 1 or tried.gains.sum() >= _SHARE_THAT_STAYS * depth**2


def _best(tried: list[Tried], most: int) -> list[Tried]:
    """Keep the summaries with the most gain, all of the entity's own, and the counts of its children."""
    gains = np.concatenate([np.empty(0), *(each.gains for each in tried)])
    least = max(np.sort(gains)[-most:].min(initial=np.inf), 1e-12)
    best = []
    for each in tried:
        path = each.block.path
        is_child = len(path) == 1 and path[0].move == DOWN
        always = np.array([not path or (is_child and summary.measure is None) for summary in each.block.summaries])
        places = np.flatnonzero((each.gains >= least) | always)
        if len(places):
            block = Block(path, tuple(each.block.summaries[place] for place in places))
            best.append(replace(each, block=block, cells=each.cells[:, places], gains=each.gains[places]))
    return best
