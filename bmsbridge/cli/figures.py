"""Any of `bmsbridge.plots`, written to a file. What a plot needs is read from its signature."""

import inspect
import re
from annotationlib import Format
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

lazy import pandas as pd

import bmsbridge as bb
from bmsbridge import checks
from bmsbridge.cli.groups import Extra, MakeDesign, option
from bmsbridge.cli.output import tell
from bmsbridge.cli.priors import number_or_name
from bmsbridge.files.names import split_names
lazy from bmsbridge.design.tables import find
lazy from bmsbridge.plots import canvas, style

_SUFFIXES = (".png", ".pdf", ".svg")


class _Request(NamedTuple):
    name: str
    file: str
    arguments: dict[str, Any]


class Figures(Extra, panel="Plots"):
    plot: list[str] | None = option(
        "Write a .png, .pdf or .svg, as in inclusion=a.pdf or coefficient_density:snow=b.png.",
        "PLOT=FILE",
    )
    plot_option: list[str] | None = option(
        "For each plot that takes it, as in covariates=a,b or width=3.5.", "NAME=VALUE"
    )

    def files(self) -> list[str]:
        return [request.file for request in self._requests()]

    def check(self, design: MakeDesign, *, predicting: bool) -> None:
        for name, _, arguments in self._requests():
            if "new" in _needed(name) and not predicting:
                raise ValueError(f"The plot {name} needs --predict or --scenario.")
            if "covariate" in arguments:
                known = [*design().column_index, *design().term_index, *design().settable]
                find(arguments["covariate"], dict.fromkeys(known), "--plot")

    def write(self, cma: bb.CMA, new: pd.DataFrame | None, **made: Any) -> None:
        """``made`` has other results by their class's name, such as a ``Comparison``."""
        for name, file, arguments in self._requests():
            first, *_ = _parameters(name).values()
            if "new" in _needed(name):
                arguments["new"] = new
            if "covariates" in arguments:
                arguments["covariates"] = split_names([arguments["covariates"]], cma.fit.covariates)
            with canvas.offscreen(arguments.pop("width", style.PAGE_WIDTH)):
                drawn = getattr(bb.plots, name)(_subject(first.annotation, cma, made), **arguments)
            bb.plots.save(drawn.figure, file)
            tell(f"Wrote {file}.")

    def _requests(self) -> list[_Request]:
        self.needs("plot_option", "plot")
        requests = [_request(text) for text in self.plot or ()]
        seen = set()
        for text in self.plot_option or ():
            key, equals, value = text.partition("=")
            if not equals or (key := key.replace("-", "_")) in seen:
                raise ValueError(f"Write --plot-option {text!r} as NAME=VALUE, once for each name.")
            seen.add(key)
            takers = [one for one in requests if key in ["width", *_options(one.name)]]
            if not takers:
                known = dict.fromkeys(name for one in requests for name in _options(one.name))
                raise ValueError(
                    f"No --plot takes the option {key!r}. "
                    f"Choose from {checks.listing([*known, 'width'])}."
                )
            for request in takers:
                request.arguments.setdefault(key, _value(key, value))
        for name, file, arguments in requests:
            for key in _needed(name) - arguments.keys() - {"new"}:
                how = f"--plot {name}:NAME={file}" if key == "covariate" else f"--plot-option {key}"
                raise ValueError(f"The plot {name} needs its {key}. Give {how}.")
        return requests


def _request(text: str) -> _Request:
    """From PLOT=FILE, PLOT:COVARIATE=FILE, or a FILE that has its plot's name."""
    plot, _, file = text.rpartition("=")
    name, _, covariate = (plot or Path(file).stem).partition(":")
    name, known = name.replace("-", "_"), [name for name in bb.plots.__all__ if name != "save"]
    if name not in known:
        raise ValueError(f"There is no plot {name!r}. Choose from {', '.join(known)}.")
    if Path(file).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"End --plot {text} in a file's name: .png, .pdf or .svg.")
    keys = [key for key in _options(name) if key in ("covariate", "covariates")]
    if covariate and not keys:
        raise ValueError(f"The plot {name} takes no covariate. Write --plot {name}={file}.")
    return _Request(name, file, {keys[0]: covariate} if covariate else {})


def _parameters(name: str) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(getattr(bb.plots, name), annotation_format=Format.STRING).parameters


def _options(name: str) -> list[str]:
    return [key for key in list(_parameters(name))[1:] if key not in ("ax", "new")]


def _needed(name: str) -> set[str]:
    return {one.name for one in list(_parameters(name).values())[1:] if one.default is one.empty}


def _value(key: str, text: str) -> Any:
    if key.startswith("covariate"):
        return text
    if key == "width":
        return checks.number("--plot-option width", number_or_name(text), 2, 40)
    value = int(text) if text.isdecimal() else number_or_name(text)
    return {"true": True, "false": False}.get(text.lower(), value)


def _subject(annotation: str, cma: bb.CMA, made: Mapping[str, Any]) -> Any:
    """The result that a plot takes: one at hand, or what the fit's method for it gives."""
    kinds = re.findall(r"\w+", annotation)
    for kind, result in ({"CMA": cma, "BMA": cma.central(), "Fit": cma.fit} | dict(made)).items():
        if kind in kinds:
            return result
    return next(
        method(cma.fit)
        for _, method in inspect.getmembers(bb.Fit, inspect.isfunction)
        if inspect.signature(method, annotation_format=Format.STRING).return_annotation in kinds
    )
