"""From the caller's table to a `Design` and its rows, for any family."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats
from bmsbridge.design import coding, steps, tables
from bmsbridge.design.arguments import column_names
from bmsbridge.design.dependence import read_structure, with_index_columns
from bmsbridge.design.heredity import requirements
from bmsbridge.design.labelled import Design
from bmsbridge.design.limits import refuse_oversize
from bmsbridge.design.outcome import Outcome, read_outcome, with_exposure
from bmsbridge.design.recipe import Recipe, Term
from bmsbridge.design.roles import (
    MISSING_REMEDY,
    Roles,
    Specification,
    assign_roles,
    read_weights,
    single_precision,
)
from bmsbridge.design.rows import Levels, Observations, effect_levels, effects_of
from bmsbridge.design.tables import Level
from bmsbridge.files.names import label_spelling, loose_spelling
from bmsbridge.files.remarks import history


class Regression(NamedTuple):
    """What a family is built from."""

    design: Design
    observations: Observations
    needs: Flags  # [t, u]: term t is legal only beside term u, in the caller's order


def build_regression(data: Any, asked: Specification) -> Regression:
    checks.one_of("collinear", asked.collinear, ["error", "allow"])
    table = tables.as_frame(data, "data")
    weighted = steps.with_weights(table, asked.weights)
    exposed, response, exposure = with_exposure(
        weighted, asked.response, asked.trials, asked.offset
    )
    roles = assign_roles(exposed, response, asked, exposure.sources)
    frame, terms = roles.frame, roles.covariates.terms
    steps.refuse_leak(table, roles.response.sources, roles.covariates.sources)
    refuse_oversize(len(frame), len(terms), len(roles.covariates.columns))
    needs = requirements(roles.covariates, asked.heredity)
    kept, notes = _always_in(terms, column_names(asked.always, table), needs)
    degrees = np.array([len(term.parts) for term in terms]) * needs.any()
    term_order = np.argsort(np.where(kept, -1, degrees), kind="stable")
    matrix = _matrix(roles.covariates, roles.response, frame, roles.dtypes)
    if roles.response_given_as_values and asked.collinear == "error":
        _refuse_copy_of_response(matrix, roles.covariates.columns)
    outcome, y, trials, offset, remarks = read_outcome(roles, matrix[:, -1], asked.family, exposure)
    matrix[:, -1], notes = y, notes + remarks
    weights = np.ones(len(frame)) if roles.weights is None else roles.weights
    levels = effect_levels(frame, roles.fixed_effects)
    counts = outcome.shows_extra_spread(trials)
    dependence, groups, times = read_structure(
        frame, roles.groups, roles.time, roles.fixed_effects, counts
    )
    labels = {roles.groups: dependence.levels} if dependence else {}
    notes += _check_spellings(roles.covariates.levels | levels | labels)
    design = Design(
        roles.covariates,
        roles.response,
        levels,
        term_order,
        int(kept.sum()),
        _typical_exposure(frame, outcome) | _typical_values(roles, matrix, weights),
        roles.weight_column,
        roles.weights is not None,
        table.shape[1] if tables.is_unnamed(data) else None,
        _lookalikes(roles),
        (*history(weighted)["notes"], *notes, *roles.notes),
        dependence,
        outcome=outcome,
        steps=tuple(history(weighted)["steps"]),
    )
    added = [] if frame is weighted else [*roles.dtypes.keys() - {*weighted, roles.groups}]
    observations = Observations(
        matrix,
        weights,
        effects_of(frame, levels),
        single_precision(roles.dtypes),
        groups,
        times,
        frame.drop(columns=added) if added else frame,
        trials,
        offset,
    )
    return Regression(design, observations, needs)


def observations_of(design: Design, data: Any) -> Observations:
    """The complete rows of ``data``, coded as those that ``design`` was made from."""
    weight_column = "weights" if design.weight_column is None else design.weight_column
    weights = [weight_column] if design.weighted else []
    also = [*design.response.sources, *weights, *design.dependence_columns]
    also += (outcome := design.outcome).offset_sources
    if not tables.is_unnamed(data):
        data = with_index_columns(tables.as_frame(data, "data"), design.dependence_columns)
    used = [*design.covariates.sources, *design.fixed_effects, *also]
    frame = design.matched(data, also)
    if isinstance(data, pd.DataFrame):  # the other columns may label groups to leave out
        frame = pd.concat([frame, data.loc[:, ~data.columns.isin(frame.columns)]], axis=1)
    frame = frame.dropna(subset=[*used, *(name for name in outcome.sources if name in frame)])
    asked = design.dependence
    _, groups, times = read_structure(frame, asked and asked.groups, asked and asked.time, (), True)
    if asked and asked.groups is not None:
        groups = tables.level_codes(frame[asked.groups], asked.groups, asked.levels)
    dtypes = tables.dtypes_of(frame)
    matrix = _matrix(design.covariates, design.response, frame, dtypes)
    matrix[:, -1] = outcome.observed(design.response, frame, MISSING_REMEDY)
    return Observations(
        matrix,
        read_weights(frame, weights[0], MISSING_REMEDY) if weights else np.ones(len(frame)),
        effects_of(frame, design.fixed_effects),
        single_precision(dtypes),
        groups,
        times,
        frame,
        outcome.trials_of(frame, MISSING_REMEDY),
        outcome.offset_of(frame, MISSING_REMEDY),
    )


def _matrix(covariates: Recipe, response: Recipe, frame: pd.DataFrame, dtypes: dict) -> Floats:
    if covariates.is_plain and response.is_plain:  # one look at the table serves both
        sources = covariates.sources + response.sources
        return tables.finite_matrix(frame, sources, MISSING_REMEDY, dtypes)
    return np.hstack([coding.matrix(one, frame, MISSING_REMEDY) for one in (covariates, response)])


def _always_in(terms: Sequence[Term], always: Any, needs: Flags) -> tuple[Flags, list[str]]:
    """The terms named in ``always`` and those that they need, with a note on the latter."""
    names = [term.name for term in terms]
    found = tables.find_all(always, names, "always")
    named = np.array([name in found for name in names])
    if not found:
        return named, []
    added = needs[named].any(axis=0) & ~named
    listed = checks.listing(names[term] for term in np.flatnonzero(added))
    note = f"In every model, as parts of an interaction that is: {listed}."
    return named | added, [note] if added.any() else []


def _refuse_copy_of_response(matrix: Floats, names: Sequence[Hashable]) -> None:
    copies = np.flatnonzero((matrix[:, :-1] == matrix[:, -1:]).all(axis=0))
    if len(copies):
        raise ValueError(
            f"The response is also in the table, as {names[copies[0]]!r}. Pass that name instead."
        )


def _check_spellings(levels: Levels) -> list[str]:
    """Refuse "north" beside "North". Short codes such as g and G may well differ, so note them."""
    notes = []
    for name, values in levels.items():
        by_spelling: dict[str, list[Level]] = {}
        for level in values:
            by_spelling.setdefault(label_spelling(level), []).append(level)
        for spelling, alike in by_spelling.items():
            if len(alike) > 1 and (len(spelling) > 2 or len({str(a).strip() for a in alike}) == 1):
                raise ValueError(
                    f"Column {name!r} has the levels {checks.listing(alike)}, which differ only in "
                    "details such as case or spacing. Spell them alike, or rename one."
                )
            if len(alike) > 1:
                notes.append(f"In {name!r}, {checks.listing(alike)} count as different levels.")
    return notes


def _lookalikes(roles: Roles) -> tuple[Hashable, ...]:
    used = {*roles.covariates.sources, *roles.response.sources, *roles.fixed_effects}
    unused = [name for name in roles.dtypes if name not in used]
    spellings = {loose_spelling(name) for name in used} if unused else set()
    return tuple(name for name in unused if loose_spelling(name) in spellings)


def _typical_exposure(frame: pd.DataFrame, outcome: Outcome) -> dict[Hashable, Any]:
    means = {name: float(frame[name].mean()) for name in outcome.sources}
    return {name: round(mean) if name == outcome.trials else mean for name, mean in means.items()}


def _typical_values(roles: Roles, matrix: Floats, weights: Floats) -> dict[Hashable, Any]:
    recipe, frame = roles.covariates, roles.frame
    factors = [*recipe.levels, *roles.fixed_effects]
    numeric = [name for name in recipe.sources if name not in recipe.levels]
    values = matrix[:, :-1] if recipe.is_plain else tables.numeric_matrix(frame, numeric)
    typical = dict(zip(numeric, ((weights / weights.sum()) @ values).tolist(), strict=True))
    return typical | {name: tables.levels_of(frame[name].mode())[0] for name in factors}
