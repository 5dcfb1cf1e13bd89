"""Checks of single arguments, worded the same way wherever they occur."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

_MOST_NAMES = 10


class InconsistentError(ValueError):
    """A part of a saved fit is not what the format allows."""


def require(holds: object, part: str) -> None:
    if not holds:
        raise InconsistentError(part)


def needs_rows(purpose: str) -> ValueError:
    return ValueError(
        f"{purpose} needs the rows, and a saved fit holds no rows. Start from the table, or "
        "bb.load(path, data=table)."
    )


def listing(names: Iterable[Any]) -> str:
    """Quote names for a message, at most ten of them."""
    quoted = [repr(name.item() if hasattr(name, "item") else name) for name in names]
    more = len(quoted) - _MOST_NAMES
    return ", ".join(quoted[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    known = list(known)
    by_text = {str(item).casefold(): item for item in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_text, n=1, cutoff=0.75)
    if nearest:
        return f"Did you mean {by_text[nearest[0]]!r}?"
    return f"Choose from {listing(known)}."


def one_of(argument: str, value: Any, options: Iterable[str]) -> str:
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{argument}={value!r} is not an option. Choose from {listing(options)}.")
    return value


def number(
    argument: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    strict: bool = False,
) -> float:
    """A finite real in [low, high], or in (low, high) when ``strict``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{argument} must be a number, not {value!r}.")
    real = float(value)
    if not (math.isfinite(real) and (low < real < high if strict else low <= real <= high)):
        if high < math.inf:
            allowed = f"{'strictly ' if strict else ''}between {low:g} and {high:g}"
        elif low > -math.inf:
            allowed = f"finite and {'above' if strict else 'at least'} {low:g}"
        else:
            allowed = "finite"
        raise ValueError(f"{argument} must be {allowed}, not {real:g}.")
    return real


def whole_number(argument: str, value: Any, low: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{argument} must be a whole number, not {value!r}.")
    if int(value) < low:
        raise ValueError(f"{argument} must be at least {low}, not {value}.")
    return int(value)


def flag(argument: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{argument} must be True or False, not {value!r}.")
    return bool(value)


def interval(argument: str, value: Any, low: float, high: float) -> tuple[float, float]:
    """A (start, stop) pair in order, within [low, high]."""
    ordered = isinstance(value, Iterable) and not isinstance(value, str | set | dict)
    if not ordered or len(ends := list(value)) != 2:
        raise ValueError(f"{argument} must be a pair (low, high), not {value!r}.")
    start, stop = (number(argument, end, low, high) for end in ends)
    if start > stop:
        raise ValueError(f"{argument} is out of order: ({start:g}, {stop:g}). Put the lower first.")
    return start, stop
