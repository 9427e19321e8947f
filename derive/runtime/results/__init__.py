"""The parts of a `Fit`: its blocks of estimates, and their values at new rows."""
