"""Settings of the documentation site, which `tox -e docs` builds."""

import importlib
import inspect
import pkgutil

from sphinx.util.logging import getLogger

import cfguard

project = "cfguard"
release = cfguard.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The source is the whole repository, so a relative link means the same on the site as in a clone.
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "examples/*/README.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
smartquotes_action = "D"  # dashes only, since most quotes are those of Python strings

html_theme = "furo"
html_title = f"cfguard {release}"
html_extra_path = ["_site/index.html"]
html_static_path = ["_site/site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False

default_role = "py:obj"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_google_docstring = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

# Each public module, and the names that it exports.
found = pkgutil.walk_packages(cfguard.__path__, "cfguard.")
PUBLIC = {
    module: getattr(importlib.import_module(module), "__all__", ())
    for module in ["cfguard", *(each.name for each in found if "._" not in each.name)]
}


def home_of(name, module):
    """Return the module whose page describes a name: the submodule, if `cfguard` shares it."""
    sharing = (other for other, names in PUBLIC.items() if other != module and name in names)
    return next(sharing, module) if module == "cfguard" else module


def skip_member(app, scope, name, member, skip, options):
    """Leave out what another page describes, and what a class inherits from other libraries."""
    if scope == "module":
        module = app.env.current_document.autodoc_module
        return home_of(name, module) != module or None
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    return not (getattr(function, "__module__", None) or "").startswith("cfguard") or None


def hide_constructor(app, kind, name, value, options, signature, returns):
    """Show no signature for a class that only cfguard builds, such as a report."""
    if kind == "class" and "\nParameters\n" not in inspect.getdoc(value):
        return "", None
    return None


def require_every_public_name(app, env):
    wanted = {f"{home_of(name, m)}.{name}" for m in PUBLIC for name in PUBLIC[m] if name[0] != "_"}
    for name in sorted({*PUBLIC, *wanted} - env.domains["py"].objects.keys()):
        getLogger(__name__).warning(f"{name} is public, but docs/reference lacks it.")


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-signature", hide_constructor)
    app.connect("env-check-consistency", require_every_public_name)
