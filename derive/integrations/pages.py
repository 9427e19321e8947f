"""What the extensions for Sphinx and MkDocs share: finding the spec that a page names."""

from pathlib import Path

from derive import catalog


def spec_source(name: str, page: Path, project: Path) -> str | Path:
    """Return a catalog name, or else a spec's file: beside the page, or in the project's folder."""
    if name in catalog.names():
        return name
    return next((path for path in (page.parent / name, project / name) if path.is_file()), name)
