"""How fast PREP and the mixture learn when PREP is true, and the sizes that follow."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bmsbridge.plots import style
from bmsbridge.price.counts.fit import CountFit
from bmsbridge.price.replication.findings import Findings
from bmsbridge.price.replication.truths import LABELS, NORMAL, fit_both, total_variation
from bmsbridge.price.validation.learning import data_equivalence, uncertainty
from bmsbridge.price.validation.sizes import three_way_sizes

SIZES = (200, 400, 800, 1600)
GRID = np.linspace(-2, 6, 321)
STATED = pd.DataFrame(
    {
        "model": np.repeat(["prep", "mixture"], 4),
        "n": SIZES * 2,
        "area": [0.2256, 0.1608, 0.1122, 0.0786, 0.5556, 0.4788, 0.4195, 0.3849],
        "max_width": [0.1151, 0.07992, 0.05827, 0.04002, 0.391, 0.2763, 0.2745, 0.2445],
        "mean_width": [1.793, 1.251, 0.8, 0.573, 1.679, 1.179, 0.795, 0.553],
    }
)
# Each of the talk's entries comes from one data set, so it is matched to within a fraction.
TOLERANCE = {
    "prep": {"area": 0.1, "max_width": 0.1, "mean_width": 0.15},
    "mixture": {"area": 0.1, "max_width": 0.2, "mean_width": 0.15},
}
_SCALES = {
    "area": "area of the band for G",
    "max_width": "largest width of the band for G",
    "mean_width": "width of the interval for E(y)",
}
_LINES = {
    "prep": {"color": style.BLACK, "linestyle": "-"},
    "mixture": {"color": style.VERMILION, "linestyle": "--"},
}


def learning_rates(
    found: Findings, data_sets: int, rng: np.random.Generator, advance: Callable[[float], None]
) -> None:
    first: dict[int, dict[str, CountFit]] = {}
    quartiles, rows = NORMAL.predictive().ppf([0.25, 0.5, 0.75]), []
    for n in SIZES:
        for repeat in range(data_sets):
            fits = fit_both(NORMAL.counts(n, rng), rng)
            first.setdefault(n, fits)
            distance = total_variation(*(fit.predictive() for fit in fits.values()))
            rows += [
                {"n": n, "repeat": repeat, "model": model}
                | uncertainty(fit, quartiles, grid=GRID)
                | {
                    "mean_width_on_grid": fit.mean(grid=GRID)["width"],
                    "mean_sd_on_grid": fit.mean_draws(GRID).std(),
                    "predictive_distance": distance,
                }
                for model, fit in fits.items()
            ]
            advance(1)
    curves = pd.DataFrame(rows)
    medians = curves.groupby(["model", "n"], sort=False)[list(_SCALES)].median()
    table = medians.join(STATED.set_index(["model", "n"]).add_suffix("_stated")).reset_index()
    found.tables["learning_tables"] = table.sort_values(["model", "n"], ascending=[False, True])
    found.tables["learning_data_sets"] = curves
    _check_tables(found, curves)
    _check_conclusions(found, curves.pivot(index=["n", "repeat"], columns="model"))
    _equivalence(found, curves)
    _draw_rates(found, table)
    _draw_fits(found, first)


def _check_tables(found: Findings, curves: pd.DataFrame) -> None:
    for entry in STATED.to_dict("records"):
        model, n = entry["model"], entry["n"]
        for scale, words in _SCALES.items():
            found.check(
                "Learning tables",
                f"{LABELS[model]}, n = {n}: the {words} is {entry[scale]}",
                "median over data sets",
                curves.loc[(curves.model == model) & (curves.n == n), scale],
                stated=entry[scale],
                within=TOLERANCE[model][scale] * entry[scale],
            )


def _check_conclusions(found: Findings, wide: pd.DataFrame) -> None:
    def rates(model: str) -> np.ndarray:
        return np.polyfit(np.log(SIZES), np.log(wide.area[model].unstack()), 1)[0]

    source, power = "Learning about G", "power of n in the band's area"
    claim = "PREP follows a square-root law"
    found.check(source, claim, power, rates("prep"), stated=-0.5, within=0.05)
    found.check(source, "PDPMM learns substantially more slowly", power, rates("mixture"), low=-0.4)

    source, small = "Learning about E(y)", wide.loc[SIZES[0]]
    ratio, widths = (
        small.mean_width["mixture"] / small.mean_width["prep"],
        "ratio of widths, n = 200",
    )
    found.check(source, "PDPMM learns E(y) faster than PREP", widths, ratio, high=1)
    # The table's ratio is 0.94. These two claims ask for half of that gap.
    claim = "PDPMM's interval is 6% narrower"
    found.check(source, claim, widths, ratio, high=0.97, stated=1.679 / 1.793)
    found.check(
        source,
        "Flat spots in G make eq. 13's interval too narrow",
        "PDPMM's width on the grid over its exact width, n = 200",
        small.mean_width_on_grid["mixture"] / small.mean_width["mixture"],
        high=0.97,
    )
    found.check(
        source,
        "The SD of E(y | G) is 0.1823",
        "PREP's SD on the grid, taking n to be 1600",
        wide.loc[SIZES[-1]].mean_sd_on_grid["prep"],
        stated=0.1823,
        within=0.15 * 0.1823,
    )
    found.check(
        "Learning about future data",
        "The two models predict about the same",
        "total variation between their predictives, n = 200",
        small.predictive_distance["prep"],
        high=0.1,
    )


def _equivalence(found: Findings, curves: pd.DataFrame) -> None:
    tables = {
        "the talk's": (STATED, [*_SCALES]),
        "measured": (curves, [*_SCALES, "predictive_width"]),
    }
    table = pd.DataFrame(
        {"curves": name} | vars(data_equivalence(rows, scale, SIZES[0]))
        for name, (rows, scales) in tables.items()
        for scale in scales
    )
    found.tables["data_equivalence"] = table.drop(columns="sizes")
    measured = table.n_bnp[table.curves == "measured"]
    found.check(
        "Comments",
        "Data equivalence depends on the scale",
        "largest n_BNP over the smallest, n = 200",
        measured.max() / measured.min(),
        low=2,
    )
    found.check(
        "Eq. 12",
        "n = 1000 and n_BNP = 1200 give (555, 278, 167)",
        "largest difference",
        np.abs(np.subtract(three_way_sizes(1000, 1200), (555, 278, 167))).max(),
        high=0,
    )


def _draw_rates(found: Findings, table: pd.DataFrame) -> None:
    figure, panels = style.new_figure(1, 3, height=2.6)
    for axes, (scale, words) in zip(panels, _SCALES.items(), strict=True):
        for model, label in LABELS.items():
            rows, line = table[table.model == model], _LINES[model]
            axes.loglog(rows.n, rows[scale], label=label, **line)
            marker = "o" if model == "prep" else "^"
            axes.plot(
                rows.n, rows[f"{scale}_stated"], marker, color=line["color"], label=f"{label}, talk"
            )
        axes.set(title=words[0].upper() + words[1:], xlabel="n")
        low, high = axes.get_ylim()
        ticks = [tick for tick in (0.05, 0.1, 0.2, 0.4, 0.6, 1, 1.5) if low < tick < high]
        axes.set_xticks(SIZES, map(str, SIZES))
        axes.set_yticks(ticks, map(str, ticks))
        axes.minorticks_off()
    panels[-1].legend()
    found.figures["learning_rates"] = figure, table


def _draw_fits(found: Findings, first: dict[int, dict[str, CountFit]]) -> None:
    def band(fit: CountFit) -> pd.DataFrame:
        return fit.band(grid=np.linspace(-0.5, 4.5, 201)).table[["lower", "upper"]]

    def mean(fit: CountFit) -> pd.DataFrame:
        draws, edges = fit.mean_draws(), np.linspace(7, 12, 61)
        density = np.histogram(draws, edges)[0] / draws.size / np.diff(edges)
        return pd.DataFrame(
            {"density": density}, pd.Index(edges[1:] - np.diff(edges) / 2, name="mean")
        )

    def predictive(fit: CountFit) -> pd.DataFrame:
        counts = pd.RangeIndex(40, name="count")
        return pd.DataFrame({"probability": fit.predictive().pmf(counts)}, counts)

    for name, curves, labels in [
        ("learning_g", band, ("θ", "5% and 95% points of G(θ)")),
        ("learning_mean", mean, ("E(y | G)", "Posterior density")),
        ("learning_future_data", predictive, ("Count", "Predictive probability")),
    ]:
        figure, panels = style.new_figure(1, len(SIZES), height=2.3, sharey=True)
        drawn = []
        for axes, (n, fits) in zip(panels, first.items(), strict=True):
            for model, fit in fits.items():
                table = curves(fit)
                axes.plot(table, linewidth=1, **_LINES[model])[0].set_label(LABELS[model])
                drawn.append(table.reset_index().assign(n=n, model=model))
            axes.set(title=f"n = {n}", xlabel=labels[0])
        panels[0].set_ylabel(labels[1])
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
        found.figures[name] = figure, pd.concat(drawn)
