"""From a sample under some weights to the evidence under nearly the same ones.

The size table rests on far more models than the list of draws. So the draws, weighed both ways,
give only its correction, which each jackknife replicate makes without its own chain.
"""

from dataclasses import replace

import numpy as np

from bmsbridge.arrays import Floats, Integers, log, log_sums
from bmsbridge.evidence.models import ModelFits, WeightedModels, stratum_means
from bmsbridge.evidence.record import Evidence
from bmsbridge.evidence.table import SizeTable, stacked
from bmsbridge.models.space import ModelSpace

_BEST_SHARE = 1e-4  # so that the best models count only for a term that is in no draw


class Reweighting:
    """``fits`` are of the draws, and may go on to the best models."""

    def __init__(self, evidence: Evidence, space: ModelSpace, fits: ModelFits) -> None:
        sample, sampling = evidence.sample, evidence.sampling
        assert sample is not None and sampling is not None
        self._evidence, self._sample, self._sampling = evidence, sample, sampling
        self._space, self._log_weight = space, fits.log_weight
        self._parts = drawn, best = np.split(np.arange(len(fits)), [len(sample.weight)])
        logs, size = np.log(sample.weight), fits.size
        logs -= log_sums(logs, size[drawn], space.n_terms + 1)[size[drawn]]
        self._logs = np.append(logs, (fits.log_weight - evidence.table.log_evidence[size])[best])
        self._counted = self._logs + np.log(_BEST_SHARE) * (np.arange(len(fits)) >= len(drawn))
        self._batch = np.pad(sample.batch, (0, len(best)), constant_values=len(sampling.replicates))
        self._before = self._means(fits, np.exp(self._counted))

    def _means(self, fits: ModelFits, weight: Floats) -> _Means:
        return _Means(fits, weight, self._batch, len(self._sampling.replicates), self._space)

    def to(self, fits: ModelFits) -> tuple[Evidence, Floats]:
        """From other ``fits`` of the same models. By size, the mean square of the weights' ratios
        comes too: far above one, it hints at models that were never drawn."""
        evidence, sampling, size, drawn = self._evidence, self._sampling, fits.size, self._parts[0]
        gaps, sizes = fits.log_weight - self._log_weight, self._space.n_terms + 1
        shift = log_sums((self._logs + gaps)[drawn], size[drawn], sizes)
        gaps -= shift[size]
        # The best models can show an unevenness that no draw did.
        squares = [log_sums((self._logs + 2 * gaps)[one], size[one], sizes) for one in self._parts]
        weight = np.exp((self._counted + gaps).clip(max=0))
        tables = stacked([evidence.table, *sampling.replicates])
        tables = _corrected(tables, self._before, self._means(fits, weight), self._space)
        tables.log_evidence[:] += shift
        table, *replicates = map(SizeTable, *vars(tables).values(), strict=True)
        moved = replace(
            evidence,
            table=table,
            cross_moments=None,
            sample=replace(self._sample, weight=weight[drawn] + 1e-300),
            sampling=replace(sampling, replicates=tuple(replicates)),
        )
        return moved, np.exp(np.max(squares, axis=0).clip(0, 100))


class _Means:
    """The draws' means within each size: for all chains, and then without each."""

    def __init__(
        self, fits: ModelFits, weight: Floats, batch: Integers, chains: int, space: ModelSpace
    ) -> None:
        # The last batch is of the best models, and is never left out.
        models = WeightedModels(fits, weight, fits.size, space.n_terms + 1, batch, chains + 1)
        shares = models.cell_shares.T

        def mean(values: np.ndarray) -> Floats:
            sums = models.cell_sums(values).reshape(models.strata, chains + 1, -1)
            return stratum_means(sums.swapaxes(0, 1), shares[..., None])[:-1]

        self.total = shares.sum(axis=0) - np.pad(shares[:-1], [(1, 0), (0, 0)])
        self.inside, self.outside = mean(fits.included), mean(~fits.included)
        self.nuisance, chance = mean(fits.nuisance), space.columns_of(self.inside)
        # These two are given that the column is in.
        self.mean = _ratio(mean(fits.mean), chance, 0.0)
        self.square = _ratio(mean(fits.mean**2 + fits.variance), chance, 0.0)


def _corrected(tables: SizeTable, before: _Means, after: _Means, space: ModelSpace) -> SizeTable:
    """Ratios, not differences, keep a rare term's probability and moments possible."""
    inside = tables.inclusion * _ratio(after.inside, before.inside)
    outside = (1 - tables.inclusion) * _ratio(after.outside, before.outside)
    inclusion = _ratio(inside, inside + outside, 0.0)
    chance = space.columns_of(inclusion) * np.isfinite(tables.log_evidence)[..., None]
    growth = _ratio(chance, space.columns_of(tables.inclusion))
    mean = growth * tables.mean + chance * (after.mean - before.mean)
    square = growth * tables.mean_square * _ratio(after.square, before.square)
    log_evidence = tables.log_evidence + log(_ratio(after.total, before.total))
    nuisance = after.nuisance + (tables.nuisance - before.nuisance if tables.nuisance.size else 0)
    return SizeTable(log_evidence, inclusion, mean, np.maximum(square, mean**2), nuisance)


def _ratio(top: Floats, bottom: Floats, otherwise: float = 1.0) -> Floats:
    return np.divide(top, bottom, out=np.full(top.shape, otherwise), where=bottom > 1e-300)
