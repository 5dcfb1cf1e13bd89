"""Looking up a column by a name as people type it."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

from bmsbridge.checks import listing, suggestion
from bmsbridge.files.wording import option

_NARROW = dict(zip(range(ord("！"), ord("～") + 1), range(ord("!"), ord("~") + 1), strict=True))


class IfPresent(str):
    """A name among `read_table`'s ``text_columns`` that the table need not have."""


def match_name[Name: Hashable](name: object, known: Iterable[Name]) -> Name | None:
    """Return the element of ``known`` that ``name`` refers to, or None.

    An exact match wins. Otherwise letter case and surrounding or repeated spaces are ignored,
    and a label such as ``3`` matches the text ``"3"``.

    Raises
    ------
    ValueError
        If nothing matches exactly and several names match loosely.
    """
    names = list(known)
    if name in names:
        return names[names.index(name)]
    wanted = loose_spelling(name)
    matches = [
        candidate for candidate in dict.fromkeys(names) if loose_spelling(candidate) == wanted
    ]
    if len(matches) > 1:
        raise ValueError(
            f"The name {name!r} could mean {' or '.join(map(repr, matches))}. "
            "Write it exactly as one of them."
        )
    return matches[0] if matches else None


def split_names(texts: Iterable[str], known: Iterable[Hashable]) -> list[str]:
    """Take "a,b" for two names. A comma in brackets or in a known name does not split."""
    known, names = list(known), []
    for text in texts:
        parts = re.split(r",(?![^()]*\))", text)
        while parts:
            runs = (n for n in range(len(parts), 1, -1) if match_name(",".join(parts[:n]), known))
            count = next(runs, 1)
            names.append(",".join(parts[:count]))
            del parts[:count]
    return names


def choose_table(name: str | None, known: list[str], likely: list[str]) -> str:
    """The sheet or data frame that was asked for, or else the only likely one."""
    if name is not None:
        if (match := match_name(name, known)) is None:
            raise ValueError(f"it has no table called {name!r}. {suggestion(name, known)}")
        return match
    if len(likely) > 1:
        raise ValueError(
            f"it holds several tables: {listing(likely)}. "
            f"Choose one, as in {option('sheet', likely[0])}."
        )
    if not likely:
        raise ValueError("it is empty.")
    return likely[0]


def loose_spelling(name: object) -> str:
    text = unicodedata.normalize("NFC", str(name))
    return " ".join(text.split()).casefold()


def label_spelling(label: object) -> str:
    """The same for slips such as "North", "north." and "ｎｏｒｔｈ"."""
    return loose_spelling(str(label).translate(_NARROW)).removesuffix(".")
