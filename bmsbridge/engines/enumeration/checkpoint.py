"""How far an enumeration has come, and the file that lets it resume."""

import hashlib
import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bmsbridge.arrays import Flags
from bmsbridge.engines.enumeration.batch import Sums
from bmsbridge.engines.enumeration.picks import Picks
from bmsbridge.engines.enumeration.shard import Job, Totals
from bmsbridge.files.atomic import replacing

_FORMAT = "bmsbridge enumeration checkpoint 1"
# Another machine's QR factor of the same table differs in its last digits.
_SAME_FACTOR = 1e-12


@dataclass(frozen=True, eq=False)
class State:
    """The first ``shards`` shards are summed, and ``last`` is their last prefix."""

    shards: int
    last: Flags
    totals: Totals


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A NumPy ``.npz`` file of plain arrays, tied to one job."""

    path: str | os.PathLike[str]
    job: Job
    layout: list[int]  # whatever else decides which models a shard holds

    def save(self, state: State) -> None:
        totals = state.totals
        arrays = [state.last, totals.log_scale, *totals.sums]
        arrays += [array for picks in totals.picks for array in picks]
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            np.savez(
                file,
                *arrays,
                format=_FORMAT,
                settings=self._settings(),
                factor=self.job.space.factor,
                shards=state.shards,
            )
            file.flush()
            os.fsync(file.fileno())

    def load(self) -> State | None:
        """The saved state, or None if there is no file yet."""
        path = Path(self.path).expanduser()
        if not path.is_file():
            return None
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
                if str(saved["format"]) != _FORMAT:
                    raise KeyError("format")
                settings, factor = str(saved["settings"]), saved["factor"]
                shards = int(saved["shards"])
                arrays = [saved[f"arr_{i}"] for i in range(len(saved) - 4)]
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError, OSError) as error:
            if isinstance(error, PermissionError):
                raise
            raise ValueError(
                f"{self.path} is damaged, or is not a checkpoint of this version of bmsbridge. "
                "It was left as it is. Give checkpoint= another path, or delete the file."
            ) from error
        ours = self.job.space.factor
        if (
            settings != self._settings()
            or factor.shape != ours.shape
            or np.abs(factor - ours).max() > _SAME_FACTOR
        ):
            raise ValueError(
                f"The checkpoint {self.path} belongs to other data, another prior or another seed. "
                "Repeat the call that made it, or give checkpoint= another path."
            )
        last, log_scale, *rest = arrays
        count = len(Sums._fields)
        picks = tuple(Picks(*rest[i : i + 2]) for i in range(count, len(rest), 2))
        return State(shards, last, Totals(log_scale, Sums(*rest[:count]), picks))

    def _settings(self) -> str:
        job, rules = self.job, self.job.rules
        arrays = [rules.term_starts, rules.requires, rules.term_log_weights]
        numbers = [*job.prior[:3], rules.max_size, rules.dilution, job.suffix, job.seed]
        text = json.dumps([*(array.tolist() for array in arrays), numbers, self.layout])
        return hashlib.sha256(text.encode()).hexdigest()
