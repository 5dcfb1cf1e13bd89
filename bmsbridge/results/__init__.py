"""Fits and their averages: arrays inside, the caller's names and units at the edge."""
