"""From the files and options on a command line to a fit and its set of priors."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

lazy import pandas as pd

import bmsbridge as bb
from bmsbridge import checks
from bmsbridge.cli.groups import given, refuse
from bmsbridge.cli.options import Columns, Priors, Reading, Searching
from bmsbridge.cli.output import tell
from bmsbridge.files.names import IfPresent, match_name, split_names
lazy from bmsbridge import bridge, fitting
lazy from bmsbridge.bounds.choice import range_to_sample
lazy from bmsbridge.design.labelled import Design
lazy from bmsbridge.design.roles import Specification
lazy from bmsbridge.design.steps import with_weights
lazy from bmsbridge.design.tables import find, find_all
lazy from bmsbridge.families.gaussian.g import resolve_g
lazy from bmsbridge.files.reader import content
lazy from bmsbridge.files.typed import r_objects
lazy from bmsbridge.models.priors import named_prior
lazy from bmsbridge.storage.archive import is_saved_fit

# R's files can carry code, so R opens one only when its name says what it is.
_R_SUFFIXES = (".rds", ".rdata", ".rda")
_REFIT = ("g", "max_size", "dilution", "engine", "n_jobs")
_SHARED = ContextVar[dict[str, Any] | None]("searches", default=None)
_SAMPLING = {"draws": "--draws", "tolerance": "--tolerance", "theta_range": "--theta-range"}


# As aliases these stay unevaluated, where a field's annotation would load the core.
type _MakeDesign = Callable[[], Design]
type _MakeFit = Callable[[], bb.Fit]


class Pending(NamedTuple):
    """A fit in two steps, so that what depends on its columns can be checked before the search."""

    design: _MakeDesign
    search: _MakeFit


def is_fit(file: str, columns: Columns | None = None) -> bool:
    """Whether ``file`` stands for a fit made by BMS or by bmsbridge, and not a table."""
    if not _is_from_r(file):
        return file != "-" and is_saved_fit(file)
    columns = columns or Columns()
    try:
        classes = {name: kinds for name, (kinds, _) in r_objects(content(file)).items()}
    except OSError:
        return False
    except Exception:  # only R can read the compiled functions in a fit
        return True
    asked = [classes[columns.name]] if columns.name in classes else list(classes.values())
    has_fit, has_table = (any(kind in each for each in asked) for kind in ("bma", "data.frame"))
    return has_fit and not (has_table and columns.response)


def _is_from_r(file: str) -> bool:
    return Path(file).suffix.lower() in _R_SUFFIXES


def prepare(
    file: str, reading: Reading, columns: Columns, searching: Searching, priors: Priors
) -> Pending:
    """Read a table to fit, or take up a saved fit."""
    arguments = given(searching)
    if searching.g:
        arguments["g"], *later = map(number_or_name, searching.g)
        for g in later:  # find a misspelling before the first search
            if str(g).casefold() not in ("bic", "aicc"):
                resolve_g(g, rows=100, columns=10)
    if searching.dilution:
        arguments["dilution"] = searching.dilution[0]
    if priors.g_range and compares(searching, priors):
        raise ValueError("Give either --g-range or several priors to compare, not both.")
    if searching.search == "enumerate" and searching.theta_range:
        raise ValueError("Leave out --theta-range: it is for --search sample.")
    if columns.covariates and columns.exclude:
        raise ValueError("Give either --covariate or --exclude, not both.")
    if fitted := is_fit(file, columns):
        refuse(reading, f"{file} is a fit, not a table")
        if not _is_from_r(file):
            settled = f"{file} is fitted already"
            refuse(columns, settled, but=("row_label",))
            refuse(searching, settled, but=_REFIT)
            saved = bb.load(file)
            return Pending(lambda: saved.design, lambda: saved.refit(**arguments))
    if fitted:
        design, search = _from_bms(file, columns)
    else:
        frame, roles = read_columns(file, reading, columns, keep_excluded=True)
        design, search = partial(_design, frame, **roles), partial(bb.fit, frame, **roles)
    if (priors.theta or priors.expected_size) and not searching.theta_range:
        sized = design() if priors.expected_size else None
        counts = (sized.n_always_terms, len(sized.free_terms)) if sized else (0, 0)
        arguments["theta_range"] = range_to_sample(priors.theta, priors.expected_size, *counts)
    return Pending(cache(design), partial(_once, [file, reading, columns], search, arguments))


@contextlib.contextmanager
def sharing_searches() -> Iterator[None]:
    """Within this, commands that would make the same fit make it once."""
    with _SHARED.set({}):
        yield


def _once(source: list[Any], search: Callable[..., bb.Fit], arguments: dict[str, Any]) -> bb.Fit:
    if (made := _SHARED.get()) is None:
        return search(**arguments)
    files = [Path(name).expanduser() for name in (source[0], *(source[2].join or ()))]
    key = repr([source, arguments, [file.stat().st_mtime_ns for file in files if file.exists()]])
    if key not in made:
        made[key] = search(**arguments)
    return made[key]


def mention_unused(fit: bb.Fit, searching: Searching) -> None:
    if fit.exact and (
        unused := [flag for name, flag in _SAMPLING.items() if name in given(searching)]
    ):
        tell(f"Note: the fit is exact and did not need {' or '.join(unused)}.")


def _design(frame: pd.DataFrame, **roles: Any) -> Design:
    return fitting.prepare(frame, Specification(**roles))[0].design


def number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _from_bms(file: str, columns: Columns) -> tuple[_MakeDesign, Callable[..., bb.Fit]]:
    allowed = ("name", "covariates", "exclude", "always", "collinear", "row_label")
    reason = f"{file} is read as a BMS fit, which settles that. Save a data frame alone, by saveRDS"
    refuse(columns, reason, but=allowed)
    data = bridge.read_fit(file, columns.name).data
    response, *known = data.columns.tolist()
    columns = _split_names(columns, known)
    if excluded := find_all(columns.exclude or (), known, "exclude"):
        kept = [name for name in known if name not in excluded]
        columns = dataclasses.replace(columns, covariates=kept)
    roles = {"response": response, "covariates": columns.covariates}
    return (
        partial(_design, data, **roles, collinear="allow", family="gaussian"),
        partial(bb.from_bms, file, **_roles(columns)),
    )


def read_columns(
    file: str, reading: Reading, columns: Columns, *, keep_excluded: bool = False
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table without the columns set aside, and the arguments that give the rest their parts.

    With ``keep_excluded`` a fit can see whether the rows depend on each other by those columns.
    """
    if columns.name is not None and _is_from_r(file):
        reading = dataclasses.replace(reading, sheet=columns.name)
        columns = dataclasses.replace(columns, name=None)
    if columns.name is not None:
        raise ValueError(f"Leave out --object: it is for an .RData file, and {file} is not one.")
    frame = reading.read(file, map(IfPresent, set_aside(columns)))
    series = " within ".join(f"`{name}`" for name in (columns.time, columns.groups) if name)
    frame = columns.done(frame, reading, [f"along {series}"] if _follows_time(columns) else [])
    frame = with_weights(frame, columns.weights)
    columns = dataclasses.replace(columns, join=None, steps=None)
    known = frame.columns.tolist()
    if columns.response is None:
        raise ValueError(f"Name the response with --response. Choose from {checks.listing(known)}.")
    columns = _split_names(columns, known)
    removed = dict.fromkeys(find_all(columns.exclude or (), known, "exclude"), "--exclude")
    if columns.row_label is not None:
        label = find(columns.row_label, known, "row_label")
        frame, removed[label] = frame.set_index(label, drop=False), "--row-label"
    roles = _roles(columns)
    for role, value in roles.items():
        if role in ("groups", "time"):  # no covariate either way, and a row label is in the index
            if removed.get(column := match_name(value, known)) == "--exclude":
                del removed[column]
            continue
        for name in value if isinstance(value, list) else [value]:
            if (column := match_name(name, known)) in removed:
                raise ValueError(f"{removed[column]} takes {column!r} out of a fit that uses it.")
    if keep_excluded and columns.exclude and match_name(columns.response, known) is not None:
        named = [*(columns.fixed_effects or ()), columns.weights, columns.groups, columns.time]
        named += columns.trials, columns.offset
        taken = {match_name(name, known) for name in (columns.response, *named) if name}
        roles["covariates"] = [name for name in known if name not in taken and name not in removed]
        removed = {name: flag for name, flag in removed.items() if flag != "--exclude"}
    return frame.drop(columns=list(removed)), roles


def _follows_time(columns: Columns) -> bool:
    """Whether --time is to name the series, which no step does before it is needed."""
    return bool(columns.time and columns.steps and not columns.steps[0].startswith("along "))


def _roles(columns: Columns) -> dict[str, Any]:
    return given(dataclasses.replace(columns, exclude=None, row_label=None))


def _split_names(columns: Columns, known: Sequence[Hashable]) -> Columns:
    lists: dict[str, Any] = {
        role: split_names(names, known)
        for role, names in vars(columns).items()
        if isinstance(names, list)
    }
    return dataclasses.replace(columns, **lists)


def compares(searching: Searching, priors: Priors) -> bool:
    return any(len(each or ()) > 1 for each in (searching.g, searching.dilution, priors.prior))


def comparison(cma: bb.CMA, searching: Searching, priors: Priors) -> bb.Comparison | None:
    """Every combination of the priors that were repeated, and of the interval if one was given."""
    if not compares(searching, priors):
        return None
    interval = [cma.theta] if given(priors).keys() - {"prior"} else []
    g = [*map(number_or_name, searching.g)] if searching.g else [None]
    return cma.fit.compare(g, [*(priors.prior or ()), *interval] or ["uniform"], searching.dilution)


def prior_arguments(priors: Priors) -> dict[str, Any]:
    """The arguments for `Fit.cma`, checked as far as can be done before there is a fit."""
    if priors.theta and priors.theta_for:
        raise ValueError(
            "With --theta-for, give the other covariates' interval as --default-theta."
        )
    if priors.expected_size and (priors.theta or priors.theta_for):
        raise ValueError("Give the interval either as θ or as --expected-size, not both.")
    if priors.default_theta and not priors.theta_for:
        raise ValueError("Leave out --default-theta: it goes with --theta-for. Use --theta.")
    arguments = given(priors)
    if arguments.pop("prior", None):
        arguments["prior"], *_ = map(named_prior, priors.prior or ())
    if arguments.pop("g_range", None):
        arguments["g"] = tuple(map(number_or_name, priors.g_range or ()))
    for name in arguments.keys() - {"theta_for", "prior", "g"}:
        checks.interval(name, arguments[name], 0, float("inf") if name == "expected_size" else 1)
    for text in arguments.pop("theta_for", ()):
        name, _, written = text.rpartition("=")
        ends = [number_or_name(end) for end in written.split(":")]
        if not name or len(ends) > 2 or any(isinstance(end, str) for end in ends):
            raise ValueError(f"Write --theta-for {text!r} as NAME=0.6:0.9, or NAME=0.6.")
        if name in arguments.setdefault("theta", {}):
            raise ValueError(f"--theta-for names {name!r} twice. Name it once.")
        arguments["theta"][name] = checks.interval(f"θ for {name!r}", (ends[0], ends[-1]), 0, 1)
    return arguments


def set_aside(columns: Columns) -> list[str]:
    """Columns that take no part in the fit, and so may hold anything, such as a remark."""
    excluded = [part for name in columns.exclude or () for part in (name, *name.split(","))]
    excluded = [name for name in excluded if not match_name(name, [columns.groups, columns.time])]
    computed = repr([columns.steps or (), columns.weights or ()]).casefold()
    return [
        name
        for name in filter(None, [*excluded, columns.row_label])
        if not (columns.join or re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", computed))
    ]
