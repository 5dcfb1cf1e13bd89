"""Averages whose strata come from several searches, such as one at each value of g.

Each search has an `Averager` of its own, and what they give is laid end to end.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from bmsbridge.arrays import Floats, Integers
from bmsbridge.bounds.prior_set import PriorSet
from bmsbridge.design.rows import Rows
from bmsbridge.engines.search import Search
from bmsbridge.evidence.models import ModelFits, WeightedModels
from bmsbridge.evidence.quantities import Estimate, Quantities
from bmsbridge.families.family import Bracket, Discrete, Distribution
from bmsbridge.posterior.averaging import Averager, refuse_too_many
lazy from bmsbridge.posterior.attained import Attained


def averager_of(search: Search, priors: PriorSet) -> Averager:
    if not priors.proved:
        return Attained(search, priors)
    return (Layered if priors.layers else Averager)(search, priors)


class Layered(Averager):
    @cached_property
    def layers(self) -> list[Averager]:
        layers = [averager_of(*layer) for layer in self.priors.layers]
        for layer, ceilings in zip(layers, np.split(self.ceilings, len(layers)), strict=True):
            layer.ceilings, layer.rare_terms = ceilings, self.rare_terms
        return layers

    @property
    def shortfall(self) -> str:
        searches, priors = zip(*self.priors.layers, strict=True)
        return next(
            one for one in (self.search, *searches) if not priors[0].converged(one)
        ).shortfall

    def _with(self, layers: Iterable[Averager]) -> Layered:
        other = copy.copy(self)
        other.layers = list(layers)
        if other.layers == self.layers:
            return self
        for name in "models", "posterior", "unpruned":
            vars(other).pop(name, None)
        return other

    @cached_property
    def unpruned(self) -> Averager:
        return self._with(layer.unpruned for layer in self.layers)

    def given(self, term: int | None) -> Averager:
        if term not in self.rare_terms:
            return self.unpruned
        return self._with(layer.given(term) for layer in self.layers)

    @cached_property
    def models(self) -> WeightedModels:
        batches = max(layer.models.batches for layer in self.layers)
        for layer in self.layers:
            if layer.models.batches < batches:  # a whole list, beside ones that were thinned
                sure = layer.models.batch + batches - 1
                layer.models = replace(layer.models, batch=sure, batches=batches, has_sure=True)
                vars(layer).pop("posterior", None)
        each = [layer.models for layer in self.layers]
        return WeightedModels(
            ModelFits.joined(one.fits for one in each),
            np.concatenate([one.share for one in each]),
            np.concatenate([one.stratum + place * one.strata for place, one in enumerate(each)]),
            len(each) * each[0].strata,
            np.concatenate([one.batch for one in each]),
            batches,
            each[0].has_sure,
        )

    @cached_property
    def posterior(self) -> _Posteriors:
        return _Posteriors(self)

    def gathered(self, make: Callable[[Averager], Quantities]) -> Quantities:
        each = [layer.gathered(make) for layer in self.layers]
        if len({len(one.values) for one in each}) > 1 and self.models:  # which evens the batches
            each = [layer.gathered(make) for layer in self.layers]
        first, log_evidence = each[0], np.hstack([one.log_evidence for one in each])
        if all(np.array_equal(one.rows, first.rows) for one in each):  # type: ignore[arg-type]
            values, rows = [one.values for one in each], first.rows
        else:
            values, rows = [one.less(np.asarray(one.origin)) for one in each], None
        moved = [
            (own * one.unit + one.origin - first.origin) / first.unit if rows is None else own
            for one, own in zip(each, values, strict=True)
        ]
        return replace(first, log_evidence=log_evidence, values=np.hstack(moved), rows=rows)

    def distribution(self, make: Callable[[Averager], Distribution]) -> Distribution:
        _ = self.models  # which evens the batches
        return _Distributions(self.layers, [layer.distribution(make) for layer in self.layers])

    def model_probabilities(self, most: int | None) -> tuple[ModelFits, Estimate]:
        central = averager_of(self.search, self.layers[0].priors)
        models, strata = central.likeliest(most)
        refuse_too_many(len(models), self.log_evidence.size * len(models))

        def shares(layer: Averager) -> Quantities:
            own = layer.shares(layer.search.family.fit(models.included), strata)
            return layer.tabled(own[:, None] * np.equal.outer(range(len(layer.middle)), strata))

        return models, self.estimate(self.gathered(shares))


class _Posteriors:
    def __init__(self, over: Layered) -> None:
        self._over = over

    @property
    def targets_at_once(self) -> int:
        layers = self._over.layers
        return max(min(layer.posterior.targets_at_once for layer in layers) // len(layers), 4)

    def coefficients(self, columns: Integers) -> Distribution:
        return self._over.distribution(lambda one: one.posterior.coefficients(columns))

    def predictions(self, rows: Rows, kind: str) -> Distribution:
        return self._over.distribution(lambda one: one.posterior.predictions(rows, kind))

    def covariances(self, chosen: Integers, columns: Integers) -> Floats:
        raise ValueError("Covariances need a single prior.")


class _Distributions:
    def __init__(self, layers: list[Averager], each: list[Distribution]) -> None:
        self._layers, self._each = layers, each
        self.origin, self.unit = each[0].origin, each[0].unit
        self.atom_at_zero = np.any([one.atom_at_zero for one in each], axis=0)
        if counts := [one.at_most for one in each if isinstance(one, Discrete)]:
            self.at_most = lambda x, **how: np.vstack([at_most(x, **how) for at_most in counts])

    def cdf(self, x: Floats, **how: bool) -> Floats:
        return np.hstack([one.cdf(x, **how) for one in self._each])

    def log_density(self, x: Floats) -> Floats:
        return np.vstack([one.log_density(x) for one in self._each])

    def bracket(self, probability: float, weights: Floats) -> Bracket:
        pairs = zip(self._each, self._layers, strict=True)
        guess, spread, low, high = np.swapaxes(
            [one.bracket(probability, layer.middle) for one, layer in pairs], 0, 1
        )
        return Bracket(
            guess[len(guess) // 2], spread.min(axis=0), low.min(axis=0), high.max(axis=0)
        )
