"""Building transforms in tests, each only once."""

import json
from functools import cache

from derive.pipeline import compile_spec


@cache
def _compiled(keys):
    return compile_spec({"kind": "transform", **json.loads(keys)})


def compiled(**keys):
    return _compiled(json.dumps(keys))


def built(density, support="real", **keys):
    return compiled(density=density, support=support, **keys).module
