"""Ordered classes: intervals of a latent variable, between cut points that are estimated."""
