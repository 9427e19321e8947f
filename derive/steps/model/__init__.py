"""The derivation of a model."""
