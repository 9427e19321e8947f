"""Transforms that make a feature normal."""
