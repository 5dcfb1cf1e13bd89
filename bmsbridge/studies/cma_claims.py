"""The paper's claims, each read as a range for a number that the experiments measure."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmsbridge.arrays import Flags, Floats
from bmsbridge.bounds.score import interval_error
from bmsbridge.studies.claims import Claim, claims_table
from bmsbridge.studies.experiment import MEASURES
from bmsbridge.studies.simulation import SETTING

_RESAMPLES = 400


class Resamples:
    """A study's summaries by training size, as (1 + resamples, sizes) arrays.

    The first row is the study itself. The others redraw the repetitions within each size.
    """

    def __init__(self, experiments: pd.DataFrame, k: int, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        means, medians, spreads = [], [], []
        for _, part in experiments.groupby("n"):
            count, values = len(part), part[list(MEASURES)].to_numpy(dtype=float)
            drawn = np.vstack([np.arange(count), rng.integers(count, size=(_RESAMPLES, count))])
            times = np.array([np.bincount(row, minlength=count) for row in drawn], dtype=float)
            with np.errstate(invalid="ignore"):
                means.append(times @ np.nan_to_num(values) / (times @ np.isfinite(values)))
            lengths = part["length"].to_numpy()[drawn]
            medians.append(np.median(lengths, axis=1))
            spreads.append(lengths.std(axis=1, ddof=1))
        self.multiple: Floats = np.unique(experiments["n"]) / k
        self._values = dict(zip(MEASURES, np.transpose(means), strict=True))
        self._values |= {"median_length": np.transpose(medians), "sd_length": np.transpose(spreads)}

    def __getitem__(self, name: str) -> Floats:
        return self._values[name]

    def sizes(self, start: float, stop: float = math.inf) -> Flags:
        """Which training sizes have start·k ≤ n < stop·k."""
        return (start <= self.multiple) & (self.multiple < stop)

    def mean(self, values: Floats, start: float = 0, stop: float = math.inf) -> Floats | None:
        chosen = self.sizes(start, stop)
        return values[:, chosen].mean(axis=1) if chosen.any() else None

    def slope(self, values: Floats) -> Floats | None:
        """The least-squares slope on ln n, from n = k upward."""
        chosen = self.sizes(1)
        if chosen.sum() < 2:
            return None
        x = np.log(self.multiple[chosen])
        return values[:, chosen] @ (x - x.mean()) / (len(x) * x.var())


@dataclass(frozen=True)
class _Rule:
    claim: str
    quantity: str
    # None where the study lacks the training sizes that the claim is about.
    measure: Callable[[Resamples], Floats | None]
    low: float = -math.inf
    high: float = math.inf
    stated: float = math.nan

    def check(self, source: str, study: Resamples) -> list[Claim]:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = self.measure(study)
            if values is None:
                return []
            error = float(values[1:].std(ddof=1))
        stated = {name: value for name, value in vars(self).items() if name != "measure"}
        return [Claim(source=source, measured=float(values[0]), standard_error=error, **stated)]


def _worst_against_points(study: Resamples, name: str) -> Floats:
    return (study[name] / np.minimum(study["bma_error"], study["central_error"])).max(axis=1)


def _smallest_against_k(study: Resamples) -> Floats | None:
    reached = study.sizes(1)
    if reached[0] or not reached[-1]:
        return None
    return study["median_length"][:, 0] / study["median_length"][:, reached.argmax()]


def _small_sample_correlation(study: Resamples) -> Floats | None:
    return study.mean(study["spearman"], 1, 4)


_RULES = (
    _Rule(
        "Length falls with n",
        "slope of ln(median length) on ln n, n ≥ k",
        lambda study: study.slope(np.log(study["median_length"])),
        high=0,
    ),
    _Rule(
        "Its spread falls with n",
        "slope of ln(SD of length) on ln n, n ≥ k",
        lambda study: study.slope(np.log(study["sd_length"])),
        high=0,
    ),
    _Rule(
        "Intervals shrink again when n < k",
        "median length at the smallest n / at the first n ≥ k",
        _smallest_against_k,
        high=1,
    ),
    _Rule(
        "Length correlates with BMA's error",
        "mean Spearman correlation, k ≤ n < 4k",
        _small_sample_correlation,
        low=0,
    ),
    _Rule(
        "The correlation fades as n grows",
        "slope of the mean correlation on ln n, n ≥ k",
        lambda study: study.slope(study["spearman"]),
        high=0,
    ),
    _Rule(
        "Central error is close to BMA's",
        "central error / BMA's error, mean over n ≥ 2k",
        lambda study: study.mean(study["central_error"] / study["bma_error"], 2),
        low=0.9,
        high=1.1,
    ),
    _Rule(
        "BMA is always inside the interval",
        "share of test points where it is outside",
        lambda study: study.mean(study["outside"]),
        high=0,
        stated=0,
    ),
    _Rule(
        "BMA is at the centre on average",
        "mean of (BMA − centre) / length",
        lambda study: study.mean(study["offset"]),
        low=-0.05,
        high=0.05,
        stated=0,
    ),
    _Rule(
        "BMA is a quarter of the length from the centre",
        "mean of abs(BMA − centre) / length",
        lambda study: study.mean(study["distance"]),
        low=0.2,
        high=0.3,
        stated=0.25,
    ),
    _Rule(
        "BMA is uniform within the interval",
        "share of test points with BMA in the outer tenth",
        lambda study: study.mean(study["near_end"]),
        low=0.05,
        high=0.15,
        stated=0.1,
    ),
    _Rule(
        "IE (α = 2/3) is always below both errors",
        "IE / the smaller error, at the worst n",
        lambda study: _worst_against_points(study, "interval_error"),
        high=1,
    ),
    _Rule(
        "IE (α = 1) is always below both errors",
        "IE / the smaller error, at the worst n",
        lambda study: _worst_against_points(study, "interval_error_alpha_1"),
        high=1,
    ),
    _Rule(
        "Control: CMA beats the same width around BMA",
        "CMA's IE / that interval's IE, α = 2/3, mean over n",
        lambda study: study.mean(study["interval_error"] / study["control_error"]),
        high=1,
    ),
)
# For real data the paper claims this only when n is well above k.
_GENERATED_ONLY = _Rule(
    "Central error is close to BMA's even at n = k",
    "central error / BMA's error, n = k",
    lambda study: study.mean(study["central_error"] / study["bma_error"], 1, 2),
    low=0.9,
    high=1.1,
)


def study_claims(source: str, study: Resamples, *, generated: bool) -> list[Claim]:
    """The claims of section 5 that this study's training sizes can test."""
    rules = (*_RULES, _GENERATED_ONLY) if generated else _RULES
    return [claim for rule in rules for claim in rule.check(source, study)]


def figure_1_claim() -> Claim:
    return Claim(
        source="Figure 1",
        claim="A point beats a covering interval only within 0.82 r",
        quantity="square root of IE inside the interval, r = 1",
        measured=math.sqrt(interval_error(0.0, -1.0, 1.0)),
        low=0.815,
        high=0.825,
        stated=0.82,
    )


def comparison_claims(first: Resamples, second: Resamples, real: Resamples) -> list[Claim]:
    """Claims across Figure 2's two rows and Figure 3. Their resamples must be independent."""

    def length_ratio(study: Resamples) -> Floats:
        return np.exp(np.log(study["median_length"] / first["median_length"]).mean(axis=1))

    def extra_correlation(study: Resamples) -> Floats | None:
        found = _small_sample_correlation(study)
        generated = first.mean((first["spearman"] + second["spearman"]) / 2, 1, 4)
        return None if found is None or generated is None else found - generated

    alike = _Rule(
        "θ = 0.5 and 0.9 give almost the same results",
        "median length at 0.9 / at 0.5, geometric mean over n",
        length_ratio,
        low=0.8,
        high=1.25,
    )
    larger = _Rule(
        "The correlation is larger on real data",
        "mean correlation less Figure 2's, k ≤ n < 4k",
        extra_correlation,
        low=0,
    )
    return alike.check("Figure 2, both rows", second) + larger.check("Figure 3", real)


def pooled_claims(grid: pd.DataFrame) -> list[Claim]:
    """The claims for each number of covariates, over all its settings together."""
    return [
        claim
        for k, part in grid.groupby("k")
        for claim in study_claims(f"Grid, k = {k}", Resamples(part, k), generated=True)
    ]


def claims_by_setting(grid: pd.DataFrame) -> pd.DataFrame:
    """The claims table of each setting on its own."""
    tables = {
        setting: claims_table(study_claims("Grid", Resamples(part, setting[0]), generated=True))
        for setting, part in grid.groupby(SETTING)
    }
    return pd.concat(tables, names=SETTING).reset_index(SETTING).drop(columns="source")


def similarity_claim(by_setting: pd.DataFrame, figure_2: list[Claim]) -> Claim:
    """Whether what holds in both rows of Figure 2 survives in the other settings."""
    doubted = {claim.claim for claim in figure_2 if claim.verdict != "holds"}
    broken = (by_setting["verdict"] == "fails") & ~by_setting["claim"].isin(doubted)
    agrees = ~by_setting.assign(broken=broken).groupby(SETTING)["broken"].any()
    return Claim(
        source="Grid",
        claim="Other settings give similar results",
        quantity="share of settings where no claim fails that holds in Figure 2",
        measured=float(agrees.mean()),
        standard_error=float(agrees.sem()),
        low=0.75,
    )
