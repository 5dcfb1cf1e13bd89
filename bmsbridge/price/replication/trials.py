"""Reconstructions of the simulated trials D1 to D3, and of the parametric pitfall."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from bmsbridge.plots import style
from bmsbridge.price.counts.comparison import TwoSampleFit
from bmsbridge.price.counts.fit import CountFit
from bmsbridge.price.replication.findings import Findings
from bmsbridge.price.replication.truths import (
    LABELS,
    PITFALL,
    TRIALS,
    Truth,
    fit_both,
    total_variation,
)

ARMS = sum(map(len, TRIALS.values()))
_N = 300
_GRID = np.linspace(-1, 6, 281)
_COLOURS = {"prep": style.BLUE, "mixture": style.VERMILION}
# Fits by arm, then by model.
Arms = dict[str, dict[str, CountFit]]


def trials(
    found: Findings, data_sets: int, rng: np.random.Generator, advance: Callable[[float], None]
) -> None:
    """The first data set of each trial is drawn, and all of them are measured."""
    first: dict[str, Arms] = {}
    rows = []
    for name, truths in TRIALS.items():
        for data_set in range(data_sets):
            arms = {arm: fit_both(truth.counts(_N, rng), rng) for arm, truth in truths.items()}
            first.setdefault(name, arms)
            rows += [
                {"trial": name, "arm": arm, "model": model, "data_set": data_set}
                | _measure(fit, truths[arm])
                for arm, fits in arms.items()
                for model, fit in fits.items()
            ]
            advance(2)
        _draw_bands(found, name, first[name])
    _draw_data(found, first)
    _draw_predictives(found, first["D3"])
    effects = {
        (name, model): TwoSampleFit(arms["C"][model], arms["T"][model]).effect()
        for name, arms in first.items()
        for model in LABELS
    }
    table = pd.concat(effects, names=["trial", "model", "effect"])
    found.tables["reconstructed_effects"] = table.reset_index()
    found.tables["reconstructed_trials"] = measured = pd.DataFrame(rows)

    by_model = measured.pivot(index=["trial", "arm", "data_set"], columns="model")
    ratio = by_model.xs("prep", axis=1, level=1) / by_model.xs("mixture", axis=1, level=1)
    for name, state in ("D1", "right"), ("D2", "wrong"):
        claim = f"When PREP is {state}, its bands are narrower"
        found.check(f"{name}, reconstructed", claim, "ratio of areas", ratio.area[name], high=1)
    source, share = "D2, reconstructed", "share of the true G inside the 90% band"
    covered = by_model.covered.loc["D2"]
    found.check(source, "PREP's bands miss the truth", share, covered["prep"], high=0.7)
    found.check(source, "The mixture's bands adapt", share, covered["mixture"], low=0.7)
    found.check(
        "D3, reconstructed",
        "The mixture's predictive adapts to two modes, and PREP's cannot",
        "PREP's distance from the true predictive over the mixture's",
        ratio.distance["D3", "T"],
        low=2,
    )


def _measure(fit: CountFit, truth: Truth) -> dict[str, float]:
    band, true = fit.band(grid=_GRID), truth.cdf(_GRID)
    inside = (band.table.lower <= true) & (true <= band.table.upper)
    return {
        "area": band.area,
        "covered": np.average(inside, weights=truth.pdf(_GRID)),
        "distance": total_variation(fit.predictive(), truth.predictive()),
    }


def _draw_data(found: Findings, first: dict[str, Arms]) -> None:
    figure, panels = style.new_figure(3, 3, height=5.5)
    figure.suptitle("D1 to D3, reconstructed: 300 counts an arm")
    drawn = []
    for row, (name, truths) in zip(panels, TRIALS.items(), strict=True):
        for axes, (arm, truth), line in zip(row[1:], truths.items(), ("-", "--"), strict=True):
            colour = style.BLUE if arm == "C" else style.ORANGE
            density, counts = truth.pdf(_GRID), first[name][arm]["prep"].counts
            row[0].plot(_GRID, density, line, color=colour, label=f"{arm}, {truth.shape}")
            axes.hist(counts, np.arange(0, counts.max() + 4, 3), color=colour)
            axes.set(title=f"{name}, arm {arm}", xlabel="Count", ylabel="Observations")
            place, tally = {"trial": name, "arm": arm}, counts.value_counts().sort_index()
            drawn.append(pd.DataFrame(place | {"theta": _GRID, "density": density}))
            drawn.append(pd.DataFrame(place | {"count": tally.index, "times": tally.to_numpy()}))
        row[0].set(title=f"{name}, log rates", xlabel="θ", ylabel="Density", ylim=(0, 1.4))
        row[0].legend(loc="upper right")
    found.figures["reconstructed_data"] = figure, pd.concat(drawn)


def _draw_bands(found: Findings, name: str, arms: Arms) -> None:
    figure, panels = style.new_figure(2, 2, height=4.2, sharex=True, sharey=True)
    figure.suptitle(f"{name}, reconstructed: 90% bands for G")
    drawn = []
    for row, (model, label) in zip(panels, LABELS.items(), strict=True):
        for axes, (arm, truth) in zip(row, TRIALS[name].items(), strict=True):
            band = arms[arm][model].band(grid=_GRID).table.assign(truth=truth.cdf(_GRID))
            colour = _COLOURS[model]
            axes.fill_between(_GRID, band.lower, band.upper, color=colour, alpha=0.35, linewidth=0)
            axes.plot(_GRID, band["median"], color=colour, label="posterior median")
            axes.plot(_GRID, band.truth, "--", color=style.BLACK, linewidth=1, label="truth")
            axes.set(title=f"{label}, arm {arm} ({truth.shape})", xlabel="θ", ylabel="G(θ)")
            axes.label_outer()
            drawn.append(band.reset_index().assign(model=model, arm=arm))
        row[0].legend(loc="lower right")
    found.figures[f"reconstructed_{name.lower()}_bands"] = figure, pd.concat(drawn)


def _draw_predictives(found: Findings, arms: Arms) -> None:
    figure, panels = style.new_figure(2, 2, height=4.2, sharex="col", sharey="col")
    figure.suptitle("D3, reconstructed: predictive distributions")
    drawn = []
    for row, (model, label) in zip(panels, LABELS.items(), strict=True):
        for axes, (arm, truth) in zip(row, TRIALS["D3"].items(), strict=True):
            fit, y = arms[arm][model], np.arange(int(truth.predictive().ppf(0.995)))
            pmf = pd.DataFrame({"model": model, "arm": arm, "count": y})
            pmf["prior"], pmf["posterior"] = fit.prior_predictive().pmf(y), fit.predictive().pmf(y)
            pmf["truth"] = truth.predictive().pmf(y)
            axes.plot(y, pmf.truth, color=style.BLACK, linewidth=0.8, label="truth")
            axes.plot(y, pmf.prior, "o", markersize=2.5, fillstyle="none", label="prior")
            axes.plot(y, pmf.posterior, "o", markersize=2.5, label="posterior")
            axes.set(
                title=f"{label}, arm {arm} ({truth.shape})", xlabel="Count", ylabel="Probability"
            )
            axes.set_ylim(0, 1.3 * pmf.truth.max())
            drawn.append(pmf)
    panels[0, 0].legend(title=f"Off the scale: prior P(0) = {pmf.prior[0]:.2f}", title_fontsize=8)
    found.figures["reconstructed_d3_predictive"] = figure, pd.concat(drawn)


def pitfall(
    found: Findings, data_sets: int, rng: np.random.Generator, advance: Callable[[float], None]
) -> None:
    """Density traces of the posterior means of the θ_i, the diagnostic that the talk warns of."""
    grid = np.linspace(-1.5, 3, 181)
    traces = []
    for _ in range(data_sets):
        fits = fit_both(PITFALL.counts(_N, rng), rng)
        means = {model: fit.latent_means() for model, fit in fits.items()}
        traces.append({model: stats.gaussian_kde(means[model])(grid) for model in means})
        advance(1)
    drawn = pd.DataFrame({"theta": grid, "truth": PITFALL.pdf(grid), **traces[0]})
    figure, panels = style.new_figure(3, 1, width=style.COLUMN_WIDTH, height=4.2, sharex=True)
    figure.suptitle("The parametric pitfall, reconstructed")
    titles = {"truth": "True log rates"} | {m: f"Posterior means, {LABELS[m]}" for m in LABELS}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        axes.plot(grid, drawn[column], color=_COLOURS.get(column, style.BLACK))
        axes.set(title=title, ylabel="Density")
    panels[-1].set_xlabel("θ")
    found.figures["reconstructed_pitfall"] = figure, drawn

    source, quantity = (
        "Pitfall, reconstructed",
        "depth of the trace's valley, as a share of its rim",
    )
    depth = {model: [_valley_depth(trace[model]) for trace in traces] for model in LABELS}
    found.check(source, "PREP's latent means hide two modes", quantity, depth["prep"], high=0.25)
    found.check(
        source, "The mixture's latent means show two modes", quantity, depth["mixture"], low=0.25
    )


def _valley_depth(density: np.ndarray) -> float:
    """0 for one mode, 1 for two that are fully apart. Bumps in the tails do not count."""
    rim = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    high = rim > density.max() / 4
    return float((1 - density[high] / rim[high]).max())
