"""The `Engines` of a linear regression with independent rows."""

from bmsbridge.arrays import Flags
from bmsbridge.engines import bms, enumeration
from bmsbridge.engines.options import Request, RunOptions
from bmsbridge.engines.rule import method_for
from bmsbridge.engines.stand_in import Leaders, StandIn
from bmsbridge.evidence.record import Evidence, ModelSample
from bmsbridge.evidence.table import SizeTable, tabulate
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.families.gaussian.problem import fit_models, refuse_perfect_fit
lazy from bmsbridge.engines import sampling

_QUICKLY_LISTED = 2**13


def search(family: Gaussian, request: Request) -> tuple[Gaussian, Evidence]:
    problem, options = family.problem, request.options
    in_bms, exact = method_for([problem], request)
    if not exact:
        evidence = sampling.sample_models(problem, options, in_bms=in_bms)
    elif in_bms:
        evidence = bms.enumerate_models(problem, options)
    elif options.checkpoint is None and enumeration.is_sooner_listed(problem.space):
        models = fit_models(problem, problem.space.all_models())
        evidence = Evidence("native", tabulate(models, models.log_weight))
    else:
        evidence = enumeration.enumerate_models(problem, options)
    refuse_perfect_fit(problem, evidence.table)
    return family, evidence


def best(family: Gaussian, n_jobs: int) -> Flags | None:
    if family.space.model_count <= _QUICKLY_LISTED or enumeration.is_sooner_listed(family.space):
        return None
    sample = enumeration.rank_models(family.problem, n_jobs).sample
    return sample.best if sample else None


def draws(family: Gaussian, options: RunOptions, known: SizeTable) -> ModelSample | None:
    if not enumeration.is_repeated(family.problem):
        return None
    return enumeration.draw_again(family.problem, options, known.log_evidence).sample


def stand_in(family: Gaussian, leaders: Leaders) -> StandIn:
    return StandIn(family.problem)
