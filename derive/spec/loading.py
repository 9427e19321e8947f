"""Finding a spec: a dict, a TOML file or a catalog name."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from derive import catalog
from derive.errors import SpecError, did_you_mean
from derive.spec import limits
from derive.spec.reader import read_spec
from derive.spec.types import ModelSpec, Spec, TransformSpec

Source = str | os.PathLike[str] | Mapping[str, Any] | Spec


@contextmanager
def faults_of(source: Source) -> Iterator[None]:
    """Have a SpecError name the file that it is about."""
    try:
        yield
    except SpecError as error:
        if error.source is None and isinstance(source, str | os.PathLike):
            error.source = os.fspath(source)
        raise


def parse_toml(text: str, default_name: str = "custom") -> Spec:
    """Read a spec from TOML text."""
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = None
        if re.search("[“”‘’]", text):
            hint = 'use straight quotes ("), not typographic ones'
        elif "\xa0" in text:
            hint = "the file holds a no-break space, as pasted text often does; type a plain space there"
        elif re.search(r"^\s*[^\x00-\x7f]\S*\s*=", text, re.MULTILINE):
            hint = 'a key with a Greek letter needs quotes, as in "σ" = "positive"'
        elif "Invalid value" in str(error) or "Expected newline" in str(error):
            hint = 'formulas and words go in quotes, as in loss = "abs(e)", and numbers take a decimal point'
        raise SpecError(f"not valid TOML: {error}", hint=hint) from None
    return read_spec(table, default_name)


def _not_found_hint(source: str) -> str:
    is_formula = not source.endswith(".toml") and re.search(r"[(*^+]| [-/] ", source)
    if is_formula:
        return (
            'a formula needs its role: pass {"loss": ...}, {"noise": ...} or {"density": ...}, '
            "or on the command line --loss, --noise or --density"
        )
    return did_you_mean(source, catalog.names()) or "`derive list` shows the catalog"


def _read_file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.MAX_FILE_CHARACTERS + 1)
    except FileNotFoundError:
        hint = _not_found_hint(str(path))
        raise SpecError("no such file, and no such name in the catalog", hint=hint) from None
    except OSError as error:
        raise SpecError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SpecError(
            "is not in the UTF-8 encoding, which TOML requires", hint="save it as UTF-8"
        ) from None
    if len(text) > limits.MAX_FILE_CHARACTERS:
        raise SpecError(f"is past the limit of {limits.MAX_FILE_CHARACTERS} characters")
    return text


def load(source: Source) -> Spec:
    """Return the spec for a catalog name, the path of a TOML file, or a dict with a spec's keys."""
    if isinstance(source, ModelSpec | TransformSpec):
        return source
    if isinstance(source, Mapping):
        return read_spec(source, "custom")
    if not isinstance(source, str | os.PathLike):
        raise SpecError(f"a spec is a path, a catalog name or a dict, not {type(source).__name__}")
    with faults_of(source):
        if isinstance(source, str) and source in catalog.names():
            return parse_toml(catalog.text(source), source)
        path = Path(source)
        stem = re.sub(r"\W+", "_", path.stem)[: limits.MAX_NAME - 5]  # my-loss.toml builds my_loss.py
        return parse_toml(_read_file(path), stem if stem[:1].isalpha() else f"spec_{stem}")
