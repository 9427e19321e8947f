"""A Sphinx extension: `.. derive:: SPEC` puts a derivation into a page when the site is built."""

import re
from pathlib import Path
from typing import ClassVar, cast

from docutils import nodes
from docutils.parsers.rst import Parser, directives
from docutils.utils import new_document
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.domains.math import MathDomain
from sphinx.transforms.post_transforms import ReferencesResolver, SphinxPostTransform
from sphinx.util.docutils import SphinxDirective
from sphinx.util.typing import ExtensionMetadata, OptionSpec

from derive.integrations.pages import spec_source
from derive.pipeline import explain
from derive.version import __version__

_LABEL = re.compile(r"(?<=\n   :label: ).+|(?<=:eq:`)[^`]+")  # where it is set, and where it is cited


class DeriveDirective(SphinxDirective):
    """The derivation of one spec, with the options of `derive.explain`."""

    required_arguments = 1
    final_argument_whitespace = True
    option_spec: ClassVar[OptionSpec] = dict.fromkeys(
        ("lang", "notation", "sections"), directives.unchanged_required
    )

    def _with_free_labels(self, text: str) -> str:
        """Rename each label that the site has already, as it does where one spec is shown twice."""
        taken = cast(MathDomain, self.env.get_domain("math")).equations
        page = nodes.make_id(f"page-{self.env.docname}")
        suffix = f"-{page}-{self.env.new_serialno('derive')}"
        return _LABEL.sub(lambda label: label[0] + (suffix if label[0] in taken else ""), text)

    def run(self) -> list[nodes.Node]:
        page = Path(self.env.doc2path(self.env.docname))
        source = spec_source(self.arguments[0], page, Path(self.env.srcdir))
        if isinstance(source, Path):
            self.env.note_dependency(str(source))
        try:
            explanation = explain(source, **self.options)
        except ValueError as error:
            self.env.note_reread()  # the spec's file may be yet to come
            raise self.error(f"derive: {error}") from None
        # A parser of its own, since the page may be in Markdown.
        document = new_document(str(page), self.state.document.settings)
        Parser().parse(self._with_free_labels(explanation.rst()), document)
        equations = cast(MathDomain, self.env.get_domain("math")).equations
        for first, *others in explanation.labels:
            equations.update(dict.fromkeys(others, equations[first]))
        return list(document.children)


class FirstLabels(SphinxPostTransform):
    """Sphinx has one label for an equation, so a citation by any of its others is turned to that one."""

    default_priority = ReferencesResolver.default_priority - 1

    def run(self, **_: object) -> None:
        equations = cast(MathDomain, self.env.get_domain("math")).equations
        first = {place: label for label, place in reversed(equations.items())}
        for node in self.document.findall(pending_xref):
            if node["reftype"] == "eq" and node["reftarget"] in equations:
                node["reftarget"] = first[equations[node["reftarget"]]]


def setup(app: Sphinx) -> ExtensionMetadata:
    """Register the directive. Sphinx calls this."""
    app.add_directive("derive", DeriveDirective)
    app.add_post_transform(FirstLabels)
    return {"version": __version__, "parallel_read_safe": True, "parallel_write_safe": True}
