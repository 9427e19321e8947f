from pathlib import Path

import pytest

from tests.shell import Shell

ROOT = Path(__file__).resolve().parent.parent


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs under `make test-slow`, and not under `make test`")


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def reference():
    """The folder of public reference data and fits, which lies beside the checkout."""
    folder = ROOT.parent / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the reference data (../shared/reference) is absent")
    return folder


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """A command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Shell()
