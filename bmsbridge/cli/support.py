"""Further tables of ``fit``: Bayes factors, and the probabilities of sets of covariates."""

from collections.abc import Hashable, Iterator

lazy import pandas as pd

import bmsbridge as bb
from bmsbridge.cli.groups import Extra, MakeDesign, option
from bmsbridge.files.names import split_names
lazy from bmsbridge.design.tables import find_all


class Support(Extra, panel="Output"):
    evidence: bool | None = option("Add each covariate's inclusion Bayes factor.")
    any_of: list[str] | None = option("The probability that at least one is in.", "NAME,NAME")
    all_of: list[str] | None = option("The probability that all are in.", "NAME,NAME")

    def _sets(self, design: MakeDesign) -> Iterator[tuple[str, list[Hashable]]]:
        for kind, texts in ("any_of", self.any_of), ("all_of", self.all_of):
            for text in texts or ():
                known = design().term_index
                yield kind, find_all(split_names([text], known), known, self.flags(kind)[0])

    def check(self, design: MakeDesign, *, predicting: bool) -> None:
        list(self._sets(design))

    def tables(self, cma: bb.CMA) -> dict[str, pd.DataFrame]:
        shown, rows = (cma.central(), cma)[: 1 + cma.varies], {}
        tables = {"evidence": shown[-1].evidence()} if self.evidence else {}
        for kind, names in self._sets(lambda: cma.fit.design):
            found = pd.concat([getattr(result, kind)(names) for result in shown])
            label = f"{kind.replace('_', ' ')} {', '.join(map(str, names))}"
            rows[label] = found.drop("center", errors="ignore").to_dict()
        if rows:
            tables["together"] = pd.DataFrame.from_dict(rows, "index").rename_axis("covariates")
        return tables
