"""`Finding`: something that was noticed in the data, and what was done about it.

Code deals in a finding's code, place and figures. Its outcome and its words stand in the files of ``catalogue``:

    [separator]
    outcome = "mended"
    about = "Cells are not separated by commas"
    words = "Cells of {place} are separated by {name} (--separator overrules this)."

``about`` is the manual's line, and a finding without one is too plain to be listed. ``warn = true`` also raises a
warning. ``leaves_out`` is the reason for which a fit does not use the column that is the finding's place.
In ``words``, ``{x!q}`` quotes a figure and ``{x!l}`` lists one. A part between ``<<`` and ``>>`` is dropped if
one of its figures is absent or empty. A figure whose name starts with ``example`` is a cell or an id of the user's, and
is never stored.
"""

import re
import string
import tomllib
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from setwise._schema.quoting import listed, shown
from setwise.errors import InputError, SetwiseWarning

OUTCOMES = ("mended", "refused", "note")
_OPTIONAL = re.compile(r"<<(.*?)>>", re.DOTALL)


@dataclass(frozen=True)
class Rule:
    """One entry of the catalogue. ``topic`` is the name of its file."""

    topic: str
    outcome: str
    words: str
    about: str = ""
    warn: bool = False
    leaves_out: str = ""


@cache
def catalogue() -> dict[str, Rule]:
    rules = {}
    for path in sorted(Path(__file__).with_name("catalogue").glob("*.toml")):
        for code, entry in tomllib.loads(path.read_text("utf-8")).items():
            rules[code] = Rule(path.stem, **entry)
    return rules


@dataclass(frozen=True)
class Finding:
    """``place`` is the file, table or column, as a message names it."""

    code: str
    place: str = ""
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def rule(self) -> Rule:
        return catalogue()[self.code]

    def __str__(self) -> str:
        figures = {"place": self.place, **self.figures}

        def if_given(part: re.Match[str]) -> str:
            names = [name for _, name, _, _ in _WORDING.parse(part[1]) if name]
            return part[1] if all(figures.get(name) for name in names) else ""

        return _WORDING.vformat(_OPTIONAL.sub(if_given, self.rule.words), (), figures)

    def without_examples(self) -> "Finding":
        """Return the finding as it may be stored."""
        return replace(self, figures={key: each for key, each in self.figures.items() if not key.startswith("example")})

    def to_dict(self) -> dict[str, Any]:
        described = {"code": self.code, "outcome": self.rule.outcome, "place": self.place, "figures": self.figures}
        return described | {"message": str(self)}


class Refusal(InputError):
    """The error that a finding whose outcome is ``refused`` ends in."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(str(finding))
        self.finding = finding

    def __reduce__(self) -> tuple[Any, ...]:
        return Refusal, (self.finding,)


class Findings(list[Finding]):
    """The findings of one call, each once."""

    def add(self, code: str, place: str = "", **figures: Any) -> None:
        """Keep a finding, or raise it if its outcome is a refusal."""
        finding = Finding(code, place, figures)
        if finding.rule.outcome == "refused":
            raise Refusal(finding)
        if finding not in self:
            self.append(finding)


class Observations(Findings):
    """Findings for a report, in which a refusal is kept and not raised. A place has one of each kind."""

    def add(self, code: str, place: str = "", **figures: Any) -> None:
        if not any(
            (each.code, each.place, each.figures.get("table")) == (code, place, figures.get("table")) for each in self
        ):
            self.append(Finding(code, place, figures))


def warn_of(findings: Iterable[Finding], stacklevel: int = 2) -> None:
    """Raise the findings that deserve it as warnings. ``stacklevel`` counts from the caller."""
    for finding in findings:
        if finding.rule.warn:
            warnings.warn(str(finding), SetwiseWarning, stacklevel=stacklevel + 1)


class _Wording(string.Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if conversion == "q":
            return shown(value)
        return listed(value) if conversion == "l" else value


_WORDING = _Wording()
