"""Building transforms in tests, each only once."""

from tests.artifacts import compiled_once


def compiled(**keys):
    return compiled_once({"kind": "transform", **keys})


def built(density, support="real", **keys):
    return compiled(density=density, support=support, **keys).module
