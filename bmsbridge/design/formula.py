"""From a formula to regression columns. formulaic codes the factors and their interactions."""

import copy
import dataclasses
import itertools
import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.utils.cast import as_columns

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design import expressions, tables
from bmsbridge.design.expressions import TOKEN, Variable
from bmsbridge.design.limits import refuse_oversize
from bmsbridge.design.notation import Product, Reader
from bmsbridge.design.recipe import Recipe, Term, learn_levels, parts_of, read_sources

_CODED = re.compile(r"v(?P<variable>\d+)(?P<suffix>\[(?P<contrast>T\.)?(?P<code>\d+)\])?")
_HIGHEST_POWER = 50


@dataclasses.dataclass(frozen=True)
class Side:
    """One side of a formula, parsed and checked."""

    products: tuple[Product, ...]

    @classmethod
    def of(cls, products: Sequence[Product]) -> Side:
        refuse_oversize(terms=sum(map(bool, products)))
        return cls(tuple(sorted(filter(None, products), key=len)))

    @cached_property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(itertools.chain(*self.products)))

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.columns(in_factor=False) + self.columns(in_factor=True)))

    def columns(self, *, in_factor: bool) -> list[str]:
        return [
            name
            for variable in self.variables
            if (variable.leading_levels is not None) == in_factor
            for name in variable.columns.values()
        ]


def parse(
    text: str, columns: Sequence[Hashable], reserved: Sequence[Hashable]
) -> tuple[Side, Side]:
    """Split "y ~ a * b" into its sides. A dot means all other ``columns`` but the ``reserved``."""
    names, tokens = [column for column in columns if isinstance(column, str)], TOKEN.findall(text)
    if "." in tokens and len(names) < len(columns):
        others = checks.listing(column for column in columns if column not in names)
        raise ValueError(f"A formula cannot use the columns {others}. Give them text names.")
    if "~" not in tokens[1:]:
        raise ValueError(f"Write the formula {text!r} as 'y ~ a + b'.")
    middle = tokens.index("~")
    left = Reader(tokens[:middle], names, names).read()
    if len(left.multiplied) != 1:
        raise ValueError(
            f"The formula {text!r} must have one response, as in 'log(y) ~ a + b'. Put arithmetic "
            "inside I()."
        )
    response = Side.of(left.products)
    unused = [name for name in names if name not in (*response.sources, *reserved)]
    right = Side.of(Reader(tokens[middle + 1 :], names, unused).read().products)
    if both := set(right.columns(in_factor=True)) & set(right.columns(in_factor=False)):
        raise ValueError(f"The formula uses {checks.listing(both)} both inside C() and outside it.")
    return response, right


def one_variable(text: str, columns: Sequence[Hashable]) -> Side:
    """A column, or arithmetic on columns."""
    names, tokens = [column for column in columns if isinstance(column, str)], TOKEN.findall(text)
    plain = len(tokens) == 1 or (
        tokens[1:2] == ["("] and tokens.count(")") == 1 and ")" in tokens[-1]
    )
    return Side.of(Reader(tokens if plain else ["I", "(", *tokens, ")"], names).read().products)


def _factors(side: Side, frame: pd.DataFrame, categorical: Sequence[Hashable]) -> list[str]:
    """As in R, text columns are factors too."""
    declared = [*categorical, *side.columns(in_factor=True)]
    return [name for name in side.sources if name in declared or tables.is_text(frame[name])]


def with_shared_margins(
    side: Side, frame: pd.DataFrame, categorical: Sequence[Hashable]
) -> tuple[Side, list[str]]:
    """Make a term of what two others both hold, such as the common slope x of f:x and g:x.

    R gives it to the first of them, and the second would then depend on its reference level.
    """
    factors, products, notes = _factors(side, frame, categorical), list(side.products), []
    numeric = {
        variable
        for variable in side.variables
        if variable.leading_levels is None and (variable.tree or variable.text not in factors)
    }
    known = set(map(frozenset, products))
    for place, second in enumerate(products):  # which grows
        for first in products[:place] if len(second) > 1 else ():
            shared = tuple(variable for variable in first if variable in second)
            differ_in_factors = numeric.isdisjoint(set(first) ^ set(second))
            if shared and differ_in_factors and frozenset(shared) not in known:
                known.add(frozenset(shared))
                products.append(shared)
                refuse_oversize(terms=len(products))
                notes.append(
                    f"{_name(shared)!r} was added as a covariate, since {_name(first)!r} and "
                    f"{_name(second)!r} both hold it."
                )
    return Side.of(products), notes


def _name(product: Product) -> str:
    return ":".join(v.written if v.tree is None and ":" in v.text else v.text for v in product)


def _parts(side: Side) -> dict[Variable, tuple[Hashable, ...]]:
    """What each variable multiplies. Beside x, I(x^2) is x twice."""
    powers = {variable: expressions.power_of(variable) for variable in side.variables}
    plain = {base: v.text for v, (base, degree) in reversed(powers.items()) if degree == 1}
    uses = Counter(base for base, _ in powers.values())
    return {
        variable: parts_of(plain.get(base, base), side.sources) * degree
        if uses[base] > 1 and degree <= _HIGHEST_POWER
        else parts_of(variable.text, side.sources)
        for variable, (base, degree) in powers.items()
    }


def learn(side: Side, frame: pd.DataFrame, categorical: Sequence[Hashable], remedy: str) -> Recipe:
    """Fit the transforms to the training rows."""
    sources, declared = side.sources, [*categorical, *side.columns(in_factor=True)]
    levels, parts = learn_levels(frame, _factors(side, frame, categorical), declared), _parts(side)
    chosen: dict[str, int] = {}
    for variable in (variable for variable in side.variables if variable.leading_levels):
        [name] = variable.columns.values()
        first = tables.level_codes(pd.Series(variable.leading_levels), name, levels[name])
        if chosen.setdefault(name, first[0]) != first[0]:
            raise ValueError(f"The formula gives {name!r} two reference levels. Choose one.")
        order = dict.fromkeys([*first, *range(len(levels[name]))])
        levels[name], chosen[name] = tuple(levels[name][code] for code in order), 0
    written = [":".join(variable.written for variable in product) for product in side.products]
    recipe = Recipe(sources, levels, (), " + ".join(["1", *written]))
    values = _values(side, recipe, read_sources(frame, sources, levels, remedy), learning=True)
    spec, variables = _materialise(side, values, len(frame)).model_spec, side.variables

    def label(coded: re.Match[str]) -> str:
        variable, suffix = variables[int(coded["variable"])], coded["suffix"] or ""
        if isinstance(values[variable], pd.Categorical):
            level = levels[next(iter(variable.columns.values()))][int(coded["code"])]
            suffix = f"[{coded['contrast'] or ''}{level}]"
        return variable.text + suffix

    terms = [
        Term(
            _name(product),
            tuple(_CODED.sub(label, spec.column_names[column]) for column in columns),
            tuple(part for variable in product for part in parts[variable]),
        )
        for product, columns in zip(side.products, [*spec.term_indices.values()][1:], strict=True)
    ]
    return dataclasses.replace(recipe, terms=tuple(terms))


def evaluate(recipe: Recipe, sources: Floats, index: pd.Index) -> Floats:
    """The regression columns for the rows that `read_sources` gave."""
    names = [str(name) for name in recipe.sources]
    side = Side.of(Reader(TOKEN.findall(str(recipe.formula)), names).read().products)
    recipe = dataclasses.replace(recipe, transform_state=copy.deepcopy(recipe.transform_state))
    coded = _materialise(side, _values(side, recipe, sources, learning=False), len(index))
    matrix = np.asarray(coded, dtype=float)[:, 1:]
    widths = [len(columns) for columns in coded.model_spec.term_indices.values()][1:]
    tables.refuse_not_finite(
        matrix,
        [term.name for term, width in zip(recipe.terms, widths, strict=True) for _ in range(width)],
        index,
        "The formula's transform is not defined for those rows.",
    )
    return matrix


def _values(side: Side, recipe: Recipe, sources: Floats, *, learning: bool) -> dict[Variable, Any]:
    """Each variable's values. An oversize design is refused before its columns are built."""
    frame = pd.DataFrame(sources, columns=list(recipe.sources))
    for name, levels in recipe.levels.items():
        frame[name] = pd.Categorical.from_codes(frame[name].astype(int), levels)
    values: dict[Variable, Any] = {}
    spans: dict[frozenset[Variable], int] = {frozenset(): 0}  # the columns that each set adds
    widths: dict[Variable, int] = {}
    for product in side.products:
        for variable in (variable for variable in product if variable not in values):
            found = expressions.evaluate(variable, frame, recipe.transform_state, learning)
            if isinstance(getattr(found, "dtype", None), pd.CategoricalDtype):
                count = len(found.cat.categories)
                found = pd.Categorical.from_codes(found.cat.codes, pd.RangeIndex(count))
                widths[variable] = count - 1
            else:
                columns = as_columns(found)
                widths[variable] = len(columns) if isinstance(columns, dict) else 1
                found = found if isinstance(columns, dict) else np.asarray(found, dtype=float)
            values[variable] = found
        # A product brings with it the margins of its factors that no earlier term has.
        choices = [
            [{v}, set()] if isinstance(values[v], pd.Categorical) else [{v}] for v in product
        ]
        whole = math.prod(widths[v] + len(c) - 1 for v, c in zip(product, choices, strict=True))
        refuse_oversize(columns=whole - 1)
        for chosen in itertools.product(*choices):
            margin = frozenset[Variable]().union(*chosen)
            spans.setdefault(margin, math.prod(widths[variable] for variable in margin))
        refuse_oversize(rows=len(frame), columns=sum(spans.values()))
    return values


def _materialise(side: Side, values: dict[Variable, Any], rows: int) -> Any:
    """formulaic sees numbered variables and levels, so no name can be misread."""
    alias = {variable: f"v{number}" for number, variable in enumerate(side.variables)}
    terms = [":".join(alias[variable] for variable in product) for product in side.products]
    factors = {alias[v]: found for v, found in values.items() if isinstance(found, pd.Categorical)}
    spec = ModelSpec.from_spec(" + ".join(["1", *terms]), na_action="ignore", output="numpy")
    with np.errstate(all="ignore"):
        return spec.get_model_matrix(
            pd.DataFrame(factors, index=range(rows)),
            context={alias[variable]: found for variable, found in values.items()},
        )
