"""Reading the files that earlier releases left in tests/fixtures."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from derive.cli import main

NEW_FILE = Path(__file__).parents[1] / "fixtures/v1/tables/new.csv"
NEW = pd.read_csv(NEW_FILE)


def cases(folder, prefix=""):
    expected = json.loads((folder / "expected.json").read_text())
    return [pytest.param(name, expected[name], id=name) for name in expected if name.startswith(prefix)]


def run(line):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_keeps(old, new):
    """A later version may add keys, but loses none."""
    if isinstance(old, dict):
        for key in old.keys() - {"version"}:
            assert_keeps(old[key], new[key])
    elif isinstance(old, list):
        for old_entry, new_entry in zip(old, new, strict=True):
            assert_keeps(old_entry, new_entry)
    else:
        assert new == old
