"""Derivations to worked steps: equations, each with its reason and the claim that can be checked."""
