"""Every table and figure of the talk, with its claims checked."""
