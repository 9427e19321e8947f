"""Rendering the Jinja templates. They are given strings and flags, never SymPy objects."""

import json
from functools import cache
from typing import Any

import jinja2


def _docstring(text: str) -> str:
    """Return text that stays text between triple quotes."""
    escaped = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return "".join(
        c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in escaped
    )


def literal(value: str | float | bool | None) -> str:
    """Return the Python source of a value."""
    if isinstance(value, str):
        plain = json.dumps(value, ensure_ascii=False)
        return plain if plain.isprintable() else repr(value)
    return repr(value).replace("inf", "np.inf")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("derive.templates", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(docstring=_docstring, literal=literal)
    return environment


def render(template: str, /, **context: Any) -> str:
    """Render a template, named by its path under templates/."""
    return _environment().get_template(template).render(context)
