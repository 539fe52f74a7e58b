"""Whether a column holds its value as of the day of the dump. These tests take plain arrays, with an entry a row.

That a column foretells later rows proves nothing, since an honest one does too. Each test looks for something that a
value written at its row's creation cannot do:

- equal a total that includes later rows;
- foretell the count of rows better than chance allows, were they to arrive at a rate that the column gives exactly;
- grow with the time that its row has since lived, as a counter does;
- know how recent the last row was at the dump, far better than it knows that for an earlier day.
"""

import numpy as np

SURE = 5.0  # Standard errors. Thousands of pairs of a column and a table may be tested.
LIKELY = 3.0  # For a second sign, which is tested once for a column.
FEWEST_ROWS = 30


def equals_total(values: np.ndarray, earlier: np.ndarray, overall: np.ndarray) -> bool:
    """Whether ``values`` is the statistic ``overall`` of all rows, where that of the ``earlier`` rows differs."""
    differs = ~np.isnan(values + earlier + overall) & ~_close(earlier, overall)
    values, overall = values[differs], overall[differs]
    if len(values) < FEWEST_ROWS / 3:
        return False
    share, by_chance = _close(values, overall).mean(), _close(np.sort(values), _shuffled(overall)).mean()
    if share > 0.1 and by_chance < 0.01 and len(np.unique(values[_close(values, overall)])) >= FEWEST_ROWS:
        return True  # So many different amounts do not agree by chance. The other rows went on after the data ends.
    # Two columns of a few values agree often, and an honest one may foretell the other.
    return bool(share > 0.5 + by_chance / 2 and (share > 0.95 or len(np.unique(overall)) > 5) and by_chance < 0.9)


def is_running_total(values: np.ndarray, earlier: np.ndarray, later: np.ndarray, ages: np.ndarray | None) -> bool:
    """Whether ``values`` has gone on counting, or counting something that goes with, a row's ``later`` children.

    ``earlier`` and ``later`` count them before and from a cutoff. ``ages`` is the time from each row's creation to the
    dump, or None if that is not known.
    """
    known = ~np.isnan(values)
    values, earlier, later = values[known], earlier[known], later[known]
    if len(values) < FEWEST_ROWS:
        return False
    controls = [earlier] if ages is None else [earlier, ages[known]]
    if _evidence(values, later, controls) < SURE:
        return False
    if _knows_the_noise(values, earlier + later) or _runs_ahead(values, earlier + later, later > 0):
        return True
    # A counter starts at its least value, and most rows stay near it.
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    is_counter = middle - low <= (high - low) / 3
    return bool(ages is not None and is_counter and _evidence(values, ages[known], []) >= LIKELY)


def knows_the_end(values: np.ndarray, last_at_end: np.ndarray, last_before: np.ndarray) -> bool:
    """Whether ``values``, such as a status, follows the time of each row's last child at the dump and not before."""
    known = ~np.isnan(values)
    if known.sum() < FEWEST_ROWS:
        return False
    at_end, before = (_agreement(values[known], times[known]) for times in (last_at_end, last_before))
    return at_end >= 0.95 and 1 - before > 3 * (1 - at_end) + 0.1


def written_together(flags: np.ndarray, filled: np.ndarray) -> bool:
    """Whether ``flags`` is true just where a late column is ``filled``, or just where it is not."""
    if min(filled.sum(), (~filled).sum()) < FEWEST_ROWS / 3 or flags.all() or not flags.any():
        return False
    return bool(abs(np.corrcoef(flags, filled)[0, 1]) > 0.9)


def _close(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.isclose(one, other, rtol=1e-4, atol=0.006)  # Totals are often rounded to cents.


def _shuffled(values: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(values)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return centred ranks, equal for equal values."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse] / len(values) - 0.5


def _evidence(one: np.ndarray, other: np.ndarray, controls: list[np.ndarray]) -> float:
    """Return the partial rank correlation given the controls, in standard errors that allow for ties."""
    pair = np.column_stack([_ranks(one), _ranks(other)])
    if controls:
        given = np.column_stack([_ranks(control) for control in controls])
        pair = pair - given @ np.linalg.lstsq(given, pair)[0]
    products = pair[:, 0] * pair[:, 1]
    return float(products.sum() / max(np.sqrt((products**2).sum()), 1e-9))


def _knows_the_noise(values: np.ndarray, counts: np.ndarray) -> bool:
    """Two Poisson counts of one rate have E[(a - b)² / (a + b)] = 1, and of different rates more.

    So rows of nearly equal value cannot give less, unless the value was made from the counts. Where rows paired at
    random give less too, the counts are regular by nature, as monthly bills are.
    """

    def dispersion(order: np.ndarray) -> tuple[float, int]:
        one, other = counts[order[:-1:2]], counts[order[1::2]]
        enough = one + other >= 4
        terms = (one - other)[enough] ** 2 / (one + other)[enough]
        return (float(terms.mean()), len(terms)) if len(terms) else (1.0, 1)

    random = _shuffled(np.arange(len(values)))
    paired, n_pairs = dispersion(random[np.argsort(values[random], kind="stable")])
    return paired < 1 - SURE * np.sqrt(2 / n_pairs) and dispersion(random)[0] >= 1


def _runs_ahead(values: np.ndarray, counts: np.ndarray, has_later: np.ndarray) -> bool:
    """Whether this is the count, taken some time after the rows end. Unlike a capacity, it is 0 where they are."""
    is_equal, has_none = values == counts, counts == 0
    if not has_none.any() or is_equal[has_none].mean() < 0.5:
        return False
    return bool((values < counts)[has_later].mean() < 0.01 and is_equal[has_later].mean() > 0.1)


def _agreement(values: np.ndarray, times: np.ndarray) -> float:
    """Return the size of the rank correlation, as a share of the most that the ties in ``values`` allow."""
    ours, theirs = _ranks(values), _ranks(times)
    most = np.sort(ours) @ np.sort(theirs)
    least = np.sort(ours) @ np.sort(theirs)[::-1]
    got = ours @ theirs
    return float(got / (most if got > 0 else least)) if most > 0 else 0.0
