"""The models that a search fitted. Results read them from here, and so need no rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.evidence.models import ModelFits
from bmsbridge.shapes import Axes

MOST_KEPT = 2**12


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Covariances are for the ``kept`` models: all, or the heavy ones and a sample of the rest.

    A model's nuisance is its intercept and ρ. Its state is the means of ln α and ln σ², then their
    variances, then the mean log odds of ρ.
    """

    fits: ModelFits
    ranking: Annotated[Integers, Axes("k")]  # the terms, by falling inclusion probability
    kept: Annotated[Integers, Axes("kept")]
    # Lower triangles, of each kept model's own columns and then its intercept.
    packed: Annotated[Floats, Axes("packed")]
    skewness: Annotated[Floats, Axes("kept p")]
    # What integrating them leaves in an inclusion probability. The search judges it.
    error: float = field(default=0.0, metadata={"saved": False})

    def find(self, included: Flags) -> Integers:
        """Each model's row in `fits`, or −1."""
        keys, rows = self._index
        wanted = keys_of(included, self.ranking)
        place = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[place] == wanted, rows[place], -1)

    def stand_ins(self, included: Flags) -> Integers:
        """Each model's place among the kept, or that of one that shares its likeliest terms."""
        known = self.fits.included[self.kept]
        order = np.argsort(keys := keys_of(known, self.ranking))
        after = np.searchsorted(keys[order], keys_of(included, self.ranking))
        around = order[np.clip([after, after - 1], 0, len(order) - 1)]
        differences = np.count_nonzero(known[around] != included, axis=2)
        return np.where(differences[0] <= differences[1], *around)

    @cached_property
    def _index(self) -> tuple[np.ndarray, Integers]:
        rows = np.argsort(keys := keys_of(self.fits.included, self.ranking))
        return keys[rows], rows


def keys_of(included: Flags, ranking: Integers) -> np.ndarray:
    """Keys that sort models by size, and then by their terms in the order of ``ranking``."""
    size = np.einsum("mt->m", included, dtype=np.uint16).astype(">u2")[:, None].view(np.uint8)
    packed = np.hstack([size, np.packbits(included[:, ranking], axis=1)])
    if packed.shape[1] <= 8:  # numbers sort several times faster than strings
        packed = np.pad(packed, [(0, 0), (0, 8 - packed.shape[1])])
        return np.ascontiguousarray(packed).view(">u8")[:, 0].astype(np.uint64)
    return np.ascontiguousarray(packed).view(f"S{packed.shape[1]}")[:, 0]
