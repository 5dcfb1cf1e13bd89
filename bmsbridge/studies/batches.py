"""Running batches of experiments through joblib, and resuming after an interruption."""

import hashlib
import json
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import joblib
import pandas as pd

from bmsbridge import checks
from bmsbridge.engines.options import cores
from bmsbridge.engines.search import ConvergenceWarning
from bmsbridge.files.atomic import replacing
from bmsbridge.progress import progress_bar
from bmsbridge.studies.experiment import Row, caveats
from bmsbridge.version import __version__

# Each worker takes seconds to import the package and start R.
_WORTH_WORKERS_SECONDS = 8.0


class Batch(Protocol):
    """Experiments that depend on nothing else. To be saved, its repr must identify them."""

    def run(self) -> list[Row]: ...


def run_batches(
    batches: Sequence[Batch],
    label: str,
    n_jobs: int | None,
    progress: bool,
    checkpoint: Path | None = None,
) -> pd.DataFrame:
    """Every batch's rows, in the order of ``batches``.

    Each finished batch becomes one file in ``checkpoint``, whole or not at all. Only this process
    writes, so workers need not share its disk.
    """
    n_jobs = None if n_jobs is None else cores(n_jobs)
    files = [checkpoint / _file_name(batch) for batch in batches] if checkpoint else []
    done = {number: _read(file) for number, file in enumerate(files) if file.exists()}
    waiting = [(number, batch) for number, batch in enumerate(batches) if number not in done]
    show = checks.flag("progress", progress)
    with progress_bar(label, len(batches), done=len(done), show=show) as advance:
        for number, rows in _as_finished(waiting, n_jobs):
            if files:
                with replacing(files[number]) as scratch:
                    scratch.write_text(json.dumps(rows), encoding="utf-8")
            done[number] = rows
            advance(1)
    experiments = pd.DataFrame([row for number in sorted(done) for row in done[number]])
    for caveat in caveats(experiments):
        warnings.warn(caveat, ConvergenceWarning, stacklevel=3)
    return experiments


def _as_finished(
    waiting: list[tuple[int, Batch]], n_jobs: int | None
) -> Iterator[tuple[int, list[Row]]]:
    """With ``n_jobs=None``, work here until the rest looks long enough to start workers."""
    warm = False
    while waiting and n_jobs is None:
        started = time.perf_counter()
        yield _run(*waiting.pop(0))
        if warm and (time.perf_counter() - started) * len(waiting) > _WORTH_WORKERS_SECONDS:
            n_jobs = -1
        warm = True
    if waiting:
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        yield from parallel(joblib.delayed(_run)(*item) for item in waiting)


def _run(number: int, batch: Batch) -> tuple[int, list[Row]]:
    # A worker's warnings would be lost or repeated, so `run_batches` gives one for all.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return number, batch.run()


def _file_name(batch: Batch) -> str:
    """Results from other settings or another version have other names, so they never mix."""
    return f"{hashlib.sha256(f'{__version__} {batch!r}'.encode()).hexdigest()[:20]}.json"


def _read(file: Path) -> list[Row]:
    try:
        return json.loads(file.read_bytes())
    except ValueError:
        raise ValueError(f"The checkpoint {file} is damaged. Delete it, and run again.") from None
