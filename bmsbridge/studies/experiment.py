"""One experiment: fit on training rows, then score BMA and CMA on test rows."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bmsbridge as bb
from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.priors.g import resolve_g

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
# Enough for the Monte Carlo error to be small beside the spread between repetitions.
TOLERANCE = 0.02
_MOST_ENUMERATED = 22
_MOST_REPETITIONS = 10_000
# In SDs of the response. Lengths below this are rounding, and differ between engines.
_NO_LENGTH = 1e-9


@dataclass(frozen=True)
class Method:
    """What all experiments of a study share. `replicate_cma` documents the fields."""

    engine: str
    g: str | float
    theta: tuple[float, float]
    bma_theta: float
    repetitions: int
    test_points: int
    tolerance: float
    seed: int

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
            "tolerance": checks.number("tolerance", self.tolerance, 0, 1, strict=True),
            "seed": checks.whole_number("seed", self.seed),
        }
        checks.number("repetitions", self.repetitions, 3, _MOST_REPETITIONS)
        vars(self).update(plain)

    def seed_for(self, *place: int) -> int:
        """A seed that depends on an experiment's place in the study, not on who runs it or when."""
        return int(np.random.SeedSequence(self.seed, spawn_key=place).generate_state(1, "u8")[0])

    def fit(self, training: pd.DataFrame, seed: int, **options: Any) -> "bb.Fit":
        """Regress the first column on the others."""
        free = training.shape[1] - 1 - len(options.get("always", ()))
        sampled = {"search": "sample", "tolerance": self.tolerance, "theta_range": self.theta}
        search: dict[str, Any] = sampled if free > _MOST_ENUMERATED else {"search": "enumerate"}
        return bb.fit(
            training,
            training.columns[0],
            g=self.g,
            # BMS cannot fit singular models or many covariates; "auto" uses it for all the rest.
            engine="native" if self.engine == "native" else "auto",
            seed=seed,
            collinear="allow",
            n_jobs=1,
            progress=False,
            **search,
            **options,
        )

    def score(self, fit: "bb.Fit", rows: pd.DataFrame) -> Row:
        """The `MEASURES`, on those of the ``rows`` that follow the ones that were fitted."""
        test, response = rows.iloc[fit.n_rows :], rows[fit.response].to_numpy(dtype=float)
        bounds, scale = fit.cma(self.theta).predict(test), response.std(ddof=1)
        row: Row = {"engine": fit.engine, "exact": fit.exact}
        row |= measures(
            response[fit.n_rows :] / scale,
            fit.bma(self.bma_theta).predict(test).to_numpy() / scale,
            bounds["lower"].to_numpy() / scale,
            bounds["upper"].to_numpy() / scale,
        )
        if fit.sampling is not None:
            errors = bounds["lower_mc_error"].to_numpy() + bounds["upper_mc_error"].to_numpy()
            row["bound_mc_error"] = float(errors.mean() / 2 / scale)
            row["converged"] = bool(fit.sampling.converged)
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
        "interval_error": bb.interval_error(observed, lower, upper),
        "interval_error_alpha_1": bb.interval_error(observed, lower, upper, alpha=1),
        "control_error": bb.interval_error(observed, point - length / 2, point + length / 2),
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
        short = len(sampled) - sampled["converged"].sum()
        error = (sampled["bound_mc_error"] / sampled["length"]).median()
        notes.append(
            f"{len(sampled):,} were sampled, of which {short:,} did not converge. At the median a "
            f"bound's Monte Carlo error is {error:.1%} of the interval's length."
        )
    return tuple(notes)


def distinct(argument: str, values: Any) -> list[Any]:
    """One value or several, in rising order."""
    listed = np.ravel(values).tolist()
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{argument} needs at least one value, and each once, not {listed}.")
    return sorted(listed)
