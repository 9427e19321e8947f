"""Kernels and steps to text: printers, templates and one-file bundling."""
