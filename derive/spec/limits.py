"""How large a spec may be. SymPy computes with exact numbers, so an unbounded one could run for ever."""

MAX_FILE_CHARACTERS = 100_000
MAX_CHARACTERS = 2_000  # of one formula
MAX_OPERATIONS = 400  # numbers, names, operators and calls in one formula, with its definitions written out
MAX_DEPTH = 30  # of nesting; a chain of sums or of products counts once
MAX_CASES = 16  # uses of if, a comparison, abs, sign, min and max
MAX_DIGITS = 300  # of the numerator or denominator of a constant, typed or computed
MAX_EXPONENT = 1_000  # of a constant power, after nested powers are multiplied out
MAX_PARAMETERS = 12
MAX_DEFINITIONS = 24
MAX_COLUMNS = 12  # of data, besides y
MAX_COEFFICIENTS = 24  # of a curve
MAX_BREAKS = 100  # points in a transform's `breaks`
MAX_NAME = 64
MAX_TITLE = 200
MAX_DERIVATIVE_NODES = 40_000  # in all the first and second derivatives of a model together
