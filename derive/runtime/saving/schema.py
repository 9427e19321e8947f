"""The parts that a saved format is made of. Each reads a value from JSON, or names it as damaged."""

from __future__ import annotations

import json
import math
import reprlib
import sys
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

NON_FINITE_SPELLINGS = ("nan", "inf", "-inf")  # JSON has no such numbers, so they are saved as text


class JsonType(ABC):
    """What one value of a saved file must be."""

    @abstractmethod
    def read(self, value: Any, key: str) -> Any:
        """Return the value as Python uses it. `key` is its path in the file, such as columns[0].mean."""

    def write(self, value: Any) -> Any:
        """Return the value as JSON holds it."""
        return value


def check_saved(holds: bool, key: str, demand: str, value: Any) -> None:
    """Refuse a saved value that is not what its key demands."""
    if not holds:
        raise ValueError(f"{key!r} must be {demand}, not {'null' if value is None else reprlib.repr(value)}")


@dataclass(frozen=True)
class Exactly(JsonType):
    """A value of one type and no subtype, since Python would take true for the whole number 1."""

    python_type: type
    description: str

    def read(self, value: Any, key: str) -> Any:
        check_saved(type(value) is self.python_type, key, self.description, value)
        return value

    def write(self, value: Any) -> Any:
        return self.python_type(value)


@dataclass(frozen=True)
class OneOf(JsonType):
    """One of some words."""

    words: Collection[str]

    def read(self, value: Any, key: str) -> str:
        is_known = isinstance(value, str) and value in self.words
        check_saved(is_known, key, f"one of {', '.join(self.words)}", value)
        return value


class TomlText(JsonType):
    """The text of a spec."""

    def read(self, value: Any, key: str) -> str:
        try:
            tomllib.loads(TEXT.read(value, key))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ValueError(f"{key!r} must be TOML ({error})") from None
        return value


class Labels(JsonType):
    """The classes of a target, as an array."""

    def read(self, value: Any, key: str) -> Any:
        kinds = set(map(type, value)) if isinstance(value, list) else set()
        is_plain = kinds in ({str}, {bool}, {int}, {float}, {int, float})
        demand = "two or more distinct labels of one type"
        check_saved(is_plain and len(set(value)) == len(value) > 1, key, demand, value)
        return np.array(value)

    def write(self, value: Any) -> list[Any]:
        return np.asarray(value).tolist()


@dataclass(frozen=True)
class JsonNumber(JsonType):
    """A float."""

    finite: bool

    def read(self, value: Any, key: str) -> float:
        is_finite = type(value) in (int, float) and abs(value) <= sys.float_info.max
        if self.finite:
            check_saved(is_finite, key, "a finite number", value)
        else:
            is_number = is_finite or type(value) is float or value in NON_FINITE_SPELLINGS
            check_saved(is_number, key, "a number", value)
        return float(value)

    def write(self, value: Any) -> float | str:
        return float(value) if self.finite or math.isfinite(value) else str(float(value))


@dataclass(frozen=True)
class Nullable(JsonType):
    """A value, or null."""

    inner: JsonType

    def read(self, value: Any, key: str) -> Any:
        return None if value is None else self.inner.read(value, key)

    def write(self, value: Any) -> Any:
        return None if value is None else self.inner.write(value)


@dataclass(frozen=True)
class ListOf(JsonType):
    """A list, whose entries are collected by `container`."""

    entry: JsonType
    container: Callable[[list[Any]], Any] = list

    def read(self, value: Any, key: str) -> Any:
        check_saved(isinstance(value, list), key, "a list", value)
        return self.container([self.entry.read(part, f"{key}[{i}]") for i, part in enumerate(value)])

    def write(self, value: Any) -> list[Any]:
        return [self.entry.write(part) for part in value]


@dataclass(frozen=True)
class VectorOf(JsonType):
    """A list of numbers as an array. Finite floats skip the check of each entry, which is slow."""

    entry: JsonNumber

    def read(self, value: Any, key: str) -> Any:
        if isinstance(value, list) and set(map(type, value)) == {float} and np.isfinite(value).all():
            return np.array(value)
        return ListOf(self.entry, np.array).read(value, key)

    def write(self, value: Any) -> list[Any]:
        vector = np.asarray(value, dtype=float)
        return vector.tolist() if np.isfinite(vector).all() else ListOf(self.entry).write(vector)


@dataclass(frozen=True)
class MatrixOf(JsonType):
    """A list of rows of one length, as an array."""

    entry: JsonNumber

    def read(self, value: Any, key: str) -> Any:
        rows = ListOf(VectorOf(self.entry)).read(value, key)
        check_saved(len(set(map(len, rows))) <= 1, key, "rows of one length", value)
        return np.array(rows) if rows else np.empty((0, 0))

    def write(self, value: Any) -> list[Any]:
        return ListOf(VectorOf(self.entry)).write(value)


@dataclass(frozen=True)
class Nested(JsonType):
    """A number or a list of them, or else the same with one more axis."""

    plain: JsonType
    deeper: JsonType

    def _of(self, value: Any) -> JsonType:
        is_list = isinstance(self.plain, VectorOf) and isinstance(value, list | np.ndarray) and len(value)
        is_deeper = isinstance(value[0] if is_list else value, list | np.ndarray) and len(value)
        return self.deeper if is_deeper else self.plain

    def read(self, value: Any, key: str) -> Any:
        return self._of(value).read(value, key)

    def write(self, value: Any) -> Any:
        return self._of(value).write(value) if np.size(value) else []


@dataclass(frozen=True)
class ByName(JsonType):
    """An object whose keys are the user's names."""

    entry: JsonType

    def read(self, value: Any, key: str) -> dict[str, Any]:
        parts = OBJECT.read(value, key)
        return {name: self.entry.read(part, f"{key}.{name}") for name, part in parts.items()}

    def write(self, value: Any) -> dict[str, Any]:
        return {name: self.entry.write(part) for name, part in value.items()}


@dataclass(frozen=True)
class Record(JsonType):
    """An object that has all of these keys. Any other key is ignored."""

    keys: Mapping[str, JsonType]

    def read(self, value: Any, key: str) -> dict[str, Any]:
        OBJECT.read(value, key)
        found = {}
        for name, json_type in self.keys.items():
            if name not in value:
                raise ValueError(f"it lacks {name!r} in {key}" if key else f"it lacks {name!r}")
            found[name] = json_type.read(value[name], f"{key}.{name}" if key else name)
        return found

    def write(self, value: Any) -> dict[str, Any]:
        """Take the keys from a mapping, or from the attributes of anything else."""
        parts = value if isinstance(value, Mapping) else {name: getattr(value, name) for name in self.keys}
        return {name: json_type.write(parts[name]) for name, json_type in self.keys.items()}


TEXT = Exactly(str, "text")
BOOLEAN = Exactly(bool, "true or false")
INTEGER = Exactly(int, "a whole number")
OBJECT = Exactly(dict, "an object")
NUMBER = JsonNumber(finite=False)
FINITE_NUMBER = JsonNumber(finite=True)


@dataclass(frozen=True)
class FormatVersion:
    """One version of a format. Once released, it never changes."""

    schema: Record
    # Turns what was read in the version before into what this version reads.
    migrate: Callable[[dict[str, Any]], dict[str, Any]] = dict


@dataclass(frozen=True)
class SavedFormat:
    """A format with all its versions, from 1. It reads each of them, and writes the last.

    A new key takes one more version, whose migration gives older files a value for it:

        FormatVersion(Record({**FIT_V1.keys, "classes": ...}), lambda old: {**old, "classes": None})
    """

    name: str  # under the key "format"
    noun: str  # for messages
    versions: tuple[FormatVersion, ...]

    def loads(self, text: str | bytes, *others: SavedFormat) -> dict[str, Any]:
        """Return the checked keys of a file of this format or of `others`, in its last version.

        Refuse a foreign file, or a newer one.
        """
        try:
            saved = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"this is not a saved {self.noun}: it is not JSON ({error})") from None
        for known in (self, *others):
            if isinstance(saved, dict) and saved.get("format") == known.name:
                return known.read(saved, "")
        raise ValueError(f'this is not a saved {self.noun}: it lacks "format": "{self.name}"')

    def read(self, saved: Any, key: str) -> dict[str, Any]:
        """Check an object against the schema of its own version, and migrate it to the last."""
        with self.reporting_damage():
            version = Record({"version": INTEGER}).read(saved, key)["version"]
            check_saved(version >= 1, "version", "at least 1", version)
        if version > len(self.versions):
            raise ValueError(
                f"this {self.noun} was saved in format version {version}, and this release of derive "
                f"reads versions up to {len(self.versions)}: a newer release is needed"
            )
        with self.reporting_damage():
            keys = self.versions[version - 1].schema.read(saved, key)
        for later in self.versions[version:]:
            keys = later.migrate(keys)
        return keys

    def dumps(self, value: Any) -> str:
        """Return a file's text, as strict JSON."""
        return json.dumps({"format": self.name, **self.write(value)}, allow_nan=False)

    def write(self, value: Any) -> dict[str, Any]:
        """Return the number and the keys of the last version."""
        return {"version": len(self.versions), **self.versions[-1].schema.write(value)}

    @contextmanager
    def reporting_damage(self, key: str = "") -> Iterator[None]:
        """Report a ValueError as damage to the file, or to one of its keys."""
        try:
            yield
        except ValueError as error:
            cause = f"in {key}, {error}" if key else error
            raise ValueError(f"the saved {self.noun} is damaged: {cause}") from None


def formula_keys(spec: str, wanted: Collection[str]) -> dict[str, str]:
    """Return those of the wanted keys that a spec has, without their spacing."""
    return {key: "".join(str(value).split()) for key, value in tomllib.loads(spec).items() if key in wanted}
