"""What the names of tables and columns suggest."""

import re
from functools import cache

_ID_WORDS = ("id", "key", "uuid", "guid", "fk", "pk", "sk")
_CODE_WORDS = ("code", "no", "nr", "num", "number", "ref", "sku")
_TABLE_PREFIXES = ("dim", "fact", "fct", "tbl", "stg", "raw")


@cache
def words_of(name: str) -> tuple[str, ...]:
    """Split ``OwnerUserId``, ``owner_user_id`` and ``OwnerUserID`` alike, with each word in the singular."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return tuple(_singular(word) for word in re.findall(r"[^\W_]+", spaced.lower()))


def stem_of(column: str) -> str | None:
    """Return what a column is the id of, as in ``owneruser``: empty for ``id`` itself, and None if it is no id."""
    words = words_of(column)
    if words and words[-1] in _ID_WORDS:
        return "".join(words[:-1])
    return "".join(words[1:]) if words and words[0] in _ID_WORDS[:1] else None


def is_id(column: str) -> bool:
    return stem_of(column) is not None


def names_table(column: str, table: str) -> int:
    """Return how many letters of a column's name name this table, as in ``OwnerUserId`` or ``user`` for ``users``."""
    own = words_of(table)
    subject = "".join(own[1:] if len(own) > 1 and own[0] in _TABLE_PREFIXES else own)
    words = words_of(column)
    if len(words) > 1 and words[-1] in (*_ID_WORDS, *_CODE_WORDS):
        endings = ["".join(words[start:-1]) for start in range(len(words) - 1)]
    else:
        endings = [stem_of(column) or "".join(words), "".join(words).removesuffix("id")]
    return len(subject) if subject in endings else 0


def same_name(one: str, other: str) -> bool:
    return "".join(words_of(one)) == "".join(words_of(other))


def _singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("sses", "uses", "xes", "ches", "shes")) and not word.endswith("ouses"):
        return word[:-2]
    return word if word.endswith(("ss", "us")) or len(word) < 3 else word.removesuffix("s")
