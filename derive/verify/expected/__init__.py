"""The values that emitted tests expect, from the typed formula in mpmath and never from emitted code."""
