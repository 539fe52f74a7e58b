"""The part of the audit that looks at validation sets, and how findings are told.

`copies` and `_audit.leaks` are the other parts.
"""

import warnings
from collections.abc import Iterable

import numpy as np

from setwise._audit.copies import EQUAL, HARMLESS, OPTIMISTIC, Signatures
from setwise._audit.leaks import find_leaks
from setwise._sets import Sets
from setwise.errors import SetwiseWarning


def announce(findings: Iterable[str], just_read: Sets | None) -> None:
    """Raise each finding as a warning, except those that the reader raised when it returned ``just_read``."""
    findings = [finding for finding in findings if not finding.startswith(EQUAL)]
    told = find_leaks(just_read, just_read.target) if findings and just_read is not None else []
    for finding in findings:
        if finding not in told:
            warnings.warn(finding, SetwiseWarning, stacklevel=4)


def shared_with_validation(training: Sets, validation: Sets, groups: np.ndarray | None) -> list[str]:
    """Return a finding if validation sets repeat training sets, or their ``groups``.

    Sets that are seen from later cutoffs than all in training lie in its future, and may share anything with it.
    """
    later = training.cutoffs is not None and validation.cutoffs is not None
    if later and np.min(validation.cutoffs) > np.max(training.cutoffs):  # type: ignore[arg-type]
        return []
    theirs = validation.groups
    if groups is not None and theirs is not None and (shared := np.isin(theirs.astype(str), groups.astype(str))).any():
        return [f"{OPTIMISTIC}: {shared.sum():,} validation sets belong to groups that training has too."]
    signatures = Signatures(training)
    family, counts = np.unique(signatures.own, return_inverse=True, return_counts=True)[1:]
    # Some sets are equal by nature, and then training sets also equal each other.
    by_chance = ((counts[family] > 1) & (signatures.by_nature() | (signatures.sizes <= 2))).mean()
    repeated = np.isin(signatures.of(validation), signatures.own).mean()
    if repeated > min(2 * by_chance, 0.5 + by_chance / 2) + HARMLESS:
        return [f"{OPTIMISTIC}: {repeated:.0%} of the validation sets are copies of training sets."]
    # An id means the same in two files only where both are joined to one table, or come from one log.
    if (training.tables or later) and (count := int(np.isin(_ids(validation), _ids(training)).sum())):
        cause = "and no later cutoff than it has" if later else "and so the same rows in the further tables"
        return [f"{OPTIMISTIC}: {count:,} validation sets have ids that training has too, {cause}."]
    return []


def _ids(sets: Sets) -> np.ndarray:
    return np.array(["\0".join(map(str, row)) for row in sets.ids.reshape(len(sets), -1).tolist()])
