"""Checking a regression and reducing it to a `Design`."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.design import rank, tables
from bmsbridge.design.baseline import remove_baseline
from bmsbridge.design.labelled import Design, column_order
from bmsbridge.design.recipe import Term
from bmsbridge.design.roles import MISSING_REMEDY, Roles
from bmsbridge.design.space import SINGULAR_LENGTH, ModelSpace, triangular_factor
from bmsbridge.design.tables import Level
from bmsbridge.files.names import loose_spelling

MOST_TERMS = 500
MOST_COLUMNS = 1000
MOST_CELLS = 2 * 10**8


def build_design(
    roles: Roles, always: Any, heredity: bool, collinear: str, array_width: int | None
) -> tuple[Design, Floats]:
    """The design, and [X, y] as the caller has them. `bmsbridge.fit` documents the arguments."""
    checks.one_of("collinear", collinear, ["error", "allow"])
    frame, terms = roles.frame, roles.covariates.terms
    names = [*roles.covariates.columns, roles.response.terms[0].name]
    _refuse_oversize(len(frame), len(terms), len(names) - 1)
    kept = tables.find_all(always, [term.name for term in terms], "always")
    term_order, requires = _order_terms(terms, kept, checks.flag("heredity", heredity))
    matrix = np.hstack(
        [recipe.matrix(frame, MISSING_REMEDY) for recipe in (roles.covariates, roles.response)]
    )
    if roles.response_given_as_values and collinear == "error":
        _refuse_copy_of_response(matrix, names)
    weights = np.ones(len(frame)) if roles.weights is None else roles.weights
    baseline, rest = remove_baseline(matrix, weights, frame, roles.fixed_effects)
    dof = len(frame) - baseline.rank
    widths = [len(terms[term].columns) for term in term_order]
    term_starts = np.cumsum([0, *widths])[len(kept) :]
    _refuse_too_few_rows(len(frame), baseline.rank, term_starts, terms, term_order[len(kept) :])

    lengths = rank.lengths_of(rest)
    precision = np.array(
        [rank.SINGLE if name in roles.single_precision else rank.DOUBLE for name in names]
    )
    rounding = precision * np.abs(matrix).max(axis=0) * np.sqrt(weights.sum())
    constant = lengths <= rounding * np.where(
        bool(roles.fixed_effects) & (precision == rank.DOUBLE), 100, 1
    )
    order = np.append(column_order(terms, term_order), len(names) - 1)
    # With no more rows than columns some models are singular whatever the user does.
    strict = collinear == "error" and dof >= len(names) - 1
    essential = np.zeros(len(names), dtype=bool)
    essential[order[: None if strict else term_starts[0]]] = True
    _refuse_constant(constant, essential, names, roles.fixed_effects)
    lengths[constant], rest[:, constant] = 1.0, 0.0
    rest /= lengths
    space = ModelSpace(
        triangular_factor(rest[:, order]),
        len(frame),
        dof,
        term_starts,
        requires,
        max_size=len(requires),
        dilution=0.0,
        term_log_weights=np.zeros(len(requires)),
    )
    noise = np.where(constant, 0, rounding / lengths)[order[:-1]]
    if space.smallest_singular_value <= max(SINGULAR_LENGTH, noise.sum()):
        checked = order[: space.n_columns if strict else space.n_always]
        rank.refuse_dependency(space.factor, noise, [names[column] for column in checked])
        space = dataclasses.replace(space, factor=rank.with_exact_dependencies(space.factor, noise))

    notes = _check_spellings(roles.covariates.levels | baseline.levels)
    if roles.dropped:
        notes.append(
            f"{roles.dropped} of {roles.dropped + len(frame)} rows had gaps and were dropped."
        )
    if constant.any():
        listed = checks.listing(names[column] for column in np.flatnonzero(constant))
        notes.append(f"Constant in these rows, so in no model: {listed}.")
    design = Design(
        space,
        roles.covariates,
        roles.response,
        baseline,
        lengths,
        term_order,
        _typical_values(roles, matrix, weights),
        roles.weight_column,
        float(weights.mean()),
        roles.weights is not None,
        array_width,
        _lookalikes(roles),
        tuple(notes),
    )
    return design, matrix


def with_model_rules(design: Design, max_size: int | None, dilution: float) -> Design:
    """Cap the size, and weigh each model by a power of its correlation determinant."""
    space, always = design.space, design.n_always_terms
    dilution = checks.number("dilution", dilution, 0, 100)
    cap = space.n_terms
    if max_size is not None:
        cap = min(checks.whole_number("max_size", max_size, max(always, 1)) - always, cap)
    if (cap, dilution) == (space.max_size, space.dilution):
        return design
    # Correlation among one term's own columns depends on how it is coded, so it does not count.
    own = np.zeros(space.n_terms)
    for term in np.flatnonzero(space.term_widths > 1):
        block = space.factor[:, space.term_starts[term] : space.term_starts[term + 1]]
        own[term] = 2 * np.log(np.linalg.svd(block, compute_uv=False).clip(SINGULAR_LENGTH)).sum()
    rules: dict[str, Any] = {
        "max_size": cap,
        "dilution": dilution,
        "term_log_weights": -dilution * own,
    }
    return dataclasses.replace(design, space=dataclasses.replace(space, **rules))


def _order_terms(
    terms: Sequence[Term], kept: Sequence[Hashable], heredity: bool
) -> tuple[Integers, Flags]:
    """Terms always in, then free ones with parents before interactions; and what each requires."""
    free = [number for number, term in enumerate(terms) if term.name not in kept]
    always = [number for number, term in enumerate(terms) if term.name in kept]
    requires = np.zeros((len(terms), len(terms)), dtype=bool)
    if heredity:
        free.sort(key=lambda number: len(terms[number].parts))
        parts = [sorted(map(str, term.parts)) for term in terms]
        for child, term in enumerate(terms):
            for parent in range(len(terms)):
                requires[child, parent] = len(parts[parent]) < len(parts[child]) and all(
                    parts[parent].count(part) <= parts[child].count(part) for part in parts[parent]
                )
            if child in always and requires[child, free].any():
                raise ValueError(
                    f"always: under heredity {term.name!r} needs its parts in every model too. "
                    "Add them to always=."
                )
        if not requires.any():
            raise ValueError(
                "heredity=True, but no covariate is an interaction of others. Write them as a*b in "
                "a formula, or name a product column 'a#b'."
            )
    return np.array(always + free), requires[np.ix_(free, free)]


def _refuse_copy_of_response(matrix: Floats, names: Sequence[Hashable]) -> None:
    copies = np.flatnonzero((matrix[:, :-1] == matrix[:, -1:]).all(axis=0))
    if len(copies):
        raise ValueError(
            f"The response is also in the table, as {names[copies[0]]!r}. Pass that name instead."
        )


def _refuse_oversize(rows: int, terms: int, columns: int) -> None:
    for count, limit, what in [
        (terms, MOST_TERMS, "covariates"),
        (columns, MOST_COLUMNS, "columns, counting each level of a factor"),
        (rows * columns, MOST_CELLS, "values (rows times columns)"),
    ]:
        if count > limit:
            raise ValueError(f"There are {count:,} {what}; the limit is {limit:,}. Use fewer.")


def _refuse_too_few_rows(
    rows: int, absorbed: int, term_starts: Integers, terms: Sequence[Term], free: Integers
) -> None:
    narrowest = min((len(terms[term].columns) for term in free), default=0)
    needed = absorbed + term_starts[0] + narrowest + 2
    if rows < needed:
        raise ValueError(
            f"Too few rows: {rows}, and these models need at least {needed}. Add rows, or use "
            "fewer always= covariates, fixed effects or levels."
        )


def _refuse_constant(
    constant: Flags, essential: Flags, names: Sequence[Hashable], fixed: Sequence[Hashable]
) -> None:
    where = f" once the fixed effects {checks.listing(fixed)} are removed" if fixed else ""
    if constant[-1]:
        raise ValueError(
            f"The response {names[-1]!r} is constant{where}, so there is nothing to explain. "
            "Choose another response."
        )
    if (constant & essential).any():
        listed = checks.listing(
            names[column] for column in np.flatnonzero(constant & essential).tolist()
        )
        raise ValueError(f"Column {listed} is constant{where}. Leave it out.")


def _check_spellings(levels: dict[Hashable, tuple[Level, ...]]) -> list[str]:
    """Refuse "north" beside "North". Short codes such as g and G may well differ, so note them."""
    notes = []
    for name, values in levels.items():
        by_spelling: dict[str, list[Level]] = {}
        for level in values:
            by_spelling.setdefault(loose_spelling(level), []).append(level)
        for spelling, alike in by_spelling.items():
            if len(alike) > 1 and (len(spelling) > 2 or len({str(a).strip() for a in alike}) == 1):
                raise ValueError(
                    f"Column {name!r} has the levels {checks.listing(alike)}, which differ only in "
                    "case or spacing. Spell them alike, or give them distinct names."
                )
            if len(alike) > 1:
                notes.append(f"In {name!r}, {checks.listing(alike)} count as different levels.")
    return notes


def _lookalikes(roles: Roles) -> tuple[Hashable, ...]:
    used = {*roles.covariates.sources, *roles.response.sources, *roles.fixed_effects}
    unused = [name for name in roles.frame.columns.tolist() if name not in used]
    spellings = {loose_spelling(name) for name in used} if unused else set()
    return tuple(name for name in unused if loose_spelling(name) in spellings)


def _typical_values(roles: Roles, matrix: Floats, weights: Floats) -> dict[Hashable, Any]:
    recipe, frame = roles.covariates, roles.frame
    factors = [*recipe.levels, *roles.fixed_effects]
    numeric = [name for name in recipe.sources if name not in recipe.levels]
    plain = recipe.formula is None and not recipe.levels
    values = matrix[:, :-1] if plain else tables.numeric_matrix(frame, numeric)
    typical = dict(zip(numeric, ((weights / weights.sum()) @ values).tolist(), strict=True))
    return typical | {name: tables.levels_of(frame[name].mode())[0] for name in factors}
