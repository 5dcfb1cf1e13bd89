"""A sampled search under another g, which hardly changes the models' shares within one size."""

from dataclasses import replace

from bmsbridge.engines.reweighting import Reweighting
from bmsbridge.engines.search import Search
from bmsbridge.evidence.models import distinct_models

_LEAST_EFFICIENCY = 0.7
_MORE_ERROR = 1.5  # times the sampler's tolerance


class OtherG:
    def __init__(self, search: Search) -> None:
        assert search.evidence.sample is not None
        self._search, self.g = search, search.family.g.value
        self._distinct, self._copies = distinct_models(search.evidence.sample.included)
        fits = search.family.fit(self._distinct).take(self._copies)
        self._draws = Reweighting(search.evidence, search.space, fits)

    def at(self, g: float) -> Search:
        """Its `Search.converged_between` says whether the draws suffice there."""
        family = self._search.family.changed(g=g)
        evidence, uneven = self._draws.to(family.fit(self._distinct).take(self._copies))
        sampling = evidence.sampling
        assert sampling is not None
        sampling = replace(
            sampling,
            effective_draws=sampling.effective_draws * (uneven * _LEAST_EFFICIENCY <= 1),
            tolerance=_MORE_ERROR * sampling.tolerance,
            converged=False,  # so that it is judged afresh
        )
        return Search(family, self._search.request, replace(evidence, sampling=sampling))
