"""The BMS engine: R's BMS fits every model."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmsbridge import bridge
from bmsbridge.arrays import Flags, Floats
from bmsbridge.engines.options import RunOptions
from bmsbridge.evidence.models import ModelFits
from bmsbridge.evidence.record import Evidence
from bmsbridge.evidence.table import tabulate
from bmsbridge.families.gaussian.conditioning import gram_error
from bmsbridge.families.gaussian.g import CONSTANT
from bmsbridge.families.gaussian.least_squares import LeastSquares, least_squares
from bmsbridge.families.gaussian.problem import Problem, fit_models
from bmsbridge.families.gaussian.space import GaussianSpace
from bmsbridge.models.space import MOST_LISTED_MODELS
from bmsbridge.progress import progress_bar

# In a log Bayes factor, and relatively in a posterior mean or SD.
LARGEST_ERROR = 1e-6
# BMS's errors stay below `_error_bounds`, so under this bound they need no measuring.
NEGLIGIBLE_ERROR = 1e-8
# Long lists slow R's garbage collector, and progress is reported between batches.
_BATCH = 2048


class InaccurateError(ValueError):
    """BMS would lose too many digits on these models."""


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
    models = ModelFits.joined(parts)
    return Evidence("bms", tabulate(models, models.log_weight), models=models, software=software())


def software() -> tuple[tuple[str, str], ...]:
    return tuple((name, bridge.versions()[name]) for name in ("R", "BMS"))


def is_surely_accurate(problem: Problem) -> bool:
    """Whether BMS's errors are bound to be negligible. Does not start R."""
    return not _has_constant_column(problem.space) and next(_suspects(problem), None) is None


def require_accuracy(problem: Problem) -> None:
    """Refuse where BMS, given the models that might trouble it, really gets one wrong."""
    if reason := _obstacle(problem):
        raise InaccurateError(f'BMS cannot fit this accurately: {reason}. Use engine="native".')


def _obstacle(problem: Problem) -> str | None:
    if _has_constant_column(problem.space):
        return "a column is constant"
    nearly = "the columns are so nearly dependent, or the fit so nearly perfect, that"
    for included in _suspects(problem):
        accurate = fit_models(problem, included)
        if np.isinf(accurate.log_prior_weight).any():
            return "some models are singular, because their columns are linearly dependent"
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                error = _largest_error(_fit(problem, included), accurate)
        except bridge.RUnavailableError:
            raise
        except RuntimeError as failure:
            return f"{nearly} it fails ({failure})"
        if not error <= LARGEST_ERROR:
            return f"{nearly} a model's result is off by {error:.0e}"
    return None


def _has_constant_column(space: GaussianSpace) -> bool:
    return not space.factor.any(axis=0).all()


def _suspects(problem: Problem) -> Iterator[Flags]:
    """Batches of the models on which BMS's error may not be negligible, the largest first.

    Where the table as a whole is ill-conditioned, as it always is with fewer rows than columns,
    the legal models decide: all of them if they can be listed, or else a sample of the largest.
    """
    space = problem.space
    # No model loses more to BMS's inverse than the one with every column.
    everything = np.ones((1, space.n_terms), dtype=bool)
    if gram_error(problem) + _error_bounds(problem, everything)[0] <= NEGLIGIBLE_ERROR:
        return
    for batch in _batches(space.all_models()[::-1] if space.listable else _large_models(space)):
        doubtful = ~(_error_bounds(problem, batch) <= NEGLIGIBLE_ERROR)
        if doubtful.any():
            yield batch[doubtful]


def _largest_error(found: ModelFits, accurate: ModelFits) -> float:
    estimated = accurate.variance > 0
    mean, variance = accurate.mean[estimated], accurate.variance[estimated]
    errors = [
        found.log_bayes_factor - accurate.log_bayes_factor,
        (found.mean[estimated] - mean) / (np.abs(mean) + np.sqrt(variance)),
        (found.variance[estimated] / variance - 1) / 2,
    ]
    return float(np.abs(np.concatenate(errors)).max())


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


def _error_bounds(problem: Problem, included: Flags) -> Floats:
    """The largest error to expect in BMS's log marginal likelihood of each model.

    BMS loses what `gram_error` describes, and often more: it finds the residual as 1 − c′Vc, from
    the correlations c with the response and an explicit inverse V, whose large entries cancel.
    """
    space, g = problem.space, problem.g
    fitted = least_squares(space, included)
    correlations = np.abs(space.factor[:, -1] @ space.factor[:, :-1])
    cancelled = np.square(np.sqrt(fitted.inverse_diagonal) @ correlations)
    from_gram = math.sqrt(space.max_columns + 1) * (1 + np.square(fitted.coefficients).sum(axis=1))
    floor = 1 / max(g.value, 1e-100) if g.kind == CONSTANT else 1e-100
    errors = space.dof / 2 * (from_gram + cancelled) / (fitted.residual + floor)
    errors += fitted.inverse_diagonal.sum(axis=1)
    return np.where(np.isinf(fitted.log_determinant), np.inf, math.ulp(1.0) * errors)


def _large_models(space: GaussianSpace) -> Flags:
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
