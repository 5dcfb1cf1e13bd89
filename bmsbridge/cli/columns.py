"""The part that each column plays."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

lazy import pandas as pd

from bmsbridge import checks
from bmsbridge.cli.groups import option
from bmsbridge.cli.reading import Preparing, Reading
from bmsbridge.files.names import IfPresent, match_name, split_names
lazy from bmsbridge.design.expressions import TOKEN
lazy from bmsbridge.design.steps import with_weights
lazy from bmsbridge.design.tables import find, find_all


class Columns(Preparing, panel="Columns (repeat an option to name several)"):
    response: str | None = option("A column, or a formula: 'log(y) ~ a * b'.", "COLUMN")
    family: str | None = option("auto, gaussian, binomial, poisson or negative-binomial.", "NAME")
    trials: str | None = option("How many trials the successes are out of.", "COLUMN")
    offset: str | None = option("Such as the log of a count's effort.", "COLUMN")
    covariates: list[str] | None = option("A candidate. Default: all.", "COLUMN", "--covariate")
    exclude: list[str] | None = option("Not a candidate.", "COLUMN")
    always: list[str] | None = option("In every model.", "COLUMN")
    categorical: list[str] | None = option("Its levels enter as a group.", "COLUMN")
    fixed_effects: list[str] | None = option("An intercept for each of its labels.", "COLUMN")
    groups: str | None = option("A random intercept for each of its labels.", "COLUMN")
    time: str | None = option("Errors follow each other along it.", "COLUMN")
    weights: str | None = option("Precision weights: a column, or such as '1/se**2'.", "COLUMN")
    row_label: str | None = option("Names the rows, and is no covariate.", "COLUMN")
    missing: Literal["error", "drop"] | None = option("On gaps: error (default) or drop.", "RULE")
    collinear: Literal["error", "allow"] | None = option("error (default) or allow.", "RULE")
    name: str | None = option("Which fit or table in an .RData file.", "NAME", "--object")

    def __post_init__(self) -> None:
        self.at_most_one("covariates", "exclude")

    def setting_aside(self, labels: list[str]) -> Self:
        """Columns that label groups of rows are no covariates."""
        formula, excluded = self.response or "", self.exclude or []
        if "~" in formula:  # excluding a column would take it out of the table
            less = [f" - `{name}`" for name in labels if "." in TOKEN.findall(formula)]
            kept = [name for name in excluded if name not in labels]
            return replace(self, response=formula + "".join(less), exclude=kept or None)
        if self.covariates:
            return self
        named = _whole_or_split([*excluded, *(self.fixed_effects or ()), *(self.categorical or ())])
        taken = [*named, self.groups, self.time, self.row_label]
        aside = [name for name in labels if not match_name(name, taken)]
        return replace(self, exclude=excluded + aside or None)

    def unused(self) -> list[str]:
        """Those that take no part in the fit, and so may hold anything, such as a remark."""
        excluded = _whole_or_split(self.exclude or ())
        excluded = [name for name in excluded if not match_name(name, [self.groups, self.time])]
        computed = repr([self.steps or (), self.weights or ()]).casefold()
        return [
            name
            for name in filter(None, [*excluded, self.row_label])
            if not (self.join or re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", computed))
        ]

    def roles(self, known: Sequence[Hashable]) -> tuple[dict[str, Any], list[Hashable]]:
        """The library's arguments, in which "a,b" is two names, and the excluded columns."""
        roles = {
            role: split_names(value, known) if isinstance(value, list) else value
            for role, value in replace(self, join=None, steps=None, row_label=None).given().items()
        }
        return roles, find_all(roles.pop("exclude", ()), known, "exclude")

    def read(
        self, file: str, reading: Reading, *, keep_excluded: bool = False
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The table without the columns set aside, and the arguments that give the rest a part.

        With ``keep_excluded`` a fit can see whether the rows depend on each other by those columns.
        """
        frame = reading.read(file, map(IfPresent, self.unused()))
        frame = with_weights(self.done(frame, reading, self._along()), self.weights)
        known = frame.columns.tolist()
        if self.response is None:
            listed = checks.listing(known)
            raise ValueError(f"Name the response with --response. Choose from {listed}.")
        roles, excluded = self.roles(known)
        removed = dict.fromkeys(excluded, "--exclude")
        if self.row_label is not None:
            label = find(self.row_label, known, "row_label")
            frame, removed[label] = frame.set_index(label, drop=False), "--row-label"
        for role, value in roles.items():
            if role in ("groups", "time"):  # no covariate anyway; a row label is in the index
                if removed.get(column := match_name(value, known)) == "--exclude":
                    del removed[column]
                continue
            for name in value if isinstance(value, list) else [value]:
                if (column := match_name(name, known)) in removed:
                    raise ValueError(
                        f"{removed[column]} takes {column!r} out of a fit that uses it."
                    )
        if keep_excluded and self.exclude and match_name(self.response, known) is not None:
            named = [*roles.get("fixed_effects", ()), self.weights, self.groups, self.time]
            named += self.response, self.trials, self.offset
            taken = {*removed, *(match_name(name, known) for name in named if name)}
            roles["covariates"] = [name for name in known if name not in taken]
            removed = {name: flag for name, flag in removed.items() if flag != "--exclude"}
        return frame.drop(columns=list(removed)), roles

    def _along(self) -> list[str]:
        """The step by which --time names the series, unless the first one given does that."""
        if not (self.time and self.steps) or self.steps[0].startswith("along "):
            return []
        return [
            "along " + " within ".join(f"`{name}`" for name in (self.time, self.groups) if name)
        ]


def _whole_or_split(texts: Sequence[str]) -> list[str]:
    """Until the table is read, "a,b" may be one name or two."""
    return [name for text in texts for name in (text, *text.split(","))]
