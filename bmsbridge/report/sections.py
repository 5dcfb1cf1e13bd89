"""The tables and plots between the verdict and the methods."""

from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import plots
from bmsbridge.arrays import Floats
from bmsbridge.design import tables
from bmsbridge.files.names import match_name
from bmsbridge.plots import forests, inputs
from bmsbridge.report import scenarios
from bmsbridge.report.parts import (
    Cell,
    Column,
    Picture,
    Section,
    Table,
    numbers,
    picture,
    words,
)
from bmsbridge.results.cma import CMA
from bmsbridge.results.fit import Fit
from bmsbridge.text import response
from bmsbridge.text.numbers import error_at_scale
from bmsbridge.text.verdicts import in_when

_LEVEL = 0.95
_MOST_PLOTTED = 50
_MOST_GROUPS = 100


def sections(cma: CMA, asked: scenarios.Asked) -> list[Section]:
    content = _Content(cma)
    found = [content.inclusion(), content.coefficients()]
    if cma.fit.design.dependence:
        found.append(content.dependence())
    if asked.new is not None:
        found.append(content.predictions(asked))
    found.append(content.models())
    if not cma.fit.exact:
        found.append(content.sampling())
    return found


class _Content:
    def __init__(self, cma: CMA) -> None:
        self.cma, self.fit, self.bma = cma, cma.fit, cma.central()
        label = f"BMA at {self.bma.prior}"
        self.middle = label.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
        self.terms = inputs.ranked_terms(cma)
        self.plotted, self.limit = None, ""
        if len(self.terms) > _MOST_PLOTTED:
            self.plotted = [self.fit.covariates[term] for term in self.terms[:_MOST_PLOTTED]]
            self.limit = f" Only the {_MOST_PLOTTED} likeliest covariates are drawn."

    def _bounds(self, table: pd.DataFrame, scales: Any = None) -> list[Column]:
        ends = ("lower", "upper") if self.cma.varies else ()
        return [numbers(f"CMA {end}", table, end, scales) for end in ends]

    def _on_bounds(self, sentence: str) -> str:
        """Words that have no place under a single prior."""
        return sentence if self.cma.varies else ""

    def inclusion(self) -> Section:
        cma = self.cma
        table = (cma.tipping_points() if cma.theta_axis else cma.verdicts()).iloc[self.terms]
        central = self.bma.inclusion().iloc[self.terms]
        columns = [numbers(self.middle, central, "inclusion"), *self._bounds(table)]
        caption = "Posterior inclusion probabilities."
        parts: list[Table | Picture] = []
        if cma.theta_axis and not cma.caveats():
            columns += _tipping_columns(table, cma.theta_axis)
            caption += (
                " Support says how well the θ at which a verdict turns fits the data, from 0 to 1 "
                "for the best θ. " + " ".join(cma.support_in_words())
            )
            parts += self._against_theta()
        else:
            columns.append(
                words("Verdict" + self._on_bounds(f" over {cma.over}"), table["verdict"])
            )
        forest = picture(
            lambda: plots.inclusion(cma, self.plotted),
            "Each covariate's inclusion probability, as in the table that follows.",
            "The dashed line is at 0.5."
            + self._on_bounds(" A bar that crosses it is an answer that depends on the prior.")
            + self.limit,
        )
        return Section(
            "Inclusion",
            "How probable it is that each covariate belongs in the model."
            + self._on_bounds(f" The verdicts in this section are over {cma.over} alone."),
            [*parts, forest, Table(caption, "Covariate", list(table.index), columns)],
        )

    def _against_theta(self) -> list[Picture]:
        return [
            picture(
                lambda: plots.tipping_points(self.cma, self.plotted),
                "For each covariate, the values of θ at which it is in, as in the table below.",
                "Where each covariate is in. A hollow point is a change of verdict under a prior "
                "that the data speak against." + self.limit,
            ),
            picture(
                lambda: plots.inclusion_curve(self.cma),
                "Curves of inclusion probability against θ, over the data's support for θ.",
                "Inclusion against θ. Up to ten covariates are named: those nearest to 0.5 at the "
                "θ that the data support best.",
            ),
        ]

    def coefficients(self) -> Section:
        cma, order = self.cma, inputs.columns_of(self.fit, self.terms)
        forest = picture(
            lambda: plots.coefficients(cma, self.plotted, level=_LEVEL),
            "Standardized coefficients with their credible intervals. The table that "
            "follows has them in the covariates' own units.",
            "Coefficients on a common scale." + self.limit,
        )
        means, bounds = self.bma.coefficients().iloc[order], cma.coefficients().iloc[order]
        scales, intervals = means["sd"], cma.coefficient_intervals(_LEVEL).iloc[order]
        columns = [
            numbers("Mean", means, "mean", scales),
            numbers("SD", means, "sd", scales),
            *self._bounds(bounds, scales),
            numbers("95% credible, lower", intervals, "lower", scales),
            numbers("95% credible, upper", intervals, "upper", scales),
        ]
        caption = (
            f"The change in {response.linked(self.fit.design)} for one unit of each covariate. "
            f"The mean and SD are from {self.middle}."
        )
        if self.fit.traits.ratio:
            name, ratios = f"{self.fit.traits.ratio.title()} ratio", self.bma.ratios().iloc[order]
            columns.append(numbers(name, ratios, "ratio", ratios["ratio"] * scales.clip(upper=1)))
        return Section(
            "Coefficients",
            "A model without a covariate counts as a coefficient of zero."
            + self._on_bounds(
                " The CMA bounds are on the posterior mean. The credible interval holds the 95% "
                "interval of every prior in the set."
            ),
            [forest, Table(caption, "Covariate", list(means.index), columns)],
        )

    def dependence(self) -> Section:
        cma, asked = self.cma, self.fit.design.dependence
        assert asked is not None

        def table(caption: str, corner: str, *frames: pd.DataFrame) -> Table:
            means, bounds, intervals = frames
            scales = [(intervals["upper"] - intervals["lower"]).min() / 4] * len(means)
            columns = [
                numbers(self.middle, means, "mean", scales),
                *self._bounds(bounds, scales),
                numbers("95% credible, lower", intervals, "lower", scales),
                numbers("95% credible, upper", intervals, "upper", scales),
            ]
            return Table(caption, corner, list(means.index), columns)

        found = self.bma.correlation(), cma.correlation(), cma.correlation_intervals(_LEVEL)
        parts: list[Table | Picture] = [
            table(" ".join(cma.dependence_notes()), "Correlation", *found)
        ]
        if 0 < len(asked.levels) <= _MOST_GROUPS:
            found = (
                self.bma.group_effects(),
                cma.group_effects(),
                cma.group_effect_intervals(_LEVEL),
            )
            caption = f"How far each group's {self.fit.response} lies above the regression."
            parts.append(table(caption, str(asked.groups), *found))
        return Section(
            "Dependence",
            f"Every result on this page allows for {asked}, and for the uncertainty about how "
            "strong that dependence is.",
            parts,
        )

    def predictions(self, asked: scenarios.Asked) -> Section:
        new, level, kind, _ = asked
        cma, observed = self.cma, _observed(self.fit, new)
        name = response.predicted(self.fit.design)
        bounds, intervals = cma.predict(new), cma.predict_interval(new, level, kind=kind)
        outer = "credible" if kind == "mean" else "predictive"
        place = "a new observation will fall"
        if kind == "mean":
            place = f"the {'probability' if self.fit.traits.shares else 'mean'} lies"
        # The rows share a unit, so they get the same decimals.
        scales = [(intervals["upper"] - intervals["lower"]).min() / 10] * len(intervals)
        columns = [
            numbers(self.middle, self.bma.mean_response(new), "mean", scales),
            *self._bounds(bounds, scales),
            numbers(f"{asked.percent} {outer}, lower", intervals, "lower", scales),
            numbers(f"{asked.percent} {outer}, upper", intervals, "upper", scales),
        ]
        if self.fit.design.outcome.classes:
            kept = cma.classify(new)["classes"]
            columns.append(words("Class", [" or ".join(map(str, classes)) for classes in kept]))
        if observed is not None:
            columns.append(numbers("Observed", pd.DataFrame({"y": observed}), "y", scales))
        forest = picture(
            lambda: forests.draw_predictions(cma, new, intervals, level, kind, observed, None),
            f"Each row's prediction and {outer} interval, as in the table that follows.",
            f"The thin line is where {place}."
            + self._on_bounds(" The thick bar is what the prior can change."),
        )
        return Section(
            "Predictions",
            f"For where {place}, use the {outer} interval."
            + self._on_bounds(
                f" It holds the {asked.percent} interval of every prior in the set. The CMA "
                "interval shows only how far the choice of prior moves a prediction."
            )
            + scenarios.outside(cma, asked),
            [
                forest,
                Table(f"Predicted {name}.", "Row", list(bounds.index), columns),
                *scenarios.differences(cma, asked, self.middle),
                *scenarios.values_used(cma, asked),
            ],
        )

    def models(self) -> Section:
        best, size = self.bma.model_probabilities(5), self.bma.expected_size()["mean"]
        sizes = self.cma.expected_size()
        columns = [
            numbers("Probability", best, "probability", best["probability"].clip(1e-4, 0.5)),
            numbers("Size", best, "size", [100] * len(best)),
            words(
                "Covariates", [", ".join(map(str, one)) or "(none)" for one in best["covariates"]]
            ),
        ]
        ranks = list(range(1, len(best) + 1))
        found = "" if self.fit.exact else " found"
        return Section(
            "Models",
            f"The posterior mean number of covariates is {size:.1f} under {self.middle}."
            + self._on_bounds(
                f" Over the set of priors it is from {sizes['lower']:.1f} to {sizes['upper']:.1f}."
            ),
            [
                picture(
                    lambda: plots.models(self.bma, self.plotted),
                    "A grid of the covariates in the best models, coloured by their signs.",
                    f"The best models under {self.middle}. Each column is a model, as wide as it "
                    "is probable; a gap is a covariate that it leaves out." + self.limit,
                ),
                Table(f"The best models{found} under {self.middle}.", "Rank", ranks, columns),
                picture(
                    lambda: plots.model_size(self.cma),
                    f"Prior and posterior probability of each model size; the posterior mean is "
                    f"{size:.1f}.",
                    "How many covariates the model has, before and after seeing the data.",
                ),
            ],
        )

    def sampling(self) -> Section:
        return Section(
            "Sampling",
            self.fit.describe()[1],
            [
                picture(
                    lambda: plots.convergence(self.fit),
                    "Monte Carlo errors of the inclusion probabilities against θ, and the target.",
                    "How much the inclusion probabilities would vary with another seed.",
                )
            ],
        )


def _tipping_columns(table: pd.DataFrame, theta: tuple[float, float]) -> list[Column]:
    verdicts, support = [], []
    for row in table.to_dict("records"):
        error = error_at_scale(max(row.get("flips_mc_error", ()), default=0), 0.5)
        verdicts.append(
            Cell(in_when(row["above"], theta) if row["flips"] else row["verdict"], error)
        )
        support.append(
            Cell(", ".join(f"{one:.3f}" if one >= 0.001 else "< 0.001" for one in row["support"]))
        )
    return [Column("Verdict over θ", verdicts, numeric=False), Column("Support", support)]


def _observed(fit: Fit, new: Any) -> Floats | None:
    """The response, if the new rows have a numeric column of that name."""
    if fit.traits.shares and fit.design.outcome.classes != (0, 1):
        return None  # it is not on the scale of a probability
    frame = tables.as_frame(new.to_dict() if isinstance(new, pd.Series) else new, "new")
    others = [name for name in frame if name not in fit.design.covariates.sources]
    name = None if tables.is_unnamed(new) else match_name(fit.response, others)
    if name is None or np.ndim(frame[name]) > 1 or frame[name].dtype.kind not in "biuf":
        return None
    values = tables.numeric_matrix(frame, [name])[:, 0]
    return values if np.isfinite(values).any() else None
