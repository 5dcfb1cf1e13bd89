"""The best models side by side, laid out as MuMIn's ``dredge`` lays them out."""

from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.results.contrasts import prefixed

MOST_MODELS = 1000


def model_table(result: Any, top: int) -> pd.DataFrame:
    """``result`` is a `BMA` or `CMA`, which import this module."""
    if checks.whole_number("top", top, 1) > MOST_MODELS:
        raise ValueError(f"top must be at most {MOST_MODELS:,}. For more, use model_probabilities.")
    central, fit = result.central(), result.fit
    design, family = fit.design, central._family
    models, chances = central._averager.model_probabilities(top)
    models = models.take(possible := np.flatnonzero(chances.value[0] > 0))
    weight, names = chances.value[0, possible], design.names_of(models.included)
    present = family.space.columns_of(models.included)[:, design.column_positions]
    means = fit._coefficients_in(models).where(present).rename_axis(columns=None)
    intercepts = {}
    if not design.fixed_effects:
        intercepts["(Intercept)"] = [fit.model(one).intercept()["mean"] for one in names]
    # The intercept or fixed effects, any variance or dispersion, and ρ and φ.
    others = family.space.rows - family.space.dof if design.fixed_effects else 1
    others += bool(fit.traits.dispersion)
    others += len(design.dependence.correlations) if design.dependence else 0
    scores = {
        "df": present.sum(axis=1) + others,
        "log_marginal_likelihood": models.log_bayes_factor + family.null_log_likelihood,
        "delta": 2 * np.log(weight[0] / weight),
        **central._columns(chances.take(possible), "weight"),
        "cumulative": weight.cumsum(),
    }
    bounds = pd.DataFrame()
    if result.varies and result.proved:
        # The set may rank the models otherwise than the central prior, if that is an imported one.
        listed = result.model_probabilities(top).set_index("covariates")
        if not set(names) <= set(listed.index):
            listed = result.model_probabilities(None).set_index("covariates")
        places = {name: place for place, name in enumerate(listed.index)}
        listed = listed.iloc[[places[name] for name in names]].reset_index(drop=True)
        bounds = pd.DataFrame(prefixed("weight", dict(listed)))
    # A covariate may have any name, so these are not joined by name.
    table = pd.concat([pd.DataFrame(intercepts), means, pd.DataFrame(scores), bounds], axis=1)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))
