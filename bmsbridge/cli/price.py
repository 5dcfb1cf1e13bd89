"""The price of model uncertainty, on a column of a file, and the replication of the talk."""

from pathlib import Path
from typing import Any, Literal

lazy import pandas as pd

from bmsbridge import checks
from bmsbridge.cli.groups import REQUIRED, Group, option
from bmsbridge.cli.output import Output
from bmsbridge.cli.priors import Pair
from bmsbridge.cli.reading import Reading, TableFile
lazy from bmsbridge import price
lazy from bmsbridge.design.tables import find
lazy from bmsbridge.price.counts.fit import MODELS
lazy from bmsbridge.price.location.families import FAMILIES
lazy from bmsbridge.price.location.posterior import summaries
lazy from bmsbridge.price.replication.run import writes

_SCALES = ("mean_width", "predictive_width", "area", "max_width")
_COLUMN = option("Needed if the table has several.", "COLUMN")
_LEVEL = option("Of intervals and bands.", "P", default=0.9)


class Shape(Group, panel="Shape of the errors"):
    shape: float | None = option("A known k or β.", "X")
    shape_range: Pair | None = option("Or a range on which it is uniform.", "LO HI")


class CountPriors(Group, panel="Priors"):
    """The parts of `price.CountPrior`."""

    mu: Pair | None = option("Normal prior for μ. Default: 0 10.", "MEAN SD")
    sigma: Pair | None = option("Half-t prior for σ. Default: 4 1.", "DF SCALE")
    variance: Pair | None = option("Or an inverse-gamma prior for σ².", "SHAPE SCALE")
    alpha: Pair | None = option("Gamma prior for α. Default: 2 0.5.", "SHAPE RATE")

    def prior(self) -> price.CountPrior:
        self.at_most_one("sigma", "variance")
        kinds: dict[str, tuple[str, Any]] = {
            "mu": ("mu", price.Normal),
            "sigma": ("sigma", price.HalfT),
            "variance": ("sigma", price.InverseGamma),
            "alpha": ("alpha", price.Gamma),
        }
        parts = {kinds[name][0]: kinds[name][1](*pair) for name, pair in self.given().items()}
        return price.CountPrior(**parts)


class Sampling(Group, panel="Sampling"):
    """Arguments of `price.fit_counts`."""

    chains: int | None = option("Default: 4.", "N")
    draws: int | None = option("A chain. Default: until the chains agree.", "N")
    seed: int | None = option("Default: 0.", "N")


def location(
    file: TableFile,
    known: Shape,
    output: Output,
    reading: Reading,
    column: str | None = _COLUMN,
    family: Literal["gaussian", "t", "power-exponential"] | None = option(
        "One family of errors, with its maximum likelihood. Default: all."
    ),
    level: float = _LEVEL,
) -> None:
    """The centre of some measurements, under Gaussian, t and power-exponential errors."""
    output.check_inputs(file)
    if family in (None, "gaussian"):
        known.refuse("a shape goes with --family t or --family power-exponential")
    known.at_most_one("shape", "shape_range")
    y = _column(reading.read(file), column, "--column")
    shape = known.shape_range or known.shape
    names = [family] if family else list(FAMILIES)
    fits = [price.location_posterior(y, name, shape=shape) for name in names]
    tables = {}
    # The estimate is over all shapes, so it would not go with a posterior at fewer.
    if family == "gaussian" or (family and shape is None and len(fits[0].by_shape) > 1):
        tables["likelihood"] = price.maximum_likelihood(y, family)
    output.write(
        tables | {"posterior": summaries(fits, level)},
        heading=[f"The centre of {y.name}: {len(y):,} values, {100 * level:g}% intervals."],
        closing=[
            *dict.fromkeys(note for fit in fits for note in fit.notes),
            "sd_ratio is the SD over the Gaussian's, and equivalent_n the sample size at which a "
            "Gaussian analysis would be as precise. between and within split the variance.",
        ],
    )


def counts(
    file: TableFile,
    priors: CountPriors,
    sampling: Sampling,
    output: Output,
    reading: Reading,
    column: str | None = _COLUMN,
    model: Literal["poisson", "prep", "mixture"] | None = option("Default: all three."),
    group: str | None = option("Says which of two arms a row is in.", "COLUMN"),
    control: str | None = option("The control arm's label in --group.", "LABEL"),
    table: Literal["summary", "band", "predictive", "latent"] = option(
        "E(y), the band for G, predictive probabilities or each row's θ.", default="summary"
    ),
    level: float = _LEVEL,
) -> None:
    """Counts under the Poisson, random-effects Poisson and Dirichlet-process mixture models."""
    output.check_inputs(file)
    checks.number("level", level, 0, 1, strict=True)
    if control is not None and group is None:
        raise ValueError("--control names a label in the column --group. Give that too.")
    if priors.alpha and model not in (None, "mixture"):
        raise ValueError("Leave out --alpha: only the mixture has an α.")
    options: dict[str, Any] = sampling.given() | {"prior": priors.prior()}
    frame = reading.read(file, [] if group is None else [group])
    models = [model] if model else list(MODELS)
    fits: dict[tuple[str, ...], price.CountFit]
    effects = {}
    if group is None:
        y = _column(frame, column, "--column")
        fits = {(name,): price.fit_counts(y, name, **options) for name in models}
        notes = fits[models[0],].notes
    else:
        labels = _column(frame, group, "--group")
        y = _column(frame.drop(columns=[labels.name]), column, "--column")
        fits, (untreated, treated) = {}, _arms(y, labels, control)
        for name in models:
            pair = price.fit_two_samples(untreated, treated, name, **options)
            fits |= {(name, "control"): pair.control, (name, "treatment"): pair.treatment}
            effects[name], notes = pair.effect(level), pair.notes
    keys = ["model"] if group is None else ["model", "arm"]
    rows = pd.concat({key: _table(fit, table, level) for key, fit in fits.items()}, names=keys)
    tables: dict[str, pd.DataFrame] = {table: rows.droplevel(-1) if table == "summary" else rows}
    if effects and table == "summary":
        tables["effect"] = pd.concat(effects, names=["model", "effect"])
    converged = all(fit.converged for fit in fits.values())
    output.write(
        {name: each.reset_index(each.index.names[1:]) for name, each in tables.items()},
        heading=[f"Counts in {y.name}: {len(y):,} rows, {100 * level:g}% intervals."],
        closing=notes if converged else [*notes, "The chains do not yet agree. Raise --draws."],
        facts={"converged": converged},
    )


def equivalence(
    file: TableFile,
    priors: CountPriors,
    sampling: Sampling,
    output: Output,
    reading: Reading,
    column: str | None = _COLUMN,
    sizes: list[int] | None = option(
        "Of the subsamples. Default: n/8, n/4, n/2, n.", "N", "--size"
    ),
    repeats: int = option("Subsamples of each size.", "N", default=5),
    level: float = _LEVEL,
) -> None:
    """The price of assuming PREP: how many counts the mixture needs to be as precise."""
    output.check_inputs(file)
    options: dict[str, Any] = sampling.given() | {"prior": priors.prior()}
    y = _column(reading.read(file), column, "--column")
    curves = price.learning_curves(y, sizes, repeats=repeats, level=level, **options)
    found = [price.data_equivalence(curves, scale, len(y), level=level) for scale in _SCALES]
    table = pd.DataFrame(map(vars, found)).set_index("scale")
    output.write(
        {"equivalence": table.drop(columns=["sizes", "explanation"])},
        heading=[f"The price of assuming PREP for {y.name}: {len(y):,} rows."],
        closing=[
            *(each.explanation for each in found),
            "mean_width is about E(y), predictive_width about P(Y ≤ y), and area and max_width "
            "about G. Quote the scale that your conclusion rests on.",
        ],
    )


def _table(fit: price.CountFit, table: str, level: float) -> pd.DataFrame:
    if table == "band":
        return fit.band(level).table
    if table == "latent":
        return fit.latent_means().to_frame()
    if table == "predictive":
        largest = fit.counts.max()
        values = pd.RangeIndex(0, largest + 1, 1 + largest // 1000, name="count")
        columns = {
            "prior": fit.prior_predictive().pmf(values),
            "posterior": fit.predictive().pmf(values),
            "posterior_at_most": fit.predictive().cdf(values),
        }
        return pd.DataFrame(columns, values)
    band, diagnostics = fit.band(level), fit.diagnostics()
    row = fit.mean(level).drop("width").add_prefix("mean_").to_dict()
    row |= {"band_area": band.area, "band_max_width": band.max_width}
    return pd.DataFrame([row | {"r_hat": diagnostics.r_hat.max(), "ess": diagnostics.ess.min()}])


def _column(frame: pd.DataFrame, name: str | None, flag: str) -> pd.Series:
    if name is not None:
        return frame[find(name, frame.columns, flag)]
    if frame.shape[1] != 1:
        raise ValueError(f"Name a column with {flag}. Choose from {checks.listing(frame.columns)}.")
    return frame.iloc[:, 0]


def _arms(y: pd.Series, labels: pd.Series, control: str | None) -> list[pd.Series]:
    if labels.isna().any():
        row = labels.index[labels.isna()][0]
        raise ValueError(f"{labels.name!r} is missing in row {row}. Give each row its arm.")
    known = labels.unique().tolist()
    if len(known) != 2:
        raise ValueError(
            f"--group needs two labels, but {labels.name!r} has {checks.listing(known)}."
        )
    if control is None:
        raise ValueError(
            f"Name the control arm with --control. Choose from {checks.listing(known)}."
        )
    is_control = labels == find(control, known, "--control")
    return [y[is_control], y[~is_control]]


def replicate_price(
    out: str = option("The folder to write to.", "DIR", default=REQUIRED),
    nb10: str | None = option("The NB10 weighings, micrograms below 10 g.", "FILE"),
    column: str | None = option("Their column, if that is not plain.", "COLUMN"),
    data_sets: int = option("Simulated at each size.", "N", default=12),
    seed: int = option("For the simulations.", "N", default=0),
) -> None:
    """Every table and figure of Draper's talk, and a verdict on each of its claims."""
    weighings = None
    if nb10 is not None:
        source = Path(nb10).expanduser().resolve()
        if source.parent == Path(out).expanduser().resolve() and writes(source.name):
            raise ValueError(f"The results could overwrite {nb10}. Choose another --out.")
        frame = Reading().read(nb10)
        if column is None:
            # A column that only numbers the rows is not the weighings.
            order = list(range(1, len(frame) + 1))
            frame = frame.loc[:, [values.tolist() != order for _, values in frame.items()]]
        weighings = _column(frame, column, "--column")
    elif column is not None:
        raise ValueError("--column names a column of --nb10. Give that too.")
    claims = price.replicate(out, weighings, data_sets=data_sets, seed=seed)
    tally = ", ".join(f"{verdict}: {n}" for verdict, n in claims.verdict.value_counts().items())
    doubtful = claims[claims.verdict != "holds"].set_index("claim")
    Output().write(
        {"claims": doubtful[["measured", "standard_error", "verdict"]]},
        heading=[f"{len(claims)} claims checked ({tally}). Those that do not hold:"],
        closing=[f"All claims, tables and figures are in {out}."]
        + (["NB10 was left out. Give its weighings with --nb10."] if nb10 is None else []),
    )
