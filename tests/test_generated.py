import json
import os
import subprocess
import sys

import pytest

from derive import catalog, regenerate


@pytest.mark.slow
def test_checked_in_files_are_current_under_another_hash_seed(root):
    script = """
import json
from derive import catalog, regenerate
print(json.dumps(regenerate.expected_files(catalog.names())))
"""
    environment = {**os.environ, "PYTHONHASHSEED": "random"}
    expected = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=root, env=environment))
    stale = [path for path, text in expected.items() if (root / path).read_text(encoding="utf-8") != text]
    assert not stale, "run `make generate`"
    assert not regenerate.orphans(root, expected)


def test_an_orphan_is_found(tmp_path):
    (tmp_path / "generated").mkdir()
    for name in ("kept.py", "left_behind.py"):
        (tmp_path / "generated" / name).touch()
    assert regenerate.orphans(tmp_path, {"generated/kept.py": ""}) == [
        tmp_path / "generated" / "left_behind.py"
    ]


def test_importing_the_catalog_loads_nothing_heavy(root):
    script = f"import sys\nfrom derive.generated import {', '.join(catalog.names())}\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split()
    assert "derive.generated.gaussian" in loaded
    assert not {"sympy", "mpmath", "jinja2", "pandas", "scipy.stats", "scipy.optimize"} & set(loaded)
