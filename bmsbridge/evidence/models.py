"""Each model's own posterior, for a list of models."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated

import numpy as np
lazy from scipy import sparse

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.shapes import Axes


@dataclass(frozen=True, eq=False)
class ModelFits:
    """A row a model, in the family's working units."""

    included: Annotated[Flags, Axes("models k")]
    log_bayes_factor: Annotated[Floats, Axes("models")]
    # From dilution and term weights; minus infinity for a singular model.
    log_prior_weight: Annotated[Floats, Axes("models", log=True)]
    mean: Annotated[Floats, Axes("models p")]
    variance: Annotated[Floats, Axes("models p")]
    # Only the family reads these two. The size table averages the first.
    nuisance: Annotated[Floats, Axes("models nuisance")]
    state: Annotated[Floats, Axes("models state")]

    def __len__(self) -> int:
        return len(self.included)

    @cached_property
    def size(self) -> Integers:
        return self.included.sum(axis=1)

    @property
    def log_weight(self) -> Floats:
        """The model's term in L_j."""
        return self.log_bayes_factor + self.log_prior_weight

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]

    def take(self, rows: Flags | Integers) -> ModelFits:
        return ModelFits(*(array[rows] for array in self._arrays()))

    @staticmethod
    def joined(parts: Iterable[ModelFits]) -> ModelFits:
        return ModelFits(*map(np.concatenate, zip(*(one._arrays() for one in parts), strict=True)))

    def blank(self, count: int) -> ModelFits:
        """Room for ``count`` models like these, to be filled by `put`."""
        return ModelFits(*(np.empty((count, *one.shape[1:]), one.dtype) for one in self._arrays()))

    def put(self, rows: slice | Flags, models: ModelFits) -> None:
        for own, given in zip(self._arrays(), models._arrays(), strict=True):
            own[rows] = given


@dataclass(frozen=True, eq=False)
class WeightedModels:
    """The models that matter to a set of priors. A cell is one batch of one stratum."""

    fits: ModelFits
    share: Floats  # of the stratum's weight
    stratum: Integers
    strata: int
    batch: Integers
    batches: int  # one when the list is complete
    has_sure: bool = False  # whether the last batch holds models that every sample would have
    draws: Floats | None = None  # of each stratum, where the models are the distinct ones of those

    @property
    def cell(self) -> Integers:
        return self.batch + self.batches * self.stratum

    @property
    def cells(self) -> int:
        return self.strata * self.batches

    @cached_property
    def cell_shares(self) -> Floats:
        """(strata, batches)"""
        return np.bincount(self.cell, self.share, self.cells).astype(float).reshape(self.strata, -1)

    def means(self, sums: Floats, shares: Floats) -> Floats:
        """`stratum_means`, in which no replicate leaves out a sure model."""
        if self.has_sure:
            sums, shares = (one[:-1] + one[-1] / (self.batches - 1) for one in (sums, shares))
        return stratum_means(sums, shares)

    def cell_sums(self, by_model: np.ndarray) -> Floats:
        """The rows of ``by_model``, summed by share within each cell."""
        shape = self.cells, len(self.share)
        return sparse.csc_array((self.share, self.cell, np.arange(shape[1] + 1)), shape) @ by_model


def stratum_means(sums: Floats, shares: Floats) -> Floats:
    """From sums by batch on the first axis: the mean, then the mean without each batch."""
    total, whole = sums.sum(axis=0, keepdims=True), shares.sum(axis=0, keepdims=True)
    mean = total / np.where(whole > 0, whole, 1)
    if len(sums) == 1:
        return mean
    left = whole - shares
    without = np.where(left > 1e-12, (total - sums) / np.maximum(left, 1e-12), mean)
    return np.concatenate([mean, without])


def distinct_models(included: Flags) -> tuple[Flags, Integers]:
    """The distinct rows, and each row's place among them."""
    packed = np.ascontiguousarray(np.packbits(included, axis=1))
    keys = packed.view(f"S{packed.shape[1]}")[:, 0]
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return included[first], places
