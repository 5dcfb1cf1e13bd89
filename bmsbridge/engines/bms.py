"""The BMS engine: R's BMS fits every model."""

import math
from dataclasses import fields, replace

import numpy as np

from bmsbridge import bridge
from bmsbridge.arrays import Flags
from bmsbridge.design.space import MOST_LISTED_MODELS, ModelSpace
from bmsbridge.evidence.conditioning import gram_error
from bmsbridge.evidence.least_squares import LeastSquares, least_squares
from bmsbridge.evidence.models import ModelFits, fit_models
from bmsbridge.evidence.problem import Problem, RunOptions
from bmsbridge.evidence.record import Evidence
from bmsbridge.evidence.table import tabulate
from bmsbridge.priors.g import CONSTANT
from bmsbridge.progress import progress_bar

LARGEST_ERROR = 1e-8
# Long lists slow R's garbage collector, and progress is reported between batches.
_BATCH = 2048


def enumerate_models(problem: Problem, options: RunOptions) -> Evidence:
    """Fit every legal model in BMS, in time linear in their number."""
    space = problem.space
    if not space.listable:
        raise ValueError(
            f"BMS cannot enumerate {space.model_count:,} models; the limit is "
            f"{MOST_LISTED_MODELS:,}, or fewer with many columns. "
            'Use engine="native", or search="sample".'
        )
    require_accuracy(problem)
    included = space.all_models()
    parts = []
    with progress_bar("Fitting in BMS", len(included), show=options.progress) as advance:
        for batch in _batches(included):
            parts.append(_fit(problem, batch))
            advance(len(batch))
    models = ModelFits(
        *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(ModelFits))
    )
    return Evidence("bms", tabulate(models, models.log_weight), models=models)


def require_accuracy(problem: Problem) -> None:
    if reason := obstacle(problem):
        raise ValueError(f'BMS cannot fit this accurately: {reason}. Use engine="native".')


def obstacle(problem: Problem) -> str | None:
    """Why BMS cannot fit these models accurately, or None if it can. Does not start R.

    Where the table as a whole is ill-conditioned, as it always is with fewer rows than columns,
    the legal models decide: all of them if they can be listed, or else a sample of the largest.
    """
    space = problem.space
    if not space.factor.any(axis=0).all():
        return "a column is constant"
    # No model loses more to BMS's inverse than the one with every column.
    everything = least_squares(space, np.ones((1, space.n_terms), dtype=bool))
    if gram_error(problem) + _worst_error(problem, everything) <= LARGEST_ERROR:
        return None
    suspects = space.all_models()[::-1] if space.listable else _large_models(space)
    for batch in _batches(suspects):
        error = _worst_error(problem, least_squares(space, batch))
        if math.isinf(error):
            return "some models are singular, because their columns are linearly dependent"
        if error > LARGEST_ERROR:
            return (
                "the columns are so nearly dependent, or the fit so nearly perfect, that a log "
                f"marginal likelihood could be off by {error:.0e}"
            )
    return None


def _batches(included: Flags) -> list[Flags]:
    return [included[first : first + _BATCH] for first in range(0, len(included), _BATCH)]


def _fit(problem: Problem, included: Flags) -> ModelFits:
    space, g = problem.space, problem.g
    # BMS's EBL and hyper-g are unreliable, and it divides by g. Its least squares serve any g.
    own_posterior = g.kind == CONSTANT and g.value > 0
    found = bridge.fit_listed(space, g.value if own_posterior else 1.0, included)
    # BMS has no dilution prior and reports no determinants.
    log_determinant = (
        least_squares(space, included).log_determinant
        if space.dilution
        else np.zeros(len(included))
    )
    fitted = LeastSquares(
        found.residual, log_determinant, found.coefficients, found.inverse_diagonal
    )
    models = fit_models(problem, included, fitted)
    if not own_posterior:
        return models
    return replace(
        models,
        log_bayes_factor=found.log_bayes_factor,
        mean=found.mean,
        variance=found.square - found.mean**2,
    )


def _worst_error(problem: Problem, fitted: LeastSquares) -> float:
    """The largest error to expect in BMS's log marginal likelihood of any of these models.

    BMS loses what `gram_error` describes, and often more: it finds the residual as 1 − c′Vc, from
    the correlations c with the response and an explicit inverse V, whose large entries cancel.
    """
    if np.isinf(fitted.log_determinant).any():
        return math.inf
    space, g = problem.space, problem.g
    correlations = np.abs(space.factor[:, -1] @ space.factor[:, :-1])
    cancelled = np.square(np.sqrt(fitted.inverse_diagonal) @ correlations)
    from_gram = math.sqrt(space.max_columns + 1) * (1 + np.square(fitted.coefficients).sum(axis=1))
    floor = 1 / max(g.value, 1e-100) if g.kind == CONSTANT else 1e-100
    errors = space.dof / 2 * (from_gram + cancelled) / (fitted.residual + floor)
    errors += fitted.inverse_diagonal.sum(axis=1)
    return math.ulp(1.0) * float(errors.max())


def _large_models(space: ModelSpace) -> Flags:
    """Random legal models to which no term can be added. Dropping terms only helps conditioning."""
    rng = np.random.default_rng(0)
    with_parents = space.requires | np.eye(space.n_terms, dtype=bool)
    # Larger models cost more to check, and are likelier to hold any one dependency.
    count = int(np.clip(2**22 // space.max_columns**2, 64, 8192))
    largest = min(space.max_size, space.max_columns - space.n_always)
    included = np.zeros((count, space.n_terms), dtype=bool)
    for terms in rng.random(included.shape).argsort(axis=1).T:
        grown = included | with_parents[terms]
        legal = space.allows(grown)
        included[legal] = grown[legal]
        if included.sum(axis=1).min() == largest:
            break
    return included
