"""From the file and options on a command line to a fit and its set of priors."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Self

import typer
lazy import pandas as pd

import bmsbridge as bb
from bmsbridge.cli.columns import Columns
from bmsbridge.cli.groups import Extra, Group, MakeDesign
from bmsbridge.cli.new_rows import NewRows, Wanted
from bmsbridge.cli.output import check_outputs, tell
from bmsbridge.cli.priors import Priors, Searching, number_or_name
from bmsbridge.cli.reading import Reading
from bmsbridge.files.names import IfPresent
lazy from bmsbridge import bridge, fitting
lazy from bmsbridge.bounds.choice import range_to_sample
lazy from bmsbridge.design.labelled import Design
lazy from bmsbridge.design.roles import Specification
lazy from bmsbridge.design.tables import find_all
lazy from bmsbridge.files.reader import content
lazy from bmsbridge.files.typed import r_objects
lazy from bmsbridge.storage.archive import is_saved_fit

FITS = "saved bmsbridge fit, or a BMS fit in a trusted .rds or .RData file"
# R's files can carry code, so R opens one only when its name says what it is.
_R_SUFFIXES = (".rds", ".rdata", ".rda")
_NO_ROWS = Wanted()
_REFIT = ("g", "max_size", "dilution", "engine", "n_jobs")
# Where this is set, commands that would make the same fit make it once.
SEARCHES = ContextVar[dict[str, Any] | None]("searches", default=None)


class Source(Group):
    """All that says which fit is meant, and under which priors."""

    file: Annotated[
        str, typer.Argument(metavar="FILE", help=f"A table (- for standard input), a {FITS}.")
    ]
    columns: Columns
    priors: Priors
    searching: Searching
    reading: Reading

    @property
    def compares(self) -> bool:
        repeatable = self.searching.g, self.searching.dilution, self.priors.prior
        return any(len(each or ()) > 1 for each in repeatable)

    def refuse_several(self) -> None:
        if self.compares:
            raise ValueError("Give one --prior, --g and --dilution. To compare, use bmsbridge fit.")

    def comparison(self, cma: bb.CMA) -> bb.Comparison | None:
        """Every combination of the priors that were repeated, and of any interval."""
        if not self.compares:
            return None
        interval = [cma.theta] if self.priors.given().keys() - {"prior"} else []
        g = [*map(number_or_name, self.searching.g)] if self.searching.g else [None]
        priors = [*(self.priors.prior or ()), *interval] or ["uniform"]
        return cma.fit.compare(g, priors, self.searching.dilution)

    def setting_aside(self, *labels: str | None, needs_rows: str | None) -> Self:
        """``labels`` name columns that group the rows, and ``needs_rows`` what uses the rows."""
        if needs_rows and self._is_saved():
            raise ValueError(
                f"{needs_rows} needs the rows, and {self.file} has none. Fit the table."
            )
        named = [*filter(None, dict.fromkeys(labels))]
        return replace(self, columns=self.columns.setting_aside(named))

    def analyse(
        self, *extras: Extra, wanted: Wanted = _NO_ROWS, save: str | None = None, most: int = 0
    ) -> tuple[bb.CMA, NewRows]:
        """Whatever can be checked or read is, before the search. A report takes ``most`` rows."""
        label = self.columns.row_label
        written = [save, self.searching.checkpoint, *(f for one in extras for f in one.files())]
        check_outputs(written, [self.file, wanted.file, *(self.columns.join or ())])
        priors, arguments = self.priors.arguments(), self.searching.arguments()
        if self.priors.g_range and self.compares:
            raise ValueError("Give either --g-range or several priors to compare, not both.")
        if wanted.file == self.file == "-":
            raise ValueError("Standard input holds one table. Give the other as a file.")
        if label is not None and not self.is_fit:
            label = IfPresent(label)  # it served the training table, and need not be in the other
        elif label is not None and wanted.file is None:
            raise ValueError(f"Leave out --row-label: {self.file} is a fit, with no --predict.")
        design, search = self._opened(arguments)
        for extra in extras:
            extra.check(design, predicting=bool(wanted))
        if self.priors.theta_for:
            find_all(priors["theta"], design().term_index, "theta_for")
        text = replace(self.columns, row_label=None).unused()
        finish = wanted.prepare(label, design(), self.reading, text, most) if wanted else None
        fit = search()
        if fit.exact and (unused := self.searching.flags("draws", "tolerance", "theta_range")):
            tell(f"Note: the fit is exact and did not need {' or '.join(unused)}.")
        if save is not None:
            fit.save(save)  # first, so that a mistake found below does not cost the search
        return fit.cma(**priors), finish(fit) if finish else NewRows()

    @cached_property
    def is_fit(self) -> bool:
        """Whether the file stands for a fit made by BMS or by bmsbridge, and not a table."""
        if not self._is_from_r():
            return self._is_saved()
        try:
            classes = {name: kinds for name, (kinds, _) in r_objects(content(self.file)).items()}
        except OSError:
            return False
        except Exception:  # only R can read the compiled functions in a fit
            return True
        name = self.columns.name
        asked = [classes[name]] if name in classes else list(classes.values())
        has_fit, has_table = (any(kind in each for each in asked) for kind in ("bma", "data.frame"))
        return has_fit and not (has_table and self.columns.response)

    def _is_saved(self) -> bool:
        return self.file != "-" and is_saved_fit(self.file)

    def _is_from_r(self) -> bool:
        return Path(self.file).suffix.lower() in _R_SUFFIXES

    def _opened(self, arguments: dict[str, Any]) -> tuple[MakeDesign, Callable[[], bb.Fit]]:
        """A fit in two steps, so that what depends on its columns is checked before the search."""
        if self.is_fit:
            self.reading.refuse(f"{self.file} is a fit, not a table")
        if self.is_fit and not self._is_from_r():
            self.columns.refuse(f"{self.file} is fitted already", but=("row_label",))
            self.searching.refuse(f"{self.file} is fitted already", but=_REFIT)
            saved = bb.load(self.file)
            return lambda: saved.design, partial(saved.refit, **arguments)
        make_design, search = self._from_bms() if self.is_fit else self._from_table()
        design, theta, sizes = cache(make_design), self.priors.theta, self.priors.expected_size
        if (theta or sizes) and not self.searching.theta_range:
            counts = (design().n_always_terms, len(design().free_terms)) if sizes else (0, 0)
            arguments["theta_range"] = range_to_sample(theta, sizes, *counts)
        return design, partial(self._once, search, arguments)

    def _from_table(self) -> tuple[MakeDesign, Callable[..., bb.Fit]]:
        name = self.columns.name
        if name is not None and not self._is_from_r():
            raise ValueError(f"Leave out --object: it is for an .RData file, not {self.file}.")
        reading = self.reading if name is None else replace(self.reading, sheet=name)
        frame, roles = replace(self.columns, name=None).read(self.file, reading, keep_excluded=True)
        return partial(_design, frame, **roles), partial(bb.fit, frame, **roles)

    def _from_bms(self) -> tuple[MakeDesign, Callable[..., bb.Fit]]:
        self.columns.refuse(
            f"{self.file} is read as a BMS fit, which settles that. Save a data frame alone, by "
            "saveRDS",
            but=("name", "covariates", "exclude", "always", "collinear", "row_label"),
        )
        data = bridge.read_fit(self.file, self.columns.name).data
        response, *known = data.columns.tolist()
        roles, excluded = self.columns.roles(known)
        if excluded:
            roles["covariates"] = [name for name in known if name not in excluded]
        linear = {"response": response, "collinear": "allow", "family": "gaussian"}
        design = partial(_design, data, covariates=roles.get("covariates"), **linear)
        return design, partial(bb.from_bms, self.file, **roles)

    def _once(self, search: Callable[..., bb.Fit], arguments: dict[str, Any]) -> bb.Fit:
        if (made := SEARCHES.get()) is None:
            return search(**arguments)
        files = [Path(name).expanduser() for name in (self.file, *(self.columns.join or ()))]
        changed = [file.stat().st_mtime_ns for file in files if file.exists()]
        if (key := repr([self.file, self.reading, self.columns, arguments, changed])) not in made:
            made[key] = search(**arguments)
        return made[key]


def _design(frame: pd.DataFrame, **roles: Any) -> Design:
    return fitting.prepare(frame, Specification(**roles))[0].design
