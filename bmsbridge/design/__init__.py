"""From a caller's table or formula to checked arrays."""
