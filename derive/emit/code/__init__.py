"""Kernels to Python source."""
