"""The options that lay out the paper's table."""

from collections.abc import Hashable, Sequence
from typing import Any

from bmsbridge.cli.groups import Extra, MakeDesign, option
from bmsbridge.files.names import match_name, split_names
lazy from bmsbridge.design.labelled import Design
lazy from bmsbridge.results.paper import Layout


class Paper(Extra, panel="The paper's table (.tex, .docx, .md, or with any of these)"):
    """The arguments of `bmsbridge.paper_table`."""

    columns: list[str] | None = option(
        "mean, sd, inclusion, interval, positive, ratio, ratio_interval, inclusion_bounds, "
        "mean_bounds, verdict.",
        "A,B",
    )
    digits: int | None = option("Decimals. Default: 3, or what suits.", "N")
    labels: list[str] | None = option("Show a covariate under this name.", "NAME=TEXT", "--label")
    order: list[str] | None = option("inclusion (default), data, name, or covariates.", "ORDER")
    sections: list[str] | None = option("A heading and its covariates.", "TEXT=A,B", "--section")
    caption: str | None = option("The table's title.", "TEXT")
    classical: bool | None = option(
        "Add least squares on the covariates likelier in than out.", flag="--check"
    )
    check_on: list[str] | None = option("Or on these covariates.", "A,B")
    cluster: str | None = option("Cluster that check's errors. Default: --groups.", "COLUMN")

    @property
    def need(self) -> str | None:
        """What was asked for that needs the rows."""
        return "The least-squares check" if self.flags("classical", "check_on", "cluster") else None

    def arguments(self, design: Design) -> dict[str, Any]:
        known = [*design.term_index, *design.column_index]
        arguments = self.given()
        if self.columns:
            arguments["columns"] = [one.strip() for one in split_names(self.columns, ())]
        if self.order:
            order = split_names(self.order, known)
            arguments["order"] = order[0] if len(order) == 1 else order
        arguments["check"] = arguments.pop("classical", False)
        if arguments.pop("check_on", None):
            arguments["check"] = split_names(self.check_on or (), known)
        arguments["labels"], arguments["sections"] = {}, {}
        for text in self.labels or ():
            name, label = _halves(text, "--label", known)
            if name in arguments["labels"]:
                raise ValueError(f"--label names {name!r} twice. Name it once.")
            arguments["labels"][name] = label
        for text in self.sections or ():
            title, names = _halves(text, "--section", ())
            arguments["sections"].setdefault(title, []).extend(split_names([names], known))
        return arguments

    def check(self, design: MakeDesign, *, predicting: bool) -> None:
        if self.given():
            Layout(**self.arguments(design())).arranged(design())


def _halves(text: str, flag: str, known: Sequence[Hashable]) -> tuple[str, str]:
    """Split at the first "=", unless that is part of a known name."""
    signs = [place for place, sign in enumerate(text) if sign == "=" and place]
    if not signs:
        form = "NAME=TEXT" if flag == "--label" else "HEADING=a,b"
        raise ValueError(f"Write {flag} {text!r} as {form}.")
    place = next((at for at in signs if match_name(text[:at], known) is not None), signs[0])
    return text[:place].strip(), text[place + 1 :].strip()
