"""Targets that are labels: how each is read, and which predictors and last stage it needs."""
