"""The built-in specs, in the users' own format. An entry is a TOML file here, and nothing more."""

import tomllib
from importlib.resources import files


def names() -> list[str]:
    """Return the names of the entries, in alphabetical order."""
    return sorted(f.name.removesuffix(".toml") for f in files(__name__).iterdir() if f.name.endswith(".toml"))


def text(name: str) -> str:
    """Return an entry's TOML."""
    return files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8")


def listing() -> list[dict[str, str]]:
    """Return the name, kind and title of each entry."""
    tables = {name: tomllib.loads(text(name)) for name in names()}
    kinds = {name: "curve" if "curve" in t else t.get("kind", "model") for name, t in tables.items()}
    return [{"name": name, "kind": kinds[name], "title": t["title"]} for name, t in tables.items()]
