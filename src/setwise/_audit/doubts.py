"""Warnings about data that was read correctly but would mislead a model. All work on a bounded sample of sets."""

import numpy as np

from setwise._audit.leaks import FEWEST_SETS, Sample, counters, find_leaks, sample_of
from setwise._schema.findings import Findings
from setwise._sets import Sets

_MARKERS = (-999.0, -9999.0, -99999.0)


def check_total(sets: Sets, findings: Findings) -> None:
    if sets.ids.ndim == 1 and len(sets) > 1 and str(sets.ids[-1]).lower() in ("total", "totals", "sum", "grand total"):
        findings.add("line_of_totals", name=str(sets.ids[-1]))


def check_features(sets: Sets, findings: Findings) -> None:
    leaks = find_leaks(sets, sets.target)
    findings.extend(leaks)
    leaking = [leak.place for leak in leaks]
    for name, table in {"": sets, **sets.tables}.items():
        sample = sample_of(table)
        if table._stored.weights is not None:
            _doubt_weights(table._stored.weights[sample.rows], sample, str(table.roles.weight), findings)
        lowest = np.fmin.reduce(sample.values, axis=0, initial=np.inf)
        for index, column in enumerate(table.columns):
            cells = sample.values[:, index]
            if column.kind == "numeric" and lowest[index] in _MARKERS:
                _doubt_marker(cells, column.name, findings)
            elif column.kind == "categorical" and _are_names(cells, sample.owner) and column.name not in leaking:
                findings.add("names", column.name, table=name)


def naming_columns(table: Sets) -> list[int]:
    """Return the places of the columns that only name or number the rows or the sets."""
    sample = sample_of(table)
    if len(sample.chosen) < FEWEST_SETS:
        return []
    coded = (k for k, column in enumerate(table.columns) if column.kind == "categorical")
    return [k for k, _ in counters(table, sample)] + [k for k in coded if _are_names(sample.values[:, k], sample.owner)]


def _are_names(cells: np.ndarray, owner: np.ndarray) -> bool:
    given = ~np.isnan(cells)
    keys, owner = cells[given].astype(np.int64), owner[given]
    if len(np.unique(owner)) < FEWEST_SETS:
        return False
    return len(np.unique(keys * (owner.max() + 1) + owner)) < 1.05 * len(np.unique(keys))


def _doubt_weights(weights: np.ndarray, sample: Sample, name: str, findings: Findings) -> None:
    firsts, totals = weights[sample.firsts], np.bincount(sample.owner, weights)
    if (np.bincount(sample.owner) > 1).sum() >= FEWEST_SETS and (weights == firsts[sample.owner]).all():
        shares = np.allclose(totals[sample.whole], 1) and sample.whole.any()  # As 1 / size is.
        if np.ptp(firsts) and not shares:
            findings.add("constant_weight", name=name)


def _doubt_marker(cells: np.ndarray, name: str, findings: Findings) -> None:
    marker = np.nanmin(cells)
    others = cells[cells > marker]
    if len(others) and others.min() > marker / 2:
        findings.add("far_marker", name, marker=f"{marker:.0f}")
