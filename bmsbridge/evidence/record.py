"""What every engine returns: arrays and plain values, in the family's working units."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.evidence.models import ModelFits
from bmsbridge.evidence.table import SizeTable
from bmsbridge.shapes import Axes, Count, Share

BATCHES = 16  # of a sample that is drawn from exact weights


@dataclass(frozen=True, eq=False)
class ModelSample:
    """Stands in for the complete list of models where that is too long.

    Within a size, the draws weighted by ``weight`` (on any scale) represent that size's
    posterior. Every size with evidence has draws. ``batch`` splits them into independent parts
    numbered from zero, from which Monte Carlo errors come.
    """

    included: Annotated[Flags, Axes("draws k")]  # a model may repeat
    weight: Annotated[Floats, Axes("draws")]
    batch: Annotated[Integers, Axes("draws")]
    best: Annotated[Flags, Axes("best k")]  # distinct models, by size and then best first


@dataclass(frozen=True, eq=False)
class Sampling:
    """The accuracy of a sampled size table."""

    # Replicate r is the table without batch r of the chains, as in `ModelSample.batch`.
    replicates: tuple[SizeTable, ...]
    draws: Count
    effective_draws: Annotated[Floats, Axes("k+1")]
    theta_range: tuple[Share, Share]  # what the draws support
    worst_error: float  # the largest standard error of an inclusion probability, for θ as asked
    tolerance: Share  # the target for `worst_error`
    converged: bool


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that model averaging needs to know of the data."""

    engine: str
    table: SizeTable
    # E[ββ′] by size. Where an engine has none, the model list gives them.
    cross_moments: Annotated[Floats, Axes("k+1 p p")] | None = None
    # Every legal, non-singular model, from an engine that has them at hand.
    models: ModelFits | None = None
    # Present when the fit is sampled or its space is not `listable`.
    sample: ModelSample | None = None
    sampling: Sampling | None = None
    software: tuple[tuple[str, str], ...] = ()  # names and versions of outside programs that ran
    caveats: tuple[str, ...] = ()  # sentences on why the data rule out any verdict


def ranks_in_size(best: Flags) -> Integers:
    """Each model's place within its size, in a list ordered as `ModelSample.best` is."""
    sizes = best.sum(axis=1)
    return np.arange(len(sizes)) - np.searchsorted(sizes, sizes)


def jackknife_error(replicates: Floats) -> Floats:
    """The standard error of an estimate, from its leave-one-batch-out values on the first axis."""
    return np.sqrt(len(replicates) - 1) * replicates.std(axis=0)
