"""Enumerating at each node."""

import dataclasses

import numpy as np

from bmsbridge.engines import bms, enumeration
from bmsbridge.engines.dependent.pooling import joined_samples, pooled
from bmsbridge.engines.dependent.visits import search_nodes
from bmsbridge.engines.options import RunOptions
from bmsbridge.evidence.record import Evidence, ModelSample
from bmsbridge.evidence.table import SizeTable, tabulate
from bmsbridge.families.gaussian.dependent.family import Dependent
from bmsbridge.families.gaussian.dependent.nodes import Node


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
