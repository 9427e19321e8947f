"""A user's own formula or function, held against the derived one.

`problems` makes small inputs, for which `cases` finds rows in every case of the formula. `trials` evaluates
both sides on each, and `slips` says what the differences have in common. The derived side is the emitted
module, which the other checks hold against mpmath.
"""
