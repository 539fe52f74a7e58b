"""What `monitor` found, in the terminal and as a page."""

from setwise._files import PathLike
from setwise._model.backtest import backtest_table
from setwise._render.terminal import print_table, say
from setwise._reports.monitoring import Change, Monitoring

_EFFECTS = "An effect is an estimate of how far the mean prediction has moved through that table or column."


def show_monitoring(found: Monitoring, metric: str) -> None:
    for _, header, rows in _tables(found, metric):
        print_table(header, rows)
    for change in found.changes:
        say(_line(change), style="yellow" if change.matters else "")
    say(found.verdict, style="bold")


def write_monitoring(found: Monitoring, metric: str, path: PathLike) -> None:
    from setwise._render.page import Page

    page = Page("Has the data changed since training?")
    page.paragraph(found.verdict, style="warning" if found.matters else "lead")
    if found.changes:
        page.heading("What changed")
        for change in found.changes:
            page.paragraph(_line(change), style="warning" if change.matters else None)
        page.paragraph(_EFFECTS, style="note")
    for heading, header, rows in _tables(found, metric):
        page.heading(heading)
        page.table(header, rows)
    page.write(path)


def _line(change: Change) -> str:
    effect = "" if change.effect is None else f" Effect: {change.effect:+,.2g}."
    return f"{'Matters' if change.matters else 'Minor'}: {change.message}{effect}"


def _tables(found: Monitoring, metric: str) -> list[tuple[str, list[str], list[list[str]]]]:
    inflows = [
        [each.table, f"{each.rows:,}", f"{each.least:,} to {each.most:,}", each.newest or "none"]
        for each in found.inflows
    ]
    means = [
        [name, f"{each['mean']:,.3g}", f"{each['low']:,.3g} to {each['high']:,.3g}"]
        for name, each in found.predictions.items()
    ]
    tables = [
        ("Tables", ["table", "rows in the last horizon", "expected", "newest row"], inflows),
        ("Predictions", ["prediction for", "mean", "in training"], means),
        ("Scores, where outcomes are known", *backtest_table(found.periods, metric)),
    ]
    return [table for table in tables if table[2]]
