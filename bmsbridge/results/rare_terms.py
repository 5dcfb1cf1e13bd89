"""Models in which to see a term that is in too few of the draws. Arrays only."""

import numpy as np

from bmsbridge.arrays import expit, log
from bmsbridge.evidence.models import fit_models
from bmsbridge.results.averaging import Averager, WeightedModels

RARE_INCLUSION = 0.02


def with_term(averager: Averager, term: int) -> Averager:
    """The same average, accurate given that ``term`` is in. It serves for that term only."""
    seeing = Averager(averager.search, averager.priors)
    seeing.models = _pooled(averager, term)
    return seeing


def _pooled(averager: Averager, term: int) -> WeightedModels:
    """A model with the term is reached by its own draws, or by those of the model without it.

    The two are pooled with the weights of multiple importance sampling.
    """
    problem, drawn = averager.search.problem, averager.fewer_draws
    has, flipped = drawn.fits.included[:, term], drawn.fits.included.copy()
    flipped[:, term] = ~has
    other_size = np.where(has, drawn.group - 1, drawn.group + 1)
    counts = np.bincount(drawn.group, minlength=problem.space.n_terms + 1)
    legal = problem.space.allows(flipped) & (counts[other_size] > 0)

    # The log of how often the flipped model is drawn, relative to the draw itself.
    log_rates = log(counts) - np.where(counts > 0, averager.log_evidence[0], 0)
    log_ratio = np.full(len(has), -np.inf)
    log_ratio[legal] = fit_models(problem, flipped[legal]).log_weight
    log_ratio += log_rates[other_size] - log_rates[drawn.group] - drawn.fits.log_weight
    grown = np.flatnonzero(~has & (log_ratio > -np.inf))
    per_draw = counts[drawn.group[grown]] / counts[other_size[grown]]

    # Models without the term all give it zero, so one stands for each cell.
    lacking = np.flatnonzero(~has)
    _, first, cell = np.unique(drawn.cell[lacking], return_index=True, return_inverse=True)
    parts = [
        (np.flatnonzero(has), (drawn.share * expit(-log_ratio))[has]),
        (lacking[first], np.bincount(cell, drawn.share[lacking])),
        (grown, drawn.share[grown] * per_draw * expit(log_ratio[grown])),
    ]
    source, share = map(np.concatenate, zip(*parts, strict=True))
    included = drawn.fits.included[source]
    included[len(source) - len(grown) :, term] = True
    fits = fit_models(problem, included)
    return WeightedModels(fits, share, fits.size, drawn.batch[source], drawn.batches)
