"""Which columns of the caller's table play which part, and which rows are used."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design import tables
from bmsbridge.design.arguments import (
    column_name,
    column_names,
    is_formula,
    is_values,
    weight_name,
    with_column,
)
from bmsbridge.design.dependence import second_grouping, with_index_columns
from bmsbridge.design.recipe import Recipe, plain_recipe
from bmsbridge.files.remarks import for_fitting
lazy from bmsbridge.design import expressions, formula, notation  # formulaic is slow to import

MISSING_REMEDY = "Fill them in, leave the column out, or pass missing='drop' to drop those rows."


@dataclass(frozen=True, eq=False)
class Specification:
    """The arguments of `bmsbridge.fit` that say what the regression is."""

    response: Any
    covariates: Any = None
    always: Any = ()
    categorical: Any = ()
    fixed_effects: Any = ()
    weights: Any = None
    heredity: bool | None = None
    missing: str = "error"
    collinear: str = "error"
    groups: Any = None
    time: Any = None
    family: str = "auto"
    trials: Any = None
    offset: Any = None


@dataclass(frozen=True, eq=False)
class Roles:
    frame: pd.DataFrame  # the rows that are used
    response: Recipe
    covariates: Recipe
    fixed_effects: list[Hashable]
    weight_column: Hashable | None
    weights: Floats | None
    response_given_as_values: bool
    dtypes: dict[Hashable, Any]  # of every column, since a table is slow to give them
    groups: Hashable | None
    time: Hashable | None
    notes: list[str]


def assign_roles(
    frame: pd.DataFrame, response: Any, asked: Specification, exposures: Sequence[Hashable]
) -> Roles:
    """``response`` is the one that was ``asked`` for, less any offset in its formula."""
    checks.one_of("missing", asked.missing, ["error", "drop"])
    frame, response, groups, time = _dependence_columns(frame, response, asked.groups, asked.time)
    whole, dtypes = frame, tables.dtypes_of(frame)
    names = list(dtypes)
    response = column_name(response, frame)
    weights = weight_name(asked.weights, frame) if is_values(asked.weights) else asked.weights
    covariates, categorical, fixed_effects = (
        column_names(given, frame)
        for given in (asked.covariates, asked.categorical, asked.fixed_effects)
    )
    own_name, as_values = getattr(response, "name", None), is_values(response)
    if as_values:
        frame, response = with_column(
            frame, response, "response", "y" if own_name is None else own_name
        )
    weight_column = weight_source = None
    if is_values(weights):
        frame, weight_source = with_column(frame, weights, "weights", "weights")
    elif weights is not None:
        weight_column = weight_source = tables.find(weights, names, "weights")
    fixed = tables.find_all(fixed_effects, names, "fixed_effects")
    reserved = [*fixed, *(name for name in (weight_source, groups, time) if name is not None)]
    reserved += exposures
    named_factors = tables.find_all(categorical, names, "categorical")
    dtypes = dtypes if frame is whole else tables.dtypes_of(frame)
    typed = [name for name, dtype in dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]

    sides = None
    if is_formula(response, frame):
        if covariates is not None:
            raise ValueError("Give either a formula or covariates=, not both.")
        sides = formula.parse(response, names, reserved)
        outcome, sources = (list[Hashable](side.sources) for side in sides)
    else:
        outcome = [tables.find(response, dtypes, "response")]
        if covariates is None:
            sources = [name for name in names if name not in (*outcome, *reserved)]
        else:
            sources = tables.find_all(covariates, names, "covariates")
    if set(outcome) <= {*sources, *fixed, groups, time, *exposures}:
        raise ValueError(
            f"{checks.listing(outcome)} is the response, so it cannot also explain it."
        )
    if as_values and covariates is None and own_name is not None and own_name in sources:
        raise ValueError(
            f"The response is named {own_name!r}, which is also in the table and would be a "
            "covariate. Drop that column, or list the covariates."
        )
    if not sources:
        raise ValueError("There are no covariates. Give at least one besides the response.")
    if unused := [name for name in named_factors if name not in sources]:
        raise ValueError(f"categorical: {checks.listing(unused)} is not among the covariates.")

    used = [*outcome, *sources, *reserved]
    tables.refuse_repeated_names(frame, used)
    frame = for_fitting(
        frame, outcome, [*named_factors, *fixed, *([] if groups is None else [groups])]
    )
    rows = len(frame)
    if asked.missing == "drop":
        frame = frame.dropna(subset=used)
    if len(frame) < 4:
        raise ValueError(
            f"Too few rows: {len(frame)}{' complete' if len(frame) < rows else ''}, and a model "
            "with one covariate needs at least 4. Add rows."
        )
    factors = [*named_factors, *(name for name in typed if name not in outcome)]
    notes = [f"{rows - len(frame)} of {rows} rows had gaps and were dropped."] * (len(frame) < rows)
    if sides is None:
        labelled = [] if dtypes[outcome[0]].kind in "biuf" else _two_labels(frame, outcome[0])
        recipes = plain_recipe(frame, outcome, labelled), plain_recipe(frame, sources, factors)
    else:
        left, right = sides
        if asked.heredity in (None, True):
            right, added = formula.with_shared_margins(right, frame, factors)
            notes += added
        recipes = (
            formula.learn(left, frame, factors, MISSING_REMEDY),
            formula.learn(right, frame, factors, MISSING_REMEDY),
        )
    if len(recipes[0].columns) != 1:
        raise _not_a_response(outcome, next(iter(recipes[0].levels.values()), ()))
    precisions = (
        None if weight_source is None else read_weights(frame, weight_source, MISSING_REMEDY)
    )
    return Roles(
        frame, *recipes, fixed, weight_column, precisions, as_values, dtypes, groups, time, notes
    )


def _two_labels(frame: pd.DataFrame, name: Hashable) -> list[Hashable]:
    """The response's name if it holds the labels of two classes, and not numbers."""
    column = frame[name]
    if not tables.is_text(column):
        ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() == 2
        return [name] * ordered
    tables.refuse_stray_words(column, name, declared=column.nunique() == 2)
    if len(labels := tables.levels_of(column)) != 2:
        raise _not_a_response([name], labels)
    return [name]


def _not_a_response(names: list[Hashable], labels: Sequence[Any]) -> ValueError:
    has = f"a single class, {labels[0]!r}" if len(labels) == 1 else checks.listing(labels)
    return ValueError(
        f"The response {checks.listing(names)} must be one column of numbers, or of two labels."
        + f" It holds text: {has}." * bool(labels)
    )


def _dependence_columns(
    frame: pd.DataFrame, response: Any, groups: Any, time: Any
) -> tuple[pd.DataFrame, Any, Hashable | None, Hashable | None]:
    """The table with both as columns, the response less any random intercept, and their names."""
    written = None
    if is_formula(response, frame):
        response, written = notation.without_random_intercept(response)
    if written is not None:
        known = [name for name in (*frame.columns, *frame.index.names) if isinstance(name, str)]
        written = expressions.find_column(written, known)
    found: list[Hashable | None] = []
    for option, given in ("groups", written if groups is None else groups), ("time", time):
        given = column_name(given, frame)
        if isinstance(given, list | tuple) and len(given) != len(frame) and given not in [*frame]:
            if len(given) > 1:
                several = ValueError(
                    f"time= takes one column. Join {checks.listing(given)} in a date."
                )
                raise second_grouping(f"groups={given!r}") if option == "groups" else several
            given = given[0] if given else None
        if is_values(given):
            frame, given = with_column(frame, given, option, getattr(given, "name", None) or option)
        elif given is not None:
            frame = with_index_columns(frame, [given])
            given = tables.find(given, frame.columns, option)
        found.append(given)
    if written not in (None, found[0]):
        raise second_grouping(f"Beside (1 | {written}), groups={found[0]!r}")
    return frame, response, found[0], found[1]


def single_precision(dtypes: Mapping[Hashable, Any]) -> list[Hashable]:
    return [name for name, dtype in dtypes.items() if dtype.kind == "f" and dtype.itemsize < 8]


def read_weights(frame: pd.DataFrame, name: Hashable, remedy: str) -> Floats:
    values = tables.finite_matrix(frame, [name], remedy)[:, 0]
    if (values <= 0).any():
        raise ValueError(
            f"Weights must be positive, but {name!r} is not in rows "
            f"{checks.listing(frame.index[values <= 0])}. Correct or remove those rows."
        )
    return values
