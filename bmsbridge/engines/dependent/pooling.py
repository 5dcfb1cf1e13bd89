"""Adding up the evidence of several nodes, in their family's units."""

from collections.abc import Mapping, Sequence

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.engines.enumeration.picks import BEST_MODELS
from bmsbridge.evidence.models import ModelFits, distinct_models
from bmsbridge.evidence.record import Evidence, ModelSample, ranks_in_size
from bmsbridge.evidence.table import SizeTable
from bmsbridge.families.gaussian.dependent.family import Dependent
from bmsbridge.families.gaussian.dependent.nodes import Node

type Found = Mapping[Node, Evidence]

_LEAST_SHARE = 0.01  # of a size, beside the heaviest node's, for a node's best models to count


def shares(nodes: Sequence[Node], tables: Sequence[SizeTable]) -> tuple[Floats, Floats]:
    """Each size's total log mass, and each node's share of it: (nodes, sizes)."""
    logs = np.array(
        [node.log_mass + one.log_evidence for node, one in zip(nodes, tables, strict=True)]
    )
    total = np.logaddexp.reduce(logs)
    return total, np.exp(logs - np.where(total > -np.inf, total, 0))


def pooled_table(
    family: Dependent, nodes: Sequence[Node], tables: Sequence[SizeTable]
) -> SizeTable:
    total, by_size = shares(nodes, tables)
    parts = [
        (t.inclusion, t.mean * n.units, t.mean_square * n.units**2, n.nuisance(t.nuisance))
        for n, t in zip(nodes, tables, strict=True)
    ]
    inclusion, *rest = (
        np.einsum("ns,nsq->sq", by_size, np.array(one)) for one in zip(*parts, strict=True)
    )
    return SizeTable(total - family.nodes.null_log_mass, inclusion.clip(0, 1), *rest)


def pooled(family: Dependent, found: Found, seed: int) -> Evidence:
    """Everything but the accuracy of a sampled search."""
    nodes, each = list(found), list(found.values())
    tables, first = [one.table for one in each], each[0]
    by_size, cross_moments, sample = shares(nodes, tables)[1], None, None
    if first.cross_moments is not None:
        cross_moments = np.zeros_like(first.cross_moments)
        for node, one, share in zip(nodes, each, by_size, strict=True):
            assert one.cross_moments is not None
            cross_moments += (
                one.cross_moments * share[:, None, None] * np.outer(node.units, node.units)
            )
    if first.sample is not None:
        sample = _resampled(family, found, by_size, seed)
    table = pooled_table(family, nodes, tables)
    return Evidence(first.engine, table, cross_moments, sample=sample, software=first.software)


def joined_samples(family: Dependent, found: Found) -> ModelSample:
    """All the nodes' draws as they are, and the best of their best models."""
    samples = [one.sample for one in found.values() if one.sample]
    by_size = shares(list(found), [one.table for one in found.values()])[1]
    included, weight, batch = (
        np.concatenate(part)
        for part in zip(*((s.included, s.weight, s.batch) for s in samples), strict=True)
    )
    heavy = by_size >= _LEAST_SHARE * by_size.max(axis=0)
    lists = [one.best[own[one.best.sum(axis=1)]] for one, own in zip(samples, heavy, strict=True)]
    return ModelSample(included, weight, batch, best_among(family, lists).included)


def _resampled(family: Dependent, found: Found, by_size: Floats, seed: int) -> ModelSample:
    """As many draws of each size as one node has, shared among the nodes by their weight."""
    rng, count = np.random.default_rng(seed), by_size.shape[1]
    weights, most = [], np.zeros(count)
    for one, share in zip(found.values(), by_size, strict=True):
        assert one.sample is not None
        sizes, weight = one.sample.included.sum(axis=1), one.sample.weight
        weights.append(weight * share[sizes] / np.bincount(sizes, weight)[sizes])
        most = np.maximum(most, np.bincount(sizes, minlength=count))
    joined = joined_samples(family, found)
    included, batch, sizes = joined.included, joined.batch, joined.included.sum(axis=1)
    order = np.lexsort([batch, sizes])
    reached = np.floor(np.cumsum((np.concatenate(weights) * most[sizes])[order]) + rng.random())
    copies = np.diff(reached, prepend=0)
    kept = order[copies > 0]
    return ModelSample(included[kept], copies[copies > 0], batch[kept], joined.best)


def best_among(family: Dependent, lists: list[Flags]) -> ModelFits:
    """The `BEST_MODELS` of each size, by size and then best first."""
    fits = family.fit(distinct_models(np.vstack(lists))[0])
    fits = fits.take(np.lexsort([-fits.log_weight, fits.size]))
    return fits.take(ranks_in_size(fits.included) < BEST_MODELS)
