"""Splitting free text into words, pairs of words, and pieces of words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from setwise._build.buckets import FEWEST_HOLDERS, veiled

# In scripts that write no spaces, each character is a word, and pairs of words do the rest.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
WORD = rf"{_UNSPACED}|[\w--{_UNSPACED}]+"
PIECE = 4
_LETTERS_A_WORD = 2.5  # In scripts that put no spaces between words: about 1.6 in Chinese, and 4 in Thai.
MOST_WORDS, MOST_LETTERS = 2_000, 100_000
RULE = (
    f"Normalise the text's first {MOST_LETTERS} characters to NFKC and lower case. "
    f"Its words are the first {MOST_WORDS} matches of 'pattern'. The tokens "
    "of 'words' are each word, and each two adjacent words with a space between them. Those of 'pieces' "
    f"are all runs of {PIECE} characters in each word, once a space has been put before it and after it."
)


def terms_of(texts: Sequence[str], kind: str) -> pl.DataFrame:
    """Return the ``words`` or the ``pieces`` of some texts, as the columns ``text``, ``term`` and ``count``."""
    starts = pl.Series([text[:MOST_LETTERS] for text in texts], dtype=pl.String)
    lists = starts.str.normalize("NFKC").str.to_lowercase().str.extract_all(WORD)
    words = lists.list.head(MOST_WORDS).to_frame("term").with_row_index("text").explode("term").drop_nulls()
    text, term = pl.col("text"), pl.col("term")
    if kind == "words":
        pairs = words.select(text, pl.when(text == text.shift(1)).then(term.shift(1) + " " + term).alias("term"))
        found = pl.concat([words, pairs.drop_nulls()])
    else:
        # Cutting a word at each of PIECE offsets gives all its pieces, in time that is linear in its length.
        cuts = [(" " + term + " ").str.slice(start).str.extract_all("." * PIECE) for start in range(PIECE)]
        pieces = words.select(term.unique()).with_columns(piece=pl.concat_list(cuts)).explode("piece").drop_nulls()
        found = words.join(pieces, on="term").select(text, term=pl.col("piece"))
    return found.group_by("text", "term").len("count")


def vocabulary_of(texts: Sequence[str], places: np.ndarray, ids: np.ndarray, kind: str, most: int) -> tuple[str, ...]:
    """Return the terms that the most rows hold, and at least two. A term that few ids hold is veiled.

    Each row has the text at its entry of ``places``, and belongs to its entry of ``ids``.
    """
    found = terms_of(texts, kind)
    rows = np.bincount(places, minlength=len(texts))[found["text"].to_numpy()]
    held = found.with_columns(rows=rows).group_by("term").agg(pl.sum("rows")).filter(pl.col("rows") > 1)
    terms = held.sort("rows", "term", descending=[True, False])["term"][:most]
    owners = pl.DataFrame({"text": places, "id": ids}).cast({"text": found["text"].dtype}).unique()
    counts = found.join(owners.group_by("text").head(FEWEST_HOLDERS), on="text").group_by("term").agg(pl.n_unique("id"))
    common = set(counts.filter(pl.col("id") >= FEWEST_HOLDERS)["term"])
    return tuple(term if term in common else veiled(term) for term in terms)


def counts_of(texts: Sequence[str], kind: str, vocabulary: Sequence[str]) -> Any:
    """Return a sparse matrix of how often each text holds each term of the vocabulary."""
    from scipy.sparse import csr_array

    known = pl.Series(vocabulary, dtype=pl.String).to_frame("term").with_row_index("token")
    found = terms_of(texts, kind)
    if known["term"].str.starts_with("#").any():
        others = found.select("term").unique().join(known, on="term", how="anti")["term"]
        hashes = pl.Series([veiled(term) for term in others], dtype=pl.String)
        rare = pl.DataFrame({"term": hashes, "clear": others}).join(known, on="term")
        known = pl.concat([known, rare.select("token", term="clear")])
    found = found.join(known, on="term")
    text, token, count = (found[name].to_numpy().astype(np.int64) for name in ("text", "token", "count"))
    return csr_array((count, (text, token)), shape=(len(texts), len(vocabulary))).sorted_indices()


def is_free_text(sample: pl.Series, n_distinct: int, n_cells: int) -> bool:
    """Whether a column holds phrases that seldom recur, judged on a ``sample`` of its distinct cells.

    "Strongly agree" in five variants is a category. So is "BAKED SWEET GOODS" among 300 that recur a thousand times.
    """
    unspaced = rf"{_UNSPACED}|\p{{Tibetan}}"
    spaced = int(sample.str.replace_all(unspaced, " ").str.count_matches(r"\S*\p{L}\S*").sum())
    words = (spaced + int(sample.str.count_matches(unspaced).sum()) / _LETTERS_A_WORD) / max(len(sample), 1)
    repeats = n_cells / max(n_distinct, 1)
    if words >= 5:
        return n_distinct >= 20 or repeats < 2
    return words >= 2 and n_distinct >= 20 and (repeats <= 20 or n_distinct >= 1000)
