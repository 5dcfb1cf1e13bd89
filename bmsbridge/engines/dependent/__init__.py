"""The `Engines` of dependent rows: one runs at each node, and the evidence is added up."""

from bmsbridge.engines import bms
from bmsbridge.engines.dependent.exact import best, draws, enumerate_models
from bmsbridge.engines.options import Request
from bmsbridge.engines.rule import method_for
from bmsbridge.engines.stand_in import Leaders, StandIn
from bmsbridge.evidence.record import Evidence
from bmsbridge.families.gaussian.dependent.family import Dependent
lazy from bmsbridge.engines.dependent.sampled import sample_models

__all__ = ["best", "draws", "search", "stand_in"]

_QUICKLY_FITTED = 2**22  # models times nodes


def search(family: Dependent, request: Request) -> tuple[Dependent, Evidence]:
    space, options, nodes = family.space, request.options, family.nodes
    points = sorted(nodes.usual or nodes.peaks, key=lambda point: point != nodes.peaks[0])
    in_bms, exact = method_for([nodes[point].problem for point in points], request)
    if space.dilution and request.search == "auto" and not in_bms:
        exact = space.listable and space.model_count * len(points) <= _QUICKLY_FITTED
    if not exact:
        return family, sample_models(family, options, in_bms=in_bms)
    try:
        return family, enumerate_models(family, options, in_bms=in_bms)
    except bms.InaccurateError:  # at a node that only some sizes need
        if request.engine == "bms":
            raise
        return family, enumerate_models(family, options, in_bms=False)


def stand_in(family: Dependent, leaders: Leaders) -> StandIn:
    models, log_weights = leaders()
    node = family.nodes[family.nodes.peaks_of(models.included[[log_weights.argmax()]])[0]]
    return StandIn(node.problem, node.units)
