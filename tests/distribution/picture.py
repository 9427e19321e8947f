"""Draws the picture of the manual's page on the fitted distribution, by running that page's example."""

import contextlib
import tempfile

from tests.test_docs import ROOT, blocks


def draw():
    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for kind, _, text in blocks(ROOT / "docs" / "distribution.md"):
            if kind == "python":
                exec(text, names)
    names["figure"].savefig(ROOT / "docs" / "images" / "survival.png", dpi=100)


if __name__ == "__main__":
    draw()
