"""From a table to a `Fit`."""

import dataclasses
import os
from collections.abc import Hashable, Sequence
from typing import Any

from bmsbridge import checks
from bmsbridge.design.build import Regression, build_regression
from bmsbridge.design.roles import Specification
from bmsbridge.engines.options import Request, RunOptions, cores
from bmsbridge.engines.search import Search
from bmsbridge.families.choice import with_family
from bmsbridge.families.family import Family
from bmsbridge.families.gaussian.unmodelled import unmodelled_dependence
from bmsbridge.families.rules import with_priors
from bmsbridge.results.fit import Fit

Names = Hashable | Sequence[Hashable]


def fit(
    data: Any,
    response: Any,
    covariates: Names | None = None,
    always: Names = (),
    g: str | float = "UIP",
    engine: str = "auto",
    search: str = "auto",
    seed: int = 0,
    *,
    family: str = "auto",
    trials: Any = None,
    offset: Any = None,
    categorical: Names = (),
    fixed_effects: Names = (),
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    heredity: bool | None = None,
    max_size: int | None = None,
    dilution: float = 0.0,
    missing: str = "error",
    collinear: str = "error",
    tolerance: float | None = None,
    draws: int | None = None,
    theta_range: tuple[float, float] = (0.01, 0.99),
    n_jobs: int = -1,
    checkpoint: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: bool = True,
) -> Fit:
    """Weigh every regression of ``response`` on a subset of the covariates.

    Parameters
    ----------
    data
        A pandas or polars DataFrame, a dict of columns or a 2-D array. It is not changed.
    response
        A column's name, a formula such as ``"log(y) ~ a * b + C(site)"``, or the values.
    covariates
        The candidate columns. By default, all that have no other role.
    always
        Covariates in every model. As in BMS, the g-prior shrinks them like the others.
    g
        ``"UIP"``, ``"BRIC"``, ``"RIC"``, ``"HQ"``, a positive number, ``"EBL"``, ``"hyper"``,
        ``"hyper=BRIC"``, ``"hyper=3"`` or ``"ZS"``. Families other than the Gaussian take a
        constant g, or ``"BIC"`` or ``"AICc"`` for those weights in place of a prior.
    engine
        ``"bms"``, ``"native"`` or ``"auto"``: BMS up to 15 free covariates if it can fit them
        accurately, and otherwise native.
    search
        ``"enumerate"``, ``"sample"`` or ``"auto"``: enumerate while that takes seconds.
    seed
        For everything that is sampled.
    family
        ``"gaussian"``, ``"binomial"``, ``"poisson"``, ``"negative-binomial"`` or ``"auto"``:
        binomial for a response with two values or with ``trials``, and otherwise Gaussian.
    trials
        How many trials each row's successes are out of: a column's name, the values or one number.
    offset
        Added to the linear predictor, such as the log of the effort: a column's name or the
        values. In a formula, write ``+ offset(log(effort))``.
    categorical
        Columns whose levels enter or leave as a group. A pandas Categorical needs no mention.
    fixed_effects
        Columns of group labels. Each group has its own intercept, under a flat prior.
    groups
        A column of labels, such as study or site. Each group has a random intercept. In a
        formula, write ``+ (1 | study)``.
    time
        A column of numbers or dates, along which the errors are AR(1). With ``groups``, each
        group is a series of its own.
    weights
        Precision weights: a column's name, arithmetic such as ``"1/se**2"``, or the values. A
        column's own values count as its name.
    heredity
        Whether an interaction enters only beside its parts. By default, those of a formula do.
        True also binds columns named "a#b", and False binds none.
    max_size
        The most covariates in a model, those always included among them.
    dilution
        Multiply a model's prior by its correlation determinant to this power.
    missing
        ``"error"``, or ``"drop"`` to leave out rows with a gap in a column that is used.
    collinear
        ``"error"``, or ``"allow"`` to give singular models prior zero, as suits resampled rows.
        With no more rows than columns they are always allowed. Either way, a factor or
        interaction with some aliased columns keeps the others.
    tolerance
        When sampling, go on until inclusion probabilities have this Monte Carlo error.
    draws
        When sampling, stop after about this many draws instead.
    theta_range
        When sampling, the values of θ that the draws must support.
    n_jobs
        Cores for the native engine; -1 is all. It does not change the result.
    checkpoint
        A file in which native enumeration keeps its progress, and from which it resumes.
    force
        Start an enumeration even if it would take more than a day.
    progress
        Report on long searches, on standard error.
    """
    options = RunOptions(
        seed=checks.whole_number("seed", seed),
        n_jobs=cores(n_jobs),
        progress=checks.flag("progress", progress),
        checkpoint=checkpoint,
        force=checks.flag("force", force),
        tolerance=None
        if tolerance is None
        else checks.number("tolerance", tolerance, 0, 1, strict=True),
        draws=None if draws is None else checks.whole_number("draws", draws, 1),
        theta_range=checks.interval("theta_range", theta_range, 0, 1),
    )
    request = Request(engine, search, options)
    asked = Specification(
        response,
        covariates,
        always,
        categorical,
        fixed_effects,
        weights,
        heredity,
        missing,
        collinear,
        groups,
        time,
        family,
        trials,
        offset,
    )
    (design, observations, _), models = prepare(data, asked, g)
    models = with_priors(models, design, None, max_size, dilution)
    return Fit(design, Search.run(models, request), observations)


def prepare(data: Any, asked: Specification, g: Any = "UIP") -> tuple[Regression, Family]:
    """All that comes before the search."""
    regression, family = with_family(build_regression(data, asked), g, asked.collinear)
    unmodelled = tuple(found.sentence for found in unmodelled_dependence(regression))
    design = dataclasses.replace(regression.design, unmodelled=unmodelled)
    return regression._replace(design=design), family
