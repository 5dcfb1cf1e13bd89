"""Correcting Laplace's approximation, which is off by up to a few tenths in small samples.

The models that matter under some θ are integrated by importance sampling, with a systematic
sample of the rest. A regression on those corrects all the others. The sample grows until what
the regression misses can hardly move a probability.
"""

from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers, log_sums, normalised
from bmsbridge.families.glm import importance
from bmsbridge.families.glm.correction import Correction
from bmsbridge.families.glm.packing import by_count, packed_entries, packed_starts
from bmsbridge.families.glm.regressions import Fits, Regressions, parameters_of
from bmsbridge.threads import in_parts

_FEW_MODELS = 128  # so few are all integrated
_DENSITIES = 16, 64, 256, 1024  # integrated models for each unit of probability
_TOLERANCE = 0.007  # of a log weight, for a model that holds all the probability
_LOOSEST = 0.15
_MOST_MISSED = 0.004  # by the regression, in a mean log weight
_LITTLE_WORK, _MANY_ROWS = 2**18, 2**12
_BATCH = 32
_SIZES_AT_ONCE = 2  # how many sizes, each at its likeliest, one posterior amounts to
_LEAST_SHARE = 0.02  # a size that no θ makes likely counts as this likely
_LOG_ODDS = np.linspace(-5, 5, 41)


class Refined(NamedTuple):
    """The integrated models, as `Fits` with exact widths."""

    models: Integers
    fits: Fits
    skewness: Floats  # (models, p + 3)
    error: float  # roughly, the most standard error that is left in an inclusion probability


def importance_of(
    log_weight: Floats,
    size: Integers,
    log_evidence: Floats | None = None,
    least: float = _LEAST_SHARE,
) -> Floats:
    """The most probability that each model has under any θ from about 0.01 to 0.99."""
    totals = log_sums(log_weight, size, int(size.max()) + 1)
    known = totals if log_evidence is None else log_evidence
    ceilings = normalised(known + np.outer(_LOG_ODDS, np.arange(len(known)))).max(axis=0)
    return np.exp(log_weight - totals[size]) * np.maximum(ceilings, least)[size]


def refine(
    regressions: Regressions, present: Flags, fits: Fits, matter: Floats, n_jobs: int
) -> Refined:
    """Correct ``fits`` in place, given how much each model can ``matter``."""
    count = np.einsum("mc->m", present, dtype=np.int16)
    order = np.argsort(count, kind="stable")
    running, chosen, parts = np.cumsum(matter[order]), np.zeros(0, np.int64), []
    draws = _first_draws(regressions, len(order))
    for density in _DENSITIES:
        # Each density's marks include the last one's.
        marks = np.arange(0.5 / _DENSITIES[-1], running[-1], 1 / density)
        wanted = order if len(order) <= _FEW_MODELS else order[np.searchsorted(running, marks)]
        if len(new := np.setdiff1d(wanted, chosen)):
            parts.append(_integrated(regressions, present[new], matter[new], draws, n_jobs))
            chosen = np.append(chosen, new)
        each, skewness, errors = zip(*parts, strict=True)
        exact = Fits._make(map(np.concatenate, zip(*each, strict=True)))
        correction = Correction(present[chosen], fits.take(chosen), exact)
        # The other models share the regression's error, and each has one of its own too.
        rest = matter.copy()
        rest[chosen] = 0.0
        share = min(np.bincount(count, rest).max() * _SIZES_AT_ONCE, 1)
        own = np.bincount(count, rest**2).max() * _SIZES_AT_ONCE
        missed = np.sqrt(np.mean(correction.missed**2) * (2 * share**2 / len(chosen) + own))
        if missed <= _MOST_MISSED:
            break

    if len(chosen) < len(order):
        correction.apply(present, fits, n_jobs)
    for whole, part in zip(fits[:4], exact[:4], strict=True):
        whole[chosen] = part
    # A probability moves by about half of a model's share of an error, and most between two rivals.
    effects = matter[chosen].clip(max=0.5**0.5) * np.concatenate(errors)
    noise = np.bincount(count[chosen], effects**2).max()
    return Refined(chosen, exact, np.concatenate(skewness), np.sqrt(missed**2 + noise) / 2)


def _first_draws(regressions: Regressions, models: int) -> int:
    """Among few models, a rare covariate's moments rest on one's. Many rows make draws dear."""
    if models <= min(_FEW_MODELS, _LITTLE_WORK / regressions.row_work):
        return 4 * importance.USUAL_DRAWS
    return importance.USUAL_DRAWS // (4 if len(regressions.x) > _MANY_ROWS else 1)


def _integrated(
    regressions: Regressions, present: Flags, matter: Floats, draws: int, n_jobs: int
) -> tuple[Fits, Floats, Floats]:
    """Each model as closely as it can ``matter``, with its skewness and its log weight's error."""
    fits = regressions.fit(present, n_jobs, covariances=True)
    parameters, skewness = parameters_of(present, regressions.shared), np.zeros_like(fits.mean)
    starts, errors = packed_starts(parameters), np.zeros(len(present))
    tolerance = np.minimum(_TOLERANCE / np.sqrt(matter + 1e-12), _LOOSEST)
    batches = [
        (rows[start : start + _BATCH], columns[start : start + _BATCH])
        for rows, columns in reversed(by_count(parameters))
        for start in range(0, len(rows), _BATCH)
    ]

    def run(part: slice) -> None:
        for batch, columns in batches[part]:
            own, entries = (batch[:, None], columns), packed_entries(starts[batch], len(columns.T))
            covariance = fits.packed[entries]
            laplace = fits.height[batch] + np.linalg.slogdet(covariance)[1] / 2
            found = importance.integrate(
                regressions, present[batch], fits.mean[own], covariance, tolerance[batch], draws
            )
            fits.width[batch] += found.log_mass - laplace
            fits.mean[own], fits.packed[entries] = found.mean, found.covariance
            fits.variance[own] = np.diagonal(found.covariance, axis1=1, axis2=2)
            skewness[own], errors[batch] = found.skewness, found.error

    in_parts(run, len(batches), n_jobs, 1)
    return fits, skewness, errors
