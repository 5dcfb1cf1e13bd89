"""A list of models, each weighed at the nodes that matter to it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.families.gaussian import shrinkage
from bmsbridge.families.gaussian.dependent import lattice
from bmsbridge.families.gaussian.dependent.lattice import Point
from bmsbridge.families.gaussian.dependent.nodes import Node, Nodes
from bmsbridge.families.gaussian.dependent.tiles import WEIGHTS, Tile
from bmsbridge.lanes import WIDTH

_LEAST_LOG_CHANCE = -200.0  # so that no model's chance in a tile is zero


class Visit(NamedTuple):
    """The models to which one node matters."""

    node: Node
    which: Integers
    log_chance: Floats  # of the node, given each model
    moments: Floats  # (4, models): those of `shrinkage.evaluate`


class Weighing:
    """No model may be singular. ``log_mass`` is each one's, summed over the nodes."""

    def __init__(self, nodes: Nodes, included: Flags) -> None:
        self._nodes, count = nodes, len(included)
        self._present = np.ascontiguousarray(nodes.space.columns_of(included))
        columns = self._present.sum(axis=1)
        solved = defaultdict[Tile, Flags](lambda: np.zeros(count, dtype=bool))
        residuals = defaultdict[Tile, Floats](lambda: np.empty((WIDTH, count)))
        found = defaultdict[Node, list[tuple[Integers, Floats]]](list)

        def weigh(point: Point, which: Integers) -> Floats:
            node, (tile, lane) = nodes[point], nodes.tile_of(point)
            if len(new := which[~solved[tile][which]]):
                residuals[tile][:, new] = tile.residuals(self._present[new]).T
                solved[tile][new] = True
            prior = node.problem.shrinkage
            values = shrinkage.evaluate(prior, columns[which], residuals[tile][lane, which])
            values[0] += node.log_mass
            found[node].append((which, values))
            np.maximum.at(peak, which, values[0])
            return values[0]

        peak, total = np.full(count, -np.inf), np.zeros(count)
        lattice.spread(weigh, lattice.everyone(nodes.peaks, count))
        joined = {node: [*map(np.hstack, zip(*found[node], strict=True))] for node in found}
        for which, values in joined.values():
            total[which] += np.exp(values[0] - peak[which])
        self.log_mass = peak + np.log(total)
        self.visits = [
            Visit(node, which, values[0] - self.log_mass[which], values[1:])
            for node, (which, values) in joined.items()
        ]

    def moments(self) -> tuple[Floats, Floats, Floats]:
        """Each model's coefficients' means and variances, and its `Node.nuisance`."""
        count, by_tile = len(self._present), defaultdict[Tile, dict[int, Visit]](dict)
        nuisance = np.zeros((count, 1 + 2 * len(self._nodes.axes)))
        for visit in self.visits:
            tile, lane = self._nodes.tile_of(visit.node.point)
            by_tile[tile][lane] = visit
            own = visit.node.nuisance(visit.moments[3, :, None])
            nuisance[visit.which] += np.exp(visit.log_chance[:, None]) * own
        mass, (mean, variance) = np.zeros(count), np.zeros((2, *self._present.shape))
        for tile, visits in by_tile.items():
            tile.add_moments(self._present, *_by_lane(visits, count), (mass, mean, variance))
        return mean, variance, nuisance


def _by_lane(visits: dict[int, Visit], count: int) -> tuple[Integers, Floats]:
    """The models that visit one tile, and their weights for `Tile.add_moments`."""
    visiting = np.zeros(count, dtype=bool)
    for visit in visits.values():
        visiting[visit.which] = True
    places, weights = visiting.cumsum() - 1, np.zeros((visiting.sum(), WEIGHTS, WIDTH))
    for lane, (_, which, log_chance, (mean, square, scale, _)) in visits.items():
        chance = np.exp(log_chance.clip(_LEAST_LOG_CHANCE))
        own = chance, mean, shrinkage.variance(mean, square), scale
        weights[places[which], :, lane] = np.transpose(own)
    return np.flatnonzero(visiting), weights
