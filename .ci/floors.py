"""Print each requirement in pyproject.toml at its lowest declared version, as a requirements file."""

import re
import sys
import tomllib
from pathlib import Path

DEVELOPMENT_EXTRAS = ("docs", "test", "autodiff-test", "bench")
LARGE_EXTRAS = ("torch", "jax")  # gigabytes, for which the smoke test has no use


def at_floor(requirement: str) -> str:
    """Return "name==1.2" for "name>=1.2,<2"."""
    found = re.fullmatch(r"([\w.-]+(?:\[.*\])?)\s*>=\s*([\w.]+)[^;]*(;.*)?", requirement)
    if found is None:
        sys.exit(f"pyproject.toml declares no lowest version in {requirement!r}")
    name, version, marker = found.groups(default="")
    return f"{name}=={version}{marker}"


def main() -> None:
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra, listed in project["optional-dependencies"].items():
        if extra not in DEVELOPMENT_EXTRAS + LARGE_EXTRAS:
            requirements += listed
    print(*map(at_floor, requirements), sep="\n")


if __name__ == "__main__":
    main()
