"""Sphinx settings: `sphinx-build -W docs build/manual`.

The pages are plain Markdown, so that they read well in the repository. What only the site needs is
added here: the navigation, a page for each public name and example, and links to those pages.
"""

import inspect
import re
from pathlib import Path

from docutils import nodes
from sphinx import addnodes

import fastkde

project = "fastkde"
release = fastkde.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
myst_heading_anchors = 4
default_role = "py:obj"
autodoc_typehints = "none"  # the docstrings give the types, with their shapes
numpydoc_show_class_members = False
smartquotes = False  # option names are quoted, and must survive being copied
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_static_path = html_css_files = ["style.css"]
html_title = project
html_show_sourcelink = False
html_sidebars = {"index": [], "tutorial": [], "gallery": []}
html_theme_options = {"show_toc_level": 3, "footer_start": [], "footer_end": []}

DOCS = Path(__file__).parent
GENERATED = DOCS / "generated"
# Each of these pages lists its children in the first column of a table.
CONTENTS_PAGES = {"index", "guides", "reference", "methods"}
PUBLIC = {name: getattr(fastkde, name) for name in fastkde.__all__} | {
    f"{module}.{name}": getattr(getattr(fastkde, module), name)
    for module in ("plot", "dask")
    for name in getattr(fastkde, module).__all__
}


def heading(title):
    return f"{title}\n{'=' * len(title)}\n\n"


def methods_of(cls):
    """The public methods that fastkde defines, without those that scikit-learn adds."""
    return [
        name
        for name, member in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith(("_", "set_")) and member.__module__.startswith("fastkde")
    ]


def reference_page(name, value):
    if not isinstance(value, type):
        return heading(name) + f".. autofunction:: fastkde.{name}\n"
    methods = "".join(f"\n   .. automethod:: {method}\n" for method in methods_of(value))
    return heading(name) + f".. autoclass:: fastkde.{name}\n" + methods


def write_pages(app):
    pages = {"changelog.md": "```{include} ../../CHANGELOG.md\n```\n"}
    for name, value in sorted(PUBLIC.items()):
        # KDE and kde would be one file where names ignore case.
        kind = "class" if isinstance(value, type) else "function"
        pages[f"api-{kind}-{name}.rst"] = reference_page(name, value)
    for script in DOCS.parent.glob("examples/*.py"):
        listing = f".. literalinclude:: ../../examples/{script.name}\n"
        pages[f"example-{script.stem}.rst"] = heading(script.name) + listing
    GENERATED.mkdir(exist_ok=True)
    for stale in GENERATED.iterdir():
        stale.unlink()
    for name, text in pages.items():
        (GENERATED / name).write_text(text, encoding="utf-8")


def add_navigation(app, page, source):
    text = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](generated/example-\1.rst)", source[0])
    text = text.replace("](../CHANGELOG.md)", "](generated/changelog.md)")
    if page in CONTENTS_PAGES:
        links = re.findall(r"^\| \[(.+?)\]\(([\w/-]+)\.md\)", text, re.MULTILINE)
        children = [f"{title} <{child}>" for title, child in links]
    else:
        children = {"api": ["generated/api-*"], "gallery": ["generated/example-*"]}.get(page)
    if children:
        text += "\n```{toctree}\n:hidden:\n:glob:\n" + "\n".join(children) + "\n```\n"
    source[0] = text


def link_public_names(app, doctree):
    """Link code such as `KDE` or `plot.corner(...)` to that name's page."""
    for code in list(doctree.findall(nodes.literal)):
        name = code.astext().removeprefix("fastkde.").partition("(")[0]
        is_free = not isinstance(code.parent, nodes.title | nodes.reference | addnodes.pending_xref)
        # The guide to the drop-ins uses their names for the originals too.
        if name in PUBLIC and is_free and app.env.docname != "drop-ins":
            target = {"refdomain": "py", "reftype": "obj", "reftarget": f"fastkde.{name}"}
            code.replace_self(addnodes.pending_xref("", code.deepcopy(), **target))


def setup(app):
    app.connect("builder-inited", write_pages)
    app.connect("source-read", add_navigation)
    app.connect("doctree-read", link_public_names)
