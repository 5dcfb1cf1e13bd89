"""How a table's columns become the columns of a regression, for training and new data alike."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge.arrays import Floats, Integers
from bmsbridge.design import tables
from bmsbridge.design.tables import Level

MOST_LEVELS = 200
PERCENTILES = (0, 5, 10, 25, 50, 75, 90, 95, 100)
ALIASED = "aliased columns"  # the entry of `transform_state` for terms that lost columns
RELATION_ERROR = 1e-8  # relative, in a relation among the columns that all training rows obey


@dataclass(frozen=True)
class Term:
    """A covariate: columns that enter or leave a model together."""

    name: Hashable
    columns: tuple[Hashable, ...]
    parts: tuple[Hashable, ...]  # the variables that it multiplies; one for a main effect


@dataclass(frozen=True)
class Recipe:
    """Plain values only, so that it can be saved."""

    sources: tuple[Hashable, ...]  # the table's columns that are read
    levels: dict[Hashable, tuple[Level, ...]]  # of the categorical sources
    terms: tuple[Term, ...]
    formula: str | None = None
    transform_state: dict[str, Any] = field(default_factory=dict)
    # Of the numeric sources. A saved fit keeps these `PERCENTILES` in place of its rows.
    percentiles: dict[Hashable, tuple[float, ...]] = field(default_factory=dict)

    @property
    def columns(self) -> list[Hashable]:
        return [column for term in self.terms for column in term.columns]

    @property
    def is_plain(self) -> bool:
        """Whether the regression's columns are the sources as they stand."""
        return self.formula is None and not self.levels

    def estimable(self, coded: Floats) -> Floats:
        aliased = self.transform_state.get(ALIASED)
        return coded if aliased is None else coded @ aliased["mixing"]


def term_of_column(terms: Sequence[Term]) -> Integers:
    return np.repeat(np.arange(len(terms)), [len(term.columns) for term in terms])


def column_order(terms: Sequence[Term], term_order: Integers) -> Integers:
    return np.argsort(np.argsort(term_order)[term_of_column(terms)], kind="stable")


def read_sources(
    frame: pd.DataFrame,
    sources: Sequence[Hashable],
    levels: dict[Hashable, tuple[Level, ...]],
    remedy: str,
) -> Floats:
    """A column for each source: its numbers, or the positions of its levels."""
    if levels:
        frame = frame.copy(deep=False)
        for name in levels:
            frame[name] = tables.level_codes(frame[name], name, levels[name])
    return tables.finite_matrix(frame, sources, remedy)


def learn_levels(
    frame: pd.DataFrame, names: Sequence[Hashable], declared: Sequence[Hashable]
) -> dict[Hashable, tuple[Level, ...]]:
    levels = {}
    for name in names:
        tables.refuse_stray_words(frame[name], name, declared=name in declared)
        levels[name] = tables.levels_of(frame[name])
        count = len(levels[name])
        if count < 2:
            raise ValueError(f"Column {name!r} is constant: it has {count} level(s). Leave it out.")
        if count > min(len(frame) - 2, MOST_LEVELS):
            raise ValueError(
                f"Column {name!r} has {count} levels in {len(frame)} rows, too many for a "
                "covariate. If it labels the rows, leave it out; otherwise merge levels, or name "
                "it in fixed_effects=."
            )
    return levels


def plain_recipe(
    frame: pd.DataFrame, sources: Sequence[Hashable], categorical: Sequence[Hashable]
) -> Recipe:
    """A term for each column. The first level of a categorical one is its reference."""
    levels = learn_levels(frame, [name for name in sources if name in categorical], categorical)
    terms = [
        Term(
            name,
            tuple(f"{name}[T.{level}]" for level in levels[name][1:])
            if name in levels
            else (name,),
            parts_of(name, sources),
        )
        for name in sources
    ]
    return Recipe(tuple(sources), levels, tuple(terms))


def parts_of(name: Hashable, sources: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """BMS marks the interaction of the columns a and b by naming it "a#b"."""
    if isinstance(name, str) and "#" in name:
        parts = tuple(name.split("#"))
        if all(parts) and any(part in sources for part in parts):
            return parts
    return (name,)
