"""The list of models on which distributions rest.

A short list is kept whole. A long one is thinned: the heavier a model, the surer it is to be kept.
The kept ones are then weighted so that they give the exact means of the size table.
"""

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.bounds.strata import Strata
from bmsbridge.engines.search import MOST_WHOLE_MODELS, Search
from bmsbridge.evidence.models import ModelFits, WeightedModels
from bmsbridge.evidence.record import BATCHES, ModelSample
from bmsbridge.posterior.calibration import calibrated

# Models left out of distributions hold less than this probability together, under any prior.
NEGLIGIBLE_MASS = 1e-10
UNDERFLOW = 1e-250
_WORTH_PRUNING = 0.7  # copying more of the list than this costs more than it saves
_LIKELY_SIZE = 0.15  # a size that can have this probability keeps all its draws
_DRAWS, _FEWEST_DRAWS = 24_000, 128  # of a stratum that can hold all the probability, and none
_SURE = 0.99


def weighted_models(
    search: Search, strata: Strata, ceilings: Floats, negligible: float
) -> WeightedModels:
    """``ceilings`` bound each stratum's posterior probability."""
    sample, rng = strata.sample, np.random.default_rng(search.request.options.seed)
    if sample is not None and search.evidence.sampling is not None:
        return drawn(search, sample, ceilings)
    wanted = np.where(ceilings > negligible / len(ceilings), _FEWEST_DRAWS + _DRAWS * ceilings, 0)
    if sample is not None:
        included, draws = _distinct(sample, wanted.astype(int), rng)
        return _thinned(search.fitted(included), strata, draws, int(sample.batch.max()) + 1)
    fits = search.all_models
    stratum, share = _shares(fits, strata)
    most = share * ceilings[stratum]
    kept = most > negligible / len(fits)
    if negligible > UNDERFLOW and kept.sum() > max(MOST_WHOLE_MODELS, wanted.sum()):
        kept = rng.random(len(fits)) < _chance(share, wanted[stratum])
        return _thinned(fits.take(kept), strata, wanted, BATCHES)
    if kept.mean() < _WORTH_PRUNING or most.min() < UNDERFLOW:
        fits, share, stratum = fits.take(kept), share[kept], stratum[kept]
    return WeightedModels(fits, share, stratum, len(ceilings), np.zeros_like(stratum), 1)


def _shares(fits: ModelFits, strata: Strata) -> tuple[Integers, Floats]:
    stratum = strata.of(fits)
    return stratum, np.exp(fits.log_weight - strata.table.log_evidence[0, stratum])


def _chance(share: Floats, draws: Floats) -> Floats:
    """That a model comes up at least once."""
    return -np.expm1(draws * np.log1p(-share.clip(max=1 - 1e-12)))


def _distinct(
    sample: ModelSample, wanted: Integers, rng: np.random.Generator
) -> tuple[Flags, Floats]:
    """The distinct models among up to ``wanted`` draws of each size, and the numbers of draws."""
    sizes = np.einsum("mt->m", sample.included, dtype=np.int16)
    rows = rng.permutation(np.repeat(np.arange(len(sizes)), sample.weight.astype(int)))
    rows = rows[np.argsort(sizes[rows], kind="stable")]
    counts = np.bincount(sizes[rows], minlength=len(wanted))
    rows = rows[np.arange(len(rows)) < np.repeat(counts.cumsum() - counts + wanted, counts)]
    # Two models share a random key with a chance of 2⁻⁶⁴.
    salt = rng.integers(2**64, size=sample.included.shape[1], dtype=np.uint64)
    keys = np.einsum("mt,t->m", sample.included[rows], salt)
    order = np.argsort(keys)
    first = order[np.diff(keys[order], prepend=keys[order[0]] ^ np.uint64(1)) != 0]
    return sample.included[rows[first]], np.minimum(counts, wanted).astype(float)


def _thinned(fits: ModelFits, strata: Strata, draws: Floats, batches: int) -> WeightedModels:
    """From the distinct models among these numbers of ``draws`` in each stratum."""
    (stratum, share), table = _shares(fits, strata), strata.table
    chance, batch = _chance(share, draws[stratum]), np.full(len(share), batches)
    for one in np.unique(stratum):
        rows = np.flatnonzero(stratum == one)
        rows = rows[np.argsort(-share[rows], kind="stable")]
        sure = np.count_nonzero(chance[rows] > _SURE)
        heavy, light = rows[:sure], rows[sure:]
        left = 1 - share[heavy].sum()
        if len(light) < 2 or left < 1e-9:
            continue
        features = np.hstack([fits.included[rows], fits.mean[rows]])
        totals = np.concatenate([table.inclusion[0, one], table.mean[0, one]])
        expanded = share[light] / chance[light]
        share[light], batch[light] = calibrated(
            features[sure:],
            expanded * left / expanded.sum(),
            totals - share[heavy] @ features[:sure],
            batches,
        )
    return WeightedModels(fits, share, stratum, len(draws), batch, batches + 1, True, draws)


def drawn(
    search: Search, sample: ModelSample, ceilings: Floats, most: float = np.inf
) -> WeightedModels:
    """The sample, resampled to ``most`` draws a size, or fewer at sizes that are never likely."""
    batches = max(int(sample.batch.max()) + 1, len(search.tables.log_evidence) - 1)
    sizes, rng = sample.included.sum(axis=1), np.random.default_rng(search.request.options.seed)
    order = np.argsort(sizes * batches + sample.batch, kind="stable")
    starts = np.searchsorted(sizes[order], np.arange(len(ceilings) + 1))
    share = np.zeros(len(sizes))
    for size in np.flatnonzero(ceilings > NEGLIGIBLE_MASS / len(ceilings)):
        rows = order[starts[size] : starts[size + 1]]
        weight = sample.weight[rows] / sample.weight[rows].sum()
        wanted = max(int(min(len(rows), most) * min(ceilings[size] / _LIKELY_SIZE, 1)), batches)
        if wanted < len(rows):
            reached = np.floor(np.cumsum(weight) * wanted + rng.random())
            weight = np.diff(reached, prepend=0) / reached[-1]
        share[rows] = weight
    kept = order[share[order] > 0]
    fits = search.family.fit(sample.included[kept])
    return WeightedModels(
        fits, share[kept], sizes[kept], len(ceilings), sample.batch[kept], batches
    )
