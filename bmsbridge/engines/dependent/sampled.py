"""Sampling at each node, with the effort shared by the nodes' weights."""

import dataclasses

import numpy as np

from bmsbridge.arrays import Floats, logit
from bmsbridge.engines.dependent.pooling import Found, pooled, pooled_table, shares
from bmsbridge.engines.dependent.visits import own_options, search_nodes
from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling import sample_models as sample_at_node
from bmsbridge.engines.sampling.effort import posteriors
from bmsbridge.engines.sampling.ensemble import CHAINS, Ensemble
from bmsbridge.engines.sampling.in_bms import BmsEnsemble
from bmsbridge.evidence.record import Evidence, Sampling, jackknife_error
from bmsbridge.families.gaussian.dependent.family import Dependent
from bmsbridge.families.gaussian.dependent.nodes import Node

_REACH = 6.0  # the nodes beyond hold far less than any tolerance
_PILOT_TOLERANCE = 0.05
_ATTEMPTS = 3
_THETAS = 99


def sample_models(family: Dependent, options: RunOptions, *, in_bms: bool) -> Evidence:
    """A short run at each node gives the weights; the nodes that matter are then run again."""
    if family.space.dilution:
        raise ValueError("Dilution with dependent rows needs enumeration. Lower max_size.")
    tolerance = options.tolerance or (BmsEnsemble if in_bms else Ensemble).default_tolerance
    low, high = logit(np.array(options.theta_range)).clip(-20, 20)
    log_odds = np.linspace(low, high, _THETAS)

    def run(node: Node, own: RunOptions) -> Evidence:
        return sample_at_node(node.problem, own, in_bms=in_bms)

    pilot = dataclasses.replace(options, tolerance=_PILOT_TOLERANCE, draws=None)
    found, aim = search_nodes(family, run, pilot, _REACH), tolerance
    for attempt in range(1, _ATTEMPTS + 1):
        weights = _weights(found, log_odds)
        for node, weight in zip(list(found), weights, strict=True):
            own, share = own_options(options, node, attempt), weight / weights.sum()
            # Errors add as squares, and halving one takes four times the draws.
            wanted = aim / np.sqrt(max(weight * weights.sum(), 1e-12))
            if options.draws is not None:
                own = dataclasses.replace(own, draws=max(round(share * options.draws), 2 * CHAINS))
                if own.draws and own.draws > _sampling(found[node]).draws:
                    found[node] = run(node, own)
            elif wanted < _sampling(found[node]).tolerance:
                own = dataclasses.replace(own, tolerance=float(wanted))
                found[node] = run(node, own)
        sampling = _pooled_sampling(family, found, log_odds, tolerance, options)
        exhausted = not all(_sampling(one).converged for one in found.values())
        if sampling.converged or options.draws is not None or exhausted:
            break
        aim *= min(0.9 * tolerance / sampling.worst_error, 0.8)
    return dataclasses.replace(pooled(family, found, options.seed), sampling=sampling)


def _sampling(evidence: Evidence) -> Sampling:
    assert evidence.sampling is not None
    return evidence.sampling


def _weights(found: Found, log_odds: Floats) -> Floats:
    """Each node's largest posterior probability at any of these logits of θ."""
    total, by_size = shares(list(found), [one.table for one in found.values()])
    return (posteriors(total, log_odds) @ by_size.T).max(axis=0)


def _pooled_sampling(
    family: Dependent, found: Found, log_odds: Floats, tolerance: float, options: RunOptions
) -> Sampling:
    """Replicate r leaves out chain r at every node, so it has the errors of their weights too."""
    nodes, each = list(found), [_sampling(one) for one in found.values()]
    replicates = tuple(
        pooled_table(family, nodes, tables)
        for tables in zip(*(one.replicates for one in each), strict=True)
    )
    inclusion = [posteriors(one.log_evidence, log_odds) @ one.inclusion for one in replicates]
    worst = float(jackknife_error(np.array(inclusion)).max())
    matters = _weights(found, log_odds) > tolerance
    heavy = [one for one, counts in zip(each, matters, strict=True) if counts] or each
    low = max(one.theta_range[0] for one in heavy)
    high = max(min(one.theta_range[1] for one in heavy), low)
    by_size = shares(nodes, [one.table for one in found.values()])[1]
    effective = np.array([one.effective_draws for one in each])
    spread = (by_size**2 / effective.clip(1)).sum(axis=0)
    # Where a node that matters never saw a size, that size's evidence is not known.
    known = (by_size[matters] > 0).all(axis=0) & (spread > 0)
    covered = low <= options.theta_range[0] and options.theta_range[1] <= high
    sound = options.draws is not None or all(one.converged for one in heavy)
    return Sampling(
        replicates,
        sum(one.draws for one in each),
        np.where(known, 1 / np.where(known, spread, 1), 0),
        (low, high),
        worst,
        tolerance,
        covered and sound and worst <= tolerance,
    )
