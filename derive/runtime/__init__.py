"""What emitted code calls. It needs NumPy and SciPy only, and is copied into standalone modules."""
