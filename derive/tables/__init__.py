"""Reading, encoding and writing tables. It has no commands."""
