"""What to tell someone whose R cannot be used."""

import sys
from pathlib import Path


class RUnavailableError(RuntimeError):
    """R, rpy2 or an R package is missing or cannot start. The message gives the remedy."""


def unavailable(cause: str) -> RUnavailableError:
    return RUnavailableError(
        f"{cause} To install R and its packages, run:\n    {_install_command()}\n"
        'If R is installed elsewhere, set R_HOME. Fits with engine="native" need no R.'
    )


def _install_command() -> str:
    if Path(sys.prefix, "conda-meta").is_dir():
        return "conda install -c conda-forge r-base r-bms r-mass r-boot"
    if Path("/etc/debian_version").exists():
        return "sudo apt-get install r-base-core r-cran-bms r-cran-mass r-cran-boot"
    packages = """Rscript -e 'install.packages("BMS", repos = "https://cloud.r-project.org")'"""
    return f"{packages}  # after installing R from https://cloud.r-project.org"
