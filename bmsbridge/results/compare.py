"""Several priors side by side, with the envelope over them all."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge.models.priors import BetaBinomial, Inclusion, ModelPrior, Uniform
from bmsbridge.results.bma import BMA
from bmsbridge.results.cma import CMA
from bmsbridge.text.summary import Printable, Summary, probabilities
from bmsbridge.text.verdicts import conclusion, verdicts_of


class Comparison(Printable):
    """Made by `Fit.compare`.

    Tables have a column for each prior (two for an interval of θ), then the ``lower`` and
    ``upper`` envelope, with its Monte Carlo errors if any fit was sampled.

    Attributes
    ----------
    results : dict
        The `BMA` or `CMA` result under each label.
    """

    def __init__(self, results: dict[str, BMA | CMA]) -> None:
        self.results = results

    def inclusion(self) -> pd.DataFrame:
        """Posterior inclusion probabilities."""
        return self._collect(lambda result: result.inclusion(), "inclusion")

    def coefficients(self, *, standardized: bool = False) -> pd.DataFrame:
        """Posterior means of the coefficients."""
        return self._collect(lambda result: result.coefficients(standardized=standardized), "mean")

    def predict(self, new: Any) -> pd.DataFrame:
        """Posterior mean predictions."""
        return self._collect(lambda result: result.mean_response(new), "mean")

    def caveats(self) -> tuple[str, ...]:
        """Sentences on why these results get no verdict. Usually there are none."""
        lines = (line for result in self.results.values() for line in result.caveats())
        return tuple(dict.fromkeys(lines))

    def _collect(self, table_of: Callable[[BMA | CMA], pd.DataFrame], single: str) -> pd.DataFrame:
        values, errors = {}, []
        for label, result in self.results.items():
            table = table_of(result)
            for column in ("lower", "upper") if result.varies else (single,):
                values[label if column == single else f"{label}, {column}"] = table[
                    column
                ].to_numpy()
                errors.append(np.asarray(table.get(f"{column}_mc_error", np.zeros(len(table)))))
        stacked, rows = np.array(list(values.values())), np.arange(len(table))
        ends = {"lower": stacked.argmin(axis=0), "upper": stacked.argmax(axis=0)}
        values |= {name: stacked[which, rows] for name, which in ends.items()}
        if np.any(errors):
            values |= {
                f"{name}_mc_error": np.array(errors)[which, rows] for name, which in ends.items()
            }
        return pd.DataFrame(values, table.index)

    def summary(self) -> Summary:
        table, results = self.inclusion(), list(self.results.values())
        varies = len(results) > 1 or results[0].varies
        verdict = verdicts_of(table[["lower", "upper"]].to_numpy().T, 0.5, varies)
        verdict = max(results, key=lambda result: result.caveats())._judged_terms(verdict)
        labels = table.columns[: table.columns.get_loc("lower")]
        shown = table.apply(probabilities).rename(
            columns={label: n for n, label in enumerate(labels, 1)}
        )
        key = tuple(f"{n}: {label}" for n, label in enumerate(labels, 1))
        shown = shown.assign(verdict=verdict).iloc[np.argsort(-table["lower"], kind="stable")]
        said = conclusion(shown["verdict"].to_numpy(), shown.index, "these priors")
        return Summary(
            (said, "Inclusion probabilities under each prior", *key), shown, self.caveats()
        )


def compare(fit: Any, g: Any, priors: Any, dilution: Any) -> Comparison:
    """`Fit.compare` documents the arguments. ``fit`` is a `Fit`, which imports this module."""
    family, space = fit.search.family, fit.search.space
    usual = [None, "UIP", "BRIC"] + ["hyper"] * fit.traits.closed_form
    distinct = {family.changed(g=one).g: one for one in _several(g, usual)}
    # A bare pair of numbers is an interval, as everywhere else.
    is_interval = isinstance(priors, tuple) and all(isinstance(end, float | int) for end in priors)
    priors = _several([priors] if is_interval else priors, [Uniform(), BetaBinomial()])
    # The engines agree, so unless BMS was asked for by name the faster one does the reruns.
    engine = "bms" if fit.search.request.engine == "bms" else "native"
    results: dict[str, BMA | CMA] = {}
    for (resolved, one), power in itertools.product(
        distinct.items(), _several(dilution, [space.dilution])
    ):
        same = (resolved, power) == (fit.g, space.dilution)
        other = fit if same else fit.refit(g=one, dilution=power, engine=engine)
        for prior in priors:
            result = _under(other, prior)
            diluted = f", dilution {power:g}" if power else ""
            label = f"g {other.g.name}, {result.prior}{diluted}"
            # Labels round their numbers, so two priors can have the same one.
            results[f"{label} ({len(results) + 1})" if label in results else label] = result
    return Comparison(results)


def _under(fit: Any, prior: Any) -> BMA | CMA:
    ends = prior.values() if isinstance(prior, dict) else [prior]
    if any(isinstance(end, tuple | list) for end in ends):
        cma = fit.cma(prior)
        return cma if cma.varies else cma.central()
    return (
        fit.bma(prior=prior) if isinstance(prior, ModelPrior | Inclusion | str) else fit.bma(prior)
    )


def _several(values: Any, default: list[Any]) -> list[Any]:
    if values is None:
        return default
    several = list(values) if isinstance(values, list | tuple | np.ndarray) else [values]
    if not several:
        raise ValueError("There is nothing to compare. Give at least one of each, or leave it out.")
    return several
