"""The part of a fit's page that scores parts of the held-out sets: each period, and small and large accounts."""

import numpy as np

from setwise._columns.preprocessing import chunks
from setwise._explain.facts import number_text
from setwise._explain.sources import ALL_TIME, COUNT, sources_of
from setwise._model.backtest import cutoff_text
from setwise._model.model import Model
from setwise._render.page import Page
from setwise._reports.fitted import Fit
from setwise._sets import Sets
from setwise._tasks.metrics import summarise

_MOST_PERIODS, _FEWEST_SETS = 12, 30
# Accounts are parted at these quantiles of their size, since the few largest often matter most.
_SIZES = (0.25, 0.5, 0.75, 0.9)


def add_slices(page: Page, fit: Fit) -> None:
    found = fit.search
    held_out = np.concatenate([split.held_out for split in found.splits[: 1 if found.problem.validation else None]])
    scored = found.splits[0].scored
    sets, owners = scored.source.sets[held_out], scored.owners(held_out)
    if len(periods := _periods(sets)) > 1:
        page.heading("Scores by period")
        page.paragraph("A model that will hold up scores about the same in each period.")
        _add_scores(page, fit, "cutoff", {name: chosen[owners] for name, chosen in periods.items()})
    measure, sizes = _account_sizes(fit.model, sets)
    if len(accounts := _ranges(sizes)) > 1:
        page.heading("Errors by size")
        page.paragraph("One score for all sets can hide that the model does worse on the smallest or the largest.")
        _add_scores(page, fit, measure, {name: chosen[owners] for name, chosen in accounts.items()})


def _periods(sets: Sets) -> dict[str, np.ndarray]:
    """Return the sets of each cutoff, or of each run of cutoffs if there are many."""
    if sets.cutoffs is None:
        return {}
    distinct, firsts = np.unique(sets.cutoffs, return_index=True)
    count = max(min(len(distinct), _MOST_PERIODS, len(sets) // _FEWEST_SETS), 1)
    found = {}
    for run in np.array_split(np.arange(len(distinct)), count):
        ends = dict.fromkeys(cutoff_text(sets[[firsts[k]]]) for k in (run[0], run[-1]))
        found[" to ".join(ends)] = np.isin(sets.cutoffs, distinct[run])
    return found


def _account_sizes(model: Model, sets: Sets) -> tuple[str, np.ndarray]:
    """Return what measures a set's size, and each one's: its rows or, in a database, those of its nearest child."""
    sources = sources_of(model._preprocessing, model.schema)[0]
    counts = [k for k, source in enumerate(sources) if (source.column, source.window) == (COUNT, ALL_TIME)]
    if not counts:
        return "rows in the set", sets.sizes
    place = min(counts, key=lambda k: len(sources[k].through))
    cells = [model._preprocessing.main.align(sets[chunk]).values[:, place] for chunk in chunks(sets)]
    return model.columns[place].name, np.nan_to_num(np.concatenate(cells))


def _ranges(sizes: np.ndarray) -> dict[str, np.ndarray]:
    bins = np.searchsorted(np.unique(np.quantile(sizes, _SIZES, method="lower")), sizes)
    found = {}
    for chosen in (bins == number for number in np.unique(bins)):
        if chosen.sum() >= _FEWEST_SETS // 3:
            found[" to ".join(dict.fromkeys(map(number_text, (sizes[chosen].min(), sizes[chosen].max()))))] = chosen
    return found


def _add_scores(page: Page, fit: Fit, title: str, slices: dict[str, np.ndarray]) -> None:
    task, factors, rows = fit.model._task, fit.model._class_factors, []
    constant = task.link(fit.search.chooser.outputs["constant"][0])
    answers = [(fit.predicted, fit.decided), (constant, task.decide(constant, task.constant_factors(factors)))]
    for name, chosen in slices.items():
        truth = fit.search.chooser.truth[np.flatnonzero(chosen)]
        draws = truth.draws(50)
        scores = [
            truth.measure(task.metric, predicted[chosen], decided[chosen], draws) for predicted, decided in answers
        ]
        rows.append([name, f"{chosen.sum():,}", *(str(summarise(each)) for each in scores)])
    page.table([title, "held out", f"{task.metric} of the model", "of a constant"], rows)
