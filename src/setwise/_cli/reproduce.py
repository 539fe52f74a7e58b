"""``setwise reproduce``."""

from pathlib import Path
from typing import Annotated

import typer

from setwise._cli._common import EXIT_CHECK_FAILED, Json, Seed, print_json


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="'all', or one of the results above.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write. It is created.")],
    quick: Annotated[bool, typer.Option("--quick", help="Use smaller sizes and fewer runs.")] = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Recompute the results of the two papers behind setwise, and check them.

    Writes one HTML page, figures and CSV files. Finished results are kept, so the same command goes on after a stop.
    Exits with status 1 if a check fails.

    \b
    Zweig's thesis:  theorem-2.4 proposition-3.1 theorem-3.2 theorem-3.6
                     figure-3.1 theorem-4.6 theorem-4.8 theorem-5.2
                     theorem-5.2-repaired figure-6.1 theorem-6.7 theorem-6.8
    Milanta's paper: equal-networks theorem-1 theorem-2 theorem-3 appendix-d
    Past the papers: recovery-law repulsive-inputs approximation
    """
    from setwise._experiments import reproduce
    from setwise._render.terminal import print_table, say

    result = reproduce(name, output, quick=quick, seed=seed, verbose=True)
    if json:
        print_json(result.to_dict())
    else:
        rows = [(one.name, one.tally, "earlier" if one.kept else "now") for one in result.outcomes]
        print_table(("result", "checks", "measured"), rows, left=3)
        for one in result.outcomes:
            for check in one.checks:
                if not check.passed:
                    say(f"Failed in {one.name}: {check.name} ({check.measured})", style="red")
        if any(one.experiment.finding or one.experiment.correction for one in result.outcomes):
            say("The checks test what was found, which is not always what was printed. The page says where.")
        say(f"Wrote {result.page}")
    if not result.passed:
        raise typer.Exit(EXIT_CHECK_FAILED)
