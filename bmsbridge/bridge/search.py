"""Run BMS on a model space: fit a list of models, or run a chain of its sampler."""

import math
from typing import Any, NamedTuple

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats
from bmsbridge.bridge import session
from bmsbridge.families.gaussian.space import GaussianSpace

# BMS fails on fewer covariates, so smaller tables get columns that no model uses.
_FEWEST_COLUMNS = 2


class ListedFits(NamedTuple):
    """BMS's numbers, a row a model, in the units of `GaussianSpace`. Absent columns hold zeros."""

    log_bayes_factor: Floats
    residual: Floats
    coefficients: Floats  # (models, p), by least squares
    inverse_diagonal: Floats  # (models, p)
    mean: Floats  # (models, p), posterior
    square: Floats  # (models, p), the posterior second moment


def fit_listed(space: GaussianSpace, g: float, included: Flags) -> ListedFits:
    """Have BMS fit each of the non-singular (models, k) term indicators, under a constant g."""
    present = space.columns_of(included)
    padded = np.pad(present, ((0, 0), (0, _padding(space))))
    found = session.call("fit_listed", **_regression(space, g), present=padded.T)

    def spread(name: str) -> Floats:
        values = np.zeros(present.shape)
        values[present] = found[name]
        return values

    # The response has length one, which makes the null model's log likelihood zero.
    by_column = map(spread, ["coefficients", "inverse_diagonal", "mean", "square"])
    residual = np.maximum(found["residual"] - _margin(g), 0)
    return ListedFits(found["log_likelihood"], residual, *by_column)


def run_chain(
    space: GaussianSpace,
    g: float,
    size_log_weights: Floats,
    start: Flags,
    steps: int,
    seed: int,
) -> Flags:
    """One chain of BMS's reversible-jump sampler over the terms of ``space``.

    The chain visits each legal model in proportion to its Bayes factor times its prior weight
    from size, dilution and term weights. No legal model may be singular.

    Parameters
    ----------
    space : GaussianSpace
        With at least one free term.
    g : float
        The constant g.
    size_log_weights : (k + 1,)
        The log prior weight of each single model of a size. Minus infinity excludes the size.
    start : (k,)
        A legal model. Pass a chain's last row to continue it.
    steps : int
        The number of proposals.
    seed : int
        The same seed gives the same chain.

    Returns
    -------
    (steps, k) term indicators of the model after each step, repeats included.
    """
    if not space.allows(start[None])[0] or not np.isfinite(size_log_weights[start.sum()]):
        raise ValueError("A chain must start at a legal model with a positive prior weight.")
    terms = space.n_terms
    term_of = np.repeat(
        [terms + 1, *range(1, terms + 1), terms + 2],
        [space.n_always, *space.term_widths, _padding(space)],
    )
    visited = session.call(
        "run_chain",
        **_regression(space, g),
        term_of=term_of,
        requires=np.argwhere(space.requires) + 1,
        most_columns=space.max_columns,
        size_log_weights=np.where(np.arange(terms + 1) > space.max_size, -np.inf, size_log_weights),
        term_log_weights=space.term_log_weights,
        dilution=space.dilution,
        start=start.astype(float),
        steps=checks.whole_number("steps", steps, 1),
        seed=session.r_seed(seed),
    )
    return np.ascontiguousarray(visited.T)


def _padding(space: GaussianSpace) -> int:
    return max(_FEWEST_COLUMNS - space.n_columns, 0)


def _margin(g: float) -> float:
    """Added to every residual, because BMS stops when rounding makes one negative."""
    return 0.5 / (1 + g)


def _regression(space: GaussianSpace, g: float) -> dict[str, Any]:
    """A few centred rows, response first, with the cross-products of the whole table."""
    session.require("BMS")
    width = len(space.factor)
    factor = np.eye(width + _padding(space))
    factor[:width, :width] = np.roll(space.factor, 1, axis=1)
    # No covariate reaches this row, so lengthening the response here changes no coefficient.
    factor[width - 1, 0] = math.sqrt(space.factor[-1, -1] ** 2 + _margin(g))
    centred = np.linalg.qr(np.ones((len(factor) + 1, 1)), "complete").Q[:, 1:]  # and orthonormal
    return {
        "data": centred @ factor,
        "rows": space.dof + 1,
        "g": g,
        # The g-prior depends only on total + g × residual, so this takes the margin out again.
        "total": 1 - g * _margin(g),
    }
