"""An event column as people write it, read as 1 for the event and 0 for a censored set."""

import re
from dataclasses import replace

import polars as pl

from setwise._schema.columns import MISSING_LABELS, Roles
from setwise._schema.flags import comma_separated
from setwise._schema.quoting import listed, shown
from setwise._sources.names import Finder
from setwise._sources.spelling.numbers import as_text, canonical
from setwise.errors import InputError

# These say only whether the column's name applies.
_TRUTHS = dict.fromkeys(("1", "true", "yes", "t", "y"), 1) | dict.fromkeys(("0", "false", "no", "f", "n"), 0)
_WORDS = dict.fromkeys(("event", "dead", "death", "deceased", "died", "failed", "churned"), 1)
_WORDS |= dict.fromkeys(("censored", "alive", "living", "active"), 0)
# Under such a name, a 1 may well mean that there was no event.
_REVERSED = re.compile(r"(?<![a-z])(cens(or(ed|ing|ship)?)?|cnsr|alive|living|survived|active|retained)(?![a-z])")
_CODE_AND_WORD = re.compile(r"([01])\s*:\s*(.+)")


def named_event(given: object, finder: Finder) -> tuple[str, tuple[str, ...]]:
    """Split ``COL`` or ``COL=A,B`` into the column's name and the values that mean the event."""
    name, _, values = str(given).partition("=")
    if finder.get(str(given)) or not values:
        return str(given), ()
    return name.strip(), comma_separated(values)


def with_event(roles: Roles, finder: Finder, name: str, values: tuple[str, ...]) -> Roles:
    """Return the roles of the table that holds the durations, with its column of events."""
    event = finder.find(name, "--event, which must be in the same table as the target")
    durations = [column for column in roles.target if column != event]
    if roles.per_element:
        raise InputError("--event gives each set one duration, so it cannot be combined with --per-element.")
    if len(durations) != 1:
        raise InputError(f"--event needs one column of durations beside {shown(name)}. Name it with --target.")
    return replace(roles, target=(durations[0], event), event=event, event_values=values)


def as_events(series: pl.Series, named: tuple[str, ...]) -> pl.Series:
    """Return 1, 0 or null for each cell. If values are ``named`` as the event, all others are censored."""
    text = as_text(series.fill_nan(None) if series.dtype.is_float() else series).str.strip_chars()
    cells = [cell for cell in text.drop_nulls().unique().sort() if cell not in MISSING_LABELS]
    words = [_plain(cell) for cell in cells]
    distinct = list(dict.fromkeys(words))
    meanings = _as_named(series.name, distinct, named) if named else _as_usual(series.name, distinct)
    codes = [meanings[word] for word in words]
    return text.replace_strict(cells, codes, default=None, return_dtype=pl.Int64).alias(series.name)


def _plain(cell: str) -> str:
    return canonical(cell.strip()).casefold()


def _as_named(name: str, words: list[str], named: tuple[str, ...]) -> dict[str, int]:
    wanted = set(map(_plain, named))
    if len(words) > 1 and wanted.isdisjoint(words):
        raise InputError(
            f"The event is {listed(named)}, but column {shown(name)} holds only {listed(words)}. Spell them alike."
        )
    return {word: int(word in wanted) for word in words}


def _as_usual(name: str, words: list[str]) -> dict[str, int]:
    meanings = {word: meaning for word in words if (meaning := _meaning(word)) is not None}
    if len(meanings) < len(words) and len(words) > 2:
        raise InputError(
            f"The event column {shown(name)} holds {listed(words)}. Those look like competing events, and a model has "
            f"only one. Name it, as in --event {shown(f'{name}={words[-1]}')}, or several with commas to count them "
            "as one. All others then count as censored, so the curves are those of a world without them."
        )
    is_doubtful = _REVERSED.search(name.casefold()) and any(word in _TRUTHS for word in words)
    if len(meanings) < len(words) or is_doubtful:
        choices = " or ".join(f"--event {shown(f'{name}={word}')}" for word in words[::-1])
        raise InputError(
            f"The event column {shown(name)} holds {listed(words)}, and it is unclear which is the event and which "
            f"means censored. Name the event: {choices}."
        )
    return meanings


def _meaning(word: str) -> int | None:
    """A code beside a word, as in ``1:DECEASED``, decides unless the word says the opposite."""
    if both := _CODE_AND_WORD.fullmatch(word):
        code = int(both[1])
        return code if _WORDS.get(both[2], code) == code else None
    return (_TRUTHS | _WORDS).get(word)
