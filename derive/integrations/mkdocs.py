"""An MkDocs plugin: a fenced block of the language `derive` becomes a derivation when the site is built."""

import re
import textwrap
import tomllib
from pathlib import Path

from mkdocs.config.base import Config
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.plugins import BasePlugin
from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page

from derive.integrations.pages import spec_source
from derive.pipeline import explain

_OPTIONS = ("lang", "notation", "sections")
# Any fenced block, so that one which only shows a `derive` block is passed over whole.
_FENCED = re.compile(
    r"^(?P<indent>[ \t]*)(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>[^\n`]*)\n"
    r"(?P<body>.*?)^[ \t]*(?P=fence)[`~]*[ \t]*$",
    re.MULTILINE | re.DOTALL,
)


def _derivation(body: str, page: Path, project: Path) -> str:
    """Return the Markdown for the TOML of one block, with its headings one level below the page's title."""
    options = tomllib.loads(body)
    name = options.pop("spec", None)
    if not isinstance(name, str):
        raise ValueError('the block needs a catalog name or a file, as in spec = "poisson"')
    if unknown := options.keys() - set(_OPTIONS):
        raise ValueError(f"there is no option `{min(unknown)}`; choose among {', '.join(_OPTIONS)}")
    markdown = explain(spec_source(name, page, project), **options).markdown()
    prose, fence, code = markdown.partition("```python")
    return re.sub(r"^#", "##", prose, flags=re.MULTILINE) + fence + code


class NoSettings(Config):
    """The plugin has none: each block holds its own options."""


class DerivePlugin(BasePlugin[NoSettings]):
    """Replaces each `derive` block of a page."""

    def on_page_markdown(self, markdown: str, /, *, page: Page, config: MkDocsConfig, files: Files) -> str:
        path = Path(config.docs_dir) / page.file.src_uri
        project = Path(config.config_file_path or "mkdocs.yml").parent

        def replaced(block: re.Match[str]) -> str:
            if block["language"].strip() != "derive":
                return block[0]
            try:
                return textwrap.indent(_derivation(block["body"], path, project), block["indent"])
            except (ValueError, TypeError) as error:
                # Counted from the end, since MkDocs has taken any front matter off the start.
                line = page.file.content_string.count("\n") - markdown.count("\n", block.start()) + 1
                raise PluginError(f"{page.file.src_uri}:{line}: derive: {error}") from None

        return _FENCED.sub(replaced, markdown)
