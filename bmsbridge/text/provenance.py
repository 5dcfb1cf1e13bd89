"""What a fit was computed from, in words."""

import numpy as np

from bmsbridge.design.labelled import Design
from bmsbridge.design.traits import TRAITS
from bmsbridge.engines.search import Search
from bmsbridge.models.space import ModelSpace

# Each engine's short name, and its name in a paper.
_ENGINES = {
    "bms": ("R's BMS", "the R package BMS (Zeugner and Feldkircher 2015)"),
    "native": ("the native engine", "the native engine of bmsbridge"),
}


def describe(design: Design, search: Search) -> tuple[str, str]:
    """A line on the data and priors, and a line on the search."""
    always = f" ({design.n_always_terms} always in)" if design.n_always_terms else ""
    parts = [
        f"{design.response_name} on {len(design.term_index)} covariates{always}",
        f"{search.space.rows:,} {'weighted ' if design.weighted else ''}rows",
        f"g-prior {search.family.g}",
        *_choices(design, search.space),
    ]
    return ", ".join(parts) + ".", _how(search)[0]


def methods(design: Design, search: Search) -> list[str]:
    """Sentences for a paper, on everything but the prior inclusion probabilities."""
    space, words = search.space, search.family.words()
    sentences = [
        f"We averaged over {words.models} of {design.response_name} on subsets of {space.n_terms} "
        f"candidate covariate{'s' * (space.n_terms != 1)}, using n = {space.rows:,} rows.",
        *design.notes,
    ]
    if design.weighted:
        column = "" if design.weight_column is None else f" from {design.weight_column}"
        sentences.append(f"Rows had precision weights{column}.")
    if not design.fixed_effects:
        sentences.append("Every model had an intercept.")
    sentences += _choices(design, space).values()
    if always := design.names_of(np.zeros((1, space.n_terms), dtype=bool))[0]:
        sentences.append(f"Every model also included {', '.join(map(str, always))}.")
    if (space.term_widths > 1).any():
        sentences.append("The columns of a factor or other group entered and left together.")
    return [*sentences, *prior_zero_notes(space), words.priors, _how(search)[1]]


def _choices(design: Design, space: ModelSpace) -> dict[str, str]:
    """Each option in use: a phrase, and a sentence for a paper."""
    choices = {}
    if design.outcome.traits.link:
        choices[str(design.outcome)] = f"The regression was {design.outcome}."
    if design.fixed_effects:
        effects = f"fixed effects for {' and '.join(map(str, design.fixed_effects))}"
        choices[effects] = f"Every model had {effects}."
    if how := design.dependence:
        choices[str(how)] = f"Dependence between rows was modelled by {how}."
    if space.dilution:
        choices[f"dilution {space.dilution:g}"] = (
            "Each model's prior was multiplied by the determinant of its correlation matrix to "
            f"the power {space.dilution:g} (George 2010)."
        )
    if space.requires.any():
        choices["strong heredity"] = (
            "An interaction could enter only beside its parts (strong heredity)."
        )
    if space.max_size < space.n_terms:
        most = f"{space.max_size + design.n_always_terms} covariates"
        choices[f"at most {most} a model"] = f"Models of more than {most} had prior zero."
    return choices


def _how(search: Search) -> tuple[str, str]:
    """The search in brief, and for a paper."""
    space, evidence, seed = search.space, search.evidence, search.request.options.seed
    engine, cited = _ENGINES[evidence.engine]
    if sampling := evidence.sampling:
        draws, (low, high) = f"{sampling.draws:,} draws", search.aimed_range
        error = (
            f"at most {sampling.worst_error:.2g} (target {sampling.tolerance:.2g}) for θ from "
            f"{low:.4g} to {high:.4g}."
        )
        state = "converged" if sampling.converged else "NOT converged, so fit again with more draws"
        return (
            f"Sampled: {draws} by {engine}, seed {seed}; {state}. Monte Carlo error of inclusion "
            f"probabilities {error}",
            f"Models were sampled by Markov chain Monte Carlo with {cited}: {draws}, seed {seed}. "
            f"The sampler {'converged' if sampling.converged else 'did not converge'}; the "
            f"estimated Monte Carlo standard error of an inclusion probability was {error}",
        )
    restricted = space.requires.any() or not space.full_rank
    count = len(evidence.models) if evidence.models else None if restricted else space.model_count
    models = "legal models" if count is None else f"{count:,} models"
    if not TRAITS[search.family.name].closed_form:
        return (
            f"Enumerated: all {models}, by {engine}.",
            f"All {models} were enumerated with {cited}.",
        )
    exact = (
        "results are exact and need no seed"
        if evidence.sample is None
        else "inclusion probabilities and means are exact; credible and predictive intervals come "
        f"from a sample of the models (seed {seed})"
    )
    return (
        f"Exact: all {models}, by {engine}.",
        f"All {models} were enumerated with {cited}, so {exact}.",
    )


def prior_zero_notes(space: ModelSpace) -> list[str]:
    notes = []
    if space.max_columns < space.n_columns:
        notes.append(
            f"With {space.rows} rows, models of more than {space.max_columns} columns have prior "
            "zero."
        )
    if not space.full_rank:
        notes.append(
            "Singular models, in which a column is a combination of others, have prior zero."
        )
    return notes
