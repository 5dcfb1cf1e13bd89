"""The rows to predict, from a file or as scenarios, checked against the fit's columns."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

lazy import pandas as pd

import bmsbridge as bb
from bmsbridge import checks
from bmsbridge.cli.groups import Extra, Group, MakeDesign, option
from bmsbridge.cli.reading import Reading
from bmsbridge.files.names import IfPresent, match_name
lazy from bmsbridge.design.labelled import Design
lazy from bmsbridge.design.scenarios import Scenarios
lazy from bmsbridge.design.tables import find, find_all

_VERSUS = "versus"
_NEVER_TOTALS = 10_000
# As aliases these stay unevaluated, where a field's annotation would load the core.
type _Frame = pd.DataFrame
type _Finish = Callable[[bb.Fit], NewRows]


class Intervals(Extra, panel="Output"):
    """The arguments of `predict_interval` and `coefficient_intervals`."""

    level: float | None = option("Add credible intervals, such as 0.95.", "P")
    kind: Literal["observation", "mean"] | None = option(
        "Cover an observation (default) or the mean; in a logistic fit the default is the mean.",
        "KIND",
    )

    def __post_init__(self) -> None:
        if self.level is not None:
            checks.number("level", self.level, 0, 1, strict=True)

    def check(self, design: MakeDesign, *, predicting: bool) -> None:
        if self.kind and not (predicting and self.level):
            raise ValueError("Leave out --kind: it is for predictions with --level.")


class Asking(Group, panel="Scenarios"):
    scenario: list[str] | None = option(
        "One row: a number, level, min, max, median or p90. Other columns are typical.",
        "NAME=VALUE",
    )
    scenarios: str | None = option("A table of named scenarios, with some columns.", "FILE")
    versus: list[str] | None = option(
        "Give differences from this row, or from the scenario with NAME=VALUE.", "ROW"
    )


class NewReading(Reading, panel="Reading the --predict table", prefix="predict_", last=True):
    """Of the training table's options it inherits the decimal mark and the text columns."""


class NewRows(NamedTuple):
    frame: _Frame | None = None
    baseline: Any = None  # as `difference` takes it
    are_scenarios: bool = False


class Wanted(Asking, panel="Scenarios"):
    """What the command line asks to have predicted, if anything."""

    new_file: str | None = option("Rows to predict.", "NEW", "--predict", panel="Output")
    reading: NewReading = NewReading()

    def __post_init__(self) -> None:
        given = [self.new_file, self.scenarios, self.scenario]
        if sum(one is not None for one in given) > 1:
            raise ValueError(
                "Give either a table of rows to predict, --scenarios or --scenario, not both."
            )
        if self.versus and not self:
            raise ValueError("--versus needs rows to compare: --scenario, --scenarios or a table.")
        if self.file is None:
            flags = "--predict or " * bool(self.reading.prefix)
            self.reading.refuse(f"there is no table to read, given with {flags}--scenarios")

    def __bool__(self) -> bool:
        return self.file is not None or bool(self.scenario)

    @property
    def file(self) -> str | None:
        return self.scenarios if self.new_file is None else self.new_file

    def prepare(
        self, label: str | None, design: Design, training: Reading, text: list[str], most: int
    ) -> _Finish:
        """Read and check the rows. Scenarios need the fit too, so that is the second step."""
        text = [*text, *(training.text_columns or ())]
        frame, named = self._read(label, design, training.decimal, text), dict[Hashable, Any]()
        if frame is not None and 0 < most < len(frame):
            raise ValueError(
                f"There are {len(frame):,} rows to predict, and a report takes up to {most:,}. "
                "For more, use bmsbridge fit --predict."
            )
        if self.new_file is not None:
            _refuse_unpredictable(frame, design)
        elif frame is not None:
            named = Scenarios(design, None).named(_with_names(frame, design))
        else:
            named = {"scenario": _settings(self.scenario or (), "--scenario", design)}
        labels = list(named or frame.index)  # type: ignore[union-attr]
        versus, other, baseline = self.versus or (), {}, None
        if len(versus) == 1 and ("=" not in versus[0] or versus[0] in labels):
            baseline = find(versus[0], labels, "--versus")
            if len(labels) == 1:
                raise ValueError("With one row, write --versus as NAME=VALUE.")
        elif versus:
            kept = named["scenario"] if self.scenario else {}
            baseline = _VERSUS + "_" * (_VERSUS in labels)
            other = {baseline: kept | _settings(versus, "--versus", design)}
        if named or other:
            Scenarios(design, None).check(named | other)

        def finish(fit: bb.Fit) -> NewRows:
            make = Scenarios(fit.design, fit.observations).rows
            if named:
                return NewRows(make(named | other), baseline, are_scenarios=True)
            return NewRows(frame, make(other) if other else baseline)

        return finish

    def _read(
        self, label: str | None, design: Design, decimal: str | None, text: list[str]
    ) -> pd.DataFrame | None:
        """The file's rows. Columns in ``text``, and levels of text, stay as they are written."""
        if self.file is None:
            return None
        used = [*design.covariates.sources, *design.fixed_effects, design.weight_column]
        used += *design.dependence_columns, *design.outcome.sources
        factors = design.covariates.levels | design.fixed_effects
        if design.dependence and design.dependence.levels:
            factors[design.dependence.groups] = design.dependence.levels
        text = [*text, *(str(name) for name in factors if isinstance(factors[name][0], str))]
        if label is not None and match_name(label, used) is None:
            text.append(label)
        reading = replace(self.reading, decimal=self.reading.decimal or decimal)
        if self.new_file is None:  # a scenario named "mean" or "total" is no row of statistics
            reading = replace(reading, keep_rows=[*range(1, _NEVER_TOTALS)])
        try:
            frame = reading.read(self.file, map(IfPresent, text))
        except ValueError as error:
            flag = " (--predict-" if reading.prefix else " (--"
            raise ValueError(str(error).replace(" (--", flag)) from error
        if label is not None and (match_name(label, frame) or not isinstance(label, IfPresent)):
            frame = frame.set_index(
                find(label, frame.columns, "row_label"),
                drop=self.new_file is None and match_name(label, used) is None,
            )
        return frame


def _refuse_unpredictable(frame: pd.DataFrame, design: Design) -> None:
    try:
        matched = design.matched(frame)
    except ValueError as error:
        raise ValueError(
            f"{error} To set only some covariates, use --scenario or --scenarios."
        ) from error
    try:
        for rows in design.rows(matched):  # encoding finds gaps, stray text and unknown levels
            rows.offset()
    except ValueError as error:
        raise ValueError(f"Cannot predict the new rows. {error}") from error


def _with_names(frame: pd.DataFrame, design: Design) -> pd.DataFrame:
    """A first column of text that the fit does not use names the scenarios."""
    first = frame.columns[0]
    unused = frame.index.name == "row" and match_name(first, design.settable) is None
    are_names = unused and (frame[first].dtype.kind not in "fi" or match_name(first, ["scenario"]))
    if are_names and frame[first].isna().any():
        raise ValueError(f"The column {first!r} names the scenarios, and has a gap. Fill it in.")
    return frame.set_index(first) if are_names else frame


def _settings(settings: Sequence[str], flag: str, design: Design) -> dict[Hashable, str]:
    """From texts such as "snow=1.5"."""
    names, _, texts = zip(*(setting.rpartition("=") for setting in settings), strict=True)
    if "" in names:
        raise ValueError(f"Write {flag} {settings[names.index('')]!r} as NAME=VALUE.")
    return dict(zip(find_all(names, design.settable, flag), texts, strict=True))
