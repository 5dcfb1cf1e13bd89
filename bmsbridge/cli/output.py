"""Results go to standard output or a file, and everything else to standard error."""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

lazy import pandas as pd

import bmsbridge as bb
from bmsbridge.cli.groups import Extra, option
from bmsbridge.files.atomic import replacing
from bmsbridge.text.escaping import printable
lazy from bmsbridge.text.summary import Summary, in_terminal
lazy from bmsbridge.text.tables import FORMATS


def tell(*lines: str) -> None:
    """Print to standard error."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def check_outputs(
    outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]
) -> None:
    """Refuse a file that cannot be written, is an input or is named twice. Call before the work."""
    read = [_status(name) for name in inputs if name is not None]
    targets: set[Path] = set()
    for name in (name for name in outputs if name is not None):
        if str(name) == "-":
            raise ValueError("An output needs a file's name, not '-'.")
        target = Path(os.path.realpath(Path(name).expanduser()))
        status = _status(target)
        if status and any(each and os.path.samestat(status, each) for each in read):
            raise ValueError(f"Cannot write {name}: it is an input. Choose another name.")
        if target in targets:
            raise ValueError(f"{name} is named for two outputs. Give each its own file.")
        targets.add(target)
        if str(name).endswith(("/", os.sep)) or (status and not target.is_file()):
            raise ValueError(f"Cannot write {name}: it is not an ordinary file. Name a file.")
        if status and not os.access(target, os.W_OK):
            raise ValueError(f"Cannot write {name}: it is read-only. Choose another name.")
        try:
            tempfile.TemporaryFile(dir=target.parent).close()
        except OSError as error:
            raise ValueError(f"Cannot write {name} in its folder: {error.strerror}.") from error


def _status(name: str | Path) -> os.stat_result | None:
    try:
        return os.fstat(0) if str(name) == "-" else Path(name).expanduser().stat()
    except FileNotFoundError, NotADirectoryError:
        return None


class Output(Extra, panel="Output"):
    """Where results go, and in what form."""

    format: Literal["table", "csv", "json", "latex", "markdown"] | None = option(
        "table (default), csv, json, latex or markdown.", "FORMAT"
    )
    out: str | None = option(
        "Write to a .txt, .csv, .json, .tex, .docx, .md or .xlsx file.", "FILE"
    )

    @property
    def form(self) -> str:
        """The format that was asked for or that the suffix names, which may be "xlsx" or "docx"."""
        if self.out is None:
            return self.format or "table"
        suffixes = {".txt": "table"} | FORMATS
        named = suffixes.get(Path(self.out).suffix.lower())
        if named and self.format not in (None, named):
            raise ValueError(
                f"--format {self.format} does not suit {self.out}. Change one of them."
            )
        if form := named or self.format:
            return form
        raise ValueError(f"End --out in one of {', '.join(suffixes)}, or give --format.")

    def files(self) -> list[str]:
        _ = self.form  # refuses a suffix that names no format, before the work
        return [] if self.out is None else [self.out]

    def check_inputs(self, *inputs: str) -> None:
        check_outputs(self.files(), inputs)

    def write(
        self,
        tables: Mapping[str, Any],
        *,
        lead: Summary | None = None,
        heading: Sequence[str] = (),
        closing: Sequence[str] = (),
        facts: Mapping[str, Any] | None = None,
    ) -> None:
        """Write tables, of which CSV holds the last alone.

        The sentences of ``heading`` and ``closing`` surround a printed table, and are the "notes"
        of JSON and of a workbook. For the other forms they go to standard error. ``facts`` are
        further members of the JSON object. A ``lead`` is printed before all else.
        """
        form, notes = self.form, [*heading, *closing]
        if lead is not None:
            notes[:0] = *lead.heading, *lead.verdict
        if form == "xlsx":
            bb.write_table({**tables, "notes": pd.DataFrame({"note": notes})}, str(self.out))
        elif form == "docx":
            bb.write_table(tables, str(self.out))
            tell(*notes)
        elif form == "table":
            shown = [
                one.as_text() if isinstance(one, bb.PaperTable) else one for one in tables.values()
            ]
            opening = ""
            if lead is not None and lead.table is not None:
                opening = in_terminal(lead.heading, [lead.table], lead.verdict) + "\n\n"
            self._send(opening + in_terminal(heading, shown, closing, digits=6) + "\n")
        elif form == "json":
            self._send(_json({**(facts or {}), "notes": notes}, tables))
        else:
            last = list(tables.values())[-1]
            self._send(bb.format_table(last if form == "csv" or len(tables) == 1 else tables, form))
            tell(*notes)

    def _send(self, text: str) -> None:
        if self.out is not None:
            with replacing(self.out) as scratch:
                scratch.write_text(text, encoding="utf-8", newline="")
            return
        if sys.stdout.isatty():
            text = "\n".join(map(printable, text.split("\n")))
        sys.stdout.write(text)
        sys.stdout.flush()  # so that a closed pipe is met here, and not as Python exits


def _json(facts: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> str:
    members = {
        name: json.dumps(fact, allow_nan=False, ensure_ascii=False) for name, fact in facts.items()
    } | {name: bb.format_table(table, "json").rstrip() for name, table in tables.items()}
    return "{" + ",\n".join(f"{json.dumps(name)}: {text}" for name, text in members.items()) + "}\n"
