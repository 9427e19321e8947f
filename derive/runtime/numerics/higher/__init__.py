"""Logarithms of special functions, with the derivatives in every argument that SciPy lacks."""
