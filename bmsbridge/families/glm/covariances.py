"""Each listed model's covariances. One that the catalogue did not keep borrows its correlations."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bmsbridge.arrays import Floats, Integers
from bmsbridge.evidence.models import ModelFits
from bmsbridge.families.glm.catalogue import Catalogue
from bmsbridge.families.glm.packing import by_count, packed_entries, packed_starts, with_intercept
from bmsbridge.families.glm.skewed import lean_of
from bmsbridge.models.space import ModelSpace

_CELLS_AT_ONCE = 2**21


class Covariances:
    """Of the coefficients, and last the intercept."""

    def __init__(self, space: ModelSpace, catalogue: Catalogue, fits: ModelFits) -> None:
        self._space, self._catalogue, self._fits = space, catalogue, fits
        stand_ins = catalogue.stand_ins(fits.included)
        self._kept, self._stand_in = np.unique(stand_ins, return_inverse=True)

    @cached_property
    def skewness(self) -> Floats:
        """(models, p)"""
        return self._catalogue.skewness[self._kept[self._stand_in]]

    @cached_property
    def third_moments(self) -> Floats:
        return self.skewness * self._fits.variance**1.5

    @cached_property
    def most_lean(self) -> Floats:
        """(models, 1)"""
        return lean_of(np.abs(self.skewness).max(axis=1, keepdims=True)).clip(0.2, 0.85)

    @cached_property
    def _batches(self) -> list[tuple[Integers, Integers, Floats]]:
        """Stand-ins with equally many parameters: their places, parameters and covariances."""
        known = self._catalogue
        present = with_intercept(self._space.columns_of(known.fits.included[known.kept]))
        starts = packed_starts(present)[self._kept]
        return [
            (places, columns, known.packed[packed_entries(starts[places], columns.shape[1])])
            for places, columns in by_count(present[self._kept])
        ]

    @cached_property
    def _lent_variances(self) -> Floats:
        variances = np.zeros((len(self._kept), self._space.n_columns + 1))
        for places, columns, covariance in self._batches:
            variances[places[:, None], columns] = np.diagonal(covariance, axis1=1, axis2=2)
        return variances

    @cached_property
    def variances(self) -> Floats:
        """(models, p + 1)"""
        return np.column_stack([self._fits.variance, self._lent_variances[self._stand_in, -1]])

    def along(self, z: Floats) -> Floats:
        """The variance of each row of ``z`` times the parameters: (models, rows).

        A model that is not kept differs from its stand-in as it would without correlations.
        """
        z, lent = np.ascontiguousarray(z.T), np.empty((len(self._kept), len(z)))
        for places, columns, covariance in self._batches:
            own = z[columns]
            lent[places] = np.einsum("mcr,mcr->mr", covariance @ own, own)
        ratio = lent.clip(1e-30) / (self._lent_variances @ z**2 + 1e-30)
        return ratio[self._stand_in] * (self.variances @ z**2)

    @cached_property
    def correlations(self) -> list[Floats]:
        """The stand-ins', for `each`."""
        sds = (np.sqrt(self._lent_variances[at[:, None], own]) for at, own, _ in self._batches)
        pairs = zip(self._batches, sds, strict=True)
        return [batch[2] / (sd[:, None] * sd[..., None]) for batch, sd in pairs]

    def each(
        self, models: Integers, matrices: list[Floats], width: int = 1
    ) -> Iterator[tuple[Integers, Integers, Floats]]:
        """Some of ``models`` at a time, with their stand-ins' parameters and ``matrices``."""
        for (places, columns, _), matrix in zip(self._batches, matrices, strict=True):
            members, count = models[np.isin(self._stand_in[models], places)], columns.shape[1]
            step = 1 + _CELLS_AT_ONCE // (count * max(count, width))
            for start in range(0, len(members), step):
                some = members[start : start + step]
                place = np.searchsorted(places, self._stand_in[some])
                yield some, columns[place], matrix[place]
