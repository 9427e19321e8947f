"""Where a density has its mass: ends that move with the parameters or the data, and point masses."""
