"""The audit of sets that have just been read for training. It works on a bounded sample of them."""

from collections.abc import Mapping

import numpy as np

from setwise._audit.later import find_later
from setwise._audit.leaks import find_leaks
from setwise._audit.sample import FEWEST_SETS, Sample, sample_of
from setwise._schema.findings import Findings
from setwise._sets import Sets


def check_features(sets: Sets, histories: Mapping[str, Sets], keep: tuple[str, ...], findings: Findings) -> None:
    if sets.cutoffs is not None:
        findings.extend(find_later(sets, histories, keep))
    findings.extend(find_leaks(sets, sets.target))
    for table in (sets, *sets.tables.values()):
        sample = sample_of(table)
        if table._stored.weights is not None:
            _doubt_weights(table._stored.weights[sample.rows], sample, str(table.roles.weight), findings)
        if table.roles.momentum:
            _check_momenta(table, sample, findings)


def _check_momenta(table: Sets, sample: Sample, findings: Findings) -> None:
    """No particle has less energy than momentum. Collider coordinates break that, or look like particles at rest."""
    names = [column.name for column in table.columns]
    vectors = sample.values[:, [names.index(name) for name in table.roles.momentum]]
    vectors = vectors[~np.isnan(vectors).any(1) & vectors.any(1)]
    if not len(vectors):
        return
    energy, momentum = vectors[:, 0], np.linalg.norm(vectors[:, 1:], axis=1)
    is_too_fast = (energy < 0.95 * momentum).mean() > 0.02
    has_angle_and_mass = np.abs(vectors[:, 2]).max() < 6.3 and vectors[:, 3].min() >= 0
    if is_too_fast or (has_angle_and_mass and len(vectors) >= FEWEST_SETS and np.median(momentum / energy) < 0.5):
        findings.add("no_four_vectors", names=list(table.roles.momentum))


def _doubt_weights(weights: np.ndarray, sample: Sample, name: str, findings: Findings) -> None:
    firsts, totals = weights[sample.firsts], np.bincount(sample.owner, weights)
    if (np.bincount(sample.owner) > 1).sum() >= FEWEST_SETS and (weights == firsts[sample.owner]).all():
        shares = np.allclose(totals[sample.whole], 1) and sample.whole.any()  # As 1 / size is.
        if np.ptp(firsts) and not shares:
            findings.add("constant_weight", name=name)
