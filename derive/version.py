"""The number of this release. It has a module of its own, so that any stage may import it."""

__version__ = "0.2.0"
