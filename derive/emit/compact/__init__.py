"""The compact style: a solver for one model, short enough to read, that needs only NumPy and SciPy."""
