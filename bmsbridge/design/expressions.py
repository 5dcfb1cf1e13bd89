"""One variable of a formula: a column, a factor, or arithmetic on columns.

A formula is stored in saved fits and may come from a command line, so nothing is handed to
Python's ``eval``. Only the operators and functions listed here are carried out.
"""

import ast
import functools
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from bmsbridge import checks
from bmsbridge.arrays import expit, logit
from bmsbridge.design.limits import refuse_oversize

# Further functions by name, and operators by their class in `ast`, which outrank those here.
type Vocabulary = Mapping[Any, Callable[..., Any]]

_LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"
NUMBER = re.compile(rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{_LETTER})")
NAME = re.compile(rf"`(?:[^`]|``)*`|(?!{NUMBER.pattern}){_LETTER}+")
TOKEN = re.compile(
    rf"""{NUMBER.pattern}|{NAME.pattern}|"[^"]*"|'[^']*'|%(?:in|/|)%|\*\*|//|[<>=!]=|\S"""
)

_NUMPY = (
    "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "power", "abs", "sign",
    "floor", "ceil", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan",
    "atan2", "asinh", "acosh", "atanh", "arcsin", "arccos", "arctan", "arctan2", "arcsinh",
    "arccosh", "arctanh", "minimum", "maximum", "where",
)  # fmt: skip
_ROW_WISE: dict[str, Any] = {name: getattr(np, name) for name in _NUMPY} | {
    "log": lambda x, base=math.e: np.log(x) / np.log(base),
    "ln": np.log,
    "round": lambda x, digits=0: np.round(x, digits),
    "ceiling": np.ceil,
    "logit": logit,
    "qlogis": logit,
    "expit": expit,
    "plogis": expit,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "ifelse": np.where,
    "as.numeric": lambda x: 1.0 * x,
    "I": lambda x: x,
}
_BASES = ("poly", "bs", "cr", "cc")
STATISTICS = frozendict(mean="mean", median="median", sd="std")  # with their names in pandas
LEARNED = ("center", "scale", *STATISTICS, *_BASES)
_FACTORS = ("C", "factor", "as.factor", "relevel")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: lambda base, power: (1.0 * base) ** power, ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_, ast.USub: operator.neg, ast.UAdd: operator.pos,
    ast.Invert: operator.invert, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_SYNTAX = (
    ast.BinOp, ast.UnaryOp, ast.Compare, ast.keyword, ast.List, ast.Tuple, ast.Load, ast.Call,
    ast.Name, ast.Constant, *_OPERATORS,
)  # fmt: skip
_R_SIGNS = {"^": "**", "%%": "%", "%/%": "//", "%in%": "in"}
# Where logic is in the vocabulary, it binds more loosely than comparisons, as in R and Stata.
_LOGIC = {"&": "and", "|": "or", "!": "not", "~": "not"} | {
    word: word for word in ("and", "or", "not", "in")
}
_R_CONSTANTS = {"TRUE": "True", "T": "True", "FALSE": "False", "F": "False", "pi": repr(np.pi)}
_OUR_SPELLING = {
    "ns": "write a natural spline as cr(x, df=3, constraints='center')",
    "s": "write a smooth as cr(x, df=3, constraints='center')",
    "cbind": "give the successes as the response, and their number of trials in trials=",
    "interaction": "write an interaction as a:b",
    "ordered": "write a factor as C(column)",
    "min": "write the smaller of two values as pmin(a, b)",
    "max": "write the larger of two values as pmax(a, b)",
    "cut": "write each class as a condition, such as I((x > 0) & (x <= 5))",
    "is.na": "ask for a gap with missing(x), in a step",
}


@dataclass(frozen=True)
class Variable:
    text: str
    tree: ast.expr | None = field(default=None, compare=False)  # None for a column as it stands
    columns: dict[str, str] = field(default_factory=dict, compare=False)  # by their spelling
    # For a declared factor, the levels that are to come first.
    leading_levels: tuple[Any, ...] | None = field(default=None, compare=False)

    @property
    def written(self) -> str:
        """As it is stored, and read again."""
        return f"`{self.text.replace('`', '``')}`" if self.tree is None else f"{{{self.text}}}"


def power_of(variable: Variable) -> tuple[str, int]:
    """The base and the whole exponent, up to a shift and a scale: x and 2 for I(x^2 / 100)."""

    @functools.cache
    def read(node: ast.expr) -> tuple[str, int]:
        match node:
            case ast.Name(spelling):
                return variable.columns[spelling], 1
            case (
                ast.Call(ast.Name("I" | "center" | "scale"), [inner])
                | ast.BinOp(inner, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), ast.Constant())
                | ast.BinOp(ast.Constant(), ast.Add() | ast.Sub() | ast.Mult(), inner)
                | ast.BinOp(inner, ast.Sub(), ast.Call(ast.Name("mean" | "median")))
            ):
                return read(inner)
            case ast.BinOp(inner, ast.Pow(), ast.Constant(int(times))) if times > 0:
                return read(inner)[0], times * read(inner)[1]
            case ast.Call(ast.Name("square" | "np.square"), [inner]):
                return read(inner)[0], 2 * read(inner)[1]
            case ast.BinOp(left, ast.Mult(), right) if read(left)[0] == read(right)[0]:
                return read(left)[0], read(left)[1] + read(right)[1]
        return ast.unparse(node), 1

    if variable.tree is None or variable.leading_levels is not None:
        return next(iter(variable.columns.values())), 1
    return read(variable.tree)


def column(name: str) -> Variable:
    return Variable(name, None, {name: name})


def find_column(spelling: str, names: Sequence[str]) -> str:
    """The column meant. Signs that look the same, such as the two forms of µ, are the same."""
    name = spelling[1:-1].replace("``", "`") if spelling[0] == "`" else spelling
    if name in names:
        return name
    plain = unicodedata.normalize("NFKC", name)
    alike = [other for other in names if unicodedata.normalize("NFKC", other) == plain]
    if len(alike) != 1:
        raise ValueError(
            f"The formula uses {name!r}, which is not a column. "
            f"{checks.suggestion(name, names)} Put a name with spaces or signs in `backticks`."
        )
    return alike[0]


def expression(
    tokens: Sequence[str], names: Sequence[str], more: Vocabulary = frozendict()
) -> Variable:
    """Read and check a call such as ``log(x + 1)``."""
    # Python's parser sees stand-ins, since it would refuse or normalise many names of columns.
    spellings: dict[str, str] = {}
    code = []
    for token in tokens:
        if token in _R_CONSTANTS and token not in names:
            code.append(_R_CONSTANTS[token])
        elif ast.And in more and token in _LOGIC and token not in names:
            code.append(_LOGIC[token])
        elif NAME.fullmatch(token) and token not in ("True", "False", "None"):
            code.append(f"v{len(spellings)}")
            spellings[code[-1]] = token
        else:
            code.append(_R_SIGNS.get(token, token))
    try:
        tree = ast.parse(" ".join(code), mode="eval").body
    except SyntaxError as error:
        raise ValueError(
            f"Cannot read {''.join(tokens)!r}. A formula cannot contain more than arithmetic, "
            "comparisons joined by & and |, and functions. Write 'not' as ~(...), and 'is' as ==."
        ) from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = spellings.get(node.id, node.id)
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = spellings.get(node.arg, node.arg)
    text = ast.unparse(tree)
    if factor := _factor(tree):
        return Variable(text, tree, {factor[0]: find_column(factor[0], names)}, factor[1])
    used = _spellings_in(tree, text, more)
    if not used:
        raise ValueError(
            f"The formula's {text!r} uses no column. Remove it, or put a column's name in "
            "`backticks`."
        )
    return Variable(text, tree, {spelling: find_column(spelling, names) for spelling in used})


def _factor(node: ast.expr) -> tuple[str, tuple[Any, ...]] | None:
    """The column and the leading levels, if ``node`` declares a factor."""
    match node:
        case ast.Call(ast.Name(name), [inner, *rest], keywords) if name in _FACTORS:
            found = (inner.id, ()) if isinstance(inner, ast.Name) else _factor(inner)
            options = [(None, value) for value in rest] + [(k.arg, k.value) for k in keywords]
        case _:
            return None
    match found and (name, options):
        case (_, []) if name != "relevel":
            return found
        case ("relevel", [(None | "ref", ast.Constant(str() as level))]) | (
            "C",
            [
                (
                    None | "contrasts",
                    ast.Call(ast.Name("Treatment"), [ast.Constant(level)], [])
                    | ast.Call(
                        ast.Name("Treatment"), [], [ast.keyword("reference", ast.Constant(level))]
                    ),
                )
            ],
        ) if found:
            return found[0], (level,)
        case (_, [("levels", ast.List(items) | ast.Call(ast.Name("c"), items))]) if found:
            if all(isinstance(item, ast.Constant) for item in items):
                return found[0], tuple(map(ast.literal_eval, items))
    return None


def _spellings_in(node: ast.AST, text: str, more: Vocabulary) -> list[str]:
    """The names that an expression reads. Refuses all but arithmetic and the listed functions."""
    listed = isinstance(node, ast.Compare) and [*map(type, node.ops)] == [ast.In] and ast.In in more
    if not listed and (advice := _misreading(node, more)):
        raise ValueError(f"In the formula's {text!r}, {advice}.")
    children, allowed, shown = list(ast.iter_child_nodes(node)), isinstance(node, _SYNTAX), node
    allowed |= type(node.op if isinstance(node, ast.BoolOp) else node) in more
    functions = {*_ROW_WISE, *LEARNED, *(name for name in more if isinstance(name, str))}
    if isinstance(node, ast.Call):
        shown = children.pop(0)
        allowed = ast.unparse(shown).removeprefix("np.") in (*functions, "c")
    if not allowed and ast.unparse(shown) in ("lag", "lead", "diff", "L", "D"):
        raise ValueError(
            "Take lags and differences before the fit, with bb.prepare or --step: 'along year', "
            "then 'last = lag(x)'."
        )
    if not allowed:
        raise ValueError(
            f"A formula cannot contain {ast.unparse(shown) or text!r}. Use arithmetic and "
            f"{', '.join(sorted([*functions, *_FACTORS]))}, or add the column to the "
            "table first, with bb.prepare or --step."
        )
    if isinstance(node, ast.Name):
        return [node.id]
    return [spelling for child in children for spelling in _spellings_in(child, text, more)]


def _misreading(node: ast.AST, more: Vocabulary) -> str:
    """Advice on an expression that NumPy would not read as an R user means it."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right) if _is_logical(left) and _is_logical(
            right
        ):
            return "count conditions as 1*(a > 0) + 1*(b > 0), or join them with |"
        case ast.Compare(ops=[ast.In()]):
            return "write the choices as (site == 'a') | (site == 'b')"
        case ast.Compare(ops=[_, _, *_]):
            return "put each comparison in brackets, as in (a > 0) & (b > 0)"
        case ast.Call(ast.Name(name), _, _) if name in _FACTORS:
            return (
                "write a factor as C(column), or with its reference level in quotes as "
                "relevel(column, ref='level'), and a condition as I(a > 0)"
            )
        case ast.Call(ast.Name(name), arguments, keywords):
            name = name.removeprefix("np.")
            function = _ROW_WISE.get(name)
            count = 3 if function is np.where else getattr(function, "nin", name in STATISTICS)
            if count and name not in more and (keywords or len(arguments) != count):
                return f"{name} takes exactly {count:d} argument{'s' * (count > 1)}"
            if name in ("cr", "cc") and all(keyword.arg != "constraints" for keyword in keywords):
                return "add constraints='center', or the spline would repeat the intercept"
            return _OUR_SPELLING.get(name, "")
    return ""


def _is_logical(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.Mult(), right):
            return _is_logical(left) and _is_logical(right)
        case ast.UnaryOp(ast.Invert(), inner) | ast.Call(ast.Name("I"), [inner]):
            return _is_logical(inner)
    return isinstance(node, ast.Compare)


def evaluate(
    variable: Variable,
    frame: pd.DataFrame,
    state: dict[str, Any],
    learning: bool,
    more: Vocabulary = frozendict(),
) -> Any:
    """The variable's values. While ``learning``, its transforms are added to ``state``."""
    known = {**_OPERATORS, **_ROW_WISE, **more}

    def operand(node: ast.expr) -> Any:
        if isinstance(found := value(node), str | bytes | list):
            raise TypeError(f"{ast.unparse(node)} is not a number")
        return found

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(spelling):
                return frame[variable.columns[spelling]]
            case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items):
                return [value(item) for item in items]
            case ast.UnaryOp(sign, inner):
                return known[type(sign)](operand(inner))
            case ast.BinOp(left, sign, right):
                return known[type(sign)](operand(left), operand(right))
            case ast.BoolOp(sign, conditions):
                return known[type(sign)](*map(operand, conditions))
            case ast.Compare(left, [sign], [right]):
                return known[type(sign)](value(left), value(right))
            case ast.Call(ast.Name(name), arguments, keywords):
                name, given = name.removeprefix("np."), [value(each) for each in arguments]
                named = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                if name in known:
                    return known[name](*given, **named)
                key = ast.unparse(node) if learning else _state_key(ast.unparse(node), state)
                if name in _BASES:
                    _check_basis(name, given, named, learning)
                learned = state.setdefault(key, {}) if learning else state[key]
                if name in STATISTICS:
                    found = float(pd.Series(given[0]).agg(STATISTICS[name]))
                    return np.full(len(frame), learned.setdefault(name, found))
                return TRANSFORMS[name](*given, **named, _state=learned)
        return ast.literal_eval(node)

    if variable.tree is None or variable.leading_levels is not None:
        return frame[next(iter(variable.columns.values()))]
    try:
        with np.errstate(all="ignore"):
            values = value(variable.tree)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot evaluate the formula's {variable.text!r}: {error}") from error
    if not isinstance(values, dict) and getattr(values, "dtype", np.dtype("O")).kind not in "biuf":
        raise ValueError(f"{variable.text!r} gives text, where numbers are needed.")
    return values


def _state_key(call: str, state: dict[str, Any]) -> str:
    """Saved fits may spell a name as an identifier: scale(`x 2`) as scale(x_2)."""

    def identifier(name: re.Match[str]) -> str:
        return "_" * name[1][0].isdigit() + re.sub(r"\W", "_", name[1])

    return call if call in state else re.sub("`([^`]+)`", identifier, call)


def _check_basis(name: str, given: list[Any], named: dict[str, Any], learning: bool) -> None:
    asked = [*given[1:2], *given[3:4] * (name == "bs"), named.get("df"), named.get("degree")]
    sizes = [size for size in asked if size is not None]
    if np.ndim(given[0]) != 1 or not all(isinstance(size, int) for size in sizes):
        raise ValueError(f"{name} takes one column and a whole number, as in {name}(x, 3).")
    width = max(sizes, default=1)
    refuse_oversize(rows=len(given[0]), columns=width)
    if learning and name == "poly" and width >= (distinct := len(np.unique(given[0]))):
        raise ValueError(f"The degree must be below the number of distinct values, {distinct}.")
