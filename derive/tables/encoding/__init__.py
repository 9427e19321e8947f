"""From a formula and the columns of a table to a design matrix."""
