"""The words of a derivation, in a TOML file for each language."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources

ENGLISH = "en"


@dataclass(frozen=True)
class Language:
    code: str
    texts: Mapping[str, str]  # by "table.key"
    titles: Mapping[str, str]  # of the catalog's entries, by the English title

    def __getitem__(self, key: str) -> str:
        if key not in self.texts:
            raise KeyError(f"derive/languages/{self.code}.toml has no key {key!r}")
        return self.texts[key]

    def title(self, typed: str) -> str:
        """Return a spec's title, which is translated only if it is one of the catalog's."""
        return self.titles.get(typed, typed)


def codes() -> list[str]:
    files = (entry.name for entry in resources.files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in files if name.endswith(".toml"))


@cache
def _read(code: str) -> Language:
    tables = tomllib.loads(resources.files(__name__).joinpath(f"{code}.toml").read_text(encoding="utf-8"))
    titles = tables.pop("titles", {})
    texts = {f"{table}.{key}": text for table, entries in tables.items() for key, text in entries.items()}
    return Language(code, texts, titles)


def language(code: str = ENGLISH) -> Language:
    """Return the language with a code such as "zh"."""
    known = codes()
    if not isinstance(code, str) or code.lower() not in known:
        raise ValueError(f"there is no language {code!r}; choose from {', '.join(known)}")
    return _read(code.lower())
