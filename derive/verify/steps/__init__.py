"""Checking each step of a derivation numerically."""
