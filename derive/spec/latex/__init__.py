"""A formula in LaTeX, as papers write it, to the plain formula that it spells.

`tokens` drops what only shapes the print, `names` knows the letters and the functions, `letters` makes names
of them, `grammar` reads the rest, and `refusals` has the remedies for what is no formula.
The result goes through the plain parser, and so meets its limits. Nothing is guessed: what has
two readings is refused with both.
"""
