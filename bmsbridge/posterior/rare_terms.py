"""Models in which to see a term that is in too few of the draws."""

import numpy as np

from bmsbridge.arrays import Floats, expit, log
from bmsbridge.engines.search import Search
from bmsbridge.evidence.models import WeightedModels, distinct_models
from bmsbridge.families.choice import shortcuts

# Draws that gain a term, at a size that can hold all its probability: for all the rare terms
# together, and at least for each.
_FLIPS, _FEWEST_FLIPS = 2**14, 256


def with_term(
    search: Search, drawn: WeightedModels, term: int, ceilings: Floats, rare: int
) -> WeightedModels:
    """A model with the term is reached by its own draws, or by those of the model without it.

    The two are pooled with the weights of multiple importance sampling. The second way takes new
    fits, which ``rare`` terms share. So it serves only sizes that have few draws with the term for
    their ``ceilings``, which bound their probabilities given the term.
    """
    family, table, size = search.family, search.evidence.table, drawn.stratum
    has, counts = drawn.fits.included[:, term], np.bincount(size, minlength=drawn.strata)
    flips = np.ceil(ceilings * max(_FLIPS / rare / shortcuts(family).slowdown, _FEWEST_FLIPS))
    scarce = (counts > 0) & (counts * table.inclusion[:, term] < flips / 2)
    scarce &= np.append(False, counts[:-1] > 0)
    stride = np.ceil(np.roll(counts, 1) / flips.clip(1)).clip(1)  # among the draws one size below
    larger = size + ~has
    chosen = np.flatnonzero(scarce[larger] & (has | (np.arange(len(has)) % stride[larger] == 0)))
    flipped = drawn.fits.included[chosen] ^ (np.arange(family.space.n_terms) == term)
    legal = family.space.allows(flipped)
    chosen, (distinct, copies) = chosen[legal], distinct_models(flipped[legal])
    others, larger = family.fit(distinct), larger[chosen]

    # The log odds that the model with the term is reached by its own draws.
    log_rates = log(counts) - np.where(counts > 0, table.log_evidence, 0)
    gain = others.log_weight[copies] - drawn.fits.log_weight[chosen]
    log_odds = np.full(len(has), np.inf)
    log_odds[chosen] = np.where(has[chosen], -gain, gain) + np.log(stride[larger])
    log_odds[chosen] += log_rates[larger] - log_rates[larger - 1]
    grows = ~has[chosen] & (gain > -np.inf)
    grown, share = chosen[grows], drawn.share * expit(log_odds)

    # Models without the term all give it zero, so one stands for each cell.
    lacking = np.flatnonzero(~has)
    _, first, cell = np.unique(drawn.cell[lacking], return_index=True, return_inverse=True)
    parts = [
        (np.flatnonzero(has), share[has]),
        (lacking[first], np.bincount(cell, drawn.share[lacking])),
        (grown, share[grown] * counts[size[grown]] / counts[size[grown] + 1]),
    ]
    source, share = map(np.concatenate, zip(*parts, strict=True))
    fits = drawn.fits.take(source)
    fits.put(slice(len(source) - len(grown), None), others.take(copies[grows]))
    return WeightedModels(fits, share, fits.size, drawn.strata, drawn.batch[source], drawn.batches)
