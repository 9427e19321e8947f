"""Specs to derivations: likelihood, objective, derivatives, and the facts that choose a solver."""
