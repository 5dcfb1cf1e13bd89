"""Three-way cross-validation, and the learning curves that size its subsets."""
