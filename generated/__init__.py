"""The catalog's modules."""
