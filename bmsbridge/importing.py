"""A `Fit` from the result of R's ``bms()``."""

import dataclasses
from typing import Any

from bmsbridge import bridge, checks
from bmsbridge.fitting import fit
from bmsbridge.results.fit import Fit


def from_bms(source: Any, name: str | None = None, **options: Any) -> Fit:
    """Continue from the result of R's ``bms()``.

    The models are weighed afresh from the stored data, g, fixed regressors and heredity, because
    BMS keeps only the best ones, and their likelihoods include its model prior. ``fit.notes``
    says what was found, and ``fit.imported_prior`` is the prior that really ran, checked against
    the stored model weights. It is None where that prior is none of BMS's own.

    Parameters
    ----------
    source
        A live rpy2 ``bma`` object, or the path of an .rds or .RData file. Such files can carry
        code, so open only those that you trust.
    name
        Which object to take, if the file has several.
    **options
        Further arguments of `fit`, such as ``engine`` or ``dilution``.
    """
    stored = bridge.read_fit(source, name)
    as_stored: dict[str, Any] = {
        "g": stored.g,
        "always": stored.always,
        "heredity": stored.heredity,
        "family": "gaussian",
    }
    result = fit(stored.data, stored.data.columns[0], **(as_stored | options))
    space = result.search.space
    total = len(space.all_models()) if stored.heredity and space.listable else space.model_count
    count = stored.stored_models
    kept = f"only {count:,} of the" if count < total else f"all {total:,}"
    notes = [
        f"The BMS fit kept {kept} models; it was refitted from its stored data, g and fixed "
        "regressors.",
        str(stored.prior),
        *stored.departures,
    ]
    if changed := [key for key in (*as_stored, "covariates") if key in options]:
        notes.append(f"This fit differs from it in {checks.listing(changed)}.")
    return dataclasses.replace(result, imported_prior=stored.prior.prior, import_notes=tuple(notes))
