"""Exact enumeration of every legal model, at constant work a model. See docs/enumeration.md."""

from bmsbridge.engines.enumeration.run import (
    draw_again,
    enumerate_models,
    is_quick,
    is_repeated,
    is_sooner_listed,
    rank_models,
)

__all__ = [
    "draw_again",
    "enumerate_models",
    "is_quick",
    "is_repeated",
    "is_sooner_listed",
    "rank_models",
]
