"""Sampling across model sizes, for spaces too large to enumerate."""

import dataclasses

from bmsbridge.engines import bms
from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling.driver import sample_with
from bmsbridge.engines.sampling.ensemble import Ensemble
from bmsbridge.engines.sampling.gaussian.target import GaussianTarget
from bmsbridge.engines.sampling.in_bms import BmsEnsemble
from bmsbridge.evidence.record import Evidence
from bmsbridge.families.gaussian.problem import Problem


def sample_models(problem: Problem, options: RunOptions, *, in_bms: bool = False) -> Evidence:
    """Estimate the size table with the native chains, or with chains of BMS's sampler."""
    if not in_bms:
        return sample_with("native", Ensemble(GaussianTarget(problem), options), options)
    evidence = sample_with("bms", BmsEnsemble(problem, options), options)
    return dataclasses.replace(evidence, software=bms.software())
