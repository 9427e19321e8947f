"""Emitted code and worked steps, held against high-precision values of the typed formula."""
