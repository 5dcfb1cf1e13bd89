"""Exact enumeration of every legal model."""

import numpy as np

from bmsbridge.evidence.models import fit_models
from bmsbridge.evidence.problem import Problem, RunOptions
from bmsbridge.evidence.record import Evidence
from bmsbridge.evidence.table import tabulate


def is_quick(problem: Problem) -> bool:
    return problem.space.listable


def enumerate_models(problem: Problem, options: RunOptions) -> Evidence:
    if not problem.space.listable:
        raise ValueError("There are too many models to list. Use search='sample'.")
    models = fit_models(problem, problem.space.all_models())
    models = models.take(np.isfinite(models.log_weight))
    return Evidence("native", tabulate(models, models.log_weight), models=models)
