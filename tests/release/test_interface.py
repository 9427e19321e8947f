"""What the first release's reference page names is still there, with the arguments that it had."""

import json
from dataclasses import fields
from importlib import import_module
from inspect import Parameter, signature
from operator import attrgetter
from pathlib import Path

import pytest

from derive.cli import main
from derive.runtime.result import Fit

V1 = Path(__file__).parents[1] / "fixtures" / "v1"
INTERFACE = json.loads((V1 / "interface.json").read_text())


def assert_takes(function, released):
    """Every call that the released arguments allowed still means the same."""
    now = dict(signature(function).parameters)
    positions = list(now)
    for position, (name, kind, default) in enumerate(released):
        parameter = now.pop(name)
        if kind == "KEYWORD_ONLY":
            assert parameter.kind in (Parameter.KEYWORD_ONLY, Parameter.POSITIONAL_OR_KEYWORD), name
        else:
            assert parameter.kind.name == kind, name
        if kind.startswith("POSITIONAL"):
            assert positions[position] == name
        if default is not None:
            assert repr(parameter.default) == default, name
    for added in now.values():
        assert added.default is not Parameter.empty or added.kind.name.startswith("VAR"), added.name


@pytest.mark.parametrize("path", INTERFACE)
def test_names_and_arguments(path):
    module = import_module(path)
    for name, released in INTERFACE[path].items():
        value = attrgetter(name)(module)
        if (path, name) == ("derive.integrations.sklearn", "Classifier"):  # CHANGELOG.md has this new default
            released = [[key, kind, "None" if key == "l2" else default] for key, kind, default in released]
        if released is not None:
            assert_takes(value, released)


def test_a_fit_has_its_attributes():
    released = json.loads((V1 / "fits/weighted.json").read_text()).keys() - {"format", "version"}
    assert released <= {field.name for field in fields(Fit)} | set(dir(Fit))


def test_commands_and_options():
    for command, options in json.loads((V1 / "options.json").read_text()).items():
        assert set(options) <= {name for option in main.commands[command].params for name in option.opts}
