"""R's BMS, through rpy2. R starts on the first call, not on import."""

lazy from bmsbridge.bridge.errors import RUnavailableError
lazy from bmsbridge.bridge.export import make_fit
lazy from bmsbridge.bridge.search import fit_listed, run_chain
lazy from bmsbridge.bridge.session import versions
lazy from bmsbridge.bridge.stored import read_fit
lazy from bmsbridge.bridge.tables import package_table

__all__ = [
    "RUnavailableError",
    "fit_listed",
    "make_fit",
    "package_table",
    "read_fit",
    "run_chain",
    "versions",
]
