"""The distribution of y in each row: its tails, quantiles and moments, and their uncertainty."""
