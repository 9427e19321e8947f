"""Expressions to kernels: stable rewrites, derivatives and common subexpressions."""
