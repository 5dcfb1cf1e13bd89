"""What to call the response on each of its scales."""

from typing import NamedTuple

from bmsbridge.design.labelled import Design


class Scale(NamedTuple):
    """What a coefficient acts on."""

    subject: str
    multiplies: bool


def _subject(design: Design) -> str:
    """The response, or in a logistic fit its event."""
    outcome, name = design.outcome, design.response_name
    if not outcome.traits.shares or (outcome.classes and outcome.classes[1] is True):
        return str(name)
    return f"{name} = {outcome.classes[1]}" if outcome.classes else f"a success in {name}"


def predicted(design: Design) -> str:
    return "probability of " * design.outcome.traits.shares + _subject(design)


def mean(design: Design, kind: str = "mean") -> str:
    """The mean response, or its link."""
    traits = design.outcome.traits
    scale = (kind == "link" and traits.link) or ("probability" if traits.shares else "mean")
    return f"{scale} of {_subject(design)}"


def linked(design: Design) -> str:
    """The scale on which coefficients add up."""
    return f"the {mean(design, 'link')}" if design.outcome.traits.link else _subject(design)


def scale_of(design: Design) -> Scale:
    traits = design.outcome.traits
    if not traits.ratio:
        return Scale(_subject(design), False)
    return Scale(f"the {'odds' if traits.shares else 'expected count'} of {_subject(design)}", True)
