"""Pieces of the reader's messages, which both Python and command-line users see."""

import json
import shlex

_MOST_CHARACTERS = 60


def option(name: str, value: str | int | list[str]) -> str:
    """An option in both spellings, such as ``decimal="," (--decimal ,)``."""
    if isinstance(value, list):
        flag, typed = name.removesuffix("s"), value[0]
    else:
        flag, typed = name, str(value)
    in_python = json.dumps(value, ensure_ascii=False)
    return f"{name}={in_python} (--{flag.replace('_', '-')} {shlex.quote(typed)})"


def excerpt(text: str) -> str:
    """Quote a cell, cut short if it is long."""
    return repr(text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…")
