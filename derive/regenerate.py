"""Rewrite generated/ and docs/derivations/ in a checkout: python -m derive.regenerate [NAME...]"""

import sys
from collections.abc import Sequence
from pathlib import Path

from derive import catalog
from derive.emit.documents.explanation import index_page
from derive.emit.templates import render
from derive.files import write_text
from derive.pipeline import compile_spec
from derive.spec.loading import load

FOLDERS = {"generated": "*.py", "docs/derivations": "*.md"}


def expected_files(names: Sequence[str]) -> dict[str, str]:
    """Return the checked-in files of some catalog entries, and the indexes, by path within the checkout."""
    files = {"generated/__init__.py": render("python/package.py.jinja", names=catalog.names())}
    files["docs/derivations/index.md"] = index_page(map(load, catalog.names()))
    for name in names:
        artifact = compile_spec(name)
        files[f"generated/{name}.py"] = artifact.source
        files[f"docs/derivations/{name}.md"] = artifact.explanation.markdown()
    return files


def orphans(root: Path, files: dict[str, str]) -> list[Path]:
    """Return the files in the emitted folders that the catalog does not account for."""
    present = (path for folder, pattern in FOLDERS.items() for path in (root / folder).glob(pattern))
    return sorted(path for path in present if path.relative_to(root).as_posix() not in files)


def main(names: Sequence[str]) -> None:
    root = Path(__file__).resolve().parent.parent
    if not (root / "generated").is_dir():
        sys.exit("derive.regenerate works in a checkout only")
    files = expected_files(names or catalog.names())
    for path, text in files.items():
        write_text(root / path, text)
    for orphan in [] if names else orphans(root, files):
        orphan.unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
