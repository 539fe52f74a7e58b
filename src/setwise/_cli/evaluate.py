from typing import Any

from setwise._cli._common import Data, Device, Json, ModelFile, Threads, print_json, use_threads
from setwise._cli._data import with_reader_flags


@with_reader_flags
def command(
    model: ModelFile,
    data: Data,
    reading: dict[str, Any],
    threads: Threads = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Score a saved model on sets with known targets, beside its baselines, and at each cutoff."""
    from setwise._model.backtest import backtest, backtest_table, caveat, read_scored
    from setwise._model.loading import load
    from setwise._render.terminal import print_table, say

    use_threads(threads)
    fitted = load(model)
    sets = read_scored(fitted, data, reading)
    evaluation = fitted.evaluate(sets, device=device)
    periods = backtest(fitted, sets, device)
    if as_json:
        print_json(evaluation.to_dict() | ({"cutoffs": [each.to_dict() for each in periods]} if periods else {}))
        return
    print_table(*evaluation.table(3))
    if periods:
        print_table(*backtest_table(periods, evaluation.metric))
    say(f"Estimates ± one standard error, on {len(sets):,} sets. {caveat(fitted, sets)}")
