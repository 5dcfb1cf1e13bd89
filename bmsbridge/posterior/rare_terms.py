"""Models in which to see a term that is in too few of the draws."""

from dataclasses import replace

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers, expit, log
from bmsbridge.engines.search import Search
from bmsbridge.evidence.models import ModelFits, WeightedModels, distinct_models
from bmsbridge.families.choice import shortcuts

# Draws that gain a term, at a size that can hold all its probability: for all the rare terms
# together, and at least for each.
_FLIPS, _FEWEST_FLIPS = 2**14, 256


def with_term(
    search: Search,
    listed: WeightedModels,
    drawn: WeightedModels,
    term: int,
    ceilings: Floats,
    rare: int,
) -> WeightedModels:
    """A model with the term is reached by its own draws, or by those of the model without it.

    The two are pooled with the weights of multiple importance sampling. The second way takes new
    fits, which ``rare`` terms share. So it serves only sizes that have few draws with the term for
    their ``ceilings``, which bound their probabilities given the term. The other sizes keep their
    ``listed`` models, which may be a thinned list and not the ``drawn`` ones.
    """
    family, table, size = search.family, search.evidence.table, drawn.stratum
    has, counts = drawn.fits.included[:, term], np.bincount(size, minlength=drawn.strata)
    flips = np.ceil(ceilings * max(_FLIPS / rare / shortcuts(family).slowdown, _FEWEST_FLIPS))
    seen = (counts if listed.draws is None else listed.draws) * table.inclusion[:, term]
    scarce = (counts > 0) & (seen < flips / 2)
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

    share[grown] *= counts[size[grown]] / counts[size[grown] + 1]
    parts = [
        _having(listed, term, ~scarce[listed.stratum], listed.share),
        _having(drawn, term, scarce[size], share),
        (others.take(copies[grows]), share[grown], drawn.batch[grown]),
    ]
    fits, shares, batches = zip(*parts, strict=True)
    joined = ModelFits.joined(fits)
    return replace(
        listed, fits=joined, share=np.hstack(shares), stratum=joined.size, batch=np.hstack(batches)
    )


def _having(
    models: WeightedModels, term: int, among: Flags, share: Floats
) -> tuple[ModelFits, Floats, Integers]:
    """Those with the term, at this ``share``. The rest give zero, so one stands for a cell."""
    has = models.fits.included[:, term]
    having, lacking = np.flatnonzero(among & has), np.flatnonzero(among & ~has)
    _, first, cell = np.unique(models.cell[lacking], return_index=True, return_inverse=True)
    rows = np.append(having, lacking[first])
    shares = np.append(share[having], np.bincount(cell, models.share[lacking]))
    return models.fits.take(rows), shares, models.batch[rows]
