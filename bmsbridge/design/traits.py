"""What code outside `families/` may know of each family, without asking for its name."""

from typing import NamedTuple


class Traits(NamedTuple):
    adjective: str  # as in "logistic regression"
    link: str = ""  # what the coefficients add to, unless that is the response itself
    ratio: str = ""  # what exp(coefficient) is then a ratio of
    dispersion: str = ""  # the name of the spread's own parameter, if it has one
    whole: bool = True  # whether an observation is a count
    shares: bool = False  # whether the mean is a probability
    closed_form: bool = False  # of a model's marginal likelihood


TRAITS = frozendict(
    {
        "gaussian": Traits("linear", dispersion="sigma", whole=False, closed_form=True),
        "binomial": Traits("logistic", "log odds", "odds", shares=True),
        "poisson": Traits("Poisson", "log mean", "rate"),
        "negative-binomial": Traits("negative-binomial", "log mean", "rate", "alpha"),
    }
)
