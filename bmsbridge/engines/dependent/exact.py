"""Enumerating at each node."""

import dataclasses
import functools
from typing import cast

import numpy as np

from bmsbridge.arrays import Flags
from bmsbridge.engines import bms, enumeration
from bmsbridge.engines.dependent.pooling import best_among, joined_samples, pooled
from bmsbridge.engines.dependent.visits import search_nodes
from bmsbridge.engines.enumeration.picks import BEST_MODELS
from bmsbridge.engines.options import RunOptions
from bmsbridge.evidence.record import Evidence, ModelSample, ranks_in_size
from bmsbridge.evidence.table import SizeTable, tabulate
from bmsbridge.families.gaussian.dependent.family import Dependent
from bmsbridge.families.gaussian.dependent.nodes import Node
from bmsbridge.families.gaussian.problem import fit_models

_QUICKLY_LISTED = 2**14
_RANKED = 6 * BEST_MODELS


def enumerate_models(family: Dependent, options: RunOptions, *, in_bms: bool) -> Evidence:
    space, engine = family.space, bms if in_bms else enumeration
    if space.dilution and not space.listable:
        raise ValueError(
            f"With dilution and dependent rows, {space.model_count:,} models are too many to "
            "enumerate. Use a lower max_size."
        )
    if space.dilution and not in_bms:
        # The enumeration kernels would take the determinants from the whitened columns.
        models = family.fit(space.all_models())
        models = models.take(np.isfinite(models.log_prior_weight))
        return Evidence("native", tabulate(models, models.log_weight), models=models)
    prior = family.independent.fit(space.all_models()).log_prior_weight if space.dilution else None

    def at(node: Node, own: RunOptions) -> Evidence:
        evidence = engine.enumerate_models(node.problem, own)
        table, models = evidence.table, evidence.models
        if models is not None and prior is not None:
            table = tabulate(models, models.log_bayes_factor + prior)
        return dataclasses.replace(evidence, table=table, models=None)

    return pooled(family, search_nodes(family, at, options), options.seed)


def best(family: Dependent, n_jobs: int) -> Flags | None:
    """From a longer list at each node, unless some model that is on none could beat them."""
    if family.space.dilution or family.space.model_count <= _QUICKLY_LISTED:
        return None

    @functools.cache
    def at(node: Node) -> Evidence:
        return enumeration.rank_models(node.problem, n_jobs, _RANKED)

    nodes, options = family.nodes, RunOptions(progress=False)
    visited = search_nodes(family, lambda node, _: at(node), options)
    lists, unlisted = [], np.full(family.space.n_terms + 1, -np.inf)
    for node in dict.fromkeys([*visited, *(nodes[point] for point in nodes.usual)]):
        lists.append(models := cast(ModelSample, at(node).sample).best)
        last = fit_models(node.problem, models[ranks_in_size(models) == _RANKED - 1])
        np.logaddexp.at(unlisted, last.size, last.log_weight + node.log_mass - nodes.null_log_mass)
    found = best_among(family, lists)
    return found.included if (found.log_weight >= unlisted[found.size]).all() else None


def draws(family: Dependent, options: RunOptions, known: SizeTable) -> ModelSample | None:
    """Each node draws at the rate that the ``known`` totals of all the nodes call for."""
    nodes = family.nodes
    if family.space.dilution or not enumeration.is_repeated(
        nodes[nodes.peaks[0]].problem, len(nodes.usual)
    ):
        return None

    def at(node: Node, own: RunOptions) -> Evidence:
        log_totals = known.log_evidence + nodes.null_log_mass - node.log_mass
        return enumeration.draw_again(node.problem, own, log_totals)

    return joined_samples(family, search_nodes(family, at, options))
