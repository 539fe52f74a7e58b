"""What validation sets share with the training sets."""

import numpy as np

from setwise._audit.copies import HARMLESS, Signatures
from setwise._schema.findings import Finding
from setwise._sets import Sets, comparable


def shared_with_validation(training: Sets, validation: Sets, groups: np.ndarray | None) -> list[Finding]:
    """Return a finding if validation sets repeat training sets, or their ``groups``.

    Sets that are seen from later cutoffs than all in training lie in its future, and may share anything with it.
    """
    later = training.cutoffs is not None and validation.cutoffs is not None
    if later and np.min(validation.cutoffs) > np.max(training.cutoffs):  # type: ignore[arg-type]
        return []
    theirs = validation.groups
    if groups is not None and theirs is not None and (shared := np.isin(comparable(theirs), comparable(groups))).any():
        return [Finding("validation_shares_groups", figures={"count": int(shared.sum())})]
    signatures = Signatures(training)
    family, counts = np.unique(signatures.own, return_inverse=True, return_counts=True)[1:]
    # Some sets are equal by nature, and then training sets also equal each other.
    by_chance = ((counts[family] > 1) & (signatures.by_nature() | (signatures.sizes <= 2))).mean()
    repeated = np.isin(signatures.of(validation), signatures.own).mean()
    if repeated > min(2 * by_chance, 0.5 + by_chance / 2) + HARMLESS:
        return [Finding("validation_has_copies", figures={"share": float(repeated)})]
    # An id means the same in two files only where both are joined to one table, or come from one log.
    if (training.tables or later) and (count := int(np.isin(_ids(validation), _ids(training)).sum())):
        cause = "and no later cutoff than it has" if later else "and so the same rows in the further tables"
        return [Finding("validation_shares_ids", figures={"count": count, "cause": cause})]
    return []


def _ids(sets: Sets) -> np.ndarray:
    return np.array(["\0".join(map(str, row)) for row in sets.ids.reshape(len(sets), -1).tolist()])
