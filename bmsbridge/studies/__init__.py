"""The experiments of Mignatti, Corani and Rizzoli's paper on credal model averaging.

`replicate_cma` redoes the paper, `evaluate` runs its train/test study on any table, and
`simulate_grid` runs it on generated data.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bmsbridge.studies.evaluation import Evaluation, evaluate
    from bmsbridge.studies.replication import Replication, replicate_cma
    from bmsbridge.studies.simulation import simulate_grid

__all__ = ["Evaluation", "Replication", "evaluate", "replicate_cma", "simulate_grid"]

# Names load on first use, so that `claims` can be imported without the engines or matplotlib.
_HOMES = {
    "Evaluation": "evaluation",
    "Replication": "replication",
    "evaluate": "evaluation",
    "replicate_cma": "replication",
    "simulate_grid": "simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
