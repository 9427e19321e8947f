"""One cache of compiled specs for all test files. A test that patches a stage calls `compile_spec` itself."""

from derive.pipeline import compile_spec
from derive.spec.loading import load

_ARTIFACTS = {}


def compiled_once(source):
    """Return the artifact of a catalog name, a path or a dict, however the same spec was spelt before."""
    spec = load(source)
    key = spec.name, spec.toml
    if key not in _ARTIFACTS:
        _ARTIFACTS[key] = compile_spec(source)
    return _ARTIFACTS[key]
