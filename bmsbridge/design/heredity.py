"""Which terms may enter a model only beside others."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Flags
from bmsbridge.design.recipe import Recipe, Term


def margins(terms: Sequence[Term]) -> Flags:
    """``[t, u]``: term u is a lower-order term of the interaction or power t."""
    found = np.zeros((len(terms), len(terms)), dtype=bool)
    children = [child for child, term in enumerate(terms) if len(term.parts) > 1]
    parts = [Counter(map(str, term.parts)) for term in terms if children]
    for child in children:
        found[child] = [other < parts[child] for other in parts]
    return found


def requirements(recipe: Recipe, heredity: bool | None) -> Flags:
    """The margins that each term needs. None binds a formula's interactions, but no "a#b"."""
    requires = margins(recipe.terms)
    if heredity is None:
        columns = set(recipe.sources)
        requires[[term.name in columns for term in recipe.terms]] = False
    elif not checks.flag("heredity", heredity):
        requires[:] = False
    elif not requires.any():
        raise ValueError(
            "heredity=True, but no covariate is an interaction of others. Write them as a*b in "
            "a formula, or name a product column 'a#b'."
        )
    return requires
