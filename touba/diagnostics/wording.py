"""Small helpers for putting other people's text into a message."""

from collections.abc import Iterable

_LONGEST_COMPARED = 200


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    from difflib import get_close_matches

    if len(name) > _LONGEST_COMPARED:
        return None
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    match = nearest(name, known)
    return f"Did you mean `{match}`?" if match else None


def printable(text: str, *, keep: str = "") -> str:
    """Spell out whatever a terminal would act on or hide, except the characters in `keep`."""
    if text.isprintable():
        return text
    return "".join(c if c in keep or _shows(c) else ascii(c)[1:-1] for c in text)


def _shows(character: str) -> bool:
    # No-break spaces and joiners are not "printable", but French and emoji need them.
    return character.isprintable() or character in "\u00a0\u202f\u3000\u200c\u200d"
