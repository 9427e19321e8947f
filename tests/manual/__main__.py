"""Runs the manual's examples, and saves their pictures and output: python -m tests.manual [PAGE ...]"""

import contextlib
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.manual import pages
from tests.manual.options import OPTIONS_PAGE, option_table, table_span
from tests.manual.quotations import QUOTING_PAGES, nearest, quotations

PALETTE_SIZE = 128  # colours: a third of the bytes, and no difference to the eye
MOST_PIXELS = 1100  # on the longer side, which is more than the site's column


def save_picture(name):
    with Image.open(name) as drawn:
        picture = drawn.convert("RGB")
    picture.thumbnail((MOST_PIXELS, MOST_PIXELS), Image.Resampling.LANCZOS)
    picture.quantize(PALETTE_SIZE, Image.Quantize.FASTOCTREE).save(pages.IMAGES / name, optimize=True)


def new_output(example):
    """Return what an example prints. Where the page leaves lines out, renew each of the others."""
    shown, printed = example.shown.text.splitlines(), example.printed.splitlines()
    if pages.ANY_LINES not in shown:
        return example.printed
    return "".join(f"{line if line == pages.ANY_LINES else nearest(line, printed)}\n" for line in shown)


def refresh(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.path.insert(0, folder)
        examples = pages.run_page(page, {"__name__": "example"})
        for name in pages.pictures_drawn(page):
            save_picture(name)
    changes = [
        (each.shown.span, new_output(each)) for each in examples if each.shown and not pages.is_current(each)
    ]
    if page in QUOTING_PAGES:
        changes += quotations(page)
    if page == OPTIONS_PAGE:
        changes.append((table_span(), option_table()))
    text = pages.read(page)
    for (start, end), new in sorted(changes, reverse=True):
        text = text[:start] + new + text[end:]
    page.write_text(text, encoding="utf-8")


def main(names):
    known = {page.stem: page for page in pages.pages_with_examples()}
    stems = [Path(name).stem for name in names] or list(known)
    known[pages.NETWORKS_PAGE.stem] = pages.NETWORKS_PAGE  # only by name, since it needs PyTorch and JAX
    if unknown := set(stems) - set(known):
        sys.exit(f"no examples on a page {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    for stem in stems:
        print(known[stem].name, flush=True)
        refresh(known[stem])


if __name__ == "__main__":
    main(sys.argv[1:])
