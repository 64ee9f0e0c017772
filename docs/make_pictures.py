"""Draw the manual's pictures again: `python docs/make_pictures.py [name ...]`.

A picture is written by the example of the same name, or drawn by the block of code just above it in
a page. So each shows what the reader's own run gives.
"""

import contextlib
import re
import runpy
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).resolve().parent
EXAMPLES = DOCS.parent / "examples"
PICTURE = r"!\[[^]]*\]\((\w+)\.png\)"
BLOCK = rf"(?ms)^```python\n(.*?)^```\n(?:\n{PICTURE})?"


def keep(name):
    """Store a picture with a palette, which makes it a third of the size."""
    with Image.open(f"{name}.png") as picture:
        reduced = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    reduced.save(DOCS / f"{name}.png", optimize=True)
    plt.close("all")


def draw_page(text):
    namespace = {}
    for code, name in re.findall(BLOCK, text):
        exec(code, namespace)
        if name:
            plt.savefig(f"{name}.png", dpi=90, bbox_inches="tight")
            keep(name)
        plt.close("all")


def main(names):
    """Draw the pictures of the examples and pages with these names, or of all of them."""
    plt.switch_backend("Agg")
    sys.path.insert(0, str(EXAMPLES))
    pages = {page.stem: page.read_text(encoding="utf-8") for page in DOCS.glob("*.md")}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in re.findall(PICTURE, pages["gallery"]):
            if not names or name in names:
                runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
                keep(name)
        for name, text in pages.items():
            has_pictures = any(picture for _, picture in re.findall(BLOCK, text))
            if has_pictures and (not names or name in names):
                draw_page(text)


if __name__ == "__main__":
    main(sys.argv[1:])
