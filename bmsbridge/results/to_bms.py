"""Handing a fit over to BMS's own functions."""

from typing import Any

import pandas as pd

from bmsbridge import bridge, checks
from bmsbridge.engines import bms
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.results.fitted import Fitted


def to_bms(fit: Fitted, theta: float, nmodel: int) -> Any:
    """`Fit.to_bms` documents the arguments."""
    design, family, space = fit.design, fit.search.family, fit.search.space
    features = {
        "weights": design.weighted,
        "fixed_effects": bool(design.fixed_effects),
        "groups or time": design.dependence is not None,
        "dilution": space.dilution > 0,
        "max_size": space.max_size < space.n_terms,
        "covariates of several columns": (space.term_widths > 1).any(),
    }
    if fit.traits.link:
        raise ValueError(
            f"BMS holds linear regressions only, and these are {family.words().models}. For a "
            "linear model, fit with family='gaussian'."
        )
    unsupported = checks.listing(name for name, used in features.items() if used)
    if unsupported or not isinstance(family, Gaussian):
        raise ValueError(f"BMS cannot honour {unsupported}. Fit again without, then convert.")
    bms.require_accuracy(family.problem)
    if fit.observations is None:
        raise checks.needs_rows("BMS")
    heredity, terms = space.requires.any(), design.covariates.terms
    names = [
        "#".join(map(str, term.parts)) if heredity else column
        for term in terms
        for column in term.columns
    ]
    return bridge.make_fit(
        pd.DataFrame(fit.observations.matrix, columns=[*names, fit.response]),
        fit.response,
        family.g,
        [names[column] for column in design.column_order[: space.n_always]],
        theta=theta,
        nmodel=nmodel,
        heredity=bool(heredity),
        seed=fit.search.request.options.seed,
    )
