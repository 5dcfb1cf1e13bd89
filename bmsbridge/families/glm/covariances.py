"""Each listed model's covariances. One that the catalogue did not keep borrows its correlations."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.evidence.models import ModelFits
from bmsbridge.families.glm.catalogue import Catalogue
from bmsbridge.families.glm.packing import by_count, packed_entries, packed_starts, with_intercept
from bmsbridge.families.glm.skewed import lean_of
from bmsbridge.jit import kernel
from bmsbridge.lanes import WIDTH, lanes_of, zeros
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
    def _lent(self) -> tuple[Flags, Integers]:
        """The stand-ins' parameters, and where their packed covariances start."""
        known = self._catalogue
        present = with_intercept(self._space.columns_of(known.fits.included[known.kept]))
        return present[self._kept], packed_starts(present)[self._kept]

    @cached_property
    def _batches(self) -> list[tuple[Integers, Integers, Floats]]:
        """Stand-ins with equally many parameters: their places, parameters and covariances."""
        (present, starts), packed = self._lent, self._catalogue.packed
        return [
            (places, columns, packed[packed_entries(starts[places], columns.shape[1])])
            for places, columns in by_count(present)
        ]

    @cached_property
    def variances(self) -> Floats:
        """(models, p + 1)"""
        (present, starts), packed = self._lent, self._catalogue.packed
        last = starts + np.diff(packed_starts(present)) - 1
        return np.column_stack([self._fits.variance, packed[last][self._stand_in]])

    def along(self, z: Floats) -> Floats:
        """The variance of each row of ``z`` times the parameters: (models, rows).

        A model that is not kept differs from its stand-in as it would without correlations.
        """
        padded = np.pad(z.T, [(0, 0), (0, -len(z) % WIDTH)]).copy(order="C")
        ratios, room = np.empty((len(self._kept), padded.shape[1])), np.empty(len(padded), np.int64)
        _ratios(*self._lent, self._catalogue.packed, padded, room, ratios)
        return ratios[self._stand_in, : len(z)] * (self.variances @ z.T**2)

    @cached_property
    def correlations(self) -> list[Floats]:
        """The stand-ins', for `each`."""
        sds = ((own, np.sqrt(np.diagonal(own, axis1=1, axis2=2))) for *_, own in self._batches)
        return [own / (sd[:, None] * sd[..., None]) for own, sd in sds]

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


@kernel(_nrt=False)
def _ratios(
    present: Flags, starts: Integers, packed: Floats, z: Floats, columns: Integers, ratios: Floats
) -> None:
    """The variance along each column of ``z``, over what it would be without correlations."""
    blocks = z.shape[1] // WIDTH
    for model, start in enumerate(starts):
        count = 0
        for column in range(len(z)):
            columns[count] = column * blocks
            count += present[model, column]
        for block in range(blocks):
            own, crossed, alone = lanes_of(z) + block, zeros(), zeros()
            for i in range(count):
                row, total = packed[start + i * (i + 1) // 2 :], zeros()
                for j in range(i):
                    total += row[j] * own[columns[j]]
                value = own[columns[i]]
                crossed, alone = crossed + total * value, alone + row[i] * value * value
            lanes_of(ratios[model])[block] = max(alone + 2.0 * crossed, 1e-30) / (alone + 1e-30)
