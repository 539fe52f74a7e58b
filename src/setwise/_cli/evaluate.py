from typing import Any

from setwise._cli._common import Data, Device, Json, ModelFile, Threads, print_json, use_threads
from setwise._cli._data import with_reader_flags
from setwise.errors import InputError


@with_reader_flags
def command(
    model: ModelFile,
    data: Data,
    reading: dict[str, Any],
    threads: Threads = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Score a saved model on sets with known targets."""
    from setwise._model.loading import load
    from setwise._reading.read import read_sets
    from setwise._render.terminal import print_table, say

    use_threads(threads)
    fitted = load(model)
    if fitted.roles.set and not fitted.roles.target and "target" not in reading:
        raise InputError("This model was fitted on a target that was not a column. Name the column with --target.")
    reading.setdefault("target", fitted.roles.target or "target")
    sets = read_sets(data, like=fitted, **reading)
    evaluation = fitted.evaluate(sets, device=device)
    each = fitted._by_cutoff(sets, device)
    if as_json:
        more = [{"cutoff": cutoff, "sets": n_sets, **score.to_dict()} for cutoff, n_sets, score in each]
        print_json(evaluation.to_dict() | ({"cutoffs": more} if each else {}))
    else:
        print_table(*evaluation.table(3))
        if each:
            print_table(["cutoff", "sets", evaluation.metric], [[at, f"{n:,}", score] for at, n, score in each])
        say(f"Estimates ± one standard error, on {len(sets):,} sets. They are optimistic if it was fitted on them.")
