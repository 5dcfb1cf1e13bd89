"""A fit's own problem on some of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.design.build import Regression
from bmsbridge.design.dependence import read_structure
from bmsbridge.design.labelled import Design
from bmsbridge.design.rows import Effects, Observations
from bmsbridge.families.choice import with_family
from bmsbridge.families.family import Family
from bmsbridge.families.rules import with_priors


def family_like(family: Family, regression: Regression, g: Any) -> tuple[Design, Family]:
    """Under the rules of ``family``. Models that these rows cannot estimate get prior zero."""
    own, space = regression.observations, family.space
    if regression.design.outcome.is_empty(own.matrix[:, -1], own.trials):
        raise ValueError("The response is constant, so there is nothing to explain.")
    (design, *_), built = with_family(regression, g, "allow")
    cap = space.max_size + design.n_always_terms if space.max_size < space.n_terms else None
    return design, with_priors(built, design, None, cap, space.dilution or None)


def on_rows(regression: Regression, kept: Flags) -> Regression:
    """With the same columns. A grouping that these rows no longer show is dropped."""
    design, own, needs = regression
    largest, dummies, counts = own.effects
    levels, largest = np.unique(largest[kept], return_inverse=True)
    effects = Effects(largest, [one[kept] for one in dummies], [len(levels), *counts[1:]])
    groups, times = own.groups[kept], None if own.times is None else own.times[kept]
    if design.dependence is not None:
        sizes = np.unique_counts(groups).counts
        counted = design.outcome.shows_extra_spread(own.trials)
        dependence, groups, times = read_structure(
            pd.DataFrame({"groups": groups, "time": times}),
            "groups" if len(sizes) > 1 and (counted or sizes.max() > 1) else None,
            "time" if times is not None and sizes.max() > 1 else None,
            (),
            counts=True,
        )
        design = replace(design, dependence=dependence)
    rows = own._replace(
        matrix=own.matrix[kept],
        weights=own.weights[kept],
        effects=effects,
        groups=groups,
        times=times,
        frame=own.frame.iloc[:0],  # no family reads it
        trials=own.trials[kept],
        offset=own.offset[kept],
    )
    return Regression(design, rows, needs)


def regression_of(design: Design, family: Family, observations: Observations) -> Regression:
    free = design.term_order[design.n_always_terms :]
    needs = np.zeros((len(design.term_order),) * 2, dtype=bool)
    needs[np.ix_(free, free)] = family.space.requires
    return Regression(design, observations, needs)


def first_of_term(design: Design) -> Integers:
    """The first column of each of the caller's terms."""
    return np.unique(design.term_of_column, return_index=True)[1]


def first_columns(design: Design, means: Floats) -> Floats:
    """From (..., p) coefficients in the model space, the first of each of the caller's terms."""
    return means[..., design.column_positions[first_of_term(design)]]
