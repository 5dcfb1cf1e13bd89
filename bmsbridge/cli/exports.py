"""Further results, each written to a file of its own."""

from pathlib import Path

lazy import pandas as pd

import bmsbridge as bb
from bmsbridge import checks
from bmsbridge.cli.groups import Extra, option
from bmsbridge.cli.output import tell
from bmsbridge.files.atomic import replacing
lazy from bmsbridge.results.model_table import MOST_MODELS
lazy from bmsbridge.text.tables import FORMATS


class Exports(Extra, panel="Further files"):
    best_models: str | None = option("A table of the best models, as dredge gives.", "FILE")
    top: int | None = option("How many of them. Default: 10.", "N")
    residuals: str | None = option("A table of fitted values and residuals.", "FILE")
    posterior: str | None = option("Draws for ArviZ, in a .nc file.", "FILE")
    posterior_draws: int | None = option("How many of them. Default: 4000.", "N")

    def files(self) -> list[str]:
        for flag, file, suffixes in (
            ("--best-models", self.best_models, FORMATS),
            ("--residuals", self.residuals, FORMATS),
            ("--posterior", self.posterior, [".nc"]),
        ):
            if file is not None and Path(file).suffix.lower() not in suffixes:
                raise ValueError(f"End {flag} {file} in {' or '.join(suffixes)}.")
        self.needs("top", "best_models")
        self.needs("posterior_draws", "posterior")
        for flag, count in ("--top", self.top), ("--posterior-draws", self.posterior_draws):
            if count is not None:
                checks.whole_number(flag, count, 1)
        if self.top and self.top > MOST_MODELS:
            raise ValueError(f"--top must be at most {MOST_MODELS:,}.")
        return [file for file in (self.best_models, self.residuals, self.posterior) if file]

    def write(self, cma: bb.CMA, new: pd.DataFrame | None) -> None:
        if self.best_models:
            bb.write_table(cma.model_table(self.top or 10), self.best_models)
        if self.residuals:
            bb.write_table(cma.residuals(), self.residuals)
        if self.posterior:
            tree = cma.central().draws(new, self.posterior_draws or 4000, seed=cma.fit.seed)
            with replacing(self.posterior) as scratch:
                tree.to_netcdf(scratch, engine="netcdf4")
        tell(*(f"Wrote {file}." for file in self.files()))
