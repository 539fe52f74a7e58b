"""What validation sets share with the training sets, by which a model could score without having learned."""

import numpy as np

from setwise._audit.copies import HARMLESS, Signatures
from setwise._audit.windows import horizon_of
from setwise._schema.findings import Findings
from setwise._sets import Sets, comparable

# A validation file is refused if fewer than this share of its sets are left.
_LEAST_LEFT = 0.2
_LEAST_IDS = 30


def unshared(training: Sets, validation: Sets, groups: np.ndarray | None, findings: Findings) -> np.ndarray:
    """Return which validation sets repeat no training set, nor its id, nor one of the training ``groups``.

    Sets that are seen from later cutoffs than all in training lie in its future, and may share anything with it.
    """
    shared = np.zeros(len(validation), bool)
    if _is_later(training, validation):
        return ~shared
    ways = {"are copies of training sets": _copies(training, validation)}
    if groups is not None and validation.groups is not None:
        ways["belong to groups that training has too"] = np.isin(comparable(validation.groups), comparable(groups))
    # An id means the same in two files only where both are joined to one table, or come from one log.
    if training.tables or (training.cutoffs is not None and validation.cutoffs is not None):
        ways["have ids that training has too"] = np.isin(_ids(validation), _ids(training))
    shared = np.any(list(ways.values()), axis=0)
    if shared.any():
        code = "validation_is_shared" if (~shared).sum() < max(_LEAST_LEFT * len(shared), 2) else "validation_shares"
        how = " or ".join(way for way, found in ways.items() if found.any())
        findings.add(code, count=int(shared.sum()), total=len(shared), how=how)
    return ~shared


def closed_before(training: Sets, validation: Sets, findings: Findings) -> np.ndarray:
    """Return which training sets' windows close before later validation sets begin."""
    horizon = horizon_of(training)
    if horizon is None or not _is_later(training, validation):
        return np.ones(len(training), bool)
    closed = horizon.after(training.cutoffs) <= np.min(validation.cutoffs)  # type: ignore[arg-type]
    if not closed.all():
        code = "windows_reach_validation" if closed.any() else "all_windows_reach_validation"
        findings.add(code, count=int((~closed).sum()), horizon=str(horizon))
    return closed


def check_no_overlap(
    training: Sets, validation: Sets, ours: np.ndarray, theirs: np.ndarray, findings: Findings
) -> None:
    """Without a horizon, refuse later validation targets that follow an id's last training target more than its first.

    ``ours`` and ``theirs`` are the targets as numbers.
    """
    if horizon_of(training) or not _is_later(training, validation):
        return
    assert training.cutoffs is not None and validation.cutoffs is not None
    ids, first = _first_of_each(training, training.cutoffs)
    last = _first_of_each(training, -training.cutoffs)[1]
    their_ids, following = _first_of_each(validation, validation.cutoffs)
    _, here, there = np.intersect1d(ids, their_ids, return_indices=True)
    if len(here) < _LEAST_IDS:
        return
    later = theirs[following[there]]
    near, far = (np.abs(later - ours[chosen[here]]).sum(1) for chosen in (last, first))
    gain = far - near
    if gain.mean() > max(0.25 * far.mean(), 4 * gain.std() / len(gain) ** 0.5):
        findings.add("windows_may_overlap")


def _is_later(training: Sets, validation: Sets) -> bool:
    if training.cutoffs is None or validation.cutoffs is None:
        return False
    return bool(validation.cutoffs.min() > training.cutoffs.max())


def _copies(training: Sets, validation: Sets) -> np.ndarray:
    """Some sets are equal by nature, and then training sets also equal each other. Fresh sets will too."""
    signatures = Signatures(training)
    family, counts = np.unique(signatures.own, return_inverse=True, return_counts=True)[1:]
    by_chance = ((counts[family] > 1) & (signatures.by_nature() | (signatures.sizes <= 2))).mean()
    repeated = np.isin(signatures.of(validation), signatures.own)
    return repeated & (repeated.mean() > min(2 * by_chance, 0.5 + by_chance / 2) + HARMLESS)


def _first_of_each(sets: Sets, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids, and each one's set with the least key."""
    order = np.argsort(keys, kind="stable")
    ids, places = np.unique(_ids(sets)[order], return_index=True)
    return ids, order[places]


def _ids(sets: Sets) -> np.ndarray:
    return np.array(["\0".join(row) for row in comparable(sets.ids).reshape(len(sets), -1).tolist()])
