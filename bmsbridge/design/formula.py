"""Formulas, through formulaic.

A formula is stored in saved fits and may come from a command line, so its expressions are held
to arithmetic and a list of functions before formulaic evaluates them.
"""

import ast
import copy
import dataclasses
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.utils.code import sanitize_variable_names

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design import tables
from bmsbridge.design.recipe import Recipe, Term, learn_levels, parts_of, read_sources

_ROW_WISE = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tanh")
_EXTRA_FUNCTIONS = {name: getattr(np, name) for name in (*_ROW_WISE, "minimum", "maximum", "where")}
_FUNCTIONS = {*_EXTRA_FUNCTIONS, "I", "C", "center", "scale", "poly", "bs", "cr", "cc"}
_SYNTAX = (
    ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop,
    ast.keyword, ast.List, ast.Tuple, ast.Load,
)  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Side:
    """One side of a formula, parsed and checked."""

    text: str
    sources: tuple[str, ...]
    as_factor: tuple[str, ...]  # the sources inside C()


def parse(
    text: str, columns: Sequence[Hashable], reserved: Sequence[Hashable]
) -> tuple[Side, Side]:
    """Split "y ~ a * b" into its sides. A dot means all other ``columns`` but the ``reserved``."""
    names = [column for column in columns if isinstance(column, str)]
    whole = _formula(text, names)
    left, right = getattr(whole, "lhs", None), getattr(whole, "rhs", None)
    if not (isinstance(left, SimpleFormula) and isinstance(right, SimpleFormula)):
        raise ValueError(f"Write the formula {text!r} as 'y ~ a + b'. Use fixed_effects= for |.")
    if len(left) != 1 or len(left[0].factors) != 1:
        raise ValueError(f"The formula {text!r} must have one response, as in 'log(y) ~ a + b'.")
    # Terms that are subtracted leave no trace in the parsed formula, so check the text itself.
    for token in tokenize(text):
        kind = token.kind.value if token.kind else ""
        if token.token == "." and len(names) < len(columns):
            others = checks.listing(column for column in columns if column not in names)
            raise ValueError(f"A formula cannot use the columns {others}. Give them text names.")
        if kind == "python" or (kind == "name" and token.token != "."):
            _require_columns(
                _columns_in(token.token)[0] if kind == "python" else [token.token], names
            )
    response = _side(left, names)
    # formulaic's own dot cannot see a response inside a transform such as scale(y).
    right = _formula(
        text, [name for name in names if name not in (*response.sources, *reserved)]
    ).rhs
    if "1" not in right:
        raise ValueError(f"Every model has an intercept. Remove '- 1' or '0 +' from {text!r}.")
    return response, _side(right, names)


def _formula(text: str, names: Sequence[str]) -> Any:
    try:
        return Formula.from_spec(text, context={"__formulaic_variables_available__": names})
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"Cannot read the formula {text!r}: {reason}") from error


def _side(terms: Sequence[Any], names: Sequence[str]) -> Side:
    sources: list[str] = []
    as_factor: list[str] = []
    written = []
    for term in terms:
        parts = []
        for factor in term.factors:
            if factor.eval_method.value == "lookup":
                sources.append(factor.expr)
                parts.append(f"`{factor.expr}`")
            elif factor.eval_method.value == "python":
                used, is_factor = _columns_in(factor.expr)
                (as_factor if is_factor else sources).extend(used)
                parts.append(f"{{{factor.expr}}}")
            elif str(term) != "1":
                raise ValueError(f"Write the constant in the term {str(term)!r} inside I().")
        written += [":".join(parts)] if parts else []
    if both := set(sources) & set(as_factor):
        raise ValueError(f"The formula uses {checks.listing(both)} both inside C() and outside it.")
    _require_columns([*sources, *as_factor], names)
    return Side(
        " + ".join(["1", *written]),
        tuple(dict.fromkeys(sources + as_factor)),
        tuple(dict.fromkeys(as_factor)),
    )


def _require_columns(used: Sequence[str], names: Sequence[str]) -> None:
    for name in used:
        if name not in names:
            raise ValueError(
                f"The formula uses {name!r}, which is not a column. "
                f"{checks.suggestion(name, names)} Put a name with spaces or signs in `backticks`."
            )


def _columns_in(expression: str) -> tuple[list[str], bool]:
    """The columns that an expression reads, and whether it is C(column). Refuses other code."""
    aliases: dict[str, str] = {}
    tree = ast.parse(sanitize_variable_names(expression, {}, aliases), mode="eval")
    functions = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    columns, pending = [], list[ast.AST]([tree])
    while pending:
        node = pending.pop()
        if id(node) in functions:
            name = ast.unparse(node)
            allowed = name in _FUNCTIONS or name.removeprefix("np.") in _EXTRA_FUNCTIONS
        elif isinstance(node, ast.Name):
            columns.append(aliases.get(node.id, node.id))
            allowed = True
        elif isinstance(node, ast.Constant):
            allowed = not isinstance(node.value, str | bytes) or not re.search(
                r"""["'\\`]""", repr(node.value)[1:-1]
            )
        else:
            allowed = isinstance(node, (*_SYNTAX, ast.Call))
            pending += reversed(list(ast.iter_child_nodes(node)))
        if not allowed:
            raise ValueError(
                f"A formula cannot contain {ast.unparse(node)!r}. Use arithmetic and "
                f"{', '.join(sorted(_FUNCTIONS))}, or add the column to the table first. Inside "
                "a function, put a name with a dot in `backticks`."
            )
        if advice := _misreading(node):
            raise ValueError(f"In the formula's {expression!r}, {advice}.")
    if not columns:
        raise ValueError(f"The formula's {expression!r} uses no column. Remove it.")
    is_factor = re.search(r"\bC\(", ast.unparse(tree)) is not None
    if is_factor and not re.fullmatch(r"C\(\w+\)", ast.unparse(tree)):
        raise ValueError(
            f"Write {expression!r} as C(column). To choose the reference level, make the column "
            "a pandas Categorical with that level first."
        )
    return columns, is_factor


def _misreading(node: ast.AST) -> str:
    """Advice on an expression that NumPy would not read as an R user means it."""
    match node:
        case ast.BinOp(op=ast.BitXor()):
            return "write a power as **, not ^"
        case ast.BinOp(left, ast.Add() | ast.Sub(), right) if _is_logical(left) and _is_logical(
            right
        ):
            return "count conditions as 1*(a > 0) + 1*(b > 0), or join them with |"
        case ast.Call(function, arguments, keywords):
            name = ast.unparse(function).removeprefix("np.")
            count = 3 if name == "where" else getattr(_EXTRA_FUNCTIONS.get(name), "nin", None)
            if count and (keywords or len(arguments) != count):
                return f"{name} takes exactly {count} argument{'s' * (count > 1)}"
            if name in ("cr", "cc") and all(keyword.arg != "constraints" for keyword in keywords):
                return "add constraints='center', or the spline would repeat the intercept"
    return ""


def _is_logical(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.Mult(), right):
            return _is_logical(left) and _is_logical(right)
        case ast.UnaryOp(ast.Invert(), inner) | ast.Call(ast.Name("I"), [inner]):
            return _is_logical(inner)
    return isinstance(node, ast.Compare)


def learn(side: Side, frame: pd.DataFrame, categorical: Sequence[Hashable], remedy: str) -> Recipe:
    """Fit the transforms to the training rows. As in R, text columns become factors."""
    declared = [*categorical, *side.as_factor]
    factors = [name for name in side.sources if name in declared or tables.is_text(frame[name])]
    identifiers = [re.sub(r"\W", "_", name) for name in side.sources]
    if len(set(identifiers)) < len(identifiers):
        # formulaic would give one a random alias, and new data would miss its transform's state.
        alike = [
            n for n, i in zip(side.sources, identifiers, strict=True) if identifiers.count(i) > 1
        ]
        raise ValueError(f"The names {checks.listing(alike)} are too alike. Rename one.")
    recipe = Recipe(side.sources, learn_levels(frame, factors, declared), (), side.text)
    spec = _materialise(recipe, read_sources(frame, side.sources, recipe.levels, remedy)).model_spec
    for expression, (kind, _) in spec.encoder_state.items():
        if kind.value == "categorical" and not (expression in factors or expression[:2] == "C("):
            raise ValueError(f"{expression!r} gives text. Add it to the table as a column first.")
    terms = [
        Term(
            str(term),
            tuple(spec.column_names[column] for column in columns),
            tuple(part for factor in term.factors for part in parts_of(factor.expr, side.sources)),
        )
        for term, columns in spec.term_indices.items()
        if str(term) != "1"
    ]
    return dataclasses.replace(recipe, terms=tuple(terms), transform_state=spec.transform_state)


def evaluate(recipe: Recipe, values: Floats, index: pd.Index) -> Floats:
    """The regression columns for the rows that `read_sources` gave."""
    matrix = np.asarray(_materialise(recipe, values), dtype=float)[:, 1:]
    tables.refuse_not_finite(
        matrix, recipe.columns, index, "The formula's transform is not defined for those rows."
    )
    return matrix


def _materialise(recipe: Recipe, values: Floats) -> Any:
    frame = pd.DataFrame(values, columns=list(recipe.sources))
    for name, levels in recipe.levels.items():
        frame[name] = pd.Categorical.from_codes(frame[name].astype(int), levels)
    formula = _formula(str(recipe.formula), [])
    _side(formula, list(frame))  # the text may have come from a file
    spec = ModelSpec(
        formula=formula,
        na_action="ignore",
        output="numpy",
        transform_state=copy.deepcopy(recipe.transform_state),
    )
    try:
        with np.errstate(all="ignore"):
            return spec.get_model_matrix(frame, context=_EXTRA_FUNCTIONS)
    except FormulaicError as error:
        raise ValueError(f"Cannot evaluate the formula: {error}") from error
