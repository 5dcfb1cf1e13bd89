"""Read the result of ``bms()`` that an R user already has."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.bridge import session
from bmsbridge.priors.g import resolve_g

# BMS runs its "random" prior for any name that it does not know. These names do mean that one.
_RANDOM_SPELLINGS = ("rand", "beta")


@dataclass(frozen=True)
class StoredPrior:
    """The model prior that BMS really ran, over the free covariates.

    Attributes
    ----------
    family : str
        With its ``parameters``: "binomial" (θ,); "beta-binomial" (a, b); "size", the weight of a
        model of each size from 0 to k; "inclusion", a probability for each free covariate; or
        "user-defined" (), for R code passed as ``mprior``.
    parameters : tuple of float
    asked : str or None
        The arguments that BMS did not follow, if there were any, such as ``mprior="dilut"``.
    """

    family: str
    parameters: tuple[float, ...]
    asked: str | None = None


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
    """

    data: pd.DataFrame
    g: str | float
    always: tuple[str, ...]
    heredity: bool
    prior: StoredPrior
    stored_models: int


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
    return StoredFit(
        data=data,
        g=_g(found, len(data), len(fixed)),
        always=tuple(data.columns[1:][fixed]),
        heredity="int" in found["sampler"][0].casefold(),
        prior=_prior(found, fixed),
        stored_models=int(found["stored_models"][0]),
    )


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


def _prior(found: dict[str, Any], fixed: np.ndarray) -> StoredPrior:
    if found["prior"] is None:
        return StoredPrior("user-defined", ())
    mode, asked_mode = found["prior"][0], found["asked_prior"][0]
    size, asked_size = float(found["prior_size"][0]), found["asked_size"]
    free = int((~fixed).sum())
    has_size = len(asked_size) > 0 and not np.isnan(asked_size).any()
    if mode == "pip":
        chances = asked_size if has_size else np.full(free, 0.5)
        chances = chances if len(chances) == free else chances[~fixed]
        return StoredPrior("inclusion", tuple(chances.tolist()))
    if mode == "custom":
        return StoredPrior("size", tuple(asked_size[-free - 1 :].tolist()))

    ignored = []
    if mode == "random" and not asked_mode.casefold().startswith(_RANDOM_SPELLINGS):
        ignored.append(f'mprior="{asked_mode}"')
    if has_size and not math.isclose(asked_size[0], size):
        ignored.append(f"mprior.size={asked_size[0]:g}")
    asked = ", ".join(ignored) or None
    theta = (size - (len(fixed) - free)) / free
    if not 0 < theta < 1:
        raise ValueError(
            f"The fit used mprior.size={size:g}, which is no prior. It must exceed the number of "
            f"fixed regressors, {len(fixed) - free}, and be less than {len(fixed)}."
        )
    if mode == "random":
        return StoredPrior("beta-binomial", (1.0, (1 - theta) / theta), asked)
    return StoredPrior("binomial", (theta,), asked)
