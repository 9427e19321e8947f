"""The covariance of a fit's estimates."""
