"""Logarithms of the Bessel and zeta functions, with derivatives in every argument, which SciPy lacks."""
