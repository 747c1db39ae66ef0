"""Sphinx settings. The build uses no network, so names from other packages are not links."""

from pathlib import Path

from astropy.utils import iers

import sunnf

iers.conf.auto_download, iers.conf.auto_max_age = False, None

project, author, release = "sunnf", "The sunnf developers", sunnf.__version__
copyright = f"2027, {author}"
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "py:obj"

autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autosummary_ignore_module_all = False
autosummary_imported_members = True
autosummary_context = {"top_level": sunnf.__all__}
napoleon_google_docstring = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "generated/gallery",
    "download_all_examples": False,
    "capture_repr": (),
    "within_subsection_order": "FileNameSortKey",
}

html_theme = "pydata_sphinx_theme"
html_title = f"sunnf {release}"
html_show_sourcelink = False

_PLACES = {"nf2": -2, "tfno": -1, "sweep": 1}


def _gather_figures(app, name, source):
    """Append every section in performance/ to the page of that name, the solvers' first and the long table last."""
    if name == "performance":
        sections = Path(app.srcdir, name).glob("*.rst.inc")
        for path in sorted(sections, key=lambda path: (_PLACES.get(path.name.split(".")[0], 0), path)):
            source[0] += f"\n.. include:: {name}/{path.name}\n"


def setup(app):
    """Connect the hook."""
    app.connect("source-read", _gather_figures)
