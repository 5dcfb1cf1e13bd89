"""Make a ``bma`` object, for people who want BMS's own functions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.bridge import session
from bmsbridge.bridge.stored import needs_interaction
from bmsbridge.families.gaussian import shrinkage
from bmsbridge.families.gaussian.g import CONSTANT, ZELLNER_SIOW, GPrior, resolve_g

MOST_ENUMERATED = 15
_LARGEST_ERROR = 1e-3  # in a log Bayes factor


def make_fit(
    data: pd.DataFrame,
    response: Any,
    g: str | float | GPrior = "UIP",
    always: Sequence[Any] = (),
    *,
    theta: float = 0.5,
    nmodel: int = 500,
    heredity: bool = False,
    draws: int = 50_000,
    seed: int = 0,
) -> Any:
    """Run ``bms()`` on checked, numeric data and return its result as an rpy2 object.

    BMS enumerates up to 15 free covariates. It samples above that and under heredity. A fit
    whose numbers BMS gets wrong, as it does under hyper-g with a high R² or many rows, is refused.

    Parameters
    ----------
    data : DataFrame
        The response and the covariates.
    response, g, always
        As in `bmsbridge.fit`.
    theta : float
        Each free covariate's prior probability. One half is BMS's uniform prior.
    nmodel : int
        How many of the best models the object keeps.
    heredity : bool
        Let a column "a#b" enter only beside "a" and "b".
    draws, seed : int
        When sampling: the steps after a burn-in of a tenth as many, and their seed.
    """
    covariates = [column for column in data.columns if column != response]
    names = [str(column) for column in (response, *covariates)]
    fixed = np.flatnonzero([column in always for column in covariates]) + 1
    free = len(covariates) - len(fixed)
    _check_columns(names, free, len(fixed), heredity)
    theta = checks.number("theta", theta, 0, 1, strict=True)
    draws = checks.whole_number("draws", draws, 1)
    enumerate_all = free <= MOST_ENUMERATED and not heredity
    largest = min(free, len(data) - 3 - len(fixed))
    models = sum(math.comb(free, size) for size in range(largest + 1))
    prior = g if isinstance(g, GPrior) else resolve_g(g, len(data), len(covariates))
    labels = data.index.map(str)
    session.require("BMS")
    fit = session.call_for_object(
        "make_fit",
        values=data[[response, *covariates]].to_numpy(dtype=float),
        column_names=names,
        row_labels=list(labels) if labels.is_unique else None,
        g=_g_argument(prior),
        fixed=fixed,
        mprior="uniform" if theta == 0.5 else "fixed",
        size=len(fixed) + theta * free,
        nmodel=checks.whole_number("nmodel", nmodel, 1),
        mcmc="enumerate" if enumerate_all else "bd.int" if heredity else "bd",
        burn=draws // 10,
        iter=models - 1 if enumerate_all else draws,
        seed=session.r_seed(checks.whole_number("seed", seed)),
    )
    _check_numbers(fit, prior, len(data))
    return fit


def _check_numbers(fit: Any, prior: GPrior, rows: int) -> None:
    found = session.call("audit_fit", fit=fit)
    columns, residual = found["columns"].astype(np.int64), found["residual"]
    prepared = shrinkage.prepare(prior, rows - 1, int(columns.max()), float(residual.min()))
    error = found["log_bayes_factor"] - shrinkage.evaluate(prepared, columns, residual)[0]
    if not (np.abs(error).max() <= _LARGEST_ERROR and np.isfinite(found["moments"]).all()):
        raise ValueError(
            f"Under g={prior.name!r}, BMS's own sums overflow or lose their accuracy on this data. "
            "Use the results in Python, or fit with another g before converting."
        )


def _check_columns(names: list[str], free: int, fixed: int, heredity: bool) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"In R the column names {checks.listing(names)} would not be distinct.")
    if free < 1 or free + fixed < 2:
        raise ValueError("BMS needs at least two covariates, one of them not always included.")
    if not heredity:
        return
    if fixed:
        raise ValueError("BMS cannot combine heredity with covariates that are always included.")
    interactions = [name for name in names[1:] if "#" in name]
    if not interactions:
        raise ValueError("For heredity, BMS needs each interaction to be named like 'a#b'.")
    if higher := [name for name in interactions if needs_interaction(name, interactions)]:
        raise ValueError(
            "BMS ties an interaction to its main effects alone, and would let in "
            f"{checks.listing(higher)} without the lower interactions. Fit with heredity=False."
        )
    absent = {part for name in interactions for part in name.split("#")} - set(names[1:])
    if absent:
        raise ValueError(f"Heredity needs the columns {checks.listing(sorted(absent))}.")


def _g_argument(prior: GPrior) -> str | float:
    if prior.kind == ZELLNER_SIOW:
        raise ValueError("BMS has no Zellner-Siow prior. Fit with another g, such as 'UIP'.")
    if prior.kind == CONSTANT and not prior.name[0].isalpha():
        return prior.value
    return prior.name
