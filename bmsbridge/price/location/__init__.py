"""Location and scale: what the shape of the errors does to uncertainty about a mean."""
