"""Exact enumeration of every legal model, at constant work a model. See docs/enumeration.md."""

from bmsbridge.engines.enumeration.run import enumerate_models, is_quick

__all__ = ["enumerate_models", "is_quick"]
