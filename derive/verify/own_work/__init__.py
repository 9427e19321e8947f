"""A user's own formula or function, held against the derived one.

`problems` makes small inputs, `trials` evaluates both sides on each, and `slips` says what the differences
have in common. The derived side is the emitted module, which the other checks hold against mpmath.
"""
