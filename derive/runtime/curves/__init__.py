"""Fitting a curve: the search for a start, the local methods, and the result."""
