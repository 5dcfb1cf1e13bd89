"""What a saved fit holds. pydantic checks each record against its dataclass's annotations."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic

from bmsbridge.checks import InconsistentError, require
from bmsbridge.design.labelled import Design
from bmsbridge.design.limits import MOST_COLUMNS, MOST_TERMS
from bmsbridge.design.recipe import ALIASED, PERCENTILES
from bmsbridge.engines.options import Request
from bmsbridge.engines.search import Search
from bmsbridge.evidence.record import Evidence
from bmsbridge.families.gaussian.dependent.family import Dependent
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.families.glm.family import Glm
from bmsbridge.models.priors import BetaBinomial, Binomial, Inclusion, SizePrior, Uniform
from bmsbridge.models.space import ModelSpace
from bmsbridge.storage.index import encoded

# A part that can be of several kinds is stored as {kind: record}.
KINDS: dict[str, dict[str, type]] = {
    "family": {"gaussian": Gaussian, "dependent-gaussian": Dependent, "glm": Glm},
    "imported_prior": {
        "uniform": Uniform,
        "binomial": Binomial,
        "beta-binomial": BetaBinomial,
        "size": SizePrior,
        "inclusion": Inclusion,
    },
}
_PLAIN: dict[str, Any] = {
    "design": Design,
    "request": Request,
    "evidence": Evidence,
    "import_notes": tuple[str, ...],
}
_CONFIG = pydantic.ConfigDict(extra="forbid", arbitrary_types_allowed=True)
_MOST_BATCHES = 4096


@dataclass(frozen=True, eq=False)
class Saved:
    design: Design
    family: Any
    request: Request
    evidence: Evidence
    imported_prior: Any
    import_notes: tuple[str, ...]

    @property
    def search(self) -> Search:
        return Search(self.family, self.request, self.evidence)


def write(saved: Saved, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The fit's part of the index. Its arrays are added to ``arrays``."""
    index = {part: encoded(getattr(saved, part), part, arrays) for part in _PLAIN}
    for part, kinds in KINDS.items():
        value = getattr(saved, part)
        kind = {record: kind for kind, record in kinds.items()}.get(type(value))
        index[part] = value and {kind: encoded(value, f"{part}/{kind}", arrays)}
    return index


def read(parts: dict[str, Any]) -> Saved:
    """Kernels do not check their indices, so everything that they rely on is checked here."""
    lengths: dict[str, int] = {}
    values = {part: _checked(part, kind, parts[part], lengths) for part, kind in _PLAIN.items()}
    for part, kinds in KINDS.items():
        [(kind, record)] = (parts[part] or {None: None}).items()
        values[part] = kind and _checked(part, kinds[kind], record, lengths)
    saved = Saved(**values)
    space = saved.family.space
    require(space.n_columns == lengths["p"] <= MOST_COLUMNS, "the number of columns")
    require(space.n_terms <= MOST_TERMS, "the number of covariates")
    _check_space(space)
    _check_design(saved.design, space, lengths)
    require(saved.design.outcome.family == saved.family.name, "design/outcome")
    require(len(saved.design.outcome.classes) in (0, 2), "design/outcome")
    saved.family.require_consistent()
    _check_evidence(saved.evidence, space)
    return saved


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter:
    """For a list, because a dataclass on its own takes no settings."""
    return pydantic.TypeAdapter(list[kind], config=_CONFIG)


def _checked(part: str, kind: Any, record: Any, lengths: dict[str, int]) -> Any:
    try:
        return _adapter(kind).validate_python([record], context=lengths)[0]
    except pydantic.ValidationError as error:
        place = error.errors(include_input=False)[0]["loc"][1:]
        raise InconsistentError("/".join(map(str, [part, *place]))) from error


def _check_space(space: ModelSpace) -> None:
    starts, requires = space.term_starts, space.requires
    require(starts[0] >= 0 and (np.diff(starts) > 0).all() and starts[-1] > 0, "term_starts")
    implied = requires.astype(float) @ requires > 0
    require(not np.triu(requires).any() and requires[implied].all(), "requires")
    require(space.max_size <= space.n_terms, "max_size")


def _check_design(design: Design, space: ModelSpace, lengths: dict[str, int]) -> None:
    terms, order = design.covariates.terms, design.term_order
    require(sorted(order) == list(range(len(terms))), "design/term_order")
    widths = [len(terms[term].columns) for term in order]
    starts = np.cumsum([0, *widths])[design.n_always_terms :]
    require(all(widths), "design/covariates/terms")
    require(np.array_equal(starts, space.term_starts), "design/covariates/terms")
    require(len(design.response.terms) == len(design.response.columns) == 1, "design/response")
    for recipe in (design.covariates, design.response):
        require(recipe.levels.keys() <= set(recipe.sources), "the factors")
        require(all(len(levels) > 1 for levels in recipe.levels.values()), "the factors")
        require({*map(len, recipe.percentiles.values())} <= {len(PERCENTILES)}, "the percentiles")
        if recipe.formula is None and ALIASED not in recipe.transform_state:
            coded = sum(len(levels) - 2 for levels in recipe.levels.values())
            require(len(recipe.sources) + coded == len(recipe.columns), "the factors")
    groups, *others = [len(levels) for levels in design.fixed_effects.values()] or [1]
    expected = lengths.get("groups", groups), lengths.get("dummies", sum(others))
    require(groups and expected == (groups, sum(others)), "design/fixed_effects")
    asked, series = design.dependence, lengths.get("series")
    require(series == (asked and max(len(asked.levels), 1)), "design/dependence")
    require(not asked or bool(asked.clock) == bool(len(asked.last_times)), "design/dependence")


def _check_evidence(evidence: Evidence, space: ModelSpace) -> None:
    models, sample, sampling = evidence.models, evidence.sample, evidence.sampling
    require(evidence.engine in ("bms", "native"), "evidence/engine")
    require(np.isfinite(evidence.table.log_evidence).any(), "evidence/table")
    if models is not None:
        require(len(models) and space.allows(models.included).all(), "evidence/models")
    if sample is None:
        require(sampling is None and space.listable, "evidence/sample")
    else:
        for included in (sample.included, sample.best):
            require(len(included) and space.allows(included).all(), "evidence/sample")
        require(0 <= sample.batch.min() <= sample.batch.max() < _MOST_BATCHES, "evidence/sample")
        require((sample.weight >= 0).all(), "evidence/sample")
        if sampling is not None:
            require(sample.batch.max() < len(sampling.replicates), "evidence/sampling")
