"""Searches of a model space. `choice` names those of each family, and all return `Evidence`."""
