"""Read the result of ``bms()`` that an R user already has."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Flags
from bmsbridge.bridge import session
from bmsbridge.bridge.stored_prior import StoredPrior, read_prior, weights_agree
from bmsbridge.families.gaussian.g import resolve_g


@dataclass(frozen=True, eq=False)
class StoredFit:
    """What a ``bma`` object says about its own fit.

    Attributes
    ----------
    data : DataFrame
        Response first, without the rows that BMS dropped, under R's column and row names.
    g : str or float
        As `bmsbridge.fit` takes it.
    always : tuple of str
        The fixed regressors that BMS applied. Its interaction samplers discard them.
    heredity : bool
        Whether a column "a#b" could enter only beside "a" and "b".
    prior : StoredPrior
    stored_models : int
        The number of distinct models that the object kept.
    departures : tuple of str
        A sentence for each argument, other than the prior's, that BMS did not take as written.
    """

    data: pd.DataFrame
    g: str | float
    always: tuple[str, ...]
    heredity: bool
    prior: StoredPrior
    stored_models: int
    departures: tuple[str, ...]


def read_fit(source: Any, name: str | None = None) -> StoredFit:
    """Read a live rpy2 ``bma`` object, or one saved with ``saveRDS()`` or ``save()``.

    ``name`` picks one of several fits in a workspace. An R file can run code when it is read,
    so read only files that you trust.
    """
    found = _describe(source, name)
    columns = [found["response"][0] or "y", *found["covariates"]]
    repeated = pd.Index(columns)[pd.Index(columns).duplicated()].unique()
    if len(repeated):
        raise ValueError(
            f"The fit's data has several columns named {checks.listing(repeated)}. "
            "Give each column its own name and run bms() again."
        )
    data = pd.DataFrame(found["values"], index=found["row_names"], columns=columns)
    fixed = np.isin(np.arange(1, len(columns)), found["fixed"])
    g = _g(found, len(data), len(fixed))
    heredity = "int" in found["sampler"][0].casefold()
    prior = read_prior(found, fixed)
    if found["merged"][0] and (difference := _difference_between_chains(found, fixed, prior)):
        raise ValueError(
            f"This fit was merged with c() from chains that differ in {difference}. Pass one of "
            "the chains: its models are weighed afresh, so one is enough."
        )
    return StoredFit(
        data=data,
        g=g,
        always=tuple(data.columns[1:][fixed]),
        heredity=heredity,
        prior=prior,
        stored_models=int(found["stored_models"][0]),
        departures=tuple(_departures(found, g, heredity)),
    )


def _difference_between_chains(
    found: dict[str, Any], fixed: Flags, prior: StoredPrior
) -> str | None:
    """c() keeps one chain's data and priors, and the others' model weights."""
    weights = found["weights"]
    if not found["has_prior"][0]:
        return "their prior on the models"
    if not weights["present"][fixed].all():
        return "their fixed regressors"
    if len(set(_asked_heredity(found))) > 1:
        return "whether interactions need their parts"
    if not (prior.prior or prior.user_defined) or not weights_agree(weights, weights["declared"]):
        return "their data, g or prior on the models"
    return None


def needs_interaction(name: str, names: Iterable[str]) -> bool:
    """Whether "a#b#c" has a part such as "a#b" among the ``names``, which BMS does not ask for."""
    parts = Counter(name.split("#"))
    return any("#" in other and Counter(other.split("#")) < parts for other in names)


def _asked_heredity(found: dict[str, Any]) -> list[bool]:
    return ["int" in sampler.casefold() for sampler in found["asked_samplers"]]


def _departures(found: dict[str, Any], g: str | float, heredity: bool) -> Iterator[str]:
    rows, columns = len(found["values"]), len(names := found["covariates"])
    ran = resolve_g(g, rows, columns)
    for asked in found["asked_g"] or []:
        try:
            meant = resolve_g(asked, rows, columns)
        except ValueError:
            yield f'BMS took g="{asked}" to mean {ran}.'
        else:
            if meant.kind != ran.kind or not math.isclose(meant.value, ran.value):
                yield f'BMS has no g="{asked}", and ran {ran}. Give g="{asked}" here to use it.'
    if found["asked_fixed"][0] and not len(found["fixed"]):
        yield "BMS dropped fixed.reg, which its interaction samplers do not support."
    if any(_asked_heredity(found)) and not heredity:
        yield "BMS enumerated every model, including those with an interaction but not its parts."
    if heredity and any(needs_interaction(name, names) for name in names):
        yield "BMS tied each interaction to its main effects alone. Here it needs all its parts."


def _describe(source: Any, name: str | None) -> dict[str, Any]:
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be the name of an R object, not {name!r}.")
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {str(path)!r}.")
        session.require("BMS")
        return session.call("describe_file", path=str(path.absolute()), name=name)
    if not session.is_r_object(source):
        raise TypeError(
            "Expected a result of bms() as an rpy2 object, or the path of an .rds or .RData file, "
            f"not a {type(source).__name__}. rpy2's NumPy and pandas converters strip a fit of its "
            "class: fetch it inside `with rpy2.robjects.default_converter.context():`."
        )
    if name is not None:
        raise ValueError("name= picks an object in an .RData file. Leave it out for a live fit.")
    session.require("BMS")
    return session.call("describe_fit", fit=source)


def _g(found: dict[str, Any], rows: int, columns: int) -> str | float:
    """The g-prior by its name where that gives the value that ran, and else by value."""
    kind = found["g_type"][0]
    if kind == "EBL":
        return kind
    value = float(found["hyper" if kind == "hyper" else "g"][0])
    if not (math.isfinite(value) and value > 0):
        raise ValueError(f"The fit used g = {value:g}, which is no prior. g must be positive.")
    names = {"hyper": ["hyper=UIP", "hyper=BRIC"], "numeric": []}.get(kind, [kind])
    for name in names:
        prior = resolve_g(name, rows, columns)
        if math.isclose(prior.value, value, rel_tol=1e-14):
            return prior.name
    return f"hyper={value:.16g}" if kind == "hyper" else value
