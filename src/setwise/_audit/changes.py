"""How a table's rows differ from its profile. A fault has the outcome ``refused``, and a drift ``note``."""

import numpy as np
import polars as pl

from setwise._audit.batch import unit_factors
from setwise._audit.profiles import FEWEST_ROWS, Observed, shares_of
from setwise._build.buckets import veiled
from setwise._columns.features import magnitudes_of
from setwise._schema.findings import Findings
from setwise._schema.profile import ColumnProfile, Pace, TableProfile

# A share has changed if it lies this far outside its range in training, beyond four standard errors.
_SHARE_MARGIN, _LINK_MARGIN = 0.1, 0.25
# A median has moved if it lies this many interquartile ranges outside its range in training.
_MEDIAN_MARGIN = 0.5
_COUNT_MARGIN = 1.25
_UNLIKELY = 1e-3


def compare(profile: TableProfile, rows: Observed, table: str, findings: Findings) -> None:
    """Add what the newest rows show. ``findings`` should keep refusals, and one finding of a kind for each place."""
    for part in rows.ends(profile.period) if len(rows) else ():
        _check_doubled(profile, part, table, findings)
        for link, usual in profile.unlinked.items():
            share = float(part.unlinked[link].mean())
            if share > usual + _LINK_MARGIN + _noise(usual, len(part)):
                findings.add("join_broken", link, table=table, share=share, usual=usual)
        for cells in part.cells:
            if (column := profile.columns.get(cells.name)) is None:
                continue
            _check_missing(column, cells, table, findings)
            if cells.dtype == pl.String:
                _check_categories(column, cells, table, findings, is_whole=part.times is None)
            elif cells.count():
                _check_numbers(column, cells, table, findings)


def _noise(share: float, count: int) -> float:
    return 4 * (max(share * (1 - share), 1 / count) / count) ** 0.5


def _check_doubled(profile: TableProfile, rows: Observed, table: str, findings: Findings) -> None:
    even, distinct = rows.doubled()
    usual = max(profile.doubled, 0.3)
    if distinct >= FEWEST_ROWS // 2 and even / distinct > max(0.8, usual + _noise(usual, distinct)):
        findings.add("rows_doubled", table=table, share=even / distinct)


def _check_missing(profile: ColumnProfile, cells: pl.Series, table: str, findings: Findings) -> None:
    share, (low, high) = cells.null_count() / len(cells), profile.missing
    usual = min(max(share, low), high)
    if share == 1 and high == 0 and len(cells) >= FEWEST_ROWS:
        findings.add("empty_column", cells.name, table=table)
    elif abs(share - usual) > _SHARE_MARGIN + _noise(usual, len(cells)):
        findings.add("missing_changed", cells.name, table=table, share=share, usual=usual)


def _check_numbers(profile: ColumnProfile, cells: pl.Series, table: str, findings: Findings) -> None:
    numbers = cells.drop_nulls().to_numpy()
    if profile.magnitudes:
        factors, differs = unit_factors(magnitudes_of(numbers[:, None]), np.array(profile.magnitudes)[:, None])
        if differs[0]:
            findings.add("other_unit", cells.name, table=table, factor=float(factors[0]))
    if profile.quartiles and len(numbers) >= FEWEST_ROWS:
        median, (lower, usual, upper) = float(np.median(numbers)), profile.quartiles
        margin = (upper - lower) * (_MEDIAN_MARGIN + 4 / len(numbers) ** 0.5)
        if not profile.medians[0] - margin <= median <= profile.medians[1] + margin:
            findings.add("values_shifted", cells.name, table=table, median=median, usual=usual)


def _check_categories(
    profile: ColumnProfile, cells: pl.Series, table: str, findings: Findings, *, is_whole: bool
) -> None:
    """A category was renamed if one that every period had is gone, and unknown ones have gained about its share."""
    if not profile.categories or not cells.count():
        return
    shares = list(shares_of(cells).items())[: 4 * len(profile.categories) + 20]
    present = {veiled(label) for label, _ in shares}
    unknown = [label for label, _ in shares if veiled(label) not in profile.categories]
    gained = 1 - sum(share for label, share in shares if label not in unknown) - profile.others
    gone = max((least for hashed, least in profile.categories.items() if hashed not in present), default=0.0)
    is_missed = (1 - gone) ** cells.count() < (0.1 if is_whole else _UNLIKELY)
    if unknown and is_missed and gained > gone / 2:
        findings.add("category_renamed", cells.name, table=table, usual=gone, example=unknown[0])
    elif unknown and gained > (_SHARE_MARGIN + _noise(profile.others, cells.count()) if profile.others > 1e-9 else 0):
        findings.add("new_categories", cells.name, table=table, share=gained + profile.others, examples=unknown[:5])


def expected_rows(pace: Pace, now: float, unit: float, in_a_year: int) -> tuple[float, float]:
    """Return how many rows the horizon before ``now`` may hold, by training's last seasons and its growth."""
    counts = np.array(pace.counts[: max(in_a_year + 1, 6)], np.float64)
    half = min(len(pace.counts) // 2, max(in_a_year, 4))
    growth = 1.0
    if half:
        ratio = (sum(pace.counts[:half]) + 10) / (sum(pace.counts[half : 2 * half]) + 10)
        growth = float(np.exp(np.clip(np.log(ratio) * max(now - pace.end, 0) / (unit * half), -7, 7)))
    low, high = counts.min() * min(growth, 1) / _COUNT_MARGIN, counts.max() * max(growth, 1) * _COUNT_MARGIN
    return max(low - 3 * low**0.5, 0.0), high + 3 * high**0.5 + 3


def check_size(profile: TableProfile, sizes: np.ndarray, table: str, findings: Findings) -> None:
    """Hold the number of rows in a set of elements against that of training."""
    usual, deviation = profile.size
    if abs(sizes.mean() - usual) > (_COUNT_MARGIN - 1) * usual + 4 * deviation / len(sizes) ** 0.5:
        findings.add("rows_per_set", table=table, size=float(sizes.mean()), usual=usual)
