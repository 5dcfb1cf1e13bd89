"""Reducing a regression's rows to their QR factor, and refusing what it shows cannot be fitted."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.design.build import Regression
from bmsbridge.families.gaussian import aliasing, rank
from bmsbridge.families.gaussian.baseline import Baseline, remove_baseline
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.families.gaussian.g import resolve_g
from bmsbridge.families.gaussian.problem import Problem
from bmsbridge.families.gaussian.scaling import Scaling
from bmsbridge.families.gaussian.space import SINGULAR_LENGTH, GaussianSpace, triangular_factor


class _Columns(NamedTuple):
    """[X, y] once the baseline is removed, in the caller's order."""

    baseline: Baseline
    unit: Floats  # weighted and of length one, or zero where `constant`
    lengths: Floats
    constant: Flags
    noise: Floats  # the share of each column's length that may be rounding


def build_gaussian(regression: Regression, g: Any, collinear: str) -> tuple[Regression, Gaussian]:
    """The family, and the regression without any columns that its rows cannot estimate."""
    columns, space = _reduced(regression)
    if (smaller := _without_aliased(regression, columns, space)) is not None:
        regression, (columns, space) = smaller, _reduced(smaller)
    design, (baseline, _, lengths, constant, noise) = regression.design, columns
    names, order = design.column_names, np.append(design.column_order, space.n_columns)
    _refuse_too_few_rows(space)
    # With no more rows than columns some models are singular whatever the user does.
    strict = collinear == "error" and space.dof >= space.n_columns
    checked = order[: space.n_columns if strict else space.n_always]
    _refuse_constant(constant, checked, names, list(design.fixed_effects))
    if _may_be_singular(space, noise):
        noise = noise[order[:-1]]
        rank.refuse_dependency(space.factor, noise, [names[column] for column in checked])
        space = replace(space, factor=rank.with_exact_dependencies(space.factor, noise))
    if constant.any():
        listed = checks.listing(names[column] for column in np.flatnonzero(constant))
        notes = (*design.notes, f"Constant in these rows, so in no model: {listed}.")
        regression = regression._replace(design=replace(design, notes=notes))
    baseline = replace(
        baseline,
        group_means=baseline.group_means[:, order],
        dummy_slopes=baseline.dummy_slopes[:, order],
    )
    scaling = Scaling(baseline, lengths[order], float(regression.observations.weights.mean()))
    return regression, Gaussian(Problem(space, resolve_g(g, space.rows, space.n_columns)), scaling)


def _reduced(regression: Regression) -> tuple[_Columns, GaussianSpace]:
    design, observations, needs = regression
    matrix, weights = observations.matrix, observations.weights
    baseline, rest = remove_baseline(matrix, weights, observations.effects)
    single = np.array([name in observations.single_precision for name in design.column_names])
    worst, usual = rank.rounding_of(matrix, weights, single)
    lengths = rank.lengths_of(rest)
    constant = lengths <= worst * np.where(bool(design.fixed_effects) & ~single, 100, 1)
    lengths[constant], rest[:, constant] = 1.0, 0.0
    rest /= lengths
    free = design.term_order[design.n_always_terms :]
    space = GaussianSpace(
        factor=triangular_factor(rest[:, np.append(design.column_order, -1)]),
        rows=len(matrix),
        dof=len(matrix) - baseline.rank,
        term_starts=design.term_starts,
        requires=needs[free[:, None], free],
        max_size=len(free),
        dilution=0.0,
        term_log_weights=np.zeros(len(free)),
    )
    noise = np.where(constant, 0, usual / lengths)
    return _Columns(baseline, rest, lengths, constant, noise), space


def _without_aliased(
    regression: Regression, columns: _Columns, space: GaussianSpace
) -> Regression | None:
    design, observations, needs = regression
    if len(needs) == space.n_columns or not _may_be_singular(space, columns.noise):
        return None
    factor, always = (
        space.factor[:, design.column_positions],
        design.all_terms(np.zeros(space.n_terms, bool)),
    )
    found = aliasing.reduce_terms(
        design.covariates, factor, columns.noise, always, needs, space.dof
    )
    if found is None:
        return None
    matrix, weights = observations.matrix, observations.weights
    recipe = found.in_units(matrix, weights, columns.baseline, columns.unit, columns.lengths)
    matrix = np.column_stack([recipe.estimable(matrix[:, :-1]), matrix[:, -1]])
    design = replace(design, covariates=recipe, notes=(*design.notes, *found.notes))
    return Regression(design, observations._replace(matrix=matrix), needs)


def _may_be_singular(space: GaussianSpace, noise: Floats) -> bool:
    return space.smallest_singular_value <= max(SINGULAR_LENGTH, 2 * noise[:-1].sum())


def _refuse_too_few_rows(space: GaussianSpace) -> None:
    rows = space.rows
    needed = rows - space.dof + space.n_always + min(space.term_widths, default=0) + 2
    if rows < needed:
        raise ValueError(
            f"Too few rows: {rows}, and these models need at least {needed}. Add rows, or use "
            "fewer always= covariates, fixed effects or levels."
        )


def _refuse_constant(
    constant: Flags, essential: Integers, names: Sequence[Hashable], fixed: Sequence[Hashable]
) -> None:
    where = f" once the fixed effects {checks.listing(fixed)} are removed" if fixed else ""
    if constant[-1]:
        raise ValueError(
            f"The response {names[-1]!r} is constant{where}, so there is nothing to explain. "
            "Choose another response."
        )
    if constant[essential].any():
        listed = checks.listing(names[column] for column in essential if constant[column])
        raise ValueError(f"Column {listed} is constant{where}. Leave it out.")
