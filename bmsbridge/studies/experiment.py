"""One experiment: fit on training rows, then score BMA and CMA on test rows."""

import functools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks, fitting
from bmsbridge.arrays import Floats
from bmsbridge.bounds.score import interval_error
from bmsbridge.families.gaussian.g import resolve_g
from bmsbridge.results.fit import Fit

Row = dict[str, Any]

MEASURES = (
    "length",
    "spearman",
    "bma_error",
    "central_error",
    "interval_error",
    "interval_error_alpha_1",
    "control_error",
    "distance",
    "offset",
    "near_end",
    "outside",
)
FEWEST_TEST_POINTS = 5
_MOST_ENUMERATED = 2**22
# For each covariate. With n < 2k a few nearly saturated models hold most of the evidence, and are
# hard to find. Sampling to a tolerance would spend minutes on one such fit.
_DRAWS, THOROUGH_DRAWS = 150, 2000
_MOST_REPETITIONS = 10_000
# In SDs of the response. Lengths below this are rounding, and differ between engines.
_NO_LENGTH = 1e-9


@dataclass(frozen=True)
class Method:
    """What all experiments of a study share. `replicate_cma` documents the fields."""

    engine: str = "auto"
    g: str | float = "BRIC"
    theta: tuple[float, float] = (0.05, 0.95)
    bma_theta: float = 0.5
    repetitions: int = 30
    test_points: int = 100
    draws: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        resolve_g(self.g, rows=10, columns=10)
        low, high = checks.interval("theta", self.theta, 0, 1)
        if low == high:
            raise ValueError(f"theta must be an interval, not the single value {low:g}.")
        plain = {
            "engine": checks.one_of("engine", self.engine, ("auto", "bms", "native")),
            "g": self.g if isinstance(self.g, str) else float(self.g),
            "theta": (low, high),
            "bma_theta": checks.number("bma_theta", self.bma_theta, low, high),
            "repetitions": checks.whole_number("repetitions", self.repetitions, 3),
            "test_points": checks.whole_number("test_points", self.test_points, FEWEST_TEST_POINTS),
            "draws": None if self.draws is None else checks.whole_number("draws", self.draws, 1),
            "seed": checks.whole_number("seed", self.seed),
        }
        checks.number("repetitions", self.repetitions, 3, _MOST_REPETITIONS)
        vars(self).update(plain)

    @property
    def fitting_engine(self) -> str:
        """BMS cannot fit singular models or many covariates; "auto" uses it for all the rest."""
        return "native" if self.engine == "native" else "auto"

    def seed_for(self, *place: int) -> int:
        """A seed that depends on an experiment's place in the study, not on who runs it or when."""
        return int(np.random.SeedSequence(self.seed, spawn_key=place).generate_state(1, "u8")[0])

    def fit(self, training: pd.DataFrame, seed: int, **options: Any) -> Fit:
        """Regress the first column on the others."""
        search = functools.partial(
            fitting.fit,
            training,
            training.columns[0],
            g=self.g,
            engine=self.fitting_engine,
            seed=seed,
            family="gaussian",
            collinear="allow",
            n_jobs=1,
            progress=False,
            **options,
        )
        free = training.shape[1] - 1 - len(options.get("always", ()))
        models = sum(math.comb(free, size) for size in range(min(free, len(training) - 3) + 1))
        if models <= _MOST_ENUMERATED:
            return search(search="enumerate")
        draws = self.draws or free * (THOROUGH_DRAWS if len(training) < 2 * free else _DRAWS)
        # A search that did not reach both ends of the interval is redone with more draws.
        for times in (1, 4, 16, 64):
            fit = search(search="sample", draws=times * draws, theta_range=self.theta)
            low, high = fit.sampling.theta_range if fit.sampling else (0, 1)
            if low <= self.theta[0] and self.theta[1] <= high:
                break
        return fit

    def score(self, fit: Fit, rows: pd.DataFrame) -> Row:
        """The `MEASURES`, on those of the ``rows`` that follow the ones that were fitted."""
        test, response = rows.iloc[fit.n_rows :], rows[fit.response].to_numpy(dtype=float)
        cma = fit.cma(self.theta)
        bounds, scale = cma.predict(test), response.std(ddof=1)
        row: Row = {"engine": fit.engine, "exact": fit.exact, "converged": not cma.caveats()}
        row |= measures(
            response[fit.n_rows :] / scale,
            fit.bma(self.bma_theta).predict(test).to_numpy() / scale,
            bounds["lower"].to_numpy() / scale,
            bounds["upper"].to_numpy() / scale,
        )
        if fit.sampling is not None:
            errors = bounds["lower_mc_error"].to_numpy() + bounds["upper_mc_error"].to_numpy()
            row["bound_mc_error"] = float(errors.mean() / 2 / scale)
            row["draws"] = int(fit.sampling.draws)
        return row


def measures(observed: Floats, point: Floats, lower: Floats, upper: Floats) -> dict[str, float]:
    """Means over the test points, from values in SDs of the response."""
    length, centre = upper - lower, (lower + upper) / 2
    length[length < _NO_LENGTH] = 0
    squared_error = (observed - point) ** 2
    position = (point - centre)[length > 0] / length[length > 0]
    pair = pd.DataFrame(np.column_stack([length, squared_error]))
    by_point = {
        "length": length,
        "spearman": pair.corr("spearman").to_numpy()[0, 1:],
        "bma_error": squared_error,
        "central_error": (observed - centre) ** 2,
        "interval_error": interval_error(observed, lower, upper),
        "interval_error_alpha_1": interval_error(observed, lower, upper, alpha=1),
        "control_error": interval_error(observed, point - length / 2, point + length / 2),
        "distance": np.abs(position),
        "offset": position,
        "near_end": np.abs(position) > 0.45,
        "outside": np.abs(point - centre) > length / 2 + _NO_LENGTH,
    }
    return {name: float(v.mean()) if len(v) else np.nan for name, v in by_point.items()}


def summarise(experiments: pd.DataFrame, by: Iterable[Hashable] = ()) -> pd.DataFrame:
    """A row for each training size: the median length, and each measure's mean and its error."""
    groups = experiments.groupby([*by, "n"])
    columns = {"median_length": groups["length"].median(), "sd_length": groups["length"].std()}
    for name in MEASURES:
        columns |= {name: groups[name].mean(), f"{name}_se": groups[name].sem()}
    return pd.DataFrame(columns).reset_index()


def search_notes(experiments: pd.DataFrame) -> tuple[str, ...]:
    """Sentences on which engine made the fits, and on those that were sampled."""
    in_bms = int((experiments["engine"] == "bms").sum())
    notes = [
        f"{len(experiments):,} fits: {in_bms:,} by R's BMS and {len(experiments) - in_bms:,} by "
        "the native engine."
    ]
    if 0 < in_bms < len(experiments):
        notes.append("BMS cannot fit singular designs accurately, and is kept to 15 covariates.")
    sampled = experiments[~experiments["exact"]]
    if len(sampled):
        error = sampled["bound_mc_error"] / sampled["length"]
        notes.append(
            f"{len(sampled):,} were sampled. A bound's Monte Carlo error is {error.median():.1%} "
            f"of the interval's length at the median, and {error.max():.1%} at most."
        )
    return (*notes, *caveats(experiments))


def caveats(experiments: pd.DataFrame) -> tuple[str, ...]:
    """A sentence on the fits that did not converge, if there are any."""
    short = int(experiments.get("converged", pd.Series()).eq(False).sum())
    if not short:
        return ()
    return (
        f"{short:,} of {len(experiments):,} fits did not converge, and their errors are part of "
        "these results. To check, run again with more draws.",
    )


def distinct(argument: str, values: Any) -> list[Any]:
    """One value or several, in rising order."""
    listed = np.ravel(values).tolist()
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{argument} needs at least one value, and each once, not {listed}.")
    return sorted(listed)
