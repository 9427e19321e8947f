"""A density's CDF, survival function and quantiles in closed form."""
