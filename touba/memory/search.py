"""Words, and how well a row matches them. Both databases use these, so they answer alike."""

import heapq
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

MAX_WORD_LENGTH = 64

_PIECE = re.compile("[^\0-\x7f]{1,256}")
"""Normalising sorts each run of accents in quadratic time, so it is given a little at a time."""
_ACCENTS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u065f]")
"""With the vowel points of Hebrew and Arabic, which most writers leave out."""
_UNSPACED = "\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff"
"""Chinese and Japanese put no space between words, so each character counts as one."""
_INDIC = "\u0900-\u0963\u0966-\u0df3"
"""Their vowel signs are part of a word, though Unicode does not count them as letters."""
_WORD = re.compile(f"[{_UNSPACED}]|[{_INDIC}]+|[^\\W_{_UNSPACED}{_INDIC}]+")
_SHORT_ROW_WORDS = 10
"""Added to each length, so that a row of one word does not win by being short."""


def words_of(text: str) -> list[str]:
    """Runs of letters and digits, without case or accents. All else only separates them."""
    decomposed = _PIECE.sub(lambda piece: unicodedata.normalize("NFKD", piece[0]), text)
    plain = _ACCENTS.sub("", decomposed).casefold()
    return [word[:MAX_WORD_LENGTH] for word in _WORD.findall(plain)]


def terms_of(partition: int, words: Iterable[str]) -> list[str]:
    """Each partition has terms of its own, so a search reads nothing of another's in the index."""
    return [f"{partition}x{word}" for word in dict.fromkeys(words)]


def best_keys(matches: Iterable[tuple[bytes, str]], wanted: set[str], limit: int) -> list[bytes]:
    """First by which words a row has, the rarer the better; then by their density; then by key.

    Rarity is counted among the matches. A database's own ranking counts in the whole table.
    """
    found: list[tuple[frozenset[str], float, bytes]] = []
    combinations: dict[frozenset[str], frozenset[str]] = {}
    for key, text in matches:
        words = text.split()
        hits = [word for word in words if word in wanted]
        present = frozenset(hits)
        density = len(hits) / (len(words) + _SHORT_ROW_WORDS)
        found.append((combinations.setdefault(present, present), density, key))
    rows_with = Counter(word for present, _, _ in found for word in present)
    weights = {
        present: math.fsum(math.log1p(len(found) / rows_with[word]) for word in present)
        for present in combinations
    }
    ranked = ((-weights[present], -density, key) for present, density, key in found)
    return [key for _, _, key in heapq.nsmallest(limit, ranked)]
