"""Searching binomial and count regressions. Each model takes a fit of its own."""

from dataclasses import replace

import numpy as np

from bmsbridge.engines.glm.quadratic import Quadratic
from bmsbridge.engines.options import Request, RunOptions
from bmsbridge.engines.stand_in import Leaders, StandIn
from bmsbridge.evidence.record import Evidence
from bmsbridge.evidence.table import SizeTable, tabulate
from bmsbridge.families.glm import residuals
from bmsbridge.families.glm.catalogue import Catalogue
from bmsbridge.families.glm.family import Glm
lazy from bmsbridge.engines.glm import sampled

_NO_MORE_THAN_A_SAMPLE = 2**16  # a sampled search fits nearly this many models too
_QUICK_WORK = 2**30  # models times rows: about 20 s on one core
_MOST_ERROR = 0.02  # that integrating the models may leave in an inclusion probability


def search(family: Glm, request: Request) -> tuple[Glm, Evidence]:
    """The evidence, and the family with the models behind it."""
    space, options, models = family.space, request.options, family.words().models
    if request.engine == "bms":
        raise ValueError(
            f"BMS fits linear regressions only, and these are {models}. Leave engine= out, or "
            "pass family='gaussian' for a linear model."
        )
    if options.checkpoint is not None:
        raise ValueError(f"checkpoint= is for linear regressions, not {models}. Leave it out.")
    if request.search == "enumerate" and not space.listable:
        raise ValueError(
            f"Up to about a million {models} can be enumerated, and these are "
            f"{space.model_count:,}. Leave search= out to sample them, or give a max_size."
        )
    work = space.model_count * family.scales.regressions.row_work
    quick = space.listable and (space.model_count <= _NO_MORE_THAN_A_SAMPLE or work <= _QUICK_WORK)
    exact = quick if request.search == "auto" else request.search == "enumerate"
    if not exact and space.model_count > 1:
        return _examined(family, *sampled.sample_models(family, options))
    known = family.scales.catalogue(space.all_models(), options.n_jobs, None, options.progress)
    return _examined(family, known, Evidence("native", tabulate(known.fits, known.fits.log_weight)))


def best(family: Glm, n_jobs: int) -> None:
    return None


def draws(family: Glm, options: RunOptions, known: SizeTable) -> None:
    return None


def stand_in(family: Glm, leaders: Leaders) -> StandIn:
    if (quadratic := Quadratic.of(family.scales)) is None:
        raise ValueError(
            "With this many covariates, an interval for each needs a model with all of them "
            "that can be fitted. Use one interval for all, or fewer covariates."
        )
    models = leaders()[0]
    quadratic = quadratic.tuned(models, np.ones(len(models)))
    return StandIn(quadratic.problem, quadratic.units, family.scales.at_modes)


def _examined(family: Glm, known: Catalogue, evidence: Evidence) -> tuple[Glm, Evidence]:
    likeliest = known.fits.included[[np.argmax(known.fits.log_weight)]]
    found = residuals.examine(family.scales.regressions, family.space.columns_of(likeliest)[0])
    link, caveats = replace(family.link, effects=found.effects), found.caveats
    if known.error > _MOST_ERROR:
        caveats += (
            "The models' marginal likelihoods could not be integrated accurately: an inclusion "
            f"probability has a standard error of up to {known.error:.2g}, so there is no verdict. "
            "The data say too little for so many coefficients. Fit again with fewer covariates, "
            "a lower max_size, or a smaller g.",
        )
    return replace(family, link=link, catalogue=known), replace(evidence, caveats=caveats)
