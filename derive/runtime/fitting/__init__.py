"""A fit from its arguments to its result."""
