"""Name a stored fit's prior on the models, and check that name against its model weights."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmsbridge.arrays import Flags, Floats, log, logit
from bmsbridge.models.priors import BetaBinomial, Binomial, Inclusion, ModelPrior, SizePrior, Sizes

# BMS runs its "random" prior for any name that it does not know. These names do mean that one.
_RANDOM_SPELLINGS = ("rand", "beta")
_OWN_MODES = ("uniform", "fixed", "random", "custom", "pip")
_TOLERANCE = 1e-6  # in a log weight


@dataclass(frozen=True)
class StoredPrior:
    """The prior on the free covariates that BMS really ran."""

    # None if it is user-defined, or if the model weights are not those of the prior that is named.
    prior: ModelPrior | Inclusion | None = None
    user_defined: bool = False  # as R code passed as ``mprior``, or by a fork of BMS
    asked: str | None = None  # the arguments that BMS did not follow, such as mprior="dilut"

    def __str__(self) -> str:
        if self.prior is not None:
            ignored = f": BMS did not follow {self.asked}" if self.asked else ""
            return f"Its prior on the models was {self.prior}{ignored}."
        reason = (
            "it was R code of the user's own, or from a fork of BMS"
            if self.user_defined
            else "its stored model weights do not match the prior that it names"
        )
        return (
            f"Its prior on the models is not carried over, because {reason}. "
            "If it was a dilution prior, dilution= gives one."
        )


def read_prior(found: dict[str, Any], fixed: Flags) -> StoredPrior:
    """From R's ``describe_fit``, and a flag for each covariate that is always included."""
    if found["prior"] is None or found["prior"][0] not in _OWN_MODES:
        return StoredPrior(user_defined=True)
    if (prior := _named_prior(found, fixed)) is None:
        return StoredPrior()
    weights = found["weights"]
    log_prior = _log_prior(prior, weights["present"][~fixed].T)
    if _is_constant(weights["declared"] - log_prior, 0) and weights_agree(weights, log_prior):
        return StoredPrior(prior, asked=_not_followed(found))
    return StoredPrior()


def weights_agree(weights: dict[str, Any], log_prior: Floats) -> bool:
    """Whether the stored weights are the likelihoods times this prior, where both are known."""
    known = np.isfinite(weights["implied"]) & ~np.isnan(log_prior)
    return _is_constant(weights["implied"][known] - log_prior[known], weights["slack"][known])


def _is_constant(values: Floats, slack: Floats | float) -> bool:
    lowest = np.max(values - slack, initial=-np.inf)
    highest = np.min(values + slack, initial=np.inf)
    return bool(np.isfinite(values).all() and lowest <= highest + _TOLERANCE)


def _named_prior(found: dict[str, Any], fixed: Flags) -> ModelPrior | Inclusion | None:
    """None if the parameters make no such prior."""
    mode, size, asked_size = found["prior"][0], float(found["prior_size"][0]), found["asked_size"]
    free = len(names := list(itertools.compress(found["covariates"], ~fixed)))
    if mode == "pip":
        chances = asked_size if _has_size(found) else np.full(free, 0.5)
        chances = chances[~fixed] if len(chances) == len(fixed) else chances
        sound = len(chances) == free and ((chances > 0) & (chances < 1)).all()
        return Inclusion(dict(zip(names, chances.tolist(), strict=True))) if sound else None
    if mode == "custom":
        weights = asked_size[-free - 1 :]
        sound = len(weights) == free + 1 and ((weights > 0) & np.isfinite(weights)).all()
        return SizePrior(weights.tolist(), per_model=True) if sound else None
    theta = (size - (len(fixed) - free)) / free
    if not 0 < theta < 1:
        raise ValueError(
            f"The fit used mprior.size={size:g}, which is no prior. It must exceed the number of "
            f"fixed regressors, {len(fixed) - free}, and be less than {len(fixed)}."
        )
    return BetaBinomial(1.0, (1 - theta) / theta) if mode == "random" else Binomial(theta)


def _log_prior(prior: ModelPrior | Inclusion, included: Flags) -> Floats:
    """Of each (models, k) row, up to a constant."""
    if isinstance(prior, Inclusion):
        return included @ logit(np.array([*prior.theta.values()]))
    possible = np.ones(included.shape[1] + 1, dtype=bool)
    return prior.log_weights(Sizes(0, possible, lambda: log(possible)))[included.sum(axis=1)]


def _has_size(found: dict[str, Any]) -> bool:
    return len(found["asked_size"]) > 0 and not np.isnan(found["asked_size"]).any()


def _not_followed(found: dict[str, Any]) -> str | None:
    mode, asked_mode = found["prior"][0], found["asked_prior"][0]
    ignored = []
    if mode == "random" and not asked_mode.casefold().startswith(_RANDOM_SPELLINGS):
        ignored.append(f'mprior="{asked_mode}"')
    if mode not in ("custom", "pip") and _has_size(found):
        asked_size = found["asked_size"][0]
        if not math.isclose(asked_size, found["prior_size"][0]):
            ignored.append(f"mprior.size={asked_size:g}")
    return ", ".join(ignored) or None
