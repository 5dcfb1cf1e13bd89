"""Which nodes to search."""

import dataclasses
from collections.abc import Callable

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.engines.dependent.pooling import Found
from bmsbridge.engines.options import RunOptions
from bmsbridge.evidence.record import Evidence
from bmsbridge.families.gaussian.dependent import lattice
from bmsbridge.families.gaussian.dependent.family import Dependent
from bmsbridge.families.gaussian.dependent.lattice import Point
from bmsbridge.families.gaussian.dependent.nodes import Node
from bmsbridge.families.gaussian.problem import refuse_perfect_fit
from bmsbridge.progress import progress_bar

type Engine = Callable[[Node, RunOptions], Evidence]


def search_nodes(
    family: Dependent, engine: Engine, options: RunOptions, reach: float = lattice.REACH
) -> dict[Node, Evidence]:
    """Search every node that holds any of some size's evidence.

    A size's best model may peak far from the others, so those of the leading models are sought too.
    """
    nodes, sizes, expected = family.nodes, family.space.n_terms + 1, len(family.nodes.usual)
    found: dict[Node, Evidence] = {}

    def weigh(point: Point, which: Integers) -> Floats:
        if (node := nodes[point]) not in found:
            found[node] = engine(node, own_options(options, node))
            refuse_perfect_fit(node.problem, found[node].table)
            advance(len(found) <= expected)
        return node.log_mass + found[node].table.log_evidence[which]

    def unsearched_peaks() -> list[Point]:
        return [one for one in nodes.peaks_of(_leaders(family, found)) if nodes[one] not in found]

    with progress_bar("Searching each correlation", expected, show=options.progress) as advance:
        fresh = nodes.peaks
        while fresh:
            for point in fresh:
                weigh(point, np.arange(sizes))
            if not (fresh := unsearched_peaks()):
                lattice.spread(weigh, lattice.everyone([n.point for n in found], sizes), reach)
                fresh = unsearched_peaks()
    return found


def own_options(options: RunOptions, node: Node, attempt: int = 0) -> RunOptions:
    """Each node has random numbers and a checkpoint of its own."""
    entropy = [options.seed, attempt, *(index % 2**32 for index in node.point)]
    name = options.checkpoint and ".".join(map(str, [options.checkpoint, *node.point]))
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    return dataclasses.replace(options, seed=seed, checkpoint=name, progress=False)


def _leaders(family: Dependent, found: Found) -> Flags:
    """For each size j at each node, the model of its j likeliest terms."""
    inclusion = np.array([one.table.inclusion for one in found.values()])
    ranks = np.argsort(np.argsort(-inclusion, axis=2, kind="stable"), axis=2)
    models = (ranks < np.arange(inclusion.shape[1])[:, None]) & (inclusion > 0)
    models = np.unique(np.vstack(list(models)), axis=0)
    return models[family.space.allows(models)]
