"""A diagnosis as an HTML page, and as the command that follows from it."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from setwise._diagnosis.results import QUESTIONS, Diagnosis, Finding
from setwise._files import PathLike
from setwise._sources.databases.opening import is_url


def fit_command(diagnosis: Diagnosis, data: str, flags: Mapping[str, Any]) -> str:
    """Return the ``setwise fit`` command for the same file and data flags."""
    data = "DATABASE" if is_url(data) else data  # A URL may hold a password.
    words = ["setwise", "fit", str(data)]
    for key, value in {**flags, **diagnosis.options}.items():
        name = key.replace("_", "-")
        if key == "tables":
            words += [word for table, path in value.items() for word in ("--table", f"{table}={path}")]
        elif isinstance(value, list):
            words += [word for each in value for word in (f"--{name}", each)]
        elif isinstance(value, bool):
            words.append(f"--{name}" if value else "--decimal-point" if key == "decimal_comma" else f"--no-{name}")
        elif value is not None:
            words += [f"--{name}", str(value)]
    return shlex.join([*words, "-o", f"{Path(data).name.split('.')[0] or 'model'}.setwise"])


def write_report(diagnosis: Diagnosis, path: PathLike, command: str | None = None) -> None:
    from setwise._render.page import Page

    page = Page("setwise diagnose")
    page.table(
        ["Question", "Answer"], [[QUESTIONS[key], each.headline] for key, each in diagnosis.findings.items()], left=2
    )
    page.paragraph(diagnosis.method)
    for key, finding in diagnosis.findings.items():
        page.heading(QUESTIONS[key])
        page.paragraph(f"{finding.headline.capitalize()}. {finding.explanation}")
        if finding.curves:
            caption = "Left: each model at its best stage. Right: a curve that still falls has not converged."
            page.figure(_figure(finding, diagnosis.error, by_width=key == "width"), caption)
    page.heading("What to fit")
    page.code(command or ", ".join(f"{key}={value!r}" for key, value in diagnosis.options.items()))
    page.write(path)


def _figure(finding: Finding, error: str, *, by_width: bool) -> Any:
    from setwise._render.figures import new_figure, series_style

    figure, (left, right) = new_figure(2)
    names, errors = list(finding.errors), list(finding.errors.values())
    if by_width:
        left.semilogx([int(name) for name in names], errors, base=2, **series_style(0))
        left.set_xticks([int(name) for name in names], names)
        left.set(xlabel="pooled features", ylabel=f"held-out {error}", ylim=(0, None))
    else:
        left.bar_label(left.barh(names[::-1], errors[::-1], color="#8db4d4"), fmt="%.3g", padding=2)
        left.set(xlabel=f"held-out {error}", xlim=(0, 1.15 * max(errors)))
    for index, (name, (steps, curve)) in enumerate(finding.curves.items()):
        right.plot(steps, curve, label=f"width {name}" if by_width else name, **series_style(index))
    right.set(xlabel="step", ylabel=f"held-out {error}", ylim=(0, None))
    right.legend(frameon=False, fontsize=8, ncols=2)
    return figure
