"""Saved fits."""

import os
from pathlib import Path

_INDEX = "bmsbridge-fit.json"


def is_saved_fit(path: str | os.PathLike[str]) -> bool:
    """Whether the file begins as a saved fit does. A pipe is left unread."""
    file = Path(path).expanduser()
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        start = opened.read(30 + len(_INDEX))
    return start.startswith(b"PK\x03\x04") and start[30:] == _INDEX.encode()
