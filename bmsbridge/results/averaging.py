"""Posterior means over a set of priors, with their Monte Carlo errors. Arrays only.

Models fall into groups on which every prior in the set is constant: sizes, or for an interval
for each covariate, single models. A quantity is given by its mean within each group.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bmsbridge.arrays import Floats, Integers, log
from bmsbridge.bounds.prior_set import PriorSet
from bmsbridge.bounds.theta_box import ThetaBox
from bmsbridge.evidence.models import ModelFits
from bmsbridge.evidence.record import jackknife_error
from bmsbridge.evidence.table import SizeTable
from bmsbridge.results.search import Search

# Models left out of distributions hold less than this probability together, under any prior.
_NEGLIGIBLE_MASS = 1e-10


@dataclass(frozen=True, eq=False)
class Quantities:
    """The first axis holds the estimate and then, if it is sampled, its jackknife replicates."""

    log_evidence: Floats  # (1 + replicates, groups)
    values: Floats  # (1 + replicates, groups, quantities)


@dataclass(frozen=True, eq=False)
class Estimate:
    values: Floats  # (1 + replicates, sides, quantities)
    at: Floats  # (sides, quantities): the priors that attain them

    @property
    def value(self) -> Floats:
        return self.values[0]

    @property
    def error(self) -> Floats | None:
        return jackknife_error(self.values[1:]) if len(self.values) > 1 else None

    def mapped(self, function: Callable[[Floats], Floats]) -> "Estimate":
        """Apply an increasing function."""
        return Estimate(function(self.values), self.at)

    def take(self, quantities: Integers | slice) -> "Estimate":
        return Estimate(self.values[..., quantities], self.at[:, quantities])

    @staticmethod
    def joined(parts: list["Estimate"]) -> "Estimate":
        return Estimate(
            np.concatenate([part.values for part in parts], axis=-1),
            np.concatenate([part.at for part in parts], axis=-1),
        )


@dataclass(frozen=True, eq=False)
class WeightedModels:
    """The models that matter to a set of priors."""

    fits: ModelFits
    share: Floats  # of the group's weight
    group: Integers
    batch: Integers
    batches: int  # one when the list is complete

    @property
    def cell(self) -> Integers:
        return self.batch + self.batches * self.group


class Averager:
    def __init__(self, search: Search, priors: PriorSet) -> None:
        self.search, self.priors = search, priors
        self.by_model = isinstance(priors, ThetaBox)
        evidence = search.evidence
        if self.by_model:
            fits = search.all_models
            square = fits.mean**2 + fits.variance
            inclusion = fits.included.astype(float)
            self.tables = [
                SizeTable(fits.log_weight, inclusion, fits.mean, square, fits.error_variance)
            ]
        else:
            self.tables = [
                evidence.table,
                *(evidence.sampling.replicates if evidence.sampling else ()),
            ]
        self.log_evidence = np.array([table.log_evidence for table in self.tables])

    def tabled(self, pick: Callable[[SizeTable], Floats]) -> Quantities:
        """Quantities that the size table holds."""
        values = [pick(table) for table in self.tables]
        return Quantities(self.log_evidence, np.array(values) if values[1:] else values[0][None])

    def group_of(self, models: ModelFits) -> Integers:
        """For single-model groups, ``models`` must be the search's `all_models`."""
        return np.arange(len(models)) if self.by_model else models.size

    @cached_property
    def models(self) -> WeightedModels:
        log_evidence, sample = self.log_evidence[0], self.search.evidence.sample
        if sample is None or self.by_model:
            fits = self.search.all_models
            group, batch = self.group_of(fits), np.zeros(len(fits), dtype=np.int64)
            share = np.exp(fits.log_weight - log_evidence[group])
        else:
            fits = self.search.drawn_models
            group, batch = fits.size, sample.batch
            share = sample.weight / np.bincount(group, sample.weight)[group]
        batches = max(int(batch.max()) + 1, len(self.tables) - 1)
        kept = share * self.priors.ceilings(log_evidence)[group] > _NEGLIGIBLE_MASS / len(fits)
        return WeightedModels(fits.take(kept), share[kept], group[kept], batch[kept], batches)

    def listed(self, by_model: np.ndarray) -> Quantities:
        """Quantities given by a row for each of `models`."""
        return self.from_cells(self._cell_sums(by_model))

    def _cell_sums(self, by_model: np.ndarray) -> Floats:
        from scipy import sparse  # slow to import, and most runs never need it

        models = self.models
        shape = (self.log_evidence.shape[1] * models.batches, len(models.share))
        return (
            sparse.csc_array((models.share, models.cell, np.arange(shape[1] + 1)), shape) @ by_model
        )

    @cached_property
    def cell_shares(self) -> Floats:
        """(groups, batches)"""
        models, groups = self.models, self.log_evidence.shape[1]
        shares = np.bincount(models.cell, models.share, groups * models.batches)
        return shares.astype(float).reshape(groups, -1)

    def from_cells(self, sums: Floats) -> Quantities:
        """Quantities from sums weighted by share, a row for each `WeightedModels.cell`."""
        shares = self.cell_shares
        values = group_means(sums.reshape(*shares.shape, -1).swapaxes(0, 1), shares.T[..., None])
        log_evidence = np.where(shares.sum(axis=1) > 0, self.log_evidence, -np.inf)
        return Quantities(np.broadcast_to(log_evidence, values.shape[:2]), values)

    def estimate(self, quantities: Quantities, rows: Floats | None = None) -> Estimate:
        """The posterior mean or its bounds, for each quantity or each combination in ``rows``."""
        log_evidence = np.array(quantities.log_evidence[0])
        value, at = self.priors.extremes(log_evidence, quantities.values[0], rows)
        if len(quantities.values) == 1:
            return Estimate(value[None], at)
        # To first order a bound's error is that of the mean under the prior that attains it.
        replicates = np.empty((len(quantities.values) - 1, *value.shape))
        ratios = np.exp(quantities.log_evidence[1:] - np.nan_to_num(log_evidence, neginf=np.inf))
        for side, priors in enumerate(at):
            weights = self.priors.weights(log_evidence, priors)
            weighted = ratios[..., None] * quantities.values[1:]
            if rows is None:
                totals = np.einsum("qg,rgq->rq", weights, weighted)
            else:
                totals = np.array(
                    [np.einsum("qd,qd->q", weights @ part, rows) for part in weighted]
                )
            with np.errstate(invalid="ignore"):  # no error is known if one batch has all the draws
                replicates[:, side] = totals / (ratios @ weights.T)
        return Estimate(np.concatenate([value[None], replicates]), at)

    def conditional(self, joint: Quantities, condition: Quantities) -> Estimate:
        """Means given an event, from E[value · event] and P(event). NaN if it cannot happen."""
        parts = []
        for quantity in range(joint.values.shape[2]):
            chance = condition.values[..., quantity]
            given = Quantities(
                joint.log_evidence + log(chance.clip(0)),
                (joint.values[..., quantity] / np.where(chance > 0, chance, 1))[..., None],
            )
            if chance[0] @ self.priors.middle(np.array(joint.log_evidence[0])) > 0:
                parts.append(self.estimate(given))
            else:
                unknown = np.full((len(chance), self.priors.sides, 1), np.nan)
                parts.append(Estimate(unknown, np.zeros_like(unknown[0])))
        return Estimate.joined(parts)

    def model_probabilities(self, most: int | None) -> tuple[ModelFits, Estimate]:
        """The likeliest listed models under the set's central prior, and their probabilities."""
        models = self.search.all_models if self.by_model else self.search.ranked_models
        groups = self.group_of(models)
        known = np.nan_to_num(self.log_evidence, neginf=np.inf)
        shares = np.exp(models.log_weight - known[:, groups]).clip(max=1)
        central = shares[0] * self.priors.middle(self.log_evidence[0])[groups]
        top = np.argsort(-central, kind="stable")[:most]
        needed, position = np.unique(groups[top], return_inverse=True)
        if len(needed) * known.size > 2**26:
            raise ValueError(f"Bounds on {len(top):,} models would take too long. Lower top=.")
        is_needed = np.arange(known.shape[1])[:, None] == needed
        by_group = self.estimate(self.tabled(lambda _: is_needed.astype(float))).take(position)
        values = by_group.values * shares[:, None, top]
        return models.take(top), dataclasses.replace(by_group, values=values)


def group_means(sums: Floats, shares: Floats) -> Floats:
    """From sums by batch on the first axis: the mean, then the mean without each batch."""
    total, whole = sums.sum(axis=0, keepdims=True), shares.sum(axis=0, keepdims=True)
    mean = total / np.where(whole > 0, whole, 1)
    if len(sums) == 1:
        return mean
    left = whole - shares
    without = np.where(left > 1e-12, (total - sums) / np.maximum(left, 1e-12), mean)
    return np.concatenate([mean, without])
