"""Sphinx settings."""

import re
from importlib.metadata import version as installed_version
from inspect import ismodule

project = "discframe"
release = installed_version("discframe")
copyright = "2027, the discframe developers"

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
myst_enable_extensions = ["deflist"]
myst_heading_anchors = 3

autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_numpy_docstring = False
napoleon_attr_annotations = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../tutorials",
    "gallery_dirs": "tutorials",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "write_computation_times": False,
    "capture_repr": (),
    "doc_module": ("discframe", "discframe_adapters"),
    "backreferences_dir": "reference/generated/uses",
    "show_signature": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "discframe"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_theme_options = {
    "header_links_before_dropdown": 6,
    "show_nav_level": 0,
    "secondary_sidebar_items": ["page-toc", "sg_download_links"],
}
html_sidebars = {"index": [], "paper": [], "changelog": []}


def tidy_defaults(app, what, name, obj, options, signature, returns):
    """Show a default that attrs builds as an ellipsis, and a module by its name alone."""
    if signature:
        signature = re.sub(r"<module '(\S+)'[^>]*>", r"\1", signature.replace("=NOTHING", "=..."))
    return signature, returns


def keep_colons(app, what, name, obj, options, lines):
    """Keep an attribute's first line whole."""
    if what in {"property", "attribute"} and lines and ": " in lines[0]:
        lines[0] = f": {lines[0]}"  # napoleon takes whatever precedes the first colon as a type


# Methods by which the packages call each other, and that no user needs.
PLUMBING = {
    *("layouts", "prepared", "weighted_inputs"),
    *("layout_of", "inputs_for", "filled", "trial", "checked"),
    *("check_settings", "outcomes", "call"),
    *("kept_on_error", "without_conclusions", "without_outdated_waves"),
    *("to_stored", "from_stored", "check_own", "with_surfaces", "fit_together"),
    *("in_chunks", "bolder_than", "as_seen", "for_targets"),
    *("derive_like", "lacking", "placed_table", "glimpse"),
}


def skip_plumbing(app, what, name, obj, skip, options):
    """Leave those out, and an attribute that holds a module, which would show its path."""
    return name in PLUMBING or ismodule(obj) or None


def setup(app):
    """Adjust what autodoc shows."""
    app.connect("autodoc-process-signature", tidy_defaults)
    app.connect("autodoc-process-docstring", keep_colons, priority=400)  # before napoleon
    app.connect("autodoc-skip-member", skip_plumbing)
