"""Searches of a model space. Each takes a `Problem` and returns `Evidence`."""
