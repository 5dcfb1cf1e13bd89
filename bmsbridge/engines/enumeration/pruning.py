"""A quick search that tells the enumeration what to decide first and what it may skip."""

import dataclasses
import math

import numpy as np

from bmsbridge.arrays import Floats, Integers, log, normalised
from bmsbridge.engines.enumeration.plan import LANE_TERMS
from bmsbridge.engines.enumeration.workspace import largest_size
from bmsbridge.evidence.models import ModelFits
from bmsbridge.families.gaussian import shrinkage
from bmsbridge.families.gaussian.problem import Problem, fit_models
from bmsbridge.families.gaussian.space import GaussianSpace, triangular_factor

# All skipped models together hold less than this share of their size's weight, ...
NEGLIGIBLE_SHARE = 1e-11
# ... and add less than this to any second moment of the standardised coefficients.
_NEGLIGIBLE_MOMENT = 1e-8
_LARGE_INFLATION = 1e6
_PARTICLES, _FLATTENING = 32, 0.5
_LEAST_LOG_RESIDUAL, _BISECTIONS = -70.0, 32


def forward_selection(problem: Problem) -> tuple[list[int], Floats]:
    """The terms in the order that they enter, and a lower bound on each size's ln L_j."""
    space = problem.space
    floor = np.full(largest_size(space) + 1, -np.inf)
    entered: list[int] = []
    current = np.zeros(space.n_terms, dtype=bool)
    floor[0] = fit_models(problem, current[None]).log_weight[0]
    for size in range(1, len(floor)):
        candidates = current | np.eye(space.n_terms, dtype=bool)
        terms = np.flatnonzero(space.allows(candidates) & ~current)
        if not len(terms):
            break
        log_weights = fit_models(problem, candidates[terms]).log_weight
        floor[size] = np.logaddexp.reduce(log_weights)
        entered.append(int(terms[log_weights.argmax()]))
        current[entered[-1]] = True
    return entered, floor


def estimated_evidence(problem: Problem) -> Floats:
    """The log of an unbiased estimate of each L_j, from a few models that grow a term at a time."""
    space, random = problem.space, np.random.default_rng(0)
    estimate, single = np.full(largest_size(space) + 1, -np.inf), np.eye(space.n_terms, dtype=bool)
    fits = fit_models(problem, np.zeros((1, space.n_terms), dtype=bool))
    log_copies = np.zeros(1)  # how many models each of these stands for
    for size in range(len(estimate)):
        log_masses = fits.log_weight + log_copies
        if not np.isfinite(log_masses).any():
            break
        estimate[size] = np.logaddexp.reduce(log_masses)
        # Flattened chances keep models alive whose terms help only together.
        chances = (_PARTICLES * normalised(_FLATTENING * log_masses)).clip(max=1)
        drawn = np.flatnonzero(np.diff(np.floor(chances.cumsum() + random.random()), prepend=0))
        row, added = np.nonzero(~fits.included[drawn])
        grown = fits.included[drawn[row]] | single[added]
        legal = space.allows(grown)
        fits, parent = fit_models(problem, grown[legal]), drawn[row[legal]]
        log_copies = log_copies[parent] - np.log(chances[parent])
        log_copies += log(_chances_of_being_last(space, fits)[single[added[legal]]])
    return estimate


def _chances_of_being_last(space: GaussianSpace, fits: ModelFits) -> Floats:
    """Any chances leave the estimate unbiased. The weight without each term makes it accurate."""
    squares = fits.mean**2 / np.where(fits.variance > 0, fits.variance, np.inf)
    squares = np.add.reduceat(squares, space.term_starts[:-1], axis=1)
    needed = space.requires.any() and fits.included @ space.requires
    log_weights = -space.dof / 2 * np.log1p(squares / space.dof) - space.term_log_weights
    return normalised(np.where(fits.included > needed, log_weights, -np.inf))


def decision_order(space: GaussianSpace, entered: list[int], suffix: int) -> Integers:
    """Strong terms first, so that leaving one out prunes early, and the weakest across the lanes.

    Nearly dependent terms lead, since the prefix handles them without loss. The order is kept
    where it has a meaning: among terms tied by heredity, and for the test for a singular model.
    """
    if not space.full_rank:
        return np.arange(space.n_terms)
    inflation = np.square(np.linalg.inv(space.factor[:-1, :-1])).sum(axis=1)
    dependent = np.maximum.reduceat(inflation, space.term_starts[:-1]) > _LARGE_INFLATION
    tied = space.requires.any(axis=0) | space.requires.any(axis=1)
    ranked = [term for term in dict.fromkeys([*entered, *range(space.n_terms)]) if not tied[term]]
    ranked.sort(key=lambda term: (not dependent[term], space.term_widths[term] == 1))
    ranked[:0] = np.flatnonzero(tied).tolist()
    strong = max(space.n_terms - suffix - LANE_TERMS, int((dependent | tied).sum()), 0)
    weakest = min(strong + suffix, space.n_terms)
    if (space.term_widths[ranked[strong:]] > 1).any():
        return np.array(ranked)
    return np.array([*ranked[:strong], *ranked[weakest:], *ranked[strong:weakest]])


def column_order(space: GaussianSpace, order: Integers) -> Integers:
    starts = space.term_starts
    terms = [np.arange(starts[term], starts[term + 1]) for term in order]
    return np.concatenate([np.arange(space.n_always), *terms])


def reordered(space: GaussianSpace, order: Integers) -> GaussianSpace:
    if (np.diff(order) == 1).all():
        return space
    return dataclasses.replace(
        space,
        factor=triangular_factor(space.factor[:, [*column_order(space, order), -1]]),
        term_starts=np.cumsum([space.n_always, *space.term_widths[order]]),
        term_log_weights=space.term_log_weights[order],
        requires=space.requires[np.ix_(order, order)],
    )


def residual_cutoffs(problem: Problem, floor: Floats) -> Floats:
    """For each size, a residual above which any model of that size or larger is negligible.

    Under every g-prior, the Bayes factor falls with the residual and with the number of columns.
    A determinant of correlations is at most one, so dilution can only lower a weight.
    """
    space, sizes = problem.space, len(floor)
    if not space.full_rank or space.dilution < 0:
        return np.full(sizes, np.inf)
    share = min(NEGLIGIBLE_SHARE, _NEGLIGIBLE_MOMENT * space.smallest_singular_value**2)
    fewest_columns = np.cumsum([space.n_always, *np.sort(space.term_widths)])[:sizes]
    most_log_prior = np.cumsum([0.0, *np.sort(space.term_log_weights)[::-1]])[:sizes]
    log_counts = np.array([math.log(max(count, 1)) for count in space.size_counts[:sizes]])
    negligible = floor + math.log(share) - log_counts - most_log_prior
    columns = np.minimum(fewest_columns, space.max_columns)
    low, high = np.full(sizes, _LEAST_LOG_RESIDUAL), np.zeros(sizes)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        below = shrinkage.evaluate(problem.shrinkage, columns, np.exp(middle))[0] < negligible
        low, high = np.where(below, low, middle), np.where(below, middle, high)
    cutoffs = np.where(high < 0, np.exp(high), np.inf)
    cutoffs[fewest_columns > space.max_columns] = 0.0
    return np.maximum.accumulate(cutoffs[::-1])[::-1].copy()
