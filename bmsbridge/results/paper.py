"""The table of a paper: each covariate's posterior mean, SD and inclusion probability."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.design.labelled import Design
from bmsbridge.design.tables import find, find_all
from bmsbridge.results.bma import BMA
from bmsbridge.results.classical import INTERCEPT, NoEstimateError
from bmsbridge.results.cma import CMA
from bmsbridge.results.compare import Comparison
from bmsbridge.text.typeset import Column, PaperTable

# What each choice shows: a spanning heading, and its columns' heads by their names in `frame`.
_CHOICES = {
    "mean": ("", {"mean": "Mean"}),
    "sd": ("", {"sd": "SD"}),
    "inclusion": ("", {"inclusion": "PIP"}),
    "interval": ("Interval", {"interval_lower": "From", "interval_upper": "To"}),
    "positive": ("", {"positive": "P(+)"}),
    "ratio": ("", {"ratio": "Ratio"}),
    "ratio_interval": ("Ratio's interval", {"ratio_from": "From", "ratio_to": "To"}),
    "inclusion_bounds": ("PIP range", {"inclusion_lower": "Min", "inclusion_upper": "Max"}),
    "mean_bounds": ("Mean range", {"mean_lower": "Min", "mean_upper": "Max"}),
    "verdict": ("", {"verdict": "Verdict"}),
}
_OVER_PRIORS = ("inclusion_bounds", "mean_bounds", "verdict")
_CHECK = {"estimate": "Coef.", "se": "SE", "p_value": "p"}
_PROBABILITIES = ("inclusion", "positive", "p_value")
_ORDERS = ("inclusion", "data", "name")


@dataclass(frozen=True)
class Layout:
    """The arguments of `paper_table`. They can be checked against a design, before the search."""

    columns: Sequence[str] | None = None
    digits: int | None = None
    labels: Mapping[Any, str] = field(default_factory=dict)
    order: str | Sequence[Hashable] | None = None
    sections: Mapping[str, Sequence[Hashable]] = field(default_factory=dict)
    caption: str | None = None
    level: float = 0.95
    check: bool | Sequence[Hashable] = False
    cluster: Hashable | None = None

    def arranged(self, design: Design) -> tuple[dict[Hashable, str], list[tuple[str, list[int]]]]:
        """Each column's label, and the sections with the positions of the columns they name."""
        chosen = find_all(self.columns or (), _CHOICES, "columns")
        if not design.outcome.traits.ratio and {"ratio", "ratio_interval"} & {*chosen}:
            raise ValueError("Ratios are for logistic and count models. Leave that column out.")
        if self.digits is not None:
            checks.number("digits", checks.whole_number("digits", self.digits), 0, 8)
        if not isinstance(self.check, bool):
            find_all(self.check, design.term_index, "check")
        names, terms = [*design.column_index], [*design.term_index[design.term_of_column]]
        known = dict.fromkeys([*names, *terms])
        renamed = {
            find(name, [*known, "Intercept"], "labels"): str(text)
            for name, text in self.labels.items()
        }
        labels: dict[Hashable, str] = {INTERCEPT: renamed.get("Intercept", "Intercept")}
        for name, term in zip(names, terms, strict=True):
            level = str(name).removeprefix(str(term))
            plain = f": {level[3:-1]}" if level[:3] + level[-1:] == "[T.]" else level
            own = str(name) if level == str(name) else renamed.get(term, str(term)) + plain
            labels[name] = renamed.get(name, own)
        listed = () if self.order is None or self.order in _ORDERS else self.order
        sections, seen = [], set[int]()
        for title, members in ("", listed), *self.sections.items():
            places = [
                place
                for member in find_all(members, known, "sections" if title else "order")
                for place in range(len(names))
                if member in (names[place], terms[place])
            ]
            if twice := [names[place] for place in places if place in seen]:
                raise ValueError(f"{checks.listing(twice)} has two places in the table. Give one.")
            seen.update(places)
            sections.append((str(title), places))
        return labels, sections


def paper_table(result: BMA | CMA | Comparison, **layout: Any) -> PaperTable:
    """A table for a paper, which `write_table` saves as LaTeX, Word or Markdown.

    Parameters
    ----------
    result
        From `Fit.bma` or `Fit.cma`; or from `Fit.compare`, for several priors side by side.
    columns
        Any of "mean", "sd", "inclusion", "interval", "positive", "ratio" and "ratio_interval"; and
        over a set of priors, "inclusion_bounds", "mean_bounds" and "verdict".
    digits
        Decimals. By default three, or what suits the size of the coefficients.
    labels
        A dict from the name of a covariate, or "Intercept", to the text to show.
    order
        "inclusion" (the default), "data", "name", or a list of the covariates that come first.
    sections
        A dict from a heading to its covariates, in order. Those in none come first.
    caption, level
        The table's title, and the probability of its credible intervals.
    check
        True adds `Fit.classical` on the covariates with an inclusion probability above 1/2. A
        list chooses others.
    cluster
        A column by which to cluster that check's standard errors. By default, the fit's groups.
    """
    if not isinstance(result, BMA | CMA | Comparison):
        raise TypeError("A paper's table needs fit.bma(), fit.cma() or fit.compare().")
    asked = Layout(**layout)
    results = result.results if isinstance(result, Comparison) else {"": result}
    first = next(iter(results.values())).central()
    labels, sections = asked.arranged(first.fit.design)
    estimates = first.coefficients()
    order, headings = _order(asked, estimates["inclusion"], labels, sections)
    intercept = [] if first.fit.design.fixed_effects else [INTERCEPT]
    index = pd.Index([*intercept, *estimates.index[order]], name="covariate", tupleize_cols=False)
    decimals, scales = _digits(estimates, asked.digits)
    scales = scales.reindex(index, fill_value=1.0)
    frame, columns, shown = {}, [], set()

    def add(key: str, group: str, heads: Mapping[str, str], values: Mapping[str, Any]) -> None:
        for name, head in heads.items():
            frame[f"{name} {key}".strip()] = column = values[name].reindex(index)
            probability = name.startswith(_PROBABILITIES)
            ratio = name.startswith("ratio")
            places = (asked.digits or 3) if probability or ratio else decimals
            if not probability and name != "verdict":
                column = column**scales if ratio else column * scales
            cells = [_cell(value, places, name) for value in column]
            columns.append(Column(group, head, cells, words=name == "verdict"))

    for number, one in enumerate(results.values(), 1):
        key = f"({number})" * (len(results) > 1)
        for choice in _choices(asked, one, [*results.values()]):
            group, heads = _CHOICES[choice]
            add(key, f"{key} {group}".strip(), heads, _values(one, choice, asked.level, intercept))
            shown.add(choice)
    notes = _notes(results, shown, asked.level)
    if asked.check is not False or asked.cluster is not None:
        likely = first.inclusion()["inclusion"].loc[lambda chance: chance > 0.5].index
        chosen: Any = [*likely] if isinstance(asked.check, bool) else asked.check
        try:
            found = first.fit.classical(chosen, cluster=asked.cluster)
        except NoEstimateError as error:
            notes.append(f"The check without a prior is left out. {error}")
            warnings.warn(notes[-1], stacklevel=2)
        else:
            add("", found.method.replace("Weighted least s", "Least s"), _CHECK, found.table)
            which = "with a PIP above 0.5" if isinstance(asked.check, bool) else "shown"
            notes.append(
                f"{found.method} is on the covariates {which}, with {found.errors}. Its p-values "
                "take no account of the choice of covariates."
            )
    texts = [
        labels[name]
        + (f" (per {scale:,.0f})" if 1 < scale < 1e9 else f" (per {scale:g})") * (scale != 1)
        for name, scale in scales.items()
    ]
    counts = _counts(first.fit)
    for column in columns:
        column.cells.extend(count * (column is columns[0]) for count in counts.values())
    caption = f"Bayesian model averaging of {first.fit.response}"
    return PaperTable(
        pd.DataFrame(frame),
        [*texts, *counts],
        columns,
        {place + len(intercept): title for place, title in headings.items()},
        len(counts),
        caption if asked.caption is None else asked.caption,
        tuple(notes),
    )


def _order(
    asked: Layout, inclusion: pd.Series, labels: Mapping[Hashable, str], sections: list[Any]
) -> tuple[list[int], dict[int, str]]:
    """The columns' positions from top to bottom, and the row that each heading stands above."""
    (_, order), *titled = sections
    keys: Any = None if asked.order == "data" else -inclusion.round(asked.digits or 3)
    if asked.order == "name":
        keys = [labels[name].casefold() for name in inclusion.index]
    ranked = range(len(inclusion)) if keys is None else np.argsort(keys, kind="stable")
    placed, headings = {place for _, places in sections for place in places}, {}
    order = order + [place for place in ranked if place not in placed]
    for title, places in titled:
        headings[len(order)] = title
        order += [one for one in ranked if one in places] if asked.order in _ORDERS else places
    return order, {place: title for place, title in headings.items() if place < len(order)}


def _choices(asked: Layout, result: BMA | CMA, results: list[BMA | CMA]) -> list[Any]:
    if not asked.columns:
        if len(results) > 1:
            return ["mean_bounds", "inclusion_bounds"] if result.varies else ["mean", "inclusion"]
        return ["mean", "sd", "inclusion", *["inclusion_bounds"] * result.varies]
    chosen = find_all(asked.columns, _CHOICES, "columns")
    if not any(one.varies for one in results) and (over := set(chosen) & {*_OVER_PRIORS}):
        raise ValueError(f"The column {checks.listing(over)} needs an interval of priors.")
    return [choice for choice in chosen if result.varies or choice not in _OVER_PRIORS]


def _values(result: Any, choice: str, level: float, intercept: list[str]) -> Mapping[str, Any]:
    design, central = result.fit.design, result.central()
    match choice:
        case "mean" | "sd" | "inclusion":
            table = central.coefficients()
            if intercept and choice != "inclusion":
                own = central.intercept()["mean"] if choice == "mean" else central.intercept_sd()
                table.loc[INTERCEPT, choice] = own
            return table
        case "interval":
            return central.coefficient_intervals(level).add_prefix("interval_")
        case "positive":
            return {choice: central.sign_probability(conditional=True)["probability"]}
        case "ratio" | "ratio_interval":
            return central.ratios(level).rename(
                columns={"lower": "ratio_from", "upper": "ratio_to"}
            )
        case "mean_bounds":
            table = result.coefficients()[["lower", "upper"]]
            if intercept:
                table.loc[INTERCEPT] = result.intercept()[["lower", "upper"]].astype(float)
            return table.add_prefix("mean_")
    by_term = (
        result.verdicts() if choice == "verdict" else result.inclusion().add_prefix("inclusion_")
    )
    return by_term.iloc[design.term_of_column].set_axis(design.column_index)


def _digits(estimates: pd.DataFrame, digits: int | None) -> tuple[int, pd.Series]:
    """One number of decimals, and for the rows that it does not suit, another unit."""
    with np.errstate(all="ignore"):
        size = np.hypot(estimates["mean"], estimates["sd"]) / np.sqrt(estimates["inclusion"])
        power = np.log10(size).where(np.isfinite)
    if digits is None:
        usual = math.floor(power.median()) if power.notna().any() else 0
        digits = min(max(3, 1 - usual), 5) if usual < 1 else max(3 - usual, 0)
    lost = (power < 0.5 - digits) & (estimates["inclusion"] > 0.1)
    thousands = np.ceil((1 - digits - power) / 3).where(lost, 0)
    return digits, 1000 ** (thousands - np.floor((power - 4) / 3).where(power >= 7, 0))


def _cell(value: Any, decimals: int, name: str) -> str:
    if isinstance(value, str) or pd.isna(value):
        return value if isinstance(value, str) else ""
    if name == "p_value" and value < 10**-decimals:
        return f"<{10**-decimals:.{decimals}f}"
    return (f"{value:z,.{decimals}f}" if abs(value) < 1e10 else f"{value:.2e}").replace("-", "−")


def _counts(fit: Any) -> dict[str, str]:
    counts = {"Observations": f"{fit.n_rows:,}"}
    if (how := fit.design.dependence) and how.levels:
        counts[f"Groups ({how.groups})"] = f"{len(how.levels):,}"
    return counts


def _notes(results: Mapping[str, BMA | CMA], shown: set[str], level: float) -> list[str]:
    first = next(iter(results.values()))
    fit, central = first.fit, first.central()
    meanings = {
        "mean": "Mean is the posterior mean, with zero for a model that lacks the covariate.",
        "sd": "SD is the posterior standard deviation.",
        "inclusion": "PIP is the posterior inclusion probability.",
        "interval": f"Interval is the coefficient's {100 * level:g}% credible interval.",
        "positive": "P(+) is the probability of a positive coefficient, given inclusion.",
        "ratio": f"Ratio is the {fit.traits.ratio} ratio, exp(Mean).",
        "ratio_interval": f"The ratio's is a {100 * level:g}% credible interval.",
    }
    if "inclusion_bounds" in shown:
        shown = shown | {"inclusion"}
    notes = [meaning for choice, meaning in meanings.items() if choice in shown]
    if len(results) > 1:
        listed = (f"({number}) {label}" for number, label in enumerate(results, 1))
        notes.append(f"Priors: {'; '.join(listed)}.")
    else:
        notes.append(f"Prior on the models: {central.prior}.")
        if shown & {*_OVER_PRIORS}:
            notes.append(
                f"Ranges and verdicts are over {first.prior}."
                if "verdict" in shown
                else f"Ranges are over {first.prior}."
            )
    if any("θ" in note for note in notes):
        notes.append("θ is each covariate's prior inclusion probability.")
    what, search = fit.describe()[:2]
    notes += [f"{'Under (1): ' * (len(results) > 1)}{what}", search]
    caveats = (
        line for one in results.values() for line in (*one.caveats(), *one.central().caveats())
    )
    return [*notes, *dict.fromkeys(caveats)]
