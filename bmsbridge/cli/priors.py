"""How models are weighed and found, and the set of priors on them."""

import math
from typing import Any, Literal

from bmsbridge import checks
from bmsbridge.cli.groups import Group, option
lazy from bmsbridge.families.gaussian.g import resolve_g
lazy from bmsbridge.models.priors import named_prior

Pair = tuple[float, float]


def number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


class Searching(Group, panel="Models and search", last=True):
    """The arguments of `bmsbridge.fit` that say how models are weighed and found."""

    g: list[str] | None = option(
        "UIP (default), BRIC, RIC, HQ, EBL, hyper, ZS or a number; or BIC or AICc. Repeat it to "
        "compare.",
        "PRIOR",
    )
    heredity: bool | None = option(
        "An interaction only beside its parts. Default: in a formula.",
        flag="--heredity/--no-heredity",
    )
    max_size: int | None = option("The most covariates in a model.", "N")
    dilution: list[float] | None = option("Power of the correlation determinant.", "POWER")
    engine: Literal["auto", "bms", "native"] | None = option("auto, bms or native.", "NAME")
    search: Literal["auto", "enumerate", "sample"] | None = option(
        "auto, enumerate or sample.", "KIND"
    )
    seed: int | None = option("For sampling. Default: 0.", "N")
    tolerance: float | None = option("Sample down to this Monte Carlo error.", "ERROR")
    draws: int | None = option("Or stop after about this many draws.", "N")
    theta_range: Pair | None = option("The θ that the draws must support.", "LO HI")
    n_jobs: int | None = option("Cores to use. Default: all.", "N", "--jobs")
    checkpoint: str | None = option("Keep, and resume, an enumeration's progress.", "FILE")
    force: bool | None = option("Enumerate even if it takes over a day.")
    progress: bool | None = option("Report on long searches.", flag="--progress/--no-progress")

    def arguments(self) -> dict[str, Any]:
        """For the first search, if there are several to compare."""
        if self.search == "enumerate" and self.theta_range:
            raise ValueError("Leave out --theta-range: it is for --search sample.")
        arguments = self.given()
        if self.g:
            arguments["g"], *later = map(number_or_name, self.g)
            for g in later:  # find a misspelling before the first search
                if str(g).casefold() not in ("bic", "aicc"):
                    resolve_g(g, rows=100, columns=10)
        if self.dilution:
            arguments["dilution"] = self.dilution[0]
        return arguments


class Priors(Group, panel="The set of priors"):
    """The arguments of `Fit.cma`."""

    prior: list[str] | None = option(
        "The prior on the models to show: uniform, binomial:0.3, beta-binomial, "
        "beta-binomial:size=7, sizes:W0,W1,... or inclusion:snow=0.9. Repeat it to compare.",
        "PRIOR",
    )
    theta: Pair | None = option("Prior inclusion probability. Default: 0.05 0.95.", "LO HI")
    expected_size: Pair | None = option("The same, as numbers of covariates.", "LO HI")
    theta_for: list[str] | None = option("One covariate's own interval.", "NAME=LO:HI")
    default_theta: Pair | None = option("For those that --theta-for does not name.", "LO HI")
    g_range: tuple[str, str] | None = option("Bound over g as well, as in UIP RIC.", "LO HI")

    def arguments(self) -> dict[str, Any]:
        """Checked as far as can be done before there is a fit."""
        if self.theta and self.theta_for:
            raise ValueError("With --theta-for, give the others' interval as --default-theta.")
        self.at_most_one("theta", "theta_for", "expected_size")
        self.needs("default_theta", "theta_for")
        arguments = self.given()
        if arguments.pop("prior", None):
            arguments["prior"], *_ = map(named_prior, self.prior or ())
        if arguments.pop("g_range", None):
            arguments["g"] = tuple(map(number_or_name, self.g_range or ()))
        for name in arguments.keys() - {"theta_for", "prior", "g"}:
            checks.interval(name, arguments[name], 0, math.inf if name == "expected_size" else 1)
        for text in arguments.pop("theta_for", ()):
            name, _, written = text.rpartition("=")
            ends = [number_or_name(end) for end in written.split(":")]
            if not name or len(ends) > 2 or any(isinstance(end, str) for end in ends):
                raise ValueError(f"Write --theta-for {text!r} as NAME=0.6:0.9, or NAME=0.6.")
            if name in arguments.setdefault("theta", {}):
                raise ValueError(f"--theta-for names {name!r} twice. Name it once.")
            arguments["theta"][name] = checks.interval(f"θ for {name!r}", (ends[0], ends[-1]), 0, 1)
        return arguments
