"""The styles for PyTorch and JAX: a loss or a transform, with its derived derivatives, as one file."""
