"""The derivation of a transform."""
