"""Each model's posterior as a mixture of its Gaussian posteriors at the nodes."""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from bmsbridge.arrays import Floats, Integers
from bmsbridge.design.labelled import Rows
from bmsbridge.evidence.models import WeightedModels
from bmsbridge.evidence.quantities import Quantities
from bmsbridge.families.family import Averages
from bmsbridge.families.gaussian.dependent.correlation import Correlation
from bmsbridge.families.gaussian.dependent.kriging import Kriging, NodeTargets
from bmsbridge.families.gaussian.dependent.lattice import Point
from bmsbridge.families.gaussian.dependent.nodes import Node
from bmsbridge.families.gaussian.dependent.weighing import Weighing
from bmsbridge.families.gaussian.posterior import Components, GaussianPosterior, Located, Students
from bmsbridge.families.gaussian.problem import fit_models

_TERMS_AT_ONCE = 2**22
_MOST_WHOLE_MODELS = 2**14
# The draws of nodes for each stratum of a complete list, a thinned one and a sample.
_LISTED_DRAWS, _THINNED_DRAWS, _FEWEST_DRAWS = 2**16, 2**12, 2**7
_GOLDEN = (5**0.5 - 1) / 2


class _Part(NamedTuple):
    """The models that keep one node."""

    node: Node
    which: Integers
    chance: Floats  # of the node, given each model
    posterior: GaussianPosterior


class MixedPosterior:
    def __init__(self, kriging: Kriging, models: WeightedModels, n_jobs: int) -> None:
        self.kriging, self.models, self.n_jobs = kriging, models, n_jobs
        self.dof, self.parts = float(kriging.nodes.space.dof), list[_Part]()
        self._masses: dict[Point, Floats] = {}  # by cell, before any sampling
        draws, cell = _draws(models), models.cell
        passed = (0.5 + np.arange(len(cell)) * _GOLDEN) % 1
        visits = Weighing(kriging.nodes, models.fits.included).visits
        for node, which, log_chance, _ in sorted(visits, key=lambda visit: visit.node.point):
            chance = np.exp(log_chance)
            mass = models.share[which] * chance
            self._masses[node.point] = np.bincount(cell[which], mass, models.cells)
            if draws is not None:
                taken, passed[which] = np.divmod(passed[which] + chance * draws[which], 1)
                chance = taken / draws[which]
            if (kept := chance > 1e-12).any():
                self._add(node, which[kept], chance[kept])

    def _add(self, node: Node, which: Integers, chance: Floats) -> None:
        models = self.models
        own = dataclasses.replace(
            models,
            fits=fit_models(node.problem, models.fits.included[which]),
            share=models.share[which] * chance,
            stratum=models.stratum[which],
            batch=models.batch[which],
        )
        posterior = GaussianPosterior(node.problem, self.kriging.scaling, own, self.n_jobs)
        self.parts.append(_Part(node, which, chance, posterior))

    @cached_property
    def _merged(self) -> tuple[Components, list[Integers]]:
        """All the parts' components in the order of their models, and where each part's went."""
        each = []
        for _, which, chance, posterior in self.parts:
            starts, *_ = own = posterior.components
            model = np.repeat(np.arange(len(which)), np.diff(starts))
            each.append(own._replace(starts=which[model], chance=own.chance * chance[model]))
        model, *fields = map(np.concatenate, zip(*each, strict=True))
        order = np.argsort(model, kind="stable")
        starts = np.searchsorted(model[order], np.arange(len(self.models.share) + 1))
        places = np.split(np.argsort(order), np.cumsum([len(own.weight) for own in each[:-1]]))
        return Components(starts, *(field[order] for field in fields)), places

    @property
    def components(self) -> Components:
        return self._merged[0]

    @property
    def targets_at_once(self) -> int:
        return max(_TERMS_AT_ONCE // len(self.components.weight), 16)

    def located(self, targets: NodeTargets) -> Located:
        location, scale = np.empty((2, len(self.components.weight), len(targets.origin)))
        for part, places in zip(self.parts, self._merged[1], strict=True):
            own = part.posterior.located(targets.at(part.node))
            location[places] = own.origin + own.unit * own.location
            scale[places] = own.unit * own.scale
        return Located(location, scale, targets.origin, targets.unit, own.atom_at_zero)

    def coefficients(self, columns: Integers) -> Students:
        return Students(self, self.kriging.coefficients(columns))

    def predictions(self, rows: Rows, kind: str) -> Students:
        return Students(self, self.kriging.predictions(rows, kind))

    def correlation(self, axis: int) -> Correlation:
        """The distribution of the coordinate on one of the nodes' axes."""
        places = np.array([point[axis] for point in self._masses])
        masses = np.zeros((self.models.cells, np.ptp(places) + 1))
        for place, own in zip(places - places.min(), self._masses.values(), strict=True):
            masses[:, place] += own
        step = self.kriging.nodes.steps[axis]
        return Correlation(masses, step * places.min(), step)

    def covariances(self, chosen: Integers, columns: Integers) -> Floats:
        fits = self.models.fits
        sums = np.zeros((self.models.batches, len(columns), fits.mean.shape[1]))
        wanted = np.zeros(len(fits), dtype=bool)
        wanted[chosen] = True
        for node, which, _, posterior in self.parts:
            if len(here := np.flatnonzero(wanted[which])):
                own, units = posterior.models, node.units
                sums += posterior.covariances(here, columns) * np.outer(units[columns], units)
                moves = own.fits.mean[here] * units - fits.mean[which[here]]
                weighted, batches = moves[:, columns].T * own.share[here], own.batch[here]
                for batch in np.unique(batches):
                    sums[batch] += weighted[:, batches == batch] @ moves[batches == batch]
        return sums

    def means(self, over: Averages, targets: NodeTargets) -> Quantities:
        count, width = len(targets.origin), self.models.fits.mean.shape[1] + 1
        # Whichever is narrower: the targets themselves, or each node's moments that give them.
        direct = count <= width * len(self.parts)
        values, rows = np.zeros((self.models.cells, count * direct)), []
        moments, typical = [], np.zeros((count, width - 1))
        coefficients = np.zeros((self.models.cells, width - 1))
        for node, _, _, posterior in self.parts:
            own, (z, _, origin, unit) = posterior.models, targets.at(node)
            sums = own.cell_sums(np.column_stack([own.fits.mean, np.ones(len(own.share))]))
            combination = np.column_stack([z * unit[:, None], origin])
            typical += combination[:, :-1] / node.units * own.share.sum() / self.models.share.sum()
            coefficients += sums[:, :-1] * node.units
            if direct:
                values += sums @ combination.T
            else:
                moments.append(sums)
                rows.append(combination)
        found = over.from_cells(values if direct else np.hstack(moments))
        values = found.values
        if self.models.batches > 1:
            # The size table knows the mean coefficients far better than the draws do.
            missed = over.table.mean - over.from_cells(coefficients).values
            values = values + missed @ typical.T if direct else np.dstack([values, missed])
            rows.append(typical)
        combinations = None if direct else np.hstack(rows)
        return Quantities(found.log_evidence, values, combinations, targets.origin, targets.unit)

    def sds(self, over: Averages, targets: NodeTargets) -> Floats:
        parts, at_once, own = [], self.targets_at_once, self.components
        by_cell = sparse.csc_array(
            (own.weight, own.cell, np.arange(len(own.cell) + 1)), (self.models.cells, len(own.cell))
        )
        for start in range(0, max(len(targets.origin), 1), at_once):
            location, scale, _, unit, _ = self.located(targets.take(slice(start, start + at_once)))
            second = location**2 + scale**2 * (self.dof / (self.dof - 2))
            mean, square = (
                over.estimate(over.from_cells(by_cell @ one)).values for one in (location, second)
            )
            parts.append(unit * np.sqrt((square - mean**2).clip(0)))
        return np.concatenate(parts, axis=-1)


def _draws(models: WeightedModels) -> Floats | None:
    """How many draws of its nodes each model keeps, or None if it keeps them all.

    The draws are systematic, and as many as the model's share earns. In a sample of models that is
    about one, whose error is small beside the sample's own and shows in the same batches.
    """
    if models.batches > 1:
        least = _THINNED_DRAWS if models.has_sure else _FEWEST_DRAWS
        each = np.bincount(models.stratum).clip(least)[models.stratum]
        return (models.share * each).round().clip(1)
    if len(models.share) > _MOST_WHOLE_MODELS:
        return np.ceil(models.share * _LISTED_DRAWS).clip(1)
    return None
