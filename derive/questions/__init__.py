"""Questions to finished fits: a formula of the estimates, and which of several fits is better."""
