"""Inequality constraints on each row's variables: a barrier method, and its finish on the edge."""
